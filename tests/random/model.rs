//! What a shape must give, worked out on one thread with vectors.

use std::collections::{HashMap, HashSet};

use crate::knobs::Knobs;
use crate::shape::{Operator, Partitioner, Shape, Step, Tag, keeps_order};

/// Records in a known order, followed by records in any.
#[derive(Clone, Default)]
pub struct Stream {
    pub ordered: Vec<u64>,
    pub rest: Vec<u64>,
}

impl Stream {
    fn unordered(records: impl Iterator<Item = u64>) -> Self {
        Self { ordered: Vec::new(), rest: records.collect() }
    }

    pub fn len(&self) -> usize {
        self.ordered.len() + self.rest.len()
    }

    fn records(&self) -> impl Iterator<Item = u64> {
        self.ordered.iter().chain(&self.rest).copied()
    }

    fn flat_map<I: IntoIterator<Item = u64>>(&self, function: impl Fn(u64) -> I) -> Self {
        let [ordered, rest] =
            [&self.ordered, &self.rest].map(|part| part.iter().copied().flat_map(&function).collect());
        Self { ordered, rest }
    }

    fn filter(&self, keeps: impl Fn(u64) -> bool) -> Self {
        self.flat_map(|n| keeps(n).then_some(n))
    }
}

/// The shape's outputs.
pub fn run(shape: &Shape, k: &Knobs) -> Vec<Stream> {
    let mut streams: Vec<Vec<(Tag, Stream)>> = Vec::new();
    let find = |streams: &[Vec<(Tag, Stream)>], (step, tag): (usize, Tag)| {
        streams[step].iter().find(|(given, _)| *given == tag).unwrap().1.clone()
    };
    for (i, step) in shape.steps.iter().enumerate() {
        let inputs: Vec<Stream> = step.inputs.iter().map(|&(output, _)| find(&streams, output)).collect();
        streams.push(apply(i, step, shape, &inputs, k));
    }
    shape.outputs.iter().map(|&output| find(&streams, output)).collect()
}

fn apply(i: usize, step: &Step, shape: &Shape, inputs: &[Stream], k: &Knobs) -> Vec<(Tag, Stream)> {
    let width = if step.is_sized { k.width(i) } else { k.parallelism };
    // Each record that arrives, with its input's place, and its subtask if the partitioner settles that.
    let arrivals = inputs.iter().zip(&step.inputs).enumerate().flat_map(|(side, (stream, &(_, partitioner)))| {
        stream.records().flat_map(move |n| {
            let subtasks = match partitioner {
                Some(Partitioner::Broadcast) => 0..width,
                Some(Partitioner::Custom) => k.choose(i, n, width)..k.choose(i, n, width) + 1,
                _ => 0..1,
            };
            subtasks.map(move |subtask| (n, side as u64, subtask as u64))
        })
    });
    let arrivals: Vec<(u64, u64, u64)> = arrivals.collect();
    let mut input =
        if keeps_order(&step.inputs) { inputs[0].clone() } else { Stream::unordered(arrivals.iter().map(|got| got.0)) };
    let main = match step.operator {
        Operator::Range | Operator::File | Operator::Elements => Stream { ordered: k.input(i).collect(), ..input },
        Operator::UnorderedRange | Operator::Generate | Operator::List => Stream::unordered(k.input(i)),
        Operator::Map => input.flat_map(|n| [k.map(i, n)]),
        Operator::Filter => input.filter(|n| k.keeps(i, n)),
        Operator::FlatMap => input.flat_map(|n| k.expand(i, n)),
        Operator::Split => {
            let routes = [(Tag::A, 0..2), (Tag::B, 1..3), (Tag::Either, 0..3)];
            return routes.map(|(tag, routes)| (tag, input.filter(|n| routes.contains(&k.route(i, n))))).into();
        }
        Operator::Side => {
            return vec![(Tag::Main, input.filter(|n| k.keeps(i, n))), (Tag::A, input.flat_map(|n| k.expand(i, n)))];
        }
        Operator::Trailer => {
            input.rest.extend((0..width).flat_map(|subtask| k.trailer(i, subtask)));
            input
        }
        Operator::Locate => Stream::unordered(arrivals.iter().map(|&(n, _, subtask)| k.join(n, subtask))),
        Operator::CoMap => Stream::unordered(arrivals.iter().map(|&(n, side, _)| k.join(n, side))),
        Operator::Keyed | Operator::Total => {
            let mut values: HashMap<u64, u64> = HashMap::new();
            let running = Stream::unordered(input.records().map(|n| {
                let value = values.entry(k.key(i, n)).or_default();
                *value = if shape.is_read_in_order(step) { k.join(*value, n) } else { *value + 1 };
                k.join(k.key(i, n), *value)
            }));
            let totals = values.into_iter().map(|(key, value)| k.join(key, value));
            if step.operator == Operator::Keyed { running } else { Stream::unordered(totals) }
        }
        Operator::Switched if k.is_on(i) => input.flat_map(|n| k.expand(i, n)),
        Operator::Switched => input,
        Operator::SwitchedKeyed => {
            let mut seen = HashSet::new();
            Stream::unordered(input.records().filter(|&n| seen.insert(n) || !k.is_on(i)).map(|n| k.map(i, n)))
        }
        Operator::Loop | Operator::KeyedLoop => {
            let (mut waiting, mut given, mut counts) = (Vec::from_iter(input.records()), Vec::new(), HashMap::new());
            while let Some(n) = waiting.pop() {
                *counts.entry(k.key(i, n)).or_default() += 1;
                for next in k.expand(i, n) {
                    given.push(next);
                    waiting.extend(k.returns(i, next).then_some(next));
                }
            }
            if step.operator == Operator::KeyedLoop {
                given.extend(counts.into_iter().map(|(key, count)| k.join(key, count)));
            }
            return vec![(Tag::A, Stream::unordered(given.into_iter()))];
        }
    };
    vec![(Tag::Main, main)]
}
