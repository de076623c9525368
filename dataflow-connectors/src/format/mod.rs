//! How each kind of file turns bytes into records, and records into bytes.

pub(crate) mod csv;
pub(crate) mod jsonl;
pub(crate) mod lines;
pub(crate) mod on_bad;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod shape;

use dataflow_runtime::{Batch, Cause};

use crate::read::Input;
use crate::text::Cut;

/// A kind of file that can be read. The work is in two steps: one subtask at a time *cuts* the next block off a file,
/// which must be quick, and then each *decodes* its own.
pub trait Decode: Send + Sync {
    type Batch: Batch;
    /// A file that is being read.
    type Cutter: Send;
    /// What `decode` needs besides the subtask's buffer.
    type Block;

    fn open(&self, input: Input) -> Result<Self::Cutter, Cause>;

    /// Takes about `size` bytes, or whatever else the format measures its blocks in.
    fn cut(&self, file: &mut Self::Cutter, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<Self::Block>, Cause>;

    /// `buffer` is as `cut` left it. Says how many of the records are bad ones.
    fn decode(&self, block: Self::Block, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause>;
}

/// A kind of file that records of type `T` can be written to. Each file gets a clone, in which to keep its state.
pub trait Encode<T>: Clone + Send + Sync {
    /// For the names of a rolling sink's parts.
    const EXTENSION: &'static str;

    /// Adds a record's bytes to `out`, now or in a later call.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// Adds what follows the last record.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}
