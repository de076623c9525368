//! Apache Flink's DataStream model as statically typed Rust.
//!
//! Write a job in a [`dataflow!`] block and [`run`](Job::run) it. The [`manual`] explains the language.
//!
//! ```
//! use dataflow::prelude::*;
//!
//! let job = dataflow! {
//!     let lengths = elements(["to be", "or not"]) -> flat_map(|line| line.split(' ')) -> map(str::len) -> collect();
//! };
//! assert_eq!(job.run()?.lengths, [2, 2, 2, 3]);
//! # Ok::<(), dataflow::Error>(())
//! ```

#[doc(hidden)]
#[path = "glue/mod.rs"]
pub mod __private;
#[cfg(feature = "tokio")]
mod async_runtime;
mod control;
#[cfg(feature = "tokio")]
mod from_stream;
mod handle;
mod job;
pub mod manual;
mod memory;
mod observers;
mod open_files;
pub mod operator;
mod options;
mod run;
mod saved;
mod signals;
mod supervisor;
pub mod testing;
pub mod words;

/// What a running job shows of itself, to the observers that [`Options::observe`] adds, and
/// [metrics of your own](manual::own_metrics).
pub mod metrics {
    pub use dataflow_core::instruments::{Counter, Gauge, Histogram};
    pub use dataflow_core::{Meter, Progress, SourceSnapshot, Unit};
    pub use dataflow_runtime::metrics::{Buckets, MetricValue, UserMetric, UserMetrics};
    pub use dataflow_runtime::metrics::{
        ChainSnapshot, CheckpointSnapshot, EdgeSnapshot, Failure, Holder, Monitor, OperatorRole, OperatorSnapshot,
        Snapshot, Status, SubtaskSnapshot, Times, Watermark,
    };
    #[cfg(feature = "web")]
    pub use dataflow_web::Dashboard;
}

#[doc(inline)]
pub use self::__private::bounds;
pub use dataflow_connectors::*;
pub use dataflow_core::error::permanent;
pub use dataflow_core::{
    Batch, BoxSink, BoxSource, Cause, Checkpoint, Draft, Ending, Error, Feed, Intake, Lend, NamedSource, Opening,
    Place, Poll, Polled, Reader, Replay, Result, Sink, Source, SourceList, SourceOf, Span, Stopping, Subtask,
    TestClock, Text, Writer, days, hours, millis, mins, secs,
};
/// Lets a struct with `&str` fields be a record, so that a source need not allocate its strings.
///
/// Such a record can be keyed, aggregated, sent to another thread and written, but not kept. [`manual::borrowing`] has
/// the rules.
///
/// ```no_run
/// use dataflow::prelude::*;
///
/// #[derive(serde::Deserialize, Borrowed)]
/// struct Click<'a> {
///     page: &'a str,
///     bytes: u64,
/// }
///
/// let job = dataflow! {
///     read_jsonl::<Click>("clicks.jsonl") -> key_by(|c| c.page) -> window(until_end()) -> sum(|c| c.bytes) -> print();
/// };
/// job.run()?;
/// # Ok::<(), dataflow::Error>(())
/// ```
pub use dataflow_macros::Borrowed;
/// Compiles pipelines into a [`Job`], which starts nothing until it is run.
///
/// Each statement is a source or a named stream, then stages joined by `->`. [`words`] lists the stages, and
/// [`manual::language`] is the reference.
///
/// ```
/// use dataflow::prelude::*;
///
/// let job = dataflow! {
///     let numbers = range(1..=6) -> split {
///         n if n % 2 == 0 => even,
///         _ => odd,
///     };
///     numbers.odd -> print("odd");
///     let total = numbers.even -> window_all(until_end()) -> sum(|n| *n) -> collect();
/// };
/// assert_eq!(job.run()?.total, [12]);
/// # Ok::<(), dataflow::Error>(())
/// ```
pub use dataflow_macros::dataflow;
/// Names runs of stages, which jobs in any crate can then `use`.
///
/// A run that takes `self` follows a stream, and any other starts a pipeline. [`manual::reuse`] has the rules.
///
/// ```
/// use dataflow::prelude::*;
///
/// stages! {
///     fn words(self, shortest: usize) {
///         self -> flat_map(|line| line.split(' ')) -> filter(|word| word.len() >= shortest)
///     }
/// }
///
/// let job = dataflow! { let long = elements(["to be or not"]) -> use words(3) -> collect(); };
/// assert_eq!(job.run()?.long, ["not"]);
/// # Ok::<(), dataflow::Error>(())
/// ```
pub use dataflow_macros::stages;
pub use dataflow_operators::process::Ctx;
pub use dataflow_operators::top_changes::TopChange;
pub use dataflow_operators::window::Windowed;
pub use dataflow_runtime::metrics::{OperatorReport, Report};
pub use dataflow_runtime::{Answer, Plan, QueryError, Queryable};
pub use dataflow_state::snapshot::SavedOperator;
pub use dataflow_state::{ListState, MapState};

#[cfg(feature = "tokio")]
pub use self::from_stream::{FromStream, from_stream};
pub use self::handle::Handle;
pub use self::job::Job;
pub use self::options::{Options, PlanFormat};
pub use self::saved::Saved;
pub use self::supervisor::{spawn_supervised, supervise};

/// What a job needs: `use dataflow::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "tokio")]
    #[doc(no_inline)]
    pub use crate::from_stream;
    #[cfg(feature = "kafka")]
    #[doc(no_inline)]
    pub use crate::kafka;
    #[doc(no_inline)]
    pub use crate::{
        BadRecord, Borrowed, BoxSink, BoxSource, Collected, Job, ListState, MapState, Options, Replay, Report, Sink,
        Source, SourceOf, Span, Windowed, dataflow, days, elements, from_channel, generate, hours, millis, mins, range,
        read_binary, read_csv, read_jsonl, read_lines, read_text, secs, socket_lines, source, stages, stdin_lines,
        to_channel, write_csv, write_file, write_jsonl, write_lines,
    };
    #[cfg(feature = "parquet")]
    #[doc(no_inline)]
    pub use crate::{read_parquet, write_parquet};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
