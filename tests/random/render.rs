//! Writes shapes as Rust.

use crate::shape::{Operator, Output, Partitioner, Shape, Step, Tag};

const HEADER: &str = "//! Generated: see `main.rs`.

use dataflow::prelude::*;

use crate::trial::{Outputs, Trial};
";

/// What a keyed loop does with each record.
const VISIT: &str = "{ *count += 1; k.expand(I, n).for_each(|n| ctx.emit(Err(n))) }";

pub fn file(shapes: impl Iterator<Item = Shape>) -> String {
    let jobs: Vec<String> = shapes.enumerate().map(|(index, shape)| job(index, &shape)).collect();
    let names: String = (0..jobs.len()).map(|index| format!("    job_{index},\n")).collect();
    format!("{HEADER}\n{}\npub const ALL: &[fn(&Trial) -> Outputs] = &[\n{names}];\n", jobs.join("\n"))
}

fn job(index: usize, shape: &Shape) -> String {
    let mut lines = vec![
        format!("fn job_{index}(trial: &Trial) -> Outputs {{\n    let k = trial.knobs.clone();"),
        "    let out = trial.run(dataflow! {\n        #![distributed]".into(),
    ];
    for (i, step) in shape.steps.iter().enumerate() {
        lines.push(format!("        let s{i} = {};", pipeline(i, step, shape)));
    }
    for (i, &output) in shape.outputs.iter().enumerate() {
        lines.push(format!("        let out_{i} = {} -> collect();", stream(output)));
    }
    let fields: Vec<String> = (0..shape.outputs.len()).map(|i| format!("out.out_{i}")).collect();
    lines.push(format!("    }})?;\n    Ok((out.report().clone(), vec![{}]))\n}}\n", fields.join(", ")));
    lines.join("\n")
}

fn stream((step, tag): Output) -> String {
    let suffix = match tag {
        Tag::Main => "",
        Tag::A => ".a",
        Tag::B => ".b",
        Tag::Either => ".select(a, b)",
    };
    format!("s{step}{suffix}")
}

fn annotation(i: usize, partitioner: Option<Partitioner>) -> String {
    let word = match partitioner {
        None => return String::new(),
        Some(Partitioner::Forward) => "forward",
        Some(Partitioner::Rebalance) => "rebalance",
        Some(Partitioner::Rescale) => "rescale",
        Some(Partitioner::Shuffle) => "shuffle",
        Some(Partitioner::Broadcast) => "broadcast",
        Some(Partitioner::Global) => "global",
        Some(Partitioner::Custom) => &format!("partition_custom(|n, subtasks| k.choose({i}, *n, subtasks))"),
    };
    format!("#[{word}] ")
}

/// All that comes before a step's operator.
fn head(i: usize, step: &Step) -> String {
    let listed = step.inputs.iter().map(|&(output, partitioner)| annotation(i, partitioner) + &stream(output));
    let listed = listed.collect::<Vec<_>>().join(", ");
    let mut head = match step.inputs[..] {
        [] => String::new(),
        [(output, partitioner)] => format!("{} -> {}", stream(output), annotation(i, partitioner)),
        [(output, _), _] if step.operator == Operator::KeyedLoop => format!("{} -> ", stream(output)),
        _ if step.has_first => format!("connect(#[first] {listed}) -> "),
        _ if step.operator == Operator::CoMap => format!("connect({listed}) -> "),
        _ => format!("union({listed}) -> "),
    };
    if matches!(step.operator, Operator::Keyed | Operator::Total) {
        head += &format!("key_by(|n| k.key({i}, *n)) -> ");
    }
    if step.operator == Operator::SwitchedKeyed {
        head += "key_by(|n| *n) -> ";
    }
    if step.is_sized {
        head += &format!("#[parallelism(k.width({i}))] ");
    }
    if step.operator == Operator::Total {
        head += "window(until_end()) -> ";
    }
    head
}

fn pipeline(i: usize, step: &Step, shape: &Shape) -> String {
    let operator = match step.operator {
        Operator::Range => "range(k.input(I))",
        Operator::File => "read_lines(k.file(I)) -> try_map(|line| line.parse::<u64>())",
        Operator::Elements => "elements(k.input(I))",
        Operator::UnorderedRange => "range(k.input(I)).unordered()",
        Operator::Generate => "generate(|subtask, subtasks| k.input(I).skip(subtask).step_by(subtasks))",
        Operator::List => "k.list(I)",
        Operator::Map => "map(|n| k.map(I, n))",
        Operator::Filter => "filter(|n| k.keeps(I, *n))",
        Operator::FlatMap => "flat_map(|n| k.expand(I, n))",
        Operator::Split => {
            "split { n if k.route(I, n) == 0 => a, n if k.route(I, n) == 1 => [a, b], n if k.route(I, n) == 2 => b, _ => [] }"
        }
        Operator::Side => {
            "#[side(a)] process(|n, ctx| { k.expand(I, n).for_each(|n| a.emit(n)); if k.keeps(I, n) { ctx.emit(n) } })"
        }
        Operator::Trailer => {
            "process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(I, ctx.subtask()).for_each(|n| ctx.emit(n)) }"
        }
        Operator::Locate => "map(|n, ctx| k.join(n, ctx.subtask() as u64))",
        Operator::CoMap => "co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) }",
        Operator::Keyed | Operator::Total if shape.is_read_in_order(step) => {
            "fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all))"
        }
        Operator::Keyed | Operator::Total => "count() -> map(|(key, count)| k.join(key, count))",
        Operator::Switched => "#[when(k.is_on(I))] flat_map(|n| k.expand(I, n))",
        Operator::SwitchedKeyed => "#[when(k.is_on(I))] dedup() -> map(|n| k.map(I, n))",
        Operator::Loop => {
            "iterate { self -> #[rebalance] #[parallelism(k.width(100 + I))] flat_map(|n| k.expand(I, n)) \
             -> split { n if k.returns(I, n) => [again, a], _ => a } }"
        }
        Operator::KeyedLoop => &format!(
            "iterate {{ connect(self -> key_by(|n| k.key(I, *n)), {} -> key_by(|n| k.key(I, *n))) \
             -> #[state(count: u64 = 0)] co_process {{ left(n, ctx) => {VISIT}, right(n, ctx) => {VISIT}, \
             end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) }} \
             -> split {{ Err(n) if k.returns(I, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) }} }}",
            stream(step.inputs[1].0)
        ),
    };
    head(i, step) + &operator.replace('I', &i.to_string())
}
