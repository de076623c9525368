//! Writes shapes as Rust.

use super::shape::{Aggregate, Operator, Output, Shape, Window};

const HEADER: &str = "\
//! Generated: see `mod.rs`.

use dataflow::prelude::*;

use super::events::Event;
use super::knobs::{Label, alarm, in_any_order, in_order, mix, release_time, take_due};
use super::trial::{Job, Outputs, Run};
";

pub fn file(jobs: usize) -> String {
    let (mut code, mut list) = (HEADER.to_owned(), String::new());
    for number in 0..jobs {
        let shape = Shape::new(number);
        let condition = if shape.needs_tokio() { "#[cfg(feature = \"tokio\")] " } else { "" };
        code += &format!("\n{condition}fn job_{number}(run: &Run) -> Outputs {{\n{}}}\n", job(&shape));
        list += &format!("    {condition}({number}, job_{number}),\n");
    }
    format!("{code}\npub const ALL: &[(usize, Job)] = &[\n{list}];\n")
}

fn job(shape: &Shape) -> String {
    let mut lines = Vec::from_iter(shape.is_checkpointed.then(|| "#![checkpointed]".to_owned()));
    lines.extend((0..shape.steps.len()).map(|i| format!("let s{i} = {};", pipeline(shape, i))));
    lines.extend(shape.outputs.iter().enumerate().map(|(index, output)| match output {
        Output::Main(i) => format!("let out_{index} = s{i} -> collect();"),
        Output::Side(i) => format!("let out_{index} = s{i}.side -> collect();"),
    }));
    let fields: Vec<String> = (0..shape.outputs.len()).map(|index| format!("out.out_{index}")).collect();
    format!(
        "    let k = run.knobs.clone();\n    let out = run.finish(dataflow! {{\n        {}\n    }})?;\n    \
         Ok((out.report().clone(), vec![{}]))\n",
        lines.join("\n        "),
        fields.join(", "),
    )
}

fn pipeline(shape: &Shape, i: usize) -> String {
    let step = &shape.steps[i];
    let mut notes = step.partitioner.map_or(String::new(), |partitioner| format!("#[{partitioner}] "));
    if shape.waits_by.is_some() && step.operator == Operator::File {
        // Files that wait for more are not read in blocks, so their order is kept only from a source of one subtask.
        notes += "#[parallelism(1)] ";
    } else if step.is_sized {
        notes += &format!("#[parallelism(k.width({i}))] ");
    }
    let key_by = if step.has_text_key { "key_by(|e| e.key.to_string())" } else { "key_by(|e| e.key)" };
    let [a, b] = [0, 1].map(|side| step.inputs.get(side).map_or(String::new(), |input| format!("s{input}")));
    let (plain, keyed) = (format!("{a} -> {notes}"), format!("{a} -> {key_by} -> {notes}"));
    let connected = format!("connect({a} -> {key_by}, {b} -> {key_by}) -> {notes}");
    let joined = format!("{connected}#[drop_late]");
    let interval_join = format!("interval_join(millis(k.interval({i}).0)..=millis(k.interval({i}).1))");
    let pairs = format!("map(|(a, b), ctx| k.result({i}, a.key, ctx.timestamp(), mix(a.id, b.id)))");
    let late = if step.has_side { "#[side(side)]" } else { "#[drop_late]" };
    let ttl = format!("#[ttl(millis(k.span({i})))]");
    let is_in_order = shape.is_read_in_order(step);
    let counted = |window: String| {
        let aggregate = if is_in_order { "sum(|e| e.value)" } else { "sum(|_| 1_i64)" };
        format!(
            "{keyed}window({window}) -> {aggregate} -> map(|(key, sum)| k.result({i}, key.number(), 0, sum as usize))"
        )
    };
    let files = format!(
        "(k.folder({i})).block_size(k.block_size({i})){}",
        shape.waits_by.map_or(String::new(), |method| format!(".{method}()"))
    );
    match step.operator {
        Operator::Range => format!("{notes}range(0..k.input({i}).len()) -> map(|n| k.input({i})[n])"),
        Operator::Elements => format!("elements(k.input({i}).to_vec())"),
        Operator::Generate => {
            format!("{notes}generate(|subtask, subtasks| k.input({i}).iter().copied().skip(subtask).step_by(subtasks))")
        }
        Operator::File | Operator::JsonFiles => {
            format!("{notes}read_jsonl::<Event>{files}")
        }
        Operator::UnorderedFile => {
            format!("{notes}read_jsonl::<Event>{files}.unordered()")
        }
        Operator::CsvFiles => format!("{notes}read_csv::<Event>{files}"),
        Operator::Map => format!("{plain}map(|e| k.map({i}, e))"),
        Operator::Filter => format!("{plain}filter(|e| k.keeps({i}, e))"),
        Operator::EvenTimes => format!("{plain}filter(|e| e.time % 2 == 0)"),
        Operator::FlatMap => format!("{plain}flat_map(|e| k.expand({i}, e))"),
        Operator::Async => format!("{plain}map_async(k.futures({i}), |e| k.map_later({i}, e))"),
        Operator::AsyncUnordered => format!("{plain}map_async_unordered(k.futures({i}), |e| k.map_later({i}, e))"),
        Operator::Dedup => format!("{a} -> key_by(|e| e.id) -> {notes}dedup() -> map(|e| e)"),
        Operator::Union => format!("union({a}, {b})"),
        Operator::EventTime => format!("{plain}event_time(|e| k.time(e), millis(k.delay))"),
        Operator::AdvancingEventTime => {
            format!("{plain}#[advance_after(hours(1))] event_time(|e| k.time(e), millis(k.delay))")
        }
        Operator::Every => format!(
            "{keyed}#[drop_late] window(tumbling(millis(3 * k.span({i}))).every(millis(k.span({i})))) -> sum(|e| e.value) \
             -> map(|w, ctx| k.result({i}, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)))"
        ),
        Operator::Pattern => format!(
            "{keyed}{late} pattern(millis(k.span({i}))) {{ low: e if e.value < 0, next high: e if e.value > 0, found => (*low, *high) }} \
             -> {pairs}"
        ),
        Operator::Window { kind, aggregate, is_keyed, has_lateness } => {
            let (input, word, key) = if is_keyed { (keyed, "window", "w.key.number()") } else { (plain, "window_all", "0") };
            let lateness = if has_lateness { format!(" #[allowed_lateness(millis(k.lateness({i})))]") } else { String::new() };
            let (window, (aggregate, value)) = (window(kind, i), aggregate_and_value(aggregate));
            format!(
                "{input}{late}{lateness} {word}({window}) -> {aggregate} \
                 -> map(|w, ctx| k.result({i}, {key}, ctx.timestamp(), mix(w.start as usize, {value})))"
            )
        }
        Operator::TumblingCount => counted(format!("tumbling_count(k.span({i}) as usize)")),
        Operator::SlidingCount => counted(format!("sliding_count(k.span({i}) as usize, k.slide({i}) as usize)")),
        Operator::UntilEnd => counted("until_end()".to_owned()),
        Operator::Debounce => {
            // Which of two records with one time is given depends on their order.
            let value = if is_in_order { "e.id" } else { "0" };
            format!("{keyed}{late} debounce(millis(k.span({i}))) -> map(|e, ctx| k.result({i}, e.key, ctx.timestamp(), {value}))")
        }
        Operator::Buffer => format!(
            "{keyed}#[state(kept: Vec<Event> = Vec::new())] process {{
            record(e, ctx) => {{ kept.push(if ctx.timestamp() > ctx.watermark() {{ e }} else {{ Event {{ id: 0, ..e }} }}); ctx.set_timer(release_time(e.time, k.span({i}))) }}
            timer(time, ctx) => {{ ctx.emit(k.result({i}, ctx.key().number(), time, take_due(kept, time))); if kept.is_empty() {{ ctx.clear_state() }} }}
        }}"
        ),
        Operator::Alarms => format!(
            "{keyed}#[side(side)] #[state(seen: usize = 0)] {ttl} process {{
            record(e, ctx) => {{
                *seen = mix(*seen, e.id);
                ctx.emit(k.result({i}, e.key, ctx.timestamp(), seen.wrapping_add(ctx.watermark() as usize)));
                match e.value {{ -3 => ctx.clear_state(), ..0 => ctx.delete_timer(alarm(&e)), _ => ctx.set_timer(alarm(&e)) }}
            }}
            timer(time, ctx) => {{ ctx.emit(k.result({i}, ctx.key().number(), ctx.timestamp(), *seen)); if time % 3 == 0 {{ ctx.set_timer(time + 4) }} }}
            end(ctx) => side.emit(k.result({i}, ctx.key().number(), 0, *seen)),
        }}"
        ),
        Operator::CountWithTtl => format!(
            "{keyed}{ttl} count() -> map(|(key, count), ctx| k.result({i}, key.number(), ctx.timestamp(), count as usize))"
        ),
        Operator::DedupWithTtl => format!("{keyed}{ttl} dedup()"),
        Operator::CountByPeriod => format!(
            "{a} -> key_by(|e| (e.key, e.time.div_euclid(k.span({i})))) -> {notes}{ttl} count() \
             -> map(|((key, period), count)| k.result({i}, key, period, count as usize))"
        ),
        Operator::IntervalJoin => format!("{joined} {interval_join} -> {pairs}"),
        Operator::OuterIntervalJoin => {
            format!("{joined} {interval_join}.outer() -> map(|(a, b), ctx| k.joined({i}, a, b, ctx.timestamp()))")
        }
        Operator::OuterJoinWithTtl => {
            format!("{connected}{ttl} join().outer() -> map(|(a, b), ctx| k.joined({i}, a, b, ctx.timestamp()))")
        }
        Operator::LeftWindowJoin => format!(
            "{joined} window_join({}).left() -> map(|(a, b), ctx| k.joined({i}, Some(a), b, ctx.timestamp()))",
            window(Window::Tumbling, i)
        ),
        // Which of two versions with one time counts depends on their order, so only the time is compared.
        Operator::AsOfJoin => format!(
            "{joined} as_of_join() \
             -> map(|(a, b), ctx| k.result({i}, a.key, ctx.timestamp(), mix(a.id, b.map_or(a.id, |b| b.time as usize))))"
        ),
        Operator::InTimeOrder => format!(
            "{keyed}{late} in_time_order() -> #[state(seen: usize = 0)] \
             map(|e, ctx| {{ *seen = mix(*seen, {}); k.result({i}, ctx.key().number(), ctx.timestamp(), *seen) }})",
            if is_in_order { "e.id" } else { "e.time as usize" }
        ),
        Operator::DedupFor => format!("{keyed}{late} dedup_for(millis(k.span({i})))"),
        Operator::TopChanges => format!(
            "{keyed}top_changes(3, |e| e.time / 16) \
             -> map(|c| k.joined({i}, Some(c.entered), c.displaced, c.rank as i64))"
        ),
        Operator::SortByKey => format!(
            "{plain}sort_by_key(|e| e.id) -> #[local(place = 0)] map(|e| {{ *place += 1; k.result({i}, 0, *place, e.id) }})"
        ),
        Operator::WindowJoin(kind) => format!("{joined} window_join({}) -> {pairs}", window(kind, i)),
    }
}

fn window(kind: Window, i: usize) -> String {
    match kind {
        Window::Tumbling => format!("tumbling(millis(k.span({i}))).offset(millis(k.offset({i}, k.span({i}))))"),
        Window::Sliding => {
            format!("sliding(millis(k.span({i})), millis(k.slide({i}))).offset(millis(k.offset({i}, k.slide({i}))))")
        }
        Window::Session => format!("session(millis(k.gap({i})))"),
        Window::Calendar => "calendar(Hour, \"Europe/Berlin\")".to_owned(),
    }
}

/// The stage, and the value of its window `w` as a number.
fn aggregate_and_value(aggregate: Aggregate) -> (&'static str, &'static str) {
    match aggregate {
        Aggregate::Count => ("count()", "w.value as usize"),
        Aggregate::Sum => ("sum(|e| e.value)", "w.value as usize"),
        Aggregate::Max => ("max(|e| e.id)", "w.value"),
        Aggregate::Top => ("top(3, |e| e.id)", "in_order(&w.value)"),
        Aggregate::Merged => {
            ("aggregate(0_usize, |sum, e| sum.wrapping_add(e.id), |a, b| a.wrapping_add(b))", "w.value")
        }
        Aggregate::ToVec => ("to_vec()", "in_any_order(&w.value)"),
        Aggregate::Last => ("last()", "w.value.id"),
        Aggregate::Several => (
            "(count_distinct(|e| e.time), approx_distinct(|e| e.value), quantiles([0.0, 1.0], |e| e.time), max_by_key(|e| e.id))",
            "mix(mix(w.value.0 as usize, w.value.1 as usize), mix((w.value.2[1] - w.value.2[0]) as usize, w.value.3.id))",
        ),
        Aggregate::Fold => ("fold(0, |seen, e| mix(seen, e.id))", "w.value"),
    }
}
