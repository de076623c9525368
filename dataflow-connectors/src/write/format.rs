//! What the file sinks ask of a format, and what a checkpoint holds for it.

use std::fs::File;
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::codec::{Encoder, restore};
use dataflow_core::connector::{AddToChunk, Chunk};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Adds a record's bytes to a buffer.
pub(crate) type EncodeFn<T> = fn(&T, &mut Vec<u8>) -> Result<(), Cause>;

/// A file format that records of type `T` can be written in, by [`write_file`](super::write_file).
///
/// Each file gets a clone of the format, in which it may keep state. A job that resumes from a checkpoint goes on with
/// the file in a new clone, so a format with state must implement [`save`](Self::save) and [`restore`](Self::restore).
pub trait WriteFormat<T>: Clone + Send + Sync {
    /// The extension of a rolling sink's parts, without the dot.
    const EXTENSION: &'static str;

    /// A function that does what [`encode`](Self::encode) does, if that needs nothing but the record. The threads that
    /// make the records then encode them in parallel, even for a single file.
    const ENCODE_STATELESS: Option<EncodeFn<T>> = None;

    /// Whether [`restore`](Self::restore) may look at its file, if that is in a bucket.
    #[doc(hidden)]
    const READS_BACK: bool = Self::ENCODE_STATELESS.is_none();

    /// See [`Writer::ADD_TO_CHUNK`](dataflow_core::Writer::ADD_TO_CHUNK), and the two methods that follow it.
    #[doc(hidden)]
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = None;

    #[doc(hidden)]
    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        None
    }

    #[doc(hidden)]
    fn write_chunk(&mut self, _chunk: &mut dyn Chunk, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Err("a format that makes chunks must implement `write_chunk`".into())
    }

    /// Tells a new clone how many threads it may keep busy.
    #[doc(hidden)]
    fn use_threads(&mut self, _threads: usize) {}

    /// Tells a new clone the path of its part below the sink's folder, such as `shop=7/part-...parquet`.
    #[doc(hidden)]
    fn use_partition(&mut self, _part: &Path) {}

    /// Tells a new clone that its file is in a bucket, where [`restore`](Self::restore) gets an empty file unless the format
    /// [reads back](Self::READS_BACK).
    #[doc(hidden)]
    fn use_bucket(&mut self) {}

    /// How many bytes its records have, if it holds them back or compresses them itself.
    #[doc(hidden)]
    #[inline]
    fn size(&mut self) -> Option<u64> {
        None
    }

    /// Adds to `out` what comes before the first record, such as a header.
    fn begin(&mut self, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }

    /// Adds a record's bytes to `out`, now or in a later call. The bytes that `out` already has must stay as they are.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause>;

    /// Gives the state for a checkpoint. Records that the format has held back must go to `out` or into the state.
    fn save(&mut self, _out: &mut Vec<u8>) -> Result<FormatState, Cause> {
        Ok(FormatState::default())
    }

    /// Prepares a new clone to go on with a file that has records, in place of [`begin`](Self::begin). `state` is what
    /// [`save`](Self::save) gave, and `file` has the bytes that were stored by then, which may be compressed.
    fn restore(&mut self, state: &FormatState, _file: &File) -> Result<(), Cause> {
        if matches!(state.0, SavedState::Nothing) { Ok(()) } else { Err(other_format()) }
    }

    /// Adds to `out` what follows the last record, such as a footer.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}

/// What a [`WriteFormat`] needs to go on with a file in a later run. The default holds nothing.
#[derive(Clone, Debug, Default)]
pub struct FormatState(pub(crate) SavedState);

impl FormatState {
    /// Holds `value`. Like any other saved value, it is refused if it does not read back as it was.
    pub fn new<S: Serialize + DeserializeOwned>(value: &S) -> Result<Self, Cause> {
        let mut encoder = Encoder::default();
        encoder.put(value)?;
        encoder.expect::<S>();
        encoder.verify()?;
        Ok(Self(SavedState::Value(encoder.bytes)))
    }

    /// The value that [`new`](Self::new) was given. It is an error if the file was begun by a format that saved none.
    pub fn get<S: Serialize + DeserializeOwned>(&self) -> Result<S, Cause> {
        let mut value = None;
        if let SavedState::Value(bytes) = &self.0 {
            restore(bytes, [&bytes[..]], |restored| {
                value = Some(restored);
                Ok(())
            })?;
        }
        value.ok_or_else(other_format)
    }
}

/// A [`FormatState`] as a checkpoint holds it. It is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum SavedState {
    #[default]
    Nothing,
    /// The header's cells, each with its delimiter.
    Csv { titles: Vec<String> },
    #[cfg(feature = "parquet")]
    Parquet(SavedColumns),
    /// The encoded state of any other format.
    Value(Vec<u8>),
}

/// What a checkpoint holds of a Parquet file that is being written. It is part of the checkpoint format.
#[cfg(feature = "parquet")]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedColumns {
    pub segment_ends: Vec<u64>,
    /// The footer that lists those segments' row groups. It is empty if the file can be read back.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Vec::is_empty")]
    pub footer: Vec<u8>,
    /// A Parquet file with the rows that are in no segment yet, in the schema that has times as text.
    #[serde(with = "serde_bytes")]
    pub held: Vec<u8>,
}

/// The error for a state that another format has saved.
pub(crate) fn other_format() -> Cause {
    "it was begun in another format; to change that, give the sink a new `#[name]`, and `--drop-state` its old one"
        .into()
}
