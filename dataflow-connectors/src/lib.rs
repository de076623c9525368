//! Sources and sinks for `dataflow!` jobs, built on the public `Source` and `Sink` traits alone.
//!
//! Files have three parts: `read` finds them and shares them out, `write` publishes them, and `format` turns their
//! bytes into records and back. `read` and `write` each declare a trait for formats, and import neither `format` nor each
//! other. `text` cuts any stream of bytes at the ends of its records.

mod at_most_once;
mod bad_record;
mod change;
mod channel;
mod closed_pipe;
mod collected;
mod compression;
mod debezium;
mod failure;
mod fed;
mod fingerprint;
mod format;
mod function;
mod identity;
mod iterator;
#[cfg(feature = "kafka")]
pub mod kafka;
mod kept;
mod live;
#[cfg(feature = "tokio")]
mod lookup;
mod offload;
mod paths;
mod positioned;
#[cfg(feature = "postgres")]
pub mod postgres;
mod print;
mod range;
mod read;
mod socket;
mod text;
#[cfg(any(feature = "postgres", all(feature = "kafka", feature = "avro"), feature = "protobuf"))]
mod tls;
#[cfg(feature = "tokio")]
mod tokio_channel;
mod transactional;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod varint;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

use dataflow_core::{Cause, Opening};

pub use at_most_once::AtMostOnce;
pub use bad_record::BadRecord;
pub use change::Change;
pub use channel::{ChannelReceiver, ChannelSender, FromChannel, ToChannel, from_channel, to_channel};
pub use collected::Collected;
#[doc(hidden)]
pub use collected::SavedCollected;
pub use debezium::Debezium;
#[doc(hidden)]
pub use fed::{NotFed, over_batches};
#[cfg(feature = "avro")]
pub use format::avro::{AvroFile, WriteAvro, read_avro, write_avro};
pub use format::binary::{BinaryFormat, ReadBinary, read_binary};
pub use format::csv::{ReadCsv, WriteCsv, read_csv, write_csv};
pub use format::jsonl::{ReadJsonl, WriteJsonl, read_jsonl, write_jsonl};
#[doc(hidden)]
pub use format::lazy::Lazy;
pub use format::lines::{Lines, read_lines, write_lines};
pub use format::on_bad::{FailOnBad, KeepBad};
#[cfg(feature = "parquet")]
pub use format::parquet::{ReadParquet, WriteParquet, read_parquet, write_parquet};
#[doc(hidden)]
pub use format::record_type::Lent;
pub use format::text::{LineFormat, ReadText, read_text};
pub use function::{FromFunction, source};
pub use iterator::{Elements, Generate, GenerateBlocking, IteratorPosition, elements, generate};
#[doc(hidden)]
pub use iterator::{hash_by_debug, hash_by_hash, hash_by_serialize};
pub use live::{StdinLines, stdin_lines};
#[cfg(feature = "tokio")]
pub use lookup::{Lookup, lookup};
pub use print::Print;
pub use range::{Integer, RangeSource, range};
pub use read::{FilePositions, FileSource, PathArgument, Paths, TextFormat};
pub use socket::{SocketLines, socket_lines};
pub use transactional::{Transactional, transactional};
pub use write::{FileSink, FormatState, Partition, RollingSink, Unset, WriteFormat, write_file};

/// Refuses a source whose `setting` is not that of process 0. The shares of a cluster would not fit together.
fn require_alike(opening: &Opening, setting: &str, own: String) -> Result<(), Cause> {
    let first = opening.agree(|| Ok(own.clone()))?;
    if first == own {
        return Ok(());
    }
    Err(format!("its {setting} is `{own}` here and `{first}` in process 0; start them all alike").into())
}

/// Locks without minding a panic elsewhere, which has failed the job already and is the error to report.
fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
