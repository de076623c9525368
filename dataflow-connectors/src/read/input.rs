//! One file, as a format is given it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use dataflow_core::{Cause, Meter};

use super::pipe::{Pipe, Wakers};
use super::resumable::Resumable;
use super::shared::Brimful;
use super::{Place, Settings};
use crate::compression::Compression;
use crate::text::{Framing, Spans, Stream, TextPlace, unreadable};

/// Files that the kernel makes up claim a length of 0 or of one page, whatever they hold.
const UNTRUSTED_LEN: u64 = 4096;

/// A file that is about to be read.
pub struct Input {
    path: PathBuf,
    name: Arc<str>,
    access: Access,
    place: Place,
    /// If processes divide the file, how much of it they read.
    shared_len: Option<u64>,
    max_record: usize,
    wakers: Wakers,
    meter: Meter,
}

pub(super) enum Access {
    /// A regular file, and the only one open.
    Whole,
    /// A regular file, read a little at a time among others.
    Resumable(Resumable),
    /// Anything that may keep its reader waiting.
    Pipe,
}

impl Input {
    pub(super) fn new(path: PathBuf, access: Access, place: Place, settings: &Settings) -> Self {
        let name = path.to_string_lossy().into();
        let (wakers, meter) = (settings.wakers.clone(), settings.meter.clone());
        let shared_len = settings.shared.as_ref().and_then(|lengths| lengths.get(&path).copied());
        Self { path, name, access, place, shared_len, max_record: settings.max_record, wakers, meter }
    }

    /// Where a checkpoint left off.
    pub(crate) fn place(&self) -> &Place {
        &self.place
    }

    /// The error for a place that is another format's.
    pub(crate) fn other_format(&self) -> Cause {
        format!("cannot resume reading {}: the checkpoint is of a job that read it in another format", self.name).into()
    }

    /// Where a checkpoint left off, for a format with a record on each line.
    fn text_place(&self) -> Result<Option<TextPlace>, Cause> {
        match self.place {
            Place::Start => Ok(None),
            Place::Text(text) => Ok(Some(text)),
            _ => Err(self.other_format()),
        }
    }

    /// Its path, name and meter, for a format that starts from the file's end.
    #[cfg(feature = "parquet")]
    pub(crate) fn into_path(self) -> Result<(PathBuf, Arc<str>, Meter), Cause> {
        if matches!(self.access, Access::Pipe) || Compression::of(&self.path) != Compression::None {
            return Err(unreadable(self.name, "this format needs a plain file, not a pipe or a compressed one"));
        }
        Ok((self.path, self.name, self.meter))
    }

    /// Its lines, if they can be read at any offset.
    pub(crate) fn spans(&self) -> Result<Option<Spans>, Cause> {
        if !matches!(self.access, Access::Whole) || Compression::of(&self.path) != Compression::None {
            return Ok(None);
        }
        let opened = File::open(&self.path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) = opened.map_err(|error| unreadable(&self.name, error))?;
        let len = self.shared_len.unwrap_or(len);
        let range = self.text_place()?.map_or(0, |place| place.offset)..len;
        let spans = || Spans::new(file, range, Arc::clone(&self.name), self.max_record, self.meter.clone());
        (len > UNTRUSTED_LEN).then(spans).transpose()
    }

    /// Its lines from its place on.
    pub(crate) fn lines(self) -> Result<Stream, Cause> {
        let place = self.text_place()?;
        self.stream(place, Framing::Lines)
    }

    /// Its records from `place` or else from the start, decompressed. Reading them never waits.
    pub(crate) fn stream(self, place: Option<TextPlace>, framing: Framing) -> Result<Stream, Cause> {
        let compression = Compression::of(&self.path);
        // A compressed file can only be read from its start, and the stream drops what comes before its place.
        let start = place.filter(|_| compression == Compression::None).map_or(0, |place| place.offset);
        let place = place.map(|place| place.with_line(&self.path)).transpose();
        let place = place.map_err(|error| unreadable(&self.name, error))?;
        self.meter.add_bytes(start);
        let bytes = match self.access {
            Access::Whole => File::open(&self.path).and_then(|mut file| {
                if start > 0 {
                    file.seek(SeekFrom::Start(start))?;
                }
                let Some(len) = self.shared_len else { return compression.decompress(Metered(file, self.meter)) };
                let bytes = compression.decompress(Metered(file.take(len.saturating_sub(start)), self.meter))?;
                Ok(Box::new(Brimful(bytes)))
            }),
            Access::Resumable(file) => {
                file.go_to(start);
                compression.decompress(Metered(file, self.meter))
            }
            Access::Pipe => Pipe::open(self.path, self.wakers).map(|pipe| Box::new(pipe) as _),
        };
        let bytes = bytes.map_err(|error| unreadable(&self.name, error))?;
        let mut stream = Stream::new(bytes, self.name, framing, self.max_record);
        place.into_iter().for_each(|place| stream.go_on_from(place, start));
        Ok(stream)
    }
}

/// Counts a file's bytes as they are stored, which is how its total is known.
struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.add_bytes(bytes as u64))
    }
}
