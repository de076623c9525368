//! One file, as a format is given it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use dataflow_core::{Cause, Meter};

use super::follow::FollowedFile;
use super::pipe::{Pipe, Wakers};
use super::shared::ReadFull;
use super::whole::WholeFile;
use super::{ReadPosition, Settings};
use crate::compression::Compression;
use crate::failure::unreadable;
use crate::text::{Decoding, Framing, Spans, Stream, TextPosition};

/// Files that the kernel makes up claim a length of 0 or of one page, whatever they hold.
const UNTRUSTED_LEN: u64 = 4096;

/// A file that is about to be read.
pub struct Input {
    /// Where the file is now.
    path: PathBuf,
    /// What the source knows it as, which after a rotation is not where it is.
    name: Arc<str>,
    compression: Compression,
    access: Access,
    position: ReadPosition,
    /// If processes divide the file, how much of it they read.
    shared_len: Option<u64>,
    decoding: Decoding,
    max_record: usize,
    wakers: Wakers,
    meter: Meter,
}

pub(super) enum Access {
    /// A regular file, and the only one that the source has open.
    Alone,
    Whole(WholeFile),
    Followed(FollowedFile),
    /// Anything that may keep its reader waiting.
    Pipe,
}

impl Input {
    pub(super) fn new(name: PathBuf, access: Access, position: ReadPosition, settings: &Settings) -> Self {
        Self {
            name: name.to_string_lossy().into(),
            compression: Compression::of(&name),
            shared_len: settings.shared.as_ref().and_then(|lengths| lengths.get(&name).copied()),
            path: match &access {
                Access::Whole(file) => file.path(),
                Access::Followed(file) => file.path(),
                Access::Alone | Access::Pipe => name,
            },
            access,
            position,
            decoding: settings.decoding.clone(),
            max_record: settings.max_record,
            wakers: settings.wakers.clone(),
            meter: settings.meter.clone(),
        }
    }

    /// Keeps the bytes that are read out of the source's progress.
    pub(super) fn unmetered(self) -> Self {
        Self { meter: Meter::default(), ..self }
    }

    /// Where a checkpoint left off.
    pub(crate) fn place(&self) -> &ReadPosition {
        &self.position
    }

    /// The error for a position that is another format's.
    pub(crate) fn other_format(&self) -> Cause {
        format!("cannot resume reading {}: the checkpoint is of a job that read it in another format", self.name).into()
    }

    /// Where a checkpoint left off, for a format with a record on each line.
    fn text_position(&self) -> Result<Option<TextPosition>, Cause> {
        match self.position {
            ReadPosition::Start => Ok(None),
            ReadPosition::Text(text) => Ok(Some(text)),
            _ => Err(self.other_format()),
        }
    }

    /// Its path, name and meter, for a format that starts from the file's end.
    #[cfg(feature = "parquet")]
    pub(crate) fn into_path(self) -> Result<(PathBuf, Arc<str>, Meter), Cause> {
        if matches!(self.access, Access::Pipe) || self.compression != Compression::None {
            return Err(unreadable(self.name, "this format needs a plain file, not a pipe or a compressed one"));
        }
        Ok((self.path, self.name, self.meter))
    }

    /// Its lines, if they can be read at any offset.
    pub(crate) fn spans(&self) -> Result<Option<Spans>, Cause> {
        let is_plain = self.compression == Compression::None && self.decoding.label.is_none();
        if !matches!(self.access, Access::Alone) || !is_plain {
            return Ok(None);
        }
        let opened = File::open(&self.path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) = opened.map_err(|error| unreadable(&self.name, error))?;
        let len = self.shared_len.unwrap_or(len);
        let range = self.text_position()?.map_or(0, |position| position.offset)..len;
        let spans = || Spans::new(file, range, Arc::clone(&self.name), self.max_record, self.meter.clone());
        (len > UNTRUSTED_LEN).then(spans).transpose()
    }

    /// Its lines from its position on.
    pub(crate) fn lines(self) -> Result<Stream, Cause> {
        let position = self.text_position()?;
        self.stream(position, Framing::Lines)
    }

    /// Its records from `position` or else from the start, decompressed and as UTF-8. Reading them never waits.
    pub(crate) fn stream(self, position: Option<TextPosition>, framing: Framing) -> Result<Stream, Cause> {
        let position = position.map(|position| position.with_line(&self.path)).transpose();
        let mut position = position.map_err(|error| unreadable(&self.name, error))?;
        if let (None, Access::Followed(file)) = (position, &self.access) {
            position = Some(file.start()).filter(|&start| start > 0).map(TextPosition::first_line_at);
        }
        let (compression, meter) = (self.compression, self.meter);
        // A compressed file can only be read from its start, and the stream drops what comes before the position.
        let start = position.filter(|_| compression == Compression::None).map_or(0, |position| position.offset);
        meter.add_bytes(start);
        let bytes = match self.access {
            Access::Alone => File::open(&self.path).and_then(|mut file| {
                if start > 0 {
                    file.seek(SeekFrom::Start(start))?;
                }
                let Some(len) = self.shared_len else { return compression.decompress(Metered(file, meter)) };
                let bytes = compression.decompress(Metered(file.take(len.saturating_sub(start)), meter))?;
                Ok(Box::new(ReadFull(bytes)))
            }),
            Access::Whole(file) => {
                file.go_to(start);
                compression.decompress(Metered(file, meter))
            }
            Access::Followed(file) => {
                file.go_to(start);
                compression.decompress(Metered(file, meter))
            }
            Access::Pipe => Pipe::open(self.path, self.wakers).map(|pipe| Box::new(pipe) as _),
        };
        let bytes = bytes.map_err(|error| unreadable(&self.name, error))?;
        let mut stream = Stream::new(bytes, self.name, framing, &self.decoding, self.max_record)?;
        if let Some(position) = position {
            stream.go_on_from(position, start);
        }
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
