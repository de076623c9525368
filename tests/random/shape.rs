//! Draws the graph of a job.

use fastrand::Rng;

/// The jobs from this seed on also have lists, switched stages and loops.
const FIRST_WITH_LOOPS: u64 = 48;

pub struct Shape {
    pub steps: Vec<Step>,
    /// The streams that are collected.
    pub outputs: Vec<Output>,
}

/// One statement of a job. With several inputs it reads their union, or for a `CoMap` their `connect`.
pub struct Step {
    pub operator: Operator,
    pub inputs: Vec<(Output, Option<Partitioner>)>,
    /// Whether it has a `#[parallelism]` of its own.
    pub is_sized: bool,
    /// Whether the language keeps the order of all its records.
    pub is_ordered: bool,
    /// Whether its left input is `#[first]`.
    pub has_first: bool,
    /// The source steps that feed it, a bit for each.
    sources: u32,
}

/// A step's number, and one of its streams.
pub type Output = (usize, Tag);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    Main,
    A,
    B,
    /// `select(a, b)`.
    Either,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Range,
    File,
    Elements,
    UnorderedRange,
    Generate,
    /// A list of boxed sources.
    List,
    Map,
    Filter,
    FlatMap,
    Split,
    /// A `process` with a side output.
    Side,
    /// A `process` whose `end` emits a record.
    Trailer,
    /// A `map` whose result shows which subtask got the record.
    Locate,
    CoMap,
    /// A running aggregate for each key. On ordered input, its result shows the order.
    Keyed,
    /// The same over `until_end()`.
    Total,
    /// A `flat_map` under `#[when]`.
    Switched,
    /// A `key_by` and a `dedup` under `#[when]`.
    SwitchedKeyed,
    /// An `iterate` with an exchange in it.
    Loop,
    /// An `iterate` with keyed state, whose second input is a stream from outside.
    KeyedLoop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Partitioner {
    Forward,
    Rebalance,
    Rescale,
    Shuffle,
    Broadcast,
    Global,
    Custom,
}

impl Shape {
    pub fn new(seed: u64) -> Self {
        use Operator::*;
        let mut draw = Draw { rng: Rng::with_seed(seed), steps: Vec::new(), unread: Vec::new(), all: Vec::new() };
        // Every third job has few merges and partitioners, so that an order is kept through much of it.
        let disorder = if seed.is_multiple_of(3) { 0.1 } else { 0.5 };
        let has_loops = seed >= FIRST_WITH_LOOPS;
        for index in 0..draw.rng.u32(1..=3) {
            let operator = draw.pick(&[Range, Range, Range, File, File, Elements, Elements, UnorderedRange, Generate]);
            let operator = if has_loops && draw.rng.u32(..3) == 0 { List } else { operator };
            let is_sized = operator != Elements && draw.rng.bool();
            let is_ordered = !matches!(operator, UnorderedRange | Generate | List);
            draw.add(Step {
                operator,
                inputs: Vec::new(),
                is_sized,
                is_ordered,
                has_first: false,
                sources: 1 << index,
            });
        }
        for _ in 0..draw.rng.u32(4..=8) {
            let step = draw.step(disorder, has_loops);
            draw.add(step);
        }
        let (mut outputs, extra) = (draw.unread.clone(), draw.pick(&draw.all.clone()));
        outputs.push(extra);
        Self { steps: draw.steps, outputs }
    }

    /// Whether all of a step's input comes in a known order.
    pub fn is_read_in_order(&self, step: &Step) -> bool {
        keeps_order(&step.inputs) && self.steps[step.inputs[0].0.0].is_ordered
    }
}

struct Draw {
    rng: Rng,
    steps: Vec<Step>,
    unread: Vec<Output>,
    all: Vec<Output>,
}

impl Draw {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.u32(..choices.len() as u32) as usize]
    }

    fn add(&mut self, step: Step) {
        let tags: &[Tag] = match step.operator {
            Operator::Split => &[Tag::A, Tag::B, Tag::Either],
            Operator::Side => &[Tag::Main, Tag::A],
            Operator::Loop | Operator::KeyedLoop => &[Tag::A],
            _ => &[Tag::Main],
        };
        let outputs: Vec<Output> = tags.iter().map(|&tag| (self.steps.len(), tag)).collect();
        self.unread.retain(|output| step.inputs.iter().all(|(input, _)| input != output));
        self.unread.extend(outputs.iter().filter(|(_, tag)| *tag != Tag::Either));
        self.all.extend(outputs);
        self.steps.push(step);
    }

    fn step(&mut self, disorder: f64, has_loops: bool) -> Step {
        use Operator::*;
        let operator = if has_loops && self.rng.bool() {
            self.pick(&[Switched, SwitchedKeyed, Loop, KeyedLoop])
        } else if self.rng.f64() < disorder / 2.0 {
            self.pick(&[Locate, CoMap])
        } else {
            self.pick(&[Map, Filter, FlatMap, Split, Split, Side, Trailer, Keyed, Total])
        };
        let is_sized = self.rng.bool();
        let count = match operator {
            CoMap | KeyedLoop => 2,
            _ if self.rng.f64() < disorder * 0.7 => self.pick(&[2, 2, 3]),
            _ => 1,
        };
        let inputs: Vec<_> = (0..count).map(|_| self.input(operator, is_sized, disorder)).collect();
        let is_ordered = !matches!(operator, Trailer | Keyed | Total | SwitchedKeyed | Loop | KeyedLoop)
            && self.steps[inputs[0].0.0].is_ordered
            && keeps_order(&inputs);
        let fed_by: Vec<u32> = inputs.iter().map(|((from, _), _)| self.steps[*from].sources).collect();
        // Two of them could wait for each other.
        let has_first =
            operator == CoMap && fed_by[0] & fed_by[1] == 0 && !self.steps.iter().any(|step| step.has_first);
        Step {
            operator,
            inputs,
            is_sized,
            is_ordered,
            has_first,
            sources: fed_by.iter().fold(0, |all, bits| all | bits),
        }
    }

    /// Mostly a stream that nothing reads yet. Any other makes a fan-out.
    fn input(&mut self, reader: Operator, is_sized: bool, disorder: f64) -> (Output, Option<Partitioner>) {
        use Partitioner::*;
        let choices = if self.rng.f64() < 0.6 { self.unread.clone() } else { self.all.clone() };
        let output = self.pick(&choices);
        let from = &self.steps[output.0];
        let may_be_narrow = [Operator::Elements, Operator::Split, Operator::Switched, Operator::SwitchedKeyed];
        let are_equal = !is_sized && !from.is_sized && !may_be_narrow.contains(&from.operator);
        let partitioner = match reader {
            Operator::Keyed | Operator::Total | Operator::SwitchedKeyed | Operator::KeyedLoop => None,
            Operator::Switched => (self.rng.f64() < disorder).then(|| self.pick(&[Rebalance, Shuffle, Global])),
            Operator::Locate => Some(self.pick(&[Broadcast, Global, Custom, Custom])),
            _ if self.rng.f64() < disorder => Some(self.pick(&[Rebalance, Rescale, Rescale, Shuffle, Global, Custom])),
            Operator::CoMap if self.rng.bool() => Some(Broadcast),
            _ => (are_equal && reader != Operator::Split && self.rng.bool()).then_some(Forward),
        };
        (output, partitioner)
    }
}

/// Whether a step that reads `inputs` gets them in their order.
pub fn keeps_order(inputs: &[(Output, Option<Partitioner>)]) -> bool {
    matches!(inputs, [(_, None | Some(Partitioner::Forward))])
}
