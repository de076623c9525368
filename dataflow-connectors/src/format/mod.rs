//! How each kind of file turns bytes into records, and records into bytes.

pub(crate) mod csv;
mod excerpt;
mod inspect;
pub(crate) mod json;
pub(crate) mod jsonl;
pub(crate) mod lines;
mod names;
pub(crate) mod on_bad;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod shape;

use std::fs::File;

use dataflow_core::{Batch, Cause};
use serde::{Deserialize, Serialize};

use crate::read::{Input, Place};
use crate::text::Cut;

/// The part of [`Decode`] that asks nothing of the record type. A source can then be built for any, and one that lacks
/// `Deserialize` gives a single error, where it starts a pipeline.
pub trait Readable {
    /// A file that is being read.
    type Cutter: Send;
}

/// A kind of file that can be read. The work is in two steps: one subtask at a time *cuts* the next block off a file,
/// which must be quick, and then each *decodes* its own.
pub trait Decode: Readable + Send + Sync {
    type Batch: Batch;
    /// What `decode` needs besides the subtask's buffer.
    type Block;

    /// Starts at the input's place.
    fn open(&self, input: Input) -> Result<Self::Cutter, Cause>;

    /// Where the next cut would start. Every block so far has been decoded.
    fn place(&self, file: &Self::Cutter) -> Place;

    /// Takes about `size` bytes, or whatever else the format measures its blocks in.
    fn cut(&self, file: &mut Self::Cutter, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<Self::Block>, Cause>;

    /// `buffer` is as `cut` left it. Says how many of the records are bad ones.
    fn decode(&self, block: Self::Block, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause>;
}

/// See [`Encode::ALONE`].
pub type Alone<T> = fn(&T, &mut Vec<u8>) -> Result<(), Cause>;

/// A kind of file that records of type `T` can be written to. Each file gets a clone, in which to keep its state.
pub trait Encode<T>: Clone + Send + Sync {
    /// For the names of a rolling sink's parts.
    const EXTENSION: &'static str;

    /// What `encode` does, if that needs nothing but the record. Other threads can then do it.
    const ALONE: Option<Alone<T>> = None;

    /// Adds a record's bytes to `out`, now or in a later call.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// For a checkpoint. Every record so far is afterwards in `out`, or in the result.
    fn carry(&mut self, _out: &mut Vec<u8>) -> Result<Carried, Cause> {
        Ok(Carried::Nothing)
    }

    /// Makes a new clone go on with `file`, which has records and is as it was after `carry`.
    fn restore(&mut self, carried: &Carried, _file: &File) -> Result<(), Cause> {
        if matches!(carried, Carried::Nothing) { Ok(()) } else { Err(other_format()) }
    }

    /// Adds what follows the last record.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}

/// What an encoder needs to go on with a file in another run. It is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Carried {
    #[default]
    Nothing,
    /// The header's cells, each with its delimiter.
    Csv { titles: Vec<String> },
    #[cfg(feature = "parquet")]
    Parquet(parquet::SavedColumns),
}

/// The error for what another format has carried.
fn other_format() -> Cause {
    "it was begun in another format; to change that, give the sink a new `#[name]`, and `--drop-state` its old one"
        .into()
}
