//! Draws the graph of a timed job. Every stream in it carries `Event`s.

use fastrand::Rng;

pub struct Shape {
    pub steps: Vec<Step>,
    /// The streams that the job collects.
    pub outputs: Vec<Output>,
    pub is_checkpointed: bool,
    /// If its sources are all files that wait for more: `follow` or `watch`. Only a drain ends such a job.
    pub waits_by: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Main(usize),
    /// A step's late records, or what its `end` arm gives.
    Side(usize),
}

pub struct Step {
    pub operator: Operator,
    pub inputs: Vec<usize>,
    pub partitioner: Option<&'static str>,
    /// Whether it has a `#[parallelism]` of its own.
    pub is_sized: bool,
    /// Whether its key is a `String`, and not a small number.
    pub has_text_key: bool,
    /// Whether late records go to a side output, and not to `#[drop_late]`.
    pub has_side: bool,
    /// Whether the manual promises the order of its output, and the watermarks between the records.
    pub is_ordered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Range,
    Elements,
    File,
    UnorderedFile,
    Generate,
    JsonFiles,
    CsvFiles,
    Map,
    Filter,
    /// Keeps the records with even times. See [`Knobs::gap`](super::knobs::Knobs::gap).
    EvenTimes,
    FlatMap,
    Async,
    AsyncUnordered,
    Dedup,
    Union,
    EventTime,
    /// With an `#[advance_after]` that is too long to pass.
    AdvancingEventTime,
    Window {
        kind: Window,
        aggregate: Aggregate,
        is_keyed: bool,
        has_lateness: bool,
    },
    TumblingCount,
    SlidingCount,
    UntilEnd,
    Debounce,
    /// Keeps records in state until a timer gives them out, so its result does not depend on their order.
    Buffer,
    /// Sets and deletes timers, in the past too, and has state under a `#[ttl]`.
    Alarms,
    CountWithTtl,
    DedupWithTtl,
    /// Counts under a `#[ttl]` by keys that each last less than the ttl, so no order of the records loses a count.
    CountByPeriod,
    IntervalJoin,
    WindowJoin(Window),
    OuterIntervalJoin,
    OuterJoinWithTtl,
    /// Over tumbling windows.
    LeftWindowJoin,
    AsOfJoin,
    /// With a hash of each key's records so far after it.
    InTimeOrder,
    DedupFor,
    TopChanges,
    SortByKey,
    /// Tumbling windows with totals so far.
    Every,
    /// A negative value, and then at once a positive one.
    Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Tumbling,
    Sliding,
    Session,
    /// The hours of a time zone.
    Calendar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Max,
    Top,
    Merged,
    ToVec,
    /// Depends on the order of the records.
    Fold,
    /// So does this.
    Last,
    /// A tuple of aggregates, with the sketches among them.
    Several,
}

use Operator::*;

const WINDOWS: [Window; 3] = [Window::Tumbling, Window::Sliding, Window::Session];

impl Operator {
    fn needs_order(self) -> bool {
        matches!(self, Alarms | CountWithTtl | DedupWithTtl | DedupFor | TopChanges | Pattern)
            || matches!(self, Operator::Window { aggregate: Aggregate::Fold | Aggregate::Last, .. })
    }

    fn is_join(self) -> bool {
        matches!(self, IntervalJoin | WindowJoin(_) | OuterIntervalJoin | OuterJoinWithTtl | LeftWindowJoin | AsOfJoin)
    }

    /// Whether the times of its results are known in any order of the input, so that further stages can go by them.
    fn can_be_followed(self) -> bool {
        matches!(self, Operator::Window { .. } | Debounce | Buffer | InTimeOrder | Every) || self.is_join()
    }

    fn is_stateless(self) -> bool {
        matches!(self, Map | Filter | FlatMap | Async | AsyncUnordered)
    }

    /// The stateful operators are dealt in turn, so that a few jobs have them all.
    fn dealt(turn: usize, rng: &mut Rng) -> Self {
        use Aggregate::*;
        if let Some(place) = (turn % ROUND).checked_sub(ROUND - 18) {
            let mut window =
                |kind, aggregate| Operator::Window { kind, aggregate, is_keyed: true, has_lateness: rng.bool() };
            let mut last_ones = [
                InTimeOrder,
                OuterIntervalJoin,
                window(Window::Tumbling, Several),
                AsOfJoin,
                DedupFor,
                window(Window::Sliding, Last),
                OuterJoinWithTtl,
                window(Window::Session, Several),
                SortByKey,
                LeftWindowJoin,
                TopChanges,
                InTimeOrder,
                Every,
                window(Window::Calendar, Several),
                Pattern,
                window(Window::Calendar, Sum),
                Pattern,
                Every,
            ];
            last_ones.rotate_left(turn / ROUND % 18);
            return last_ones[place];
        }
        if turn.is_multiple_of(2) {
            let (kind, aggregate) = (WINDOWS[turn / 2 % 3], [Count, Sum, Max, Top, Merged, ToVec, Fold][turn / 2 % 7]);
            let aggregate = if (kind, aggregate) == (Window::Session, Fold) { Sum } else { aggregate };
            return Operator::Window { kind, aggregate, is_keyed: rng.u8(..5) > 0, has_lateness: rng.u8(..3) == 0 };
        }
        let [a, b, c] = WINDOWS.map(WindowJoin);
        let others = [
            IntervalJoin,
            Alarms,
            a,
            Buffer,
            TumblingCount,
            Debounce,
            CountWithTtl,
            b,
            SlidingCount,
            IntervalJoin,
            DedupWithTtl,
            Buffer,
            c,
            UntilEnd,
            CountByPeriod,
        ];
        others[turn / 2 % others.len()]
    }
}

/// How many windows, joins and stages with timers or a ttl a job has.
const STATEFUL_STEPS: usize = 3;

/// In so many turns every operator is dealt.
const ROUND: usize = 26 * STATEFUL_STEPS;

impl Shape {
    pub fn new(job: usize) -> Self {
        let waits_by = [(3, "follow"), (6, "watch")].into_iter().find(|way| job % 11 == way.0).map(|way| way.1);
        let rng = Rng::with_seed(job as u64);
        let mut drawing = Drawing { rng, steps: Vec::new(), timed: Vec::new(), waits_by, advances: job % 26 >= 24 };
        for turn in job * STATEFUL_STEPS..(job + 1) * STATEFUL_STEPS {
            drawing.add_stateful(turn);
        }
        let Drawing { steps, mut rng, .. } = drawing;
        let mut outputs = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let is_read = steps.iter().any(|later| later.inputs.contains(&index));
            // A later step's result may be unknown, and the model then has only this one to compare.
            if !is_read || step.operator.can_be_followed() || rng.u8(..20) == 0 {
                outputs.push(Output::Main(index));
            }
            outputs.extend(step.has_side.then_some(Output::Side(index)));
        }
        Self { steps, outputs, is_checkpointed: job % 8 != 7, waits_by }
    }

    pub fn needs_tokio(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.operator, Async | AsyncUnordered))
    }

    /// Whether a step gets its records in a known order.
    pub fn is_read_in_order(&self, step: &Step) -> bool {
        matches!(step.inputs[..], [input] if self.steps[input].is_ordered)
    }
}

struct Drawing {
    rng: Rng,
    steps: Vec<Step>,
    /// The steps that a stateful one may read.
    timed: Vec<usize>,
    waits_by: Option<&'static str>,
    /// Whether its `event_time`s have an `#[advance_after]`, where no stage needs the exact watermarks.
    advances: bool,
}

impl Drawing {
    fn add_stateful(&mut self, turn: usize) {
        let operator = Operator::dealt(turn, &mut self.rng);
        let mut inputs = vec![self.timed_input(operator.needs_order())];
        if operator.is_join() {
            inputs.push(self.timed_input(false));
        } else if !operator.needs_order() && self.rng.u8(..6) == 0 {
            inputs.push(self.timed_input(false));
            inputs = vec![self.add(Union, inputs)];
        }
        let is_in_order = matches!(inputs[..], [input] if self.steps[input].is_ordered);
        if !is_in_order
            && matches!(operator, Operator::Window { kind: Window::Session, .. } | WindowJoin(Window::Session))
        {
            inputs.iter_mut().for_each(|input| *input = self.add(EvenTimes, vec![*input]));
        }
        let mut step = self.add(operator, inputs);
        // Each subtask of a window gives its results in the order of their times, so they can be timed again.
        if matches!(operator, Operator::Window { .. }) && self.rng.u8(..6) == 0 {
            step = self.add_stages(step, false);
            step = self.add(EventTime, vec![step]);
            self.timed.clear();
        }
        self.timed.extend(operator.can_be_followed().then_some(step));
    }

    fn timed_input(&mut self, needs_order: bool) -> usize {
        let fitting: Vec<usize> =
            self.timed.iter().copied().filter(|&step| !needs_order || self.steps[step].is_ordered).collect();
        if let Some(step) = self.rng.choice(fitting).filter(|_| self.rng.u8(..5) > 0) {
            return if self.rng.u8(..4) == 0 { self.add_stages(step, needs_order) } else { step };
        }
        let keeps_order = needs_order || self.rng.u8(..3) == 0;
        let mut step = self.add_source(keeps_order);
        if !keeps_order && self.rng.bool() {
            let other = self.add_source(false);
            step = self.add(Union, vec![step, other]);
            step = self.add_stages(step, false);
        }
        step = self.add(if self.advances && !needs_order { AdvancingEventTime } else { EventTime }, vec![step]);
        step = self.add_stages(step, keeps_order);
        self.timed.push(step);
        step
    }

    fn add_source(&mut self, keeps_order: bool) -> usize {
        let sources = [Range, Elements, File, UnorderedFile, Generate, JsonFiles, JsonFiles, CsvFiles, CsvFiles];
        let source = sources[self.rng.usize(..if keeps_order { 3 } else { sources.len() })];
        let is_replaced = self.waits_by.is_some() && !matches!(source, JsonFiles | CsvFiles);
        let step = self.add(if is_replaced { File } else { source }, Vec::new());
        self.add_stages(step, keeps_order)
    }

    /// Adds up to two stages that leave the records' times as they are.
    fn add_stages(&mut self, mut step: usize, keeps_order: bool) -> usize {
        let stages = [Map, Map, Filter, Filter, Filter, FlatMap, Async, AsyncUnordered, Dedup];
        for _ in 0..[0, 0, 0, 1, 1, 2][self.rng.usize(..6)] {
            let operator = stages[self.rng.usize(..if keeps_order { 7 } else { stages.len() })];
            step = self.add(operator, vec![step]);
            if !keeps_order && operator.is_stateless() && self.rng.u8(..3) == 0 {
                self.steps[step].partitioner = self.rng.choice(["rebalance", "shuffle", "rescale", "global"]);
                self.steps[step].is_ordered = false;
            }
        }
        step
    }

    fn add(&mut self, operator: Operator, inputs: Vec<usize>) -> usize {
        let is_ordered = match operator {
            Range | Elements | File => true,
            Map | Filter | FlatMap | Async | EventTime => self.steps[inputs[0]].is_ordered,
            _ => false,
        };
        let has_side = match operator {
            Operator::Window { .. } => self.rng.u8(..4) > 0,
            _ => matches!(operator, Debounce | Alarms | InTimeOrder | DedupFor | Pattern),
        };
        let can_be_sized = !matches!(operator, Elements | Union | SortByKey | Operator::Window { is_keyed: false, .. });
        let (is_sized, has_text_key) = (can_be_sized && self.rng.u8(..4) == 0, self.rng.u8(..3) == 0);
        self.steps.push(Step { operator, inputs, partitioner: None, is_sized, has_text_key, has_side, is_ordered });
        self.steps.len() - 1
    }
}
