//! A file as the `parquet` crate reads it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use dataflow_core::bucket::Object;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::object::Windows;
use crate::lock;
use crate::positioned::{read_at, read_range};

/// The header of a page is seldom longer than this.
const HEADER_BYTES: usize = 512;

/// A file that is opened when it is read, and can be closed at any time. A source can then be in the middle of thousands
/// of files. Clones share what is open.
#[derive(Clone)]
pub(super) struct Reopened {
    path: Arc<Path>,
    len: u64,
    open: Arc<Mutex<Option<Arc<File>>>>,
    /// `Some` for an object in a bucket, which is never opened.
    windows: Option<Windows>,
}

impl Reopened {
    pub fn new(path: &Path, object: Option<Object>) -> io::Result<Self> {
        let (len, windows) = match object {
            Some(object) => (object.len, Some(Windows::new(object)?)),
            None => (path.metadata()?.len(), None),
        };
        Ok(Self { len, path: path.into(), open: Arc::default(), windows })
    }

    pub fn learn_chunks(&mut self, footer: &ParquetMetaData) {
        if let Some(windows) = &mut self.windows {
            windows.learn_chunks(footer);
        }
    }

    /// The same file, to be opened and closed by itself.
    pub fn apart(&self) -> Self {
        Self { open: Arc::default(), windows: self.windows.as_ref().map(Windows::apart), ..self.clone() }
    }

    pub fn close(&self) {
        lock(&self.open).take();
    }

    fn file(&self) -> Result<Arc<File>, ParquetError> {
        let open = &mut *lock(&self.open);
        if let Some(file) = open {
            return Ok(Arc::clone(file));
        }
        let file = File::open(&self.path)?;
        if file.metadata()?.len() == self.len { Ok(Arc::clone(open.insert(Arc::new(file)))) } else { Err(changed()) }
    }
}

fn changed() -> ParquetError {
    ParquetError::General("it changed while it was being read".into())
}

impl Length for Reopened {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Reopened {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self.windows.clone() {
            Some(windows) => Box::new(windows.reader(start)),
            None => Box::new(BufReader::with_capacity(HEADER_BYTES, Cursor { file: self.file()?, offset: start })),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start.saturating_add(length as u64);
        if end > self.len {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        if let Some(windows) = &self.windows {
            return Ok(windows.bytes_from(start, length)?.slice(..length));
        }
        let mut page = vec![0; length];
        if read_range(&*self.file()?, start..end, &mut page)? { Ok(page.into()) } else { Err(changed()) }
    }
}

struct Cursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_at(&self.file, self.offset, buffer).inspect(|&read| self.offset += read as u64)
    }
}
