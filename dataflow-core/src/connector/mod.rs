//! What a source or a sink implements, and what the runtime gives it.

mod boxed_sink;
mod boxed_source;
mod checkpoint;
mod chunk;
mod feed;
mod forward;
mod meter;
mod multi_split;
mod named;
mod optional_sink;
mod sink;
mod source;
mod source_list;

pub use boxed_sink::BoxSink;
pub use boxed_source::BoxSource;
pub use checkpoint::{AsyncPhase, Checkpoint, Draft, RecordHasher, Replay};
pub use chunk::{AddToChunk, Chunk};
pub use feed::{Feed, GATHER};
pub use meter::{Meter, Progress, Reported, SourceSnapshot, Unit};
pub use named::NamedSource;
pub use sink::{Ending, Sink, Writer};
pub use source::{BlockOrder, Intake, Opening, Poll, Polled, Polling, Reader, ReaderThreads, Source, SourceOf};
pub use source_list::SourceList;
