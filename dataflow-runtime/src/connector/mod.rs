//! What a source or a sink implements, and what the runtime gives it.

mod feed;
mod sink;
mod source;
mod subtask;

pub use feed::Feed;
pub use sink::{Ending, Sink, Writer};
pub use source::{Intake, Opening, Poll, Polled, Reader, Source, SourceOf};
pub use subtask::Subtask;

pub(crate) use source::ReaderKind;
