//! What a source or a sink implements, and what the runtime gives it.

mod biased;
mod checkpoint;
mod feed;
mod meter;
mod sink;
mod source;
mod united;

pub use checkpoint::{AsyncPhase, Checkpoint, Draft, Replay};
pub use feed::Feed;
pub use meter::{Meter, Progress, Reported, SourceSnapshot, Unit};
pub use sink::{Ending, Sink, Writer};
pub use source::{BlockOrder, Intake, Opening, Poll, Polled, Polling, Reader, ReaderThreads, Source, SourceOf};
