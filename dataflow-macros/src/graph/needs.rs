//! What each node needs of its inputs and its annotations.

use proc_macro2::Ident;

use super::{Input, Node};
use crate::errors::{Errors, Result, bail};
use crate::syntax::Extent;
use crate::table::{Aggregate, Kind, LateRecords, Operator, Shape};

const KEY_BY: &str = "put `key_by(|r| ..) ->` before";
const STAYS_KEYED: &str = "a stream stays keyed only through `inspect`, `filter` and its like";
const EVENT_TIME: &str = "put `event_time(|r| r.time, max_delay) ->` or `wall_time() ->` before";

/// Notes the first need of `node` that is not met.
pub(super) fn check(node: &Node, errors: &mut Errors) -> Result<()> {
    super::switches::check(node, errors)?;
    super::queries::check(node, errors)?;
    let mut needs = Needs { node, word: node.span.into(), label: &node.label, errors };
    needs.annotations()?;
    needs.waiting()?;
    needs.two_inputs()?;
    needs.lone_records()?;
    super::state::check_by_entry(node, needs.errors)?;
    needs.keys()?;
    super::state::check_migrations(node, needs.errors)?;
    needs.merging()?;
    needs.time()?;
    needs.late_records()?;
    needs.context()?;
    super::pattern::check(node, errors)
}

struct Needs<'n> {
    node: &'n Node,
    word: Extent,
    label: &'n str,
    errors: &'n mut Errors,
}

/// Whether a record can come too late for `node`.
fn has_deadline(node: &Node) -> bool {
    node.late_records() != LateRecords::Never
}

/// What the annotation `word` goes before, if that is not `node`.
fn proper_place(word: &Ident, node: &Node) -> Option<&'static str> {
    let (kind, annotations) = (node.kind, &node.annotations);
    let has_function = kind.has_inline_function() && !node.step().is_some_and(Operator::is_closed_step);
    Some(match word.to_string().as_str() {
        "first" => "an input of `connect`",
        "local" if matches!(kind, Kind::MapAsync { .. }) => return None,
        "state" | "local" if node.call.as_ref().is_some_and(|call| !call.members.is_empty()) => {
            "a stage with one function, such as a `map` before this one"
        }
        "state" | "local" if !has_function => {
            "an operator that calls a function for each record, such as `map` or `process`"
        }
        "migrate" if annotations.find("state").is_none() => "an operator with `#[state(..)]`",
        "side" if !has_function && !has_deadline(node) => {
            "an operator with a function, or one in event time that can find a record late"
        }
        "ttl" if node.rules().is_some_and(|rules| rules.takes_ttl) => return None,
        "ttl" if node.rules().is_some_and(|rules| rules.needs_time || rules.may_use_clock) => {
            "an operator that does not free its own state"
        }
        "ttl" if annotations.state.is_empty() && !matches!(kind, Kind::Aggregate(_)) => {
            "an operator with `#[state(..)]`, or a running aggregate"
        }
        "broadcast_state" if !has_function || node.inputs.len() < 2 => "`co_map`, `co_flat_map` or `co_process`",
        skip if skip.starts_with("skip_") && node.pattern().is_none() => "`pattern`",
        "idle_after" | "advance_after" if kind != Kind::EventTime => "`event_time`",
        "allowed_lateness" if !node.shape().is_some_and(Shape::is_timed) => "a window in event time",
        "drop_late" if !has_deadline(node) => {
            "a stage that can find a record late, such as a window or a join in event time"
        }
        "parallelism" if kind == (Kind::Window { all: true }) && annotations.literal_parallelism() != Some(1) => {
            "a stage that can run in parallel, such as `key_by(..) -> window(..)`"
        }
        "parallelism" if node.gathers() && annotations.literal_parallelism() != Some(1) => {
            "a stage that can run in parallel"
        }
        _ => return None,
    })
}

impl Needs<'_> {
    fn annotations(&mut self) -> Result<()> {
        let Self { node, label, .. } = *self;
        let lent = ["state", "side"].into_iter().find_map(|word| node.annotations.find(word));
        if let (Kind::MapAsync { .. }, Some(word)) = (node.kind, lent) {
            bail!(
                self,
                word,
                "`{label}` runs many futures at once, which cannot share a `#[{word}]`; put that on a `map` before or \
                 after it"
            );
        }
        match node.annotations.words.iter().find_map(|word| Some((word, proper_place(word, node)?))) {
            Some((word, place)) => bail!(self, word, "`#[{word}]` does not apply to `{label}`; it goes before {place}"),
            None => Ok(()),
        }
    }

    /// Only `map_async` may wait.
    fn waiting(&mut self) -> Result<()> {
        let Self { node, word, label, .. } = *self;
        match (node.kind, node.functions().find(|function| function.is_async)) {
            (Kind::MapAsync { .. }, _) if cfg!(feature = "tokio") => Ok(()),
            (Kind::MapAsync { .. }, _) => {
                bail!(
                    self,
                    word,
                    "`{label}` needs a feature: add `features = [\"tokio\"]` to `dataflow-dsl` in Cargo.toml"
                )
            }
            (_, Some(function)) => {
                bail!(self, Extent::from(function.start), "`{label}` cannot wait; use `map_async(limit, ..)`")
            }
            _ => Ok(()),
        }
    }

    fn two_inputs(&mut self) -> Result<()> {
        let Self { node, word, label, .. } = *self;
        let [left, right] = node.inputs.as_slice() else { return Ok(()) };
        if let Some(plain @ Input { place, .. }) = [left, right].into_iter().find(|input| input.key.is_none()) {
            let remedy = "add `-> key_by(|r| ..)` to it";
            if node.kind.is_on_trait() {
                bail!(self, place, "`{label}` matches records by key, but this input is not keyed; {remedy}");
            }
            if node.keyed_side().is_some() && !plain.is_broadcast() {
                bail!(
                    self,
                    place,
                    "the other input of `connect` is keyed and this one is not, so their records would not meet; \
                     {remedy}, or put `#[broadcast]` before it"
                );
            }
        }
        if let Some(state) = node.annotations.find("broadcast_state")
            && left.is_broadcast() == right.is_broadcast()
        {
            let example = "`connect(events, #[broadcast] rules)`";
            bail!(self, state, "`#[broadcast_state]` needs exactly one broadcast input, as in {example}");
        }
        if node.shape().is_some_and(Shape::is_counted) {
            bail!(self, word, "a count window takes one input; merge the two with `union` or `co_map` first");
        }
        if let Some(call) = node.aggregate.as_ref().filter(|call| call.operator.word != "to_vec") {
            bail!(self, &call.word, "a window over two inputs needs `to_vec()`, which gives the records of each");
        }
        Ok(())
    }

    /// A window that fires again could find a partner for a record that it has already given alone.
    fn lone_records(&mut self) -> Result<()> {
        let node = self.node;
        let Some(method) = node.call.as_ref().and_then(|call| call.join_kind.as_ref()) else { return Ok(()) };
        let remedy = match (&node.annotations.allowed_lateness, node.trigger()) {
            (Some(_), _) => "remove `#[allowed_lateness]`, and raise the delay of `event_time`",
            (_, Some(_)) => "remove the trigger, or use `window(..) -> to_vec()`",
            _ => return Ok(()),
        };
        bail!(
            self,
            method,
            "`.{method}()` gives a record with `None` only when no partner can come, but this window may fire again; \
             {remedy}"
        )
    }

    fn keys(&mut self) -> Result<()> {
        let Self { node, word, label, .. } = *self;
        let is_keyed = node.keyed_side().is_some();
        match node.kind {
            Kind::Window { all: true } if is_keyed => {
                bail!(self, word, "`window_all` would ignore this stream's keys; use `window`, or remove the `key_by`")
            }
            Kind::Operator if node.gathers() && is_keyed => bail!(
                self,
                word,
                "`{label}` would ignore this stream's keys; remove the `key_by`, or use `in_time_order()` for each \
                 key's records by time"
            ),
            Kind::Operator if node.gathers() => return Ok(()),
            Kind::Aggregate(Aggregate::ToVec) if is_keyed => {
                let word = node.call().member_like(Aggregate::ToVec).map_or(word, |member| member.word.span().into());
                bail!(self, word, "`to_vec()` follows a window, such as `window(until_end())`")
            }
            _ if is_keyed => return Ok(()),
            Kind::Window { all: false } => bail!(
                self,
                word,
                "`window` needs a keyed stream; {KEY_BY} it, or use `window_all` for one window over all records"
            ),
            Kind::Aggregate(_) => bail!(
                self,
                word,
                "`{label}` needs a keyed stream or a window; {KEY_BY} it, or `window_all(until_end()) ->` for one \
                 result over all records"
            ),
            _ => {}
        }
        let remedy = format!("this stream is not keyed; {KEY_BY} `{label}` ({STAYS_KEYED})");
        if node.step().is_some() || node.kind == Kind::Operator {
            bail!(self, word, "`{label}` works key by key, but {remedy}");
        }
        if let Some(state) = node.annotations.find("state").filter(|_| !node.keeps_only_lists() && !node.is_alone()) {
            bail!(
                self,
                state,
                "`#[state]` is kept for each key, but {remedy}. To keep it for each subtask, make it a `Vec` or a \
                 `VecDeque`, or add `#[parallelism(1)]`"
            );
        }
        if let Some(ttl) = node.annotations.find("ttl") {
            bail!(self, ttl, "`#[ttl]` drops the state of a key, but {remedy}");
        }
        if let Some(timer) = node.call.as_ref().and_then(|call| call.timer_word()) {
            bail!(self, timer, "timers belong to keys, but {remedy}");
        }
        Ok(())
    }

    fn merging(&mut self) -> Result<()> {
        let node = self.node;
        match (node.shape(), node.aggregate.as_ref().and_then(|call| call.member_like(Aggregate::Fold))) {
            (Some(Shape::Session), Some(fold)) => bail!(
                self,
                &fold.word,
                "sessions merge, and `fold` cannot merge two results; use `aggregate(init, add, merge)` or `reduce`"
            ),
            _ => Ok(()),
        }
    }

    fn time(&mut self) -> Result<()> {
        let node = self.node;
        let Some(call) = node.call.as_ref().filter(|_| !node.is_timed()) else { return Ok(()) };
        let needs_time = node.rules().map_or(has_deadline(node), |rules| rules.needs_time);
        let (word, alternative) = match (call.hook("timer"), &call.shape) {
            (Some((timer, _)), _) => (timer, ", or use `wall_timer`"),
            (None, shape) if needs_time => (shape.as_ref().map_or(&call.word, |shape| &shape.word), ""),
            _ => return Ok(()),
        };
        let (guilty, which) = match node.inputs.iter().find(|input| !input.facts.timed && !input.is_broadcast()) {
            Some(input) if node.inputs.len() == 2 => (input.place, "input"),
            _ => (word.span().into(), "stream"),
        };
        let remedy = format!("{EVENT_TIME} {}{alternative}", self.before_time());
        bail!(self, guilty, "`{word}` goes by the records' times, but this {which} is not timed; {remedy}")
    }

    /// The stage that `event_time` would go before: after a `key_by`, it would lose the keys.
    fn before_time(&self) -> String {
        if self.node.keyed_side().is_some() { "the `key_by`".to_owned() } else { format!("`{}`", self.label) }
    }

    fn late_records(&mut self) -> Result<()> {
        let Self { node, word, label, .. } = *self;
        let (annotations, inputs) = (&node.annotations, node.inputs.len());
        let example = format!("`{}`", node.side_for_late_records());
        let must_say = node.late_records() == LateRecords::MustBePlaced;
        match (annotations.find("side"), annotations.find("drop_late")) {
            _ if !has_deadline(node) => Ok(()),
            (Some(_), Some(drop)) => {
                bail!(self, drop, "late records go either to `#[side(..)]` or to `#[drop_late]`; remove one")
            }
            (Some(side), None) if annotations.sides.len() != inputs => {
                bail!(self, side, "`{label}` has one side output for the late records of each input: write {example}")
            }
            (None, None) if must_say && !node.inputs.iter().all(|input| input.facts.punctual) => bail!(
                self,
                word,
                "records can come too late for this `{label}`, and have nowhere to go; put {example} before it to \
                 read them, or `#[drop_late]` to count and drop them"
            ),
            _ => Ok(()),
        }
    }

    /// The type of `ctx` refuses these too, wherever it is passed to, but not in so few words.
    fn context(&mut self) -> Result<()> {
        let Self { node, label, .. } = *self;
        let uses = node.functions().map(|function| function.context_use()).filter(|found| !found.escapes);
        for method in uses.flat_map(|found| found.methods) {
            let arm = |arm| {
                node.hook(arm).is_none().then(|| {
                    format!("a `{arm}` arm to fire; write `process {{ record(r, ctx) => .., {arm}(time, ctx) => .. }}`")
                })
            };
            let need = match method.to_string().as_str() {
                "timestamp" | "watermark" if !node.is_timed() => {
                    Some(format!("a timed stream; {EVENT_TIME} {}", self.before_time()))
                }
                "key" | "clear_state" if node.keyed_side().is_none() => {
                    Some(format!("a keyed stream; {KEY_BY} `{label}` ({STAYS_KEYED})"))
                }
                "emit" if node.kind != Kind::Process => {
                    Some(format!("`process` or `co_process`; the function of `{label}` returns its result"))
                }
                "set_timer" | "delete_timer" => arm("timer"),
                "set_wall_timer" | "delete_wall_timer" => arm("wall_timer"),
                _ => None,
            };
            if let Some(need) = need {
                bail!(self, &method, "`ctx.{method}` needs {need}");
            }
        }
        Ok(())
    }
}
