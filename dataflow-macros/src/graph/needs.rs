//! What each node needs of its inputs and its annotations.

use proc_macro2::Ident;

use super::{Graph, Node, NodeId};
use crate::errors::{Errors, Result};
use crate::table::{Aggregate, Kind, Shape};

/// The guilty word, and what to say.
type Refusal = Option<(Ident, String)>;

const KEY_BY: &str = "put `key_by(|r| ..) ->` before it";
const TIME: &str = "put `event_time(|r| r.time, max_delay) ->` or `wall_time() ->` before the `key_by`";

pub(super) fn check(node: &Node, errors: &mut Errors) -> Result<()> {
    let checks = [misplaced_annotation, asynchronous, two_inputs, keys, window, time, late_records];
    checks.iter().find_map(|check| check(node)).map_or(Ok(()), |(word, message)| Err(errors.add(word, message)))
}

fn own_word(node: &Node) -> Ident {
    Ident::new("stage", node.span)
}

fn shape(node: &Node) -> Option<Shape> {
    Some(node.call.as_ref()?.shape.as_ref()?.shape)
}

/// Whether a record can come too late for it.
fn has_deadline(node: &Node) -> bool {
    node.kind == Kind::IntervalJoin || shape(node).is_some_and(Shape::is_timed)
}

fn misplaced_annotation(node: &Node) -> Refusal {
    let (kind, annotations) = (node.kind, &node.annotations);
    annotations.words.iter().find_map(|word| {
        let place = match word.to_string().as_str() {
            "first" => "an input of `connect`",
            "state" | "local" if !kind.has_inline_function() => {
                "an operator that calls a function for each record, such as `map` or `process`"
            }
            "side" if !kind.has_inline_function() && !has_deadline(node) => {
                "an operator with a function, or a window or join in event time"
            }
            "ttl" if annotations.state.is_empty() && !matches!(kind, Kind::Aggregate(_)) => {
                "an operator with `#[state(..)]`, or a running aggregate"
            }
            "broadcast_state" if !kind.has_inline_function() || node.inputs.len() < 2 => {
                "`co_map`, `co_flat_map` or `co_process`"
            }
            "idle_after" if kind != Kind::EventTime => "`event_time`",
            "allowed_lateness" if !shape(node).is_some_and(Shape::is_timed) => "a window in event time",
            "drop_late" if !has_deadline(node) => "a window or join in event time",
            "parallelism" if kind == (Kind::Window { all: true }) && annotations.literal_parallelism() != Some(1) => {
                "a stage that can run in parallel, such as `key_by(..) -> window(..)`"
            }
            _ => return None,
        };
        Some((word.clone(), format!("`#[{word}]` does not apply to `{}`; it goes before {place}", node.label)))
    })
}

fn asynchronous(node: &Node) -> Refusal {
    if matches!(node.kind, Kind::MapAsync { .. }) {
        let message = format!(
            "`{}` needs the feature `tokio`; add `features = [\"tokio\"]` to `dataflow-dsl` in Cargo.toml",
            node.label
        );
        return (!cfg!(feature = "tokio")).then(|| (own_word(node), message));
    }
    let function = node.call.as_ref()?.functions.iter().find(|function| function.is_async)?;
    Some((Ident::new("stage", function.start), format!("`{}` cannot wait; use `map_async(limit, ..)`", node.label)))
}

fn two_inputs(node: &Node) -> Refusal {
    let [left, right] = node.inputs.as_slice() else { return None };
    let (word, label) = (own_word(node), &node.label);
    let plain = [left, right].into_iter().find(|input| input.key.is_none());
    let guilty = || plain.map(|input| Ident::new("input", crate::syntax::tokens::first_span(&input.tokens)));
    if node.kind.is_window_or_join() && plain.is_some() {
        return Some((
            guilty()?,
            format!("`{label}` matches records by key, but this input is not keyed; add `-> key_by(|r| ..)` to it"),
        ));
    }
    if node.keyed_side().is_some() && plain.is_some_and(|input| !input.is_broadcast()) {
        let message = "the other input of `connect` is keyed and this one is not, so their records would not meet; add `-> key_by(|r| ..)` to it, or put `#[broadcast]` before it";
        return Some((guilty()?, message.to_owned()));
    }
    if let Some(state) =
        node.annotations.find("broadcast_state").filter(|_| left.is_broadcast() == right.is_broadcast())
    {
        return Some((
            state.clone(),
            "`#[broadcast_state]` needs exactly one broadcast input, as in `connect(events, #[broadcast] rules)`"
                .to_owned(),
        ));
    }
    if matches!(shape(node), Some(Shape::TumblingCount | Shape::SlidingCount)) {
        return Some((word, "a count window takes one input; merge the two with `union` or `co_map` first".to_owned()));
    }
    let aggregate = node.aggregate.as_ref().filter(|_| node.window_aggregate() != Some(Aggregate::ToVec))?;
    Some((
        aggregate.word.clone(),
        "a window over two inputs is followed by `to_vec()`, which gives the records of each".to_owned(),
    ))
}

fn keys(node: &Node) -> Refusal {
    let (word, label) = (own_word(node), &node.label);
    if node.keyed_side().is_some() {
        return match node.kind {
            Kind::Window { all: true } => Some((
                word,
                "this stream is keyed, and `window_all` would ignore the key; use `window`, or remove the `key_by`"
                    .to_owned(),
            )),
            Kind::Aggregate(Aggregate::ToVec) => {
                Some((word, "`to_vec()` follows a window, such as `window(until_end())`".to_owned()))
            }
            _ => None,
        };
    }
    let lost = "a stream stays keyed only through `filter` and `inspect`";
    let timer = node.call.as_ref().and_then(|call| call.hook("timer").or(call.hook("wall_timer")));
    match (node.kind, node.annotations.find("state"), timer) {
        (Kind::Window { all: false }, ..) => Some((
            word,
            format!("`window` needs a keyed stream; {KEY_BY}, or use `window_all` for one window over all records"),
        )),
        (Kind::Aggregate(_), ..) => Some((
            word,
            format!(
                "`{label}` needs a keyed stream or a window; {KEY_BY}, or `window_all(until_end()) ->` for one total over all records"
            ),
        )),
        (_, Some(state), _) => Some((
            state.clone(),
            format!(
                "`#[state]` is kept for each key, but this stream is not keyed; {KEY_BY} ({lost}), or use `#[local(..)]`"
            ),
        )),
        (_, _, Some((timer, _))) => Some((
            timer.clone(),
            format!(
                "timers belong to keys, but this stream is not keyed; put `key_by(|r| ..) ->` before `{label}` ({lost})"
            ),
        )),
        _ => None,
    }
}

fn window(node: &Node) -> Refusal {
    let fold = node.aggregate.as_ref().filter(|_| node.window_aggregate() == Some(Aggregate::Fold))?;
    let message =
        "sessions merge, and `fold` cannot merge two of its results; use `aggregate(init, add, merge)` or `reduce`";
    (shape(node) == Some(Shape::Session)).then(|| (fold.word.clone(), message.to_owned()))
}

fn time(node: &Node) -> Refusal {
    if node.is_timed() {
        return None;
    }
    let call = node.call.as_ref()?;
    let which = if node.inputs.len() == 2 { "both inputs must be timed" } else { "this stream is not timed" };
    if let Some((timer, _)) = call.hook("timer") {
        return Some((
            timer.clone(),
            format!("a `timer` fires in event time, but {which}; {TIME}, or use `wall_timer`"),
        ));
    }
    let word = call.shape.as_ref().map_or(&call.word, |shape| &shape.word);
    let remedy =
        if node.kind == (Kind::Window { all: true }) { TIME.replace("the `key_by`", "it") } else { TIME.to_owned() };
    has_deadline(node).then(|| (word.clone(), format!("`{word}` goes by the records' times, but {which}; {remedy}")))
}

fn late_records(node: &Node) -> Refusal {
    if !has_deadline(node) {
        return None;
    }
    let (annotations, inputs) = (&node.annotations, node.inputs.len());
    let example = if inputs == 2 { "`#[side(late_left, late_right)]`" } else { "`#[side(late)]`" };
    match (annotations.find("side"), annotations.find("drop_late")) {
        (Some(_), Some(drop)) => {
            Some((drop.clone(), "late records go either to `#[side(..)]` or to `#[drop_late]`; remove one".to_owned()))
        }
        (Some(side), None) if annotations.sides.len() != inputs => Some((
            side.clone(),
            format!("`{}` has one side output for the late records of each input: write {example}", node.label),
        )),
        (None, None) if !node.inputs.iter().all(|input| input.facts.punctual) => {
            let message = format!(
                "records can come too late for this `{}`, and have nowhere to go; put {example} before it to read them, or `#[drop_late]` to count and drop them",
                node.label
            );
            Some((own_word(node), message))
        }
        _ => None,
    }
}

/// Refuses a `#[first]` that could wait for ever.
pub(super) fn check_firsts(graph: &Graph, errors: &mut Errors) {
    // Each pair is a source, and one that it waits for.
    let mut waits: Vec<(NodeId, NodeId)> = Vec::new();
    for node in &graph.nodes {
        let Some((side, word)) = &node.first else { continue };
        let (awaited, held) = (graph.sources_of(&node.inputs[*side]), graph.sources_of(&node.inputs[1 - side]));
        if let Some(&shared) = held.iter().find(|source| awaited.contains(source)) {
            let source = &graph.nodes[shared].label;
            errors.add(word, format!("both inputs come from the same `{source}`, which would wait for itself; give each input a source of its own, or remove `#[first]`"));
            continue;
        }
        let mut reached = awaited.clone();
        while let Some(&(_, next)) = waits.iter().find(|(from, to)| reached.contains(from) && !reached.contains(to)) {
            reached.push(next);
        }
        if held.iter().any(|source| reached.contains(source)) {
            errors.add(
                word,
                "this `#[first]` and an earlier one make sources wait for each other in a circle; remove one",
            );
            continue;
        }
        waits.extend(held.iter().flat_map(|&from| awaited.iter().map(move |&to| (from, to))));
    }
}
