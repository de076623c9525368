//! The vocabulary that all layers of `dataflow` share: batches of records, keys, time, errors, and the traits that a
//! source or a sink implements. Only the client of buckets starts threads. Users reach this crate through the
//! `dataflow` library.
//!
//! The items at the top level are for users. The hidden modules are for the other `dataflow` crates, and may change in
//! any release.

#[doc(hidden)]
pub mod batch;
#[doc(hidden)]
pub mod bucket;
#[doc(hidden)]
pub mod codec;
#[doc(hidden)]
pub mod combine;
#[doc(hidden)]
pub mod connector;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod instruments;
#[doc(hidden)]
pub mod key;
#[doc(hidden)]
pub mod kind;
#[doc(hidden)]
pub mod panics;
#[doc(hidden)]
pub mod prefetch;
#[doc(hidden)]
pub mod promise;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod registry;
#[doc(hidden)]
pub mod splits;
#[doc(hidden)]
pub mod subtask;
#[doc(hidden)]
pub mod sync;
#[doc(hidden)]
pub mod time;

pub use batch::{Batch, Lend, Text};
pub use connector::{
    BoxSink, BoxSource, Checkpoint, Draft, Ending, Feed, Intake, Meter, NamedSource, Opening, Poll, Polled, Progress,
    Reader, Replay, Sink, Source, SourceList, SourceOf, SourceSnapshot, Unit, Writer,
};
pub use error::{Cause, Error, Place, Result, Stopping};
pub use subtask::Subtask;
pub use time::{Span, TestClock, days, hours, millis, mins, secs};
