//! An object in a bucket as the `parquet` crate reads it. That crate asks for a page at a time, so each request here takes
//! a large window of the page's column chunk. Columns that the record does not take are not downloaded.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use dataflow_core::bucket::Object;
use parquet::file::metadata::ParquetMetaData;

use crate::lock;

/// The first request takes so much of the object's end. That has the footer, and all of a small file.
const TAIL_BYTES: u64 = 256 << 10;

const WINDOW_BYTES: u64 = 4 << 20;

/// Clones share their windows.
#[derive(Clone)]
pub(super) struct Windows {
    object: Arc<Object>,
    tail: Bytes,
    /// Where the column chunks end, in order. It is empty until the footer has been read.
    chunk_ends: Arc<[u64]>,
    /// By the end of a column chunk, the offset and the bytes that were last downloaded of it.
    windows: Arc<Mutex<HashMap<u64, (u64, Bytes)>>>,
}

impl Windows {
    pub fn new(object: Object) -> io::Result<Self> {
        let tail = object.fetch(object.len.saturating_sub(TAIL_BYTES)..object.len)()?.into();
        Ok(Self { object: Arc::new(object), tail, chunk_ends: Arc::default(), windows: Arc::default() })
    }

    pub fn learn_chunks(&mut self, footer: &ParquetMetaData) {
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns()).map(|chunk| chunk.byte_range());
        let mut ends: Vec<u64> = chunks.map(|(start, len)| start.saturating_add(len)).collect();
        ends.sort_unstable();
        self.chunk_ends = ends.into();
    }

    /// The same object, with windows of its own.
    pub fn apart(&self) -> Self {
        Self { windows: Arc::default(), ..self.clone() }
    }

    pub fn reader(self, offset: u64) -> impl Read {
        Cursor { windows: self, offset, ahead: Bytes::new() }
    }

    /// The bytes from `start` on: at least `least` of them, which the object must have.
    pub fn bytes_from(&self, start: u64, least: usize) -> io::Result<Bytes> {
        let within = |(offset, bytes): &(u64, Bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (skipped.checked_add(least)? <= bytes.len()).then(|| bytes.slice(skipped..))
        };
        let len = self.object.len;
        let chunk_end = self.chunk_ends.get(self.chunk_ends.partition_point(|&end| end <= start));
        let (chunk_end, windows) = (chunk_end.map_or(len, |&end| end.min(len)), &mut *lock(&self.windows));
        let known = within(&(len - self.tail.len() as u64, self.tail.clone()));
        if let Some(bytes) = known.or_else(|| within(windows.get(&chunk_end)?)) {
            return Ok(bytes);
        }
        let end = chunk_end.min(start + WINDOW_BYTES).max(start + least as u64);
        let bytes = Bytes::from(self.object.fetch(start..end)()?);
        windows.insert(chunk_end, (start, bytes.clone()));
        Ok(bytes)
    }
}

struct Cursor {
    windows: Windows,
    offset: u64,
    /// Some of the bytes from `offset` on.
    ahead: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && self.offset < self.windows.object.len {
            self.ahead = self.windows.bytes_from(self.offset, 1)?;
        }
        let taken = self.ahead.split_to(buffer.len().min(self.ahead.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        self.offset += taken.len() as u64;
        Ok(taken.len())
    }
}
