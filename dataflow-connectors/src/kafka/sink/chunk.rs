//! What a checkpoint holds of a sink.

use std::sync::Mutex;

use dataflow_core::Cause;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use super::encode::Outgoing;
use crate::lock;

/// A commit decodes one chunk at a time, and can end a transaction only between chunks, so they are kept small.
pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// The record that fills a chunk goes past its size, and usually fits in this.
const CHUNK_CAPACITY: usize = CHUNK_BYTES + CHUNK_BYTES / 16;

/// A run of one subtask's records. Each subtask puts at least one chunk in every checkpoint, even an empty one.
#[derive(Serialize, Deserialize)]
pub(super) struct Chunk<Records = ByteBuf> {
    pub topic: String,
    /// The id under which the records are written. All the subtasks of a process have the same id.
    pub transactional_id: String,
    pub subtask: usize,
    /// One [`Record`] after another, in MessagePack.
    pub records: Records,
}

/// A chunk read without its records.
pub(super) type ChunkLabel = Chunk<IgnoredAny>;

/// The key, value, timestamp and headers. They are not named, as names would take more room than many records do.
#[derive(Serialize, Deserialize)]
pub(super) struct Record<'a>(
    #[serde(borrow)] pub Option<&'a Bytes>,
    #[serde(borrow)] pub Option<&'a Bytes>,
    pub Option<i64>,
    #[serde(borrow)] pub Vec<(&'a str, Option<&'a Bytes>)>,
);

/// Appends `message` to the records of a chunk.
pub(super) fn pack(message: &Outgoing<'_>, records: &mut Vec<u8>) -> Result<(), Cause> {
    let headers = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref().map(Bytes::new)));
    let record =
        Record(message.key.map(Bytes::new), message.value.map(Bytes::new), message.timestamp, headers.collect());
    Ok(rmp_serde::encode::write(records, &record)?)
}

/// Reads the records of a chunk. Stop at the first error.
pub(super) fn unpack(records: &[u8]) -> impl Iterator<Item = Result<Record<'_>, Cause>> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(records);
    std::iter::from_fn(move || match Record::deserialize(&mut decoder) {
        Ok(record) => Some(Ok(record)),
        // The checkpoint's checksum has shown that no record is cut short.
        Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => None,
        Err(error) => Some(Err(format!("cannot read a Kafka record in the checkpoint: {error}").into())),
    })
}

/// The buffers of chunks that have been sent. Using them again is much quicker than getting fresh pages.
pub(super) struct BufferPool {
    buffers: Mutex<Vec<Vec<u8>>>,
    most: usize,
}

impl BufferPool {
    /// A pool that keeps up to `bytes`, so that one burst does not keep its memory for good.
    pub fn new(bytes: usize) -> Self {
        Self { buffers: Mutex::default(), most: bytes / CHUNK_BYTES }
    }

    pub fn take(&self) -> Vec<u8> {
        lock(&self.buffers).pop().unwrap_or_else(|| Vec::with_capacity(CHUNK_CAPACITY))
    }

    pub fn put(&self, mut buffer: Vec<u8>) {
        let mut buffers = lock(&self.buffers);
        if buffers.len() < self.most && buffer.capacity() == CHUNK_CAPACITY {
            buffer.clear();
            buffers.push(buffer);
        }
    }
}
