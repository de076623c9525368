//! The words of the language. Parsing, the checks, the suggestions and `dataflow::words` all go by these rows.

/// An operator, or a sink that the macro knows.
pub struct Operator {
    pub word: &'static str,
    pub kind: Kind,
    /// What goes in its parentheses, or `None` if it only has arms.
    pub arguments: Option<&'static [Argument]>,
    /// The arms that it must have, if it takes any.
    pub arms: &'static [&'static str],
    /// Whether the library supplies its function, and keeps a state for each key. See `expand/step.rs`.
    pub is_step: bool,
    /// These matter only for a [`Kind::Operator`].
    pub rules: Rules,
    /// How it is written, for errors.
    pub usage: &'static str,
    /// What follows `usage` in `dataflow::words`, and so in an editor.
    pub doc: &'static str,
}

/// What the checks need to know of a word that is written on the `Operator` trait. Its inputs are keyed, unless it
/// gathers.
#[derive(Clone, Copy)]
pub struct Rules {
    /// The numbers of inputs that it can have.
    pub inputs: &'static [usize],
    pub needs_time: bool,
    pub late: LateRecords,
    /// The inputs whose records it keeps, which a checkpoint must be able to save.
    pub keeps: &'static [usize],
    /// The inputs whose records can be in several results, and so must be `Clone`.
    pub copies: &'static [usize],
    /// Whether it takes a `#[ttl]`, as its last argument.
    pub takes_ttl: bool,
    /// Whether it may give a result some time after the records that the result comes of.
    pub holds_records: bool,
    /// Whether it has state that a later input would still need, once this one has ended.
    pub keeps_state: bool,
    /// Whether the wall clock gives it times on a stream that has none. It is told whether the stream has, after its
    /// own arguments.
    pub may_use_clock: bool,
    /// Whether its results are `StillKeyed`, so that its stream stays keyed.
    pub stays_keyed: bool,
    /// Whether it takes a stream that is not keyed, and runs as one subtask.
    pub gathers: bool,
    pub timing: ResultTimes,
    /// Whether `.left()` or `.outer()` may follow it. It is given its `JoinKind` after its own arguments.
    pub has_join_kind: bool,
    /// Whether its right input only fills a table, and so needs no time even if the left input is timed.
    pub has_table: bool,
}

/// How the times of a stage's results stand to its watermark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultTimes {
    /// A result may be late for the next stage if the records that it comes of were.
    AsInput,
    /// Each result is given before the watermark passes its time.
    Punctual,
    /// The same, and they come by time, so the watermark can follow each closely.
    Ascending,
}

/// Whether records can come too late for a stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LateRecords {
    Never,
    /// A late record fails the job, unless the job says where it goes.
    MayBePlaced,
    /// The job must say where late records go, unless its inputs are known to be punctual.
    MustBePlaced,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    Value,
    /// A value that may be left out.
    Label,
    /// A length of time.
    Length,
    /// A closure or a path, with so many parameters before `ctx`.
    Function(usize),
    /// A function that looks at a record, whose value the runtime gets as an owned one. It must meet this trait of
    /// `dataflow::bounds`.
    Measure(&'static str),
    /// A `Measure` whose value is to be added up.
    Summand,
    /// A function whose value is only looked at, and so may borrow from the record. It must meet this trait of
    /// `dataflow::bounds`.
    Seen(&'static str),
    /// An array of numbers from 0 to 1.
    Ranks,
    /// A value that is evaluated anew for each key and window.
    Initial,
    /// A user's `Aggregate`, which is evaluated once and shared by all subtasks.
    Custom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Source,
    /// Takes records and gives them on: where a `key_by` needs a stage of its own.
    Pass,
    Map,
    Filter,
    FilterMap,
    FlatMap,
    Inspect,
    TryMap,
    Process,
    Split,
    /// The head of a loop, whose stream is the loop's `self`.
    Iterate,
    /// The tail of a loop: a sink for its tag `again`.
    Again,
    KeyBy,
    EventTime,
    WallTime,
    MapAsync {
        ordered: bool,
    },
    Aggregate(Aggregate),
    Window {
        all: bool,
    },
    WindowJoin,
    /// An implementation of the `Operator` trait: the user's in a `transform`, and otherwise that in the library's
    /// module of its word. See `expand/operator.rs`.
    Operator,
    Print,
    Collect,
    ForEach,
    TryForEach,
    Discard,
    /// A sink that is an expression.
    Sink,
}

/// What the passes need to know of an aggregate. What it computes is up to the runtime's function of its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    /// It can be computed in parts, and keeps no records.
    Summary,
    /// It can be computed in parts, and picks records, among which the order of arrival decides a tie.
    Pick,
    Reduce,
    Fold,
    ToVec,
}

use Argument::{Custom, Function, Initial, Label, Length, Measure, Ranks, Seen, Summand, Value};
use LateRecords::{MayBePlaced, MustBePlaced, Never};

type Arguments = &'static [Argument];

const fn call(word: &'static str, kind: Kind, arguments: Arguments, usage: &'static str) -> Operator {
    Operator { word, kind, arguments: Some(arguments), arms: &[], is_step: false, rules: ONE_INPUT, usage, doc: "" }
}

const fn step(word: &'static str, kind: Kind, arguments: Arguments, usage: &'static str) -> Operator {
    Operator { is_step: true, ..call(word, kind, arguments, usage) }
}

const fn on_trait(word: &'static str, arguments: Arguments, usage: &'static str, rules: Rules) -> Operator {
    Operator { rules, ..call(word, Kind::Operator, arguments, usage) }
}

const fn aggregate(word: &'static str, which: Aggregate, arguments: Arguments, usage: &'static str) -> Operator {
    call(word, Kind::Aggregate(which), arguments, usage)
}

const fn call_or_arms(word: &'static str, kind: Kind, arms: &'static [&'static str], usage: &'static str) -> Operator {
    Operator { arms, ..call(word, kind, F, usage) }
}

const fn arms(word: &'static str, kind: Kind, arms: &'static [&'static str], usage: &'static str) -> Operator {
    Operator { arguments: None, ..call_or_arms(word, kind, arms, usage) }
}

/// Gives each row its doc comment.
macro_rules! rows {
    ($($(#[doc = $doc:literal])+ $row:ident $arguments:tt,)*) => {
        &[$(Operator { doc: concat!($($doc, "\n"),+), ..$row $arguments }),*]
    };
}

const F: Arguments = &[Function(1)];
const RANK: Argument = Measure("Comparable");
const TWO: &[&str] = &["left", "right"];
const ONE_INPUT: Rules = Rules {
    inputs: &[1],
    needs_time: false,
    late: Never,
    keeps: &[],
    copies: &[],
    takes_ttl: false,
    holds_records: true,
    keeps_state: false,
    may_use_clock: false,
    stays_keyed: false,
    gathers: false,
    timing: ResultTimes::AsInput,
    has_join_kind: false,
    has_table: false,
};
const TWO_INPUTS: Rules = Rules { inputs: &[2], ..ONE_INPUT };
/// Gives each result as its record comes, by what it remembers of earlier ones.
const AT_ONCE: Rules = Rules { holds_records: false, keeps_state: true, ..ONE_INPUT };
const JOIN: Rules = Rules { keeps: &[0, 1], copies: &[0, 1], has_join_kind: true, ..TWO_INPUTS };

pub const OPERATORS: &[Operator] = rows! {
    /// gives the function's result for each record. The result may borrow from the record.
    call("map", Kind::Map, F, "map(|record| ..)"),
    /// keeps the records for which the function, given a reference, is true. A keyed stream stays keyed.
    call("filter", Kind::Filter, F, "filter(|record| ..)"),
    /// gives the value in each `Some` that the function returns.
    call("filter_map", Kind::FilterMap, F, "filter_map(|record| ..)"),
    /// gives each item of what the function returns. The items may borrow from the record.
    call("flat_map", Kind::FlatMap, F, "flat_map(|record| ..)"),
    /// shows the function a reference to each record, and passes the record on. A keyed stream stays keyed.
    call("inspect", Kind::Inspect, F, "inspect(|record| ..)"),
    /// gives the value in each `Ok` that the function returns. An `Err` fails the job.
    call("try_map", Kind::TryMap, F, "try_map(|record| ..)"),
    /// keeps the first record of each key, on a keyed stream, which stays keyed. With `#[ttl(span)]`, a key is
    /// forgotten that long after its last record.
    step("dedup", Kind::Filter, &[], "dedup()"),
    /// passes a key's record, and then none of that key for the span, however many come. It goes by the records' times
    /// if they have any, and otherwise by the clock. The stream is keyed, and stays so.
    on_trait("dedup_for", &[Length], "dedup_for(span)",
        Rules { late: MayBePlaced, may_use_clock: true, stays_keyed: true, ..AT_ONCE }),
    /// keeps a record if the function's value differs from that for its key's last record, or there was none. The
    /// stream is keyed, and stays so.
    step("changes", Kind::Filter, &[Measure("Equatable")], "changes(|record| ..)"),
    /// gives each record that no other of its key follows within the span, once the watermark shows that. The stream
    /// is keyed and timed.
    on_trait("debounce", &[Length], "debounce(span)",
        Rules { needs_time: true, late: MayBePlaced, keeps: &[0], ..ONE_INPUT }),
    /// holds each record until the watermark reaches its time, and gives a key's records by time, ties as they came. The
    /// stream is keyed and timed, and stays so.
    on_trait("in_time_order", &[], "in_time_order()", Rules {
        needs_time: true, late: MustBePlaced, keeps: &[0], stays_keyed: true, timing: ResultTimes::Ascending, ..ONE_INPUT
    }),
    /// finds sequences among each key's records, in the order of their times and within the span, and gives `found`
    /// for each. The stream is keyed and timed. See [Patterns](crate::manual::patterns).
    ///
    /// A step is `name: pattern if guard`, with `next`, `any` or `greedy` before the name, and `?`, `[3]`, `[3..]` or
    /// `[3..=5]` after it. The other arms are `not ..`, `next not ..`, `until ..`, and `timeout => ..`, whose results
    /// are read as `NAME.timeout`.
    on_trait("pattern", &[Length], "pattern(span) { name: pattern if guard, .., found => .. }",
        Rules { needs_time: true, late: MustBePlaced, keeps: &[0], timing: ResultTimes::Punctual, ..ONE_INPUT }),
    /// gives all records at the end of the input, least value first and ties as they came. The stream is not keyed, and
    /// goes on as one subtask.
    on_trait("sort_by_key", &[Measure("Sortable")], "sort_by_key(|record| ..)",
        Rules { keeps: &[0], gathers: true, ..ONE_INPUT }),
    /// keeps each key's `n` records with the greatest values, and gives a [`TopChange`](crate::TopChange) whenever a
    /// record enters them.
    on_trait("top_changes", &[Value, Measure("Sortable")], "top_changes(n, |record| ..)",
        Rules { keeps: &[0], copies: &[0], takes_ttl: true, ..AT_ONCE }),
    /// runs an [`Operator`](crate::operator::Operator) of your own on a keyed stream, or on two connected ones. The
    /// expression is evaluated for each subtask.
    on_trait("transform", &[Value], "transform(operator)", Rules { inputs: &[1, 2], late: MayBePlaced, ..ONE_INPUT }),
    /// gives each future's output, in the records' order, with up to `limit` futures in flight in each subtask. Needs
    /// the feature `tokio`.
    call("map_async", Kind::MapAsync { ordered: true }, &[Value, Function(1)],
        "map_async(limit, |record| async { .. })"),
    /// is `map_async`, but gives each output as soon as it is ready, though a watermark still waits for the futures
    /// before it.
    call("map_async_unordered", Kind::MapAsync { ordered: false }, &[Value, Function(1)],
        "map_async_unordered(limit, |record| async { .. })"),
    /// gives whatever the function passes to `ctx.emit`; `?` fails the job.
    ///
    /// With arms, `process { record(r, ctx) => .., timer(time, ctx) => .., wall_timer(time, ctx) => .., end(ctx) => ..,
    /// flush(ctx) => .. }` also acts on timers, at the end of the input, and before a source's position is saved.
    call_or_arms("process", Kind::Process, &["record"], "process(|record, ctx| ..)"),
    /// is a `match` that sends each record to a tag, read as `NAME.tag` or `NAME.select(a, b)`.
    ///
    /// A bare `tag` forwards the record, `tag(value)` gives the value, `[a, b]` goes to both and `[]` to none.
    arms("split", Kind::Split, &[], "split { pattern if guard => tag, .. }"),
    /// sends records round a pipeline that ends in a `split`. Those with the tag `again` return to `self`, and the other
    /// tags leave the loop. See [Loops](crate::manual::loops).
    arms("iterate", Kind::Iterate, &[], "iterate { self -> .. -> split { .. => again, .. => done } }"),
    /// maps the records of two connected streams to one type.
    arms("co_map", Kind::Map, TWO, "co_map { left(a) => .., right(b) => .. }"),
    /// gives each item of what the arms return, which need agree only on the item.
    arms("co_flat_map", Kind::FlatMap, TWO, "co_flat_map { left(a) => .., right(b) => .. }"),
    /// is `process` for two connected streams, with the same optional arms.
    arms("co_process", Kind::Process, TWO, "co_process { left(a, ctx) => .., right(b, ctx) => .. }"),
    /// sends all records with one key to one subtask, and makes the stream keyed. The key is `Hash + Eq + Clone`; a
    /// field needs no clone.
    call("key_by", Kind::KeyBy, F, "key_by(|record| ..)"),
    /// makes the stream timed, in milliseconds since the epoch. A record may come up to `max_delay` behind the latest
    /// before it.
    call("event_time", Kind::EventTime, &[Function(1), Value], "event_time(|record| .., max_delay)"),
    /// makes the stream timed by the moment at which each record passes.
    call("wall_time", Kind::WallTime, &[], "wall_time()"),
    /// groups each key's records for the aggregate that follows it. A time window gives `Windowed { key, start, end,
    /// value }`, any other `(key, value)`.
    call("window", Kind::Window { all: false }, &[Value], "window(tumbling(secs(10)))"),
    /// is `window` for a stream that is not keyed. It runs as one subtask, and a window without time gives the bare
    /// value.
    call("window_all", Kind::Window { all: true }, &[Value], "window_all(tumbling(secs(10)))"),
    /// gives `(left, right)` for each pair of records of two connected streams that share a key and a window.
    /// With `.left()` or `.outer()`, it also gives the records that have no partner in a window.
    call("window_join", Kind::WindowJoin, &[Value], "window_join(tumbling(secs(10)))"),
    /// gives `(left, right)` for each pair of records of two connected streams that share a key, where the right one's
    /// time less the left one's is in the range. With `.left()` or `.outer()`, it also gives the records that meet no
    /// partner.
    on_trait("interval_join", &[Value], "interval_join(-secs(2)..=secs(3))",
        Rules { needs_time: true, late: MustBePlaced, ..JOIN }),
    /// gives `(left, right)` for each pair of records of two connected streams that share a key, as soon as both have
    /// come. It keeps each record for its `#[ttl]`, or for ever. With `.left()` or `.outer()`, it also gives the records
    /// that meet no partner.
    on_trait("join", &[], "join()", Rules { takes_ttl: true, keeps_state: true, ..JOIN }),
    /// gives `(left, Option<right>)` for each left record of two connected, keyed, timed streams, with the right record
    /// of its key that has the greatest time at or before its own.
    on_trait("as_of_join", &[], "as_of_join()", Rules {
        needs_time: true, late: MustBePlaced, keeps: &[0, 1], copies: &[1], takes_ttl: true,
        keeps_state: true, timing: ResultTimes::Punctual, ..TWO_INPUTS
    }),
    /// gives `(left, Option<right>)` for each left record of two connected, keyed streams, with the last right record
    /// of its key to have arrived. For anything that changes over time, such as a price, use [`as_of_join`].
    on_trait("with_latest", &[], "with_latest()",
        Rules { inputs: &[2], keeps: &[1], copies: &[1], takes_ttl: true, has_table: true, ..AT_ONCE }),
    /// gives how many records there are, as a `u64`.
    aggregate("count", Aggregate::Summary, &[], "count()"),
    /// gives the sum of the function's values. Integer overflow fails the job.
    aggregate("sum", Aggregate::Summary, &[Summand], "sum(|record| ..)"),
    /// gives the mean of the function's numbers, as an `f64`.
    aggregate("mean", Aggregate::Summary, &[Measure("Averageable")], "mean(|record| ..)"),
    /// gives the least of the function's values. A NaN loses to any number.
    aggregate("min", Aggregate::Summary, &[RANK], "min(|record| ..)"),
    /// gives the greatest of the function's values. A NaN loses to any number.
    aggregate("max", Aggregate::Summary, &[RANK], "max(|record| ..)"),
    /// gives an array with a number for each `q` from 0.0 to 1.0, within 1% of the true quantile of the function's
    /// numbers. Its memory is bounded.
    aggregate("quantiles", Aggregate::Summary, &[Ranks, Measure("Measurable")], "quantiles([0.5, 0.99], |record| ..)"),
    /// gives how many different values the function has given, as a `u64`. It keeps each of them.
    aggregate("count_distinct", Aggregate::Summary, &[Seen("Countable")], "count_distinct(|record| ..)"),
    /// gives an estimate of [`count_distinct`], within 1% as a rule, in at most 64 KiB.
    aggregate("approx_distinct", Aggregate::Summary, &[Seen("Hashable")], "approx_distinct(|record| ..)"),
    /// gives the last record to have arrived.
    aggregate("last", Aggregate::Pick, &[], "last()"),
    /// gives the record with the least value. The earlier wins a tie.
    aggregate("min_by_key", Aggregate::Pick, &[RANK], "min_by_key(|record| ..)"),
    /// gives the record with the greatest value. The earlier wins a tie.
    aggregate("max_by_key", Aggregate::Pick, &[RANK], "max_by_key(|record| ..)"),
    /// gives a `Vec` of the `n` records with the greatest values, highest first.
    aggregate("top", Aggregate::Pick, &[Value, RANK], "top(n, |record| ..)"),
    /// combines the result so far with each record, in arrival order.
    aggregate("reduce", Aggregate::Reduce, &[Function(2)], "reduce(|a, b| ..)"),
    /// starts each key or window at `init`, and returns the new value for each record, in arrival order.
    aggregate("fold", Aggregate::Fold, &[Initial, Function(2)], "fold(init, |acc, record| ..)"),
    /// is a `fold` whose results can be merged, so that a window can be computed in parts. With one argument,
    /// `aggregate(expr)` runs an [`Aggregate`](crate::operator::Aggregate) of your own.
    aggregate("aggregate", Aggregate::Summary, &[Initial, Function(2), Function(2)],
        "aggregate(init, |acc, record| .., |a, b| ..)"),
    /// gives a window's records; over two inputs, `(Vec<A>, Vec<B>)`.
    aggregate("to_vec", Aggregate::ToVec, &[], "to_vec()"),
    /// writes a line for each record, by `Display` or else `Debug`, behind the subtask's number. `print(label)` puts a
    /// label first.
    call("print", Kind::Print, &[Label], "print()"),
    /// makes `job.run()?.NAME` a `Vec` of the records, where the statement starts with `let NAME =`.
    call("collect", Kind::Collect, &[], "collect()"),
    /// calls the function with each record.
    call("for_each", Kind::ForEach, F, "for_each(|record| ..)"),
    /// calls the function with each record. An `Err` fails the job.
    call("try_for_each", Kind::TryForEach, F, "try_for_each(|record| ..)"),
    /// drops a stream's records on purpose.
    call("discard", Kind::Discard, &[], "discard()"),
};

/// The row of `aggregate` when it has one argument.
pub const CUSTOM_AGGREGATE: Operator = aggregate("custom_aggregate", Aggregate::Summary, &[Custom], "aggregate(expr)");

/// The row of a tuple of aggregates, given which sorts it `has`. It can do only what all its members can.
pub fn several(has: impl Fn(Aggregate) -> bool) -> &'static Operator {
    use Aggregate::{Fold, Pick, Reduce, Summary, ToVec};
    const fn row(which: Aggregate) -> Operator {
        Operator { arguments: None, ..aggregate("several", which, &[], "(count(), max(|record| ..))") }
    }
    match () {
        () if has(ToVec) => const { &row(ToVec) },
        // Like `reduce`, these two together keep records and cannot be computed in parts.
        () if has(Reduce) || (has(Fold) && has(Pick)) => const { &row(Reduce) },
        () if has(Fold) => const { &row(Fold) },
        () if has(Pick) => const { &row(Pick) },
        () => const { &row(Summary) },
    }
}

/// The arms that `process` and `co_process` may have beside those for records, with their parameters before `ctx`.
pub const HOOKS: &[(&str, usize)] = &[("timer", 1), ("wall_timer", 1), ("end", 0), ("flush", 0)];

pub fn operator(word: &str) -> Option<&'static Operator> {
    OPERATORS.iter().find(|operator| operator.word == word)
}

pub fn words() -> impl Iterator<Item = &'static str> + Clone {
    OPERATORS.iter().map(|operator| operator.word)
}

pub fn aggregates() -> impl Iterator<Item = &'static str> + Clone {
    OPERATORS.iter().filter(|operator| matches!(operator.kind, Kind::Aggregate(_))).map(|operator| operator.word)
}

impl Operator {
    /// Whether it is a step to which the user gives no function.
    pub fn is_closed_step(&self) -> bool {
        self.is_step && !self.has_measure()
    }

    pub fn has_measure(&self) -> bool {
        self.arguments.into_iter().flatten().any(|argument| matches!(argument, Measure(_)))
    }

    /// Whether it is an aggregate that needs only a reference to each record. Its value is then the same in whatever
    /// order records come, up to the rounding of floats.
    pub fn only_looks(&self) -> bool {
        let has_own_merge = self.arguments.into_iter().flatten().any(|it| matches!(it, Initial | Custom));
        self.kind == Kind::Aggregate(Aggregate::Summary) && !has_own_merge
    }

    /// Whether it is an aggregate that looks at nothing in a record. Even its running values are then the same in any order.
    pub fn ignores_records(&self) -> bool {
        self.kind == Kind::Aggregate(Aggregate::Summary) && self.arguments.is_some_and(<[Argument]>::is_empty)
    }

    /// Whether it can only follow `connect`.
    pub fn needs_two_inputs(&self) -> bool {
        self.arms.starts_with(TWO) || self.kind == Kind::WindowJoin || self.rules.inputs == [2]
    }

    /// Whether arms follow its parentheses. Without them, the word is a name of the user's.
    pub fn is_pattern(&self) -> bool {
        self.word == "pattern"
    }

    /// Whether `.left()` or `.outer()` may follow it.
    pub fn has_join_kind(&self) -> bool {
        self.kind == Kind::WindowJoin || self.rules.has_join_kind
    }

    /// Whether it can follow `connect`.
    pub fn takes_two_inputs(&self) -> bool {
        self.needs_two_inputs() || self.kind == (Kind::Window { all: false }) || self.rules.inputs.contains(&2)
    }
}

impl Kind {
    pub fn is_sink(self) -> bool {
        matches!(
            self,
            Self::Print | Self::Collect | Self::ForEach | Self::TryForEach | Self::Discard | Self::Sink | Self::Again
        )
    }

    /// Whether it is written on the `Operator` trait. Such a stage heads its chain.
    pub fn is_on_trait(self) -> bool {
        matches!(self, Self::Window { .. } | Self::WindowJoin | Self::Operator)
    }

    /// Whether the runtime has a task for it, in place of a loop that the macro writes.
    pub fn has_own_task(self) -> bool {
        matches!(self, Self::Source | Self::MapAsync { .. } | Self::Collect | Self::Sink) || self.is_loop_end()
    }

    pub fn is_loop_end(self) -> bool {
        matches!(self, Self::Iterate | Self::Again)
    }

    /// Whether its function runs in a chain's loop, where it can be given state, locals and side outputs.
    pub fn has_inline_function(self) -> bool {
        match self {
            Self::Aggregate(which) => which != Aggregate::ToVec,
            Self::Source | Self::Pass | Self::KeyBy | Self::WallTime | Self::Print | Self::Discard => false,
            other => !other.has_own_task() && !other.is_on_trait(),
        }
    }

    /// Whether its function only looks at the record.
    pub fn looks(self) -> bool {
        matches!(self, Self::Filter | Self::Inspect | Self::EventTime)
    }
}

impl Aggregate {
    /// Whether it can be computed in parts, and those merged.
    pub fn is_mergeable(self) -> bool {
        !matches!(self, Self::Reduce | Self::Fold | Self::ToVec)
    }

    /// Whether whole records are among what it keeps.
    pub fn keeps_records(self) -> bool {
        self.picks_records() || matches!(self, Self::Reduce | Self::ToVec)
    }

    /// Whether it picks records, among which the earlier wins a tie.
    pub fn picks_records(self) -> bool {
        self == Self::Pick
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Tumbling,
    Sliding,
    Session,
    Calendar,
    /// `tumbling` or `calendar`, with an `.every(step)`.
    Cumulative,
    TumblingCount,
    SlidingCount,
    UntilEnd,
    Assigned,
}

/// Each kind of window: its word, how many arguments it takes, and how it is written.
pub const SHAPES: &[(&str, Shape, usize, &str)] = &[
    ("tumbling", Shape::Tumbling, 1, "tumbling(size)"),
    ("sliding", Shape::Sliding, 2, "sliding(size, slide)"),
    ("session", Shape::Session, 1, "session(gap)"),
    ("calendar", Shape::Calendar, 2, "calendar(Day, \"Europe/Berlin\")"),
    ("tumbling_count", Shape::TumblingCount, 1, "tumbling_count(n)"),
    ("sliding_count", Shape::SlidingCount, 2, "sliding_count(size, slide)"),
    ("until_end", Shape::UntilEnd, 0, "until_end()"),
    ("assigned_by", Shape::Assigned, 1, "assigned_by(assigner)"),
];

/// The units of a `calendar`, which are also the variants of `CalendarUnit`.
pub const CALENDAR_UNITS: &[&str] = &["Hour", "Day", "Week", "Month", "Year"];

impl Shape {
    pub fn is_timed(self) -> bool {
        matches!(
            self,
            Self::Tumbling | Self::Sliding | Self::Session | Self::Calendar | Self::Cumulative | Self::Assigned
        )
    }

    pub fn is_counted(self) -> bool {
        matches!(self, Self::TumblingCount | Self::SlidingCount)
    }
}

/// The partitioners that take no argument, each with its variant in the runtime.
pub const PARTITIONERS: &[(&str, &str)] = &[
    ("forward", "Forward"),
    ("rebalance", "Rebalance"),
    ("rescale", "Rescale"),
    ("shuffle", "Shuffle"),
    ("broadcast", "Broadcast"),
    ("global", "Global"),
];

/// The other annotations, each with how it is written.
pub const ANNOTATIONS: &[(&str, &str)] = &[
    ("partition_custom", "#[partition_custom(|record, subtasks| ..)]"),
    ("parallelism", "#[parallelism(4)]"),
    ("name", "#[name(\"text\")]"),
    ("when", "#[when(condition)]"),
    ("first", "#[first]"),
    ("side", "#[side(tag, tag: Type)]"),
    ("state", "#[state(name: Type = init)]"),
    ("migrate", "#[migrate(new = |old: Type| .., drop(old))]"),
    ("broadcast_state", "#[broadcast_state(name: Type = init)]"),
    ("local", "#[local(name = expression)]"),
    ("ttl", "#[ttl(mins(30))]"),
    ("queryable", "#[queryable(totals)]"),
    ("idle_after", "#[idle_after(secs(10))]"),
    ("advance_after", "#[advance_after(secs(10))]"),
    ("allowed_lateness", "#[allowed_lateness(secs(10))]"),
    ("drop_late", "#[drop_late]"),
    ("skip_past_match", "#[skip_past_match]"),
    ("skip_to_next", "#[skip_to_next]"),
    ("skip_to_first", "#[skip_to_first(step)]"),
    ("skip_to_last", "#[skip_to_last(step)]"),
];

/// The annotations of a whole job.
pub const JOB_ANNOTATIONS: &[(&str, &str)] = &[
    ("name", "#![name(\"text\")]"),
    ("parallelism", "#![parallelism(4)]"),
    ("checkpointed", "#![checkpointed]"),
    ("distributed", "#![distributed]"),
];

/// Flink's words whose nearest here is not the one to use, or that have none near, each with what to write.
pub const FLINK_WORDS: &[(&[&str], &str)] = &[
    (&["assignTimestampsAndWatermarks"], "`event_time(|record| .., max_delay)`"),
    (&["timeWindow"], "`window(tumbling(size))` or `window(sliding(size, slide))`"),
    (&["timeWindowAll"], "`window_all(tumbling(size))`"),
    (&["countWindow"], "`window(tumbling_count(n))` or `window(sliding_count(size, slide))`"),
    (&["countWindowAll"], "`window_all(tumbling_count(n))`"),
    (&["distinct", "unique", "deduplicate"], "`key_by(|record| ..) -> dedup()`"),
    (&["avg", "average"], "`mean(|record| ..)`"),
    (&["median", "percentile", "percentiles", "approxPercentile"], "`quantiles([0.5, 0.99], |record| ..)`"),
    (&["distinctCount", "countUnique", "uniqueCount", "cardinality"], "`count_distinct(|record| ..)`"),
    (&["approxCountDistinct", "hyperLogLog", "hll"], "`approx_distinct(|record| ..)`"),
    (&["lastValue", "latest"], "`last()`"),
    (&["minBy"], "`min_by_key(|record| ..)`"),
    (&["maxBy"], "`max_by_key(|record| ..)`"),
    (&["innerJoin", "hashJoin", "regularJoin"], "`connect(a, b) -> join()`"),
    (&["leftJoin", "leftOuterJoin"], "`.left()` after a join, as in `connect(a, b) -> join().left()`"),
    (
        &["rightJoin", "rightOuterJoin"],
        "`.left()` after a join with its inputs swapped: `connect(b, a) -> join().left()`",
    ),
    (&["outerJoin", "fullJoin", "fullOuterJoin"], "`.outer()` after a join, as in `connect(a, b) -> join().outer()`"),
    (
        &["temporalJoin", "temporalTableJoin", "versionedJoin", "asOf", "joinAsOf", "mergeAsOf"],
        "`connect(a, b) -> as_of_join()`",
    ),
    (&["lookupJoin", "enrich"], "`connect(a, b) -> with_latest()`, or `as_of_join()` if the table changes over time"),
    (
        &["sort", "sorted", "sortBy", "orderBy", "sortPartition"],
        "`sort_by_key(|record| ..)` for a stream that ends, or `in_time_order()` for one that is keyed and timed",
    ),
    (&["sortByTime", "orderByTime", "inOrder", "reorder"], "`key_by(|record| ..) -> in_time_order()`"),
    (&["throttle", "suppress", "dedupWithin"], "`key_by(|record| ..) -> dedup_for(span)`"),
    (&["topN", "topK", "rank"], "`top(n, |record| ..)`, or `top_changes(n, |record| ..)` for only what changes"),
    (
        &["cep", "matchRecognize", "begin", "followedBy", "followedByAny", "notFollowedBy", "notNext", "within"],
        "`pattern(span) { first: .., second: .., found => .. }`",
    ),
    (&["coGroup"], "`connect(a, b) -> window(w) -> to_vec()`"),
    (&["apply"], "an aggregate or `to_vec()`, and then `map`"),
    (&["trigger"], "`window(tumbling(size).trigger(expr))`"),
    (&["select"], "`NAME.select(a, b)`, at the start of a pipeline"),
    (&["getSideOutput"], "`NAME.tag`, at the start of a pipeline"),
    (&["sideOutputLateData"], "`#[side(late)]` before the window"),
    (&["setParallelism"], "`#[parallelism(n)]` before the stage that it is for"),
    (&["addSink", "sinkTo"], "the sink itself, as in `-> write_lines(path)` or `-> for_each(..)`"),
    (&["writeAsText"], "`write_lines(path)`"),
    (&["writeAsCsv"], "`write_csv(path)`"),
    (&["executeAndCollect"], "`let NAME = .. -> collect();`"),
    (&["fromElements", "fromCollection", "fromData"], "`elements(iterable)`"),
    (&["fromSequence", "generateSequence"], "`range(from..=to)`"),
    (&["readTextFile"], "`read_lines(path)`"),
    (&["socketTextStream"], "`socket_lines(address)`"),
    (&["addSource", "fromSource"], "the source itself, or `source(|out| ..)`"),
];
