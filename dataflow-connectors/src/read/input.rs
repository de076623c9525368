//! One file, as a format is given it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use dataflow_core::bucket::{Download, Object, ReadAhead};
use dataflow_core::error::permanent;
use dataflow_core::{Cause, Meter};

use super::follow::FollowedFile;
use super::pipe::{Pipe, Wakers};
use super::shared::ReadFull;
use super::whole::WholeFile;
use super::{ReadPosition, Settings, Turns};
use crate::compression::Compression;
use crate::failure::unreadable;
use crate::text::{BLOCK_BYTES, Decoding, Framing, RangeCutter, Stream, TextPosition, shrank};

/// Files that the kernel makes up claim a length of 0 or of one page, whatever they hold.
const UNTRUSTED_LEN: u64 = 4096;

/// A file that is about to be read.
pub struct Input {
    /// Where the file is now.
    path: PathBuf,
    /// The name under which the source found the file. After a rotation this differs from `path`.
    name: Arc<str>,
    compression: Compression,
    access: Access,
    position: ReadPosition,
    /// If processes divide the file, how much of it they read.
    shared_len: Option<u64>,
    /// Set if they divide it by blocks.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub(crate) turns: Option<Turns>,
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
    Object(Object, ReadAhead),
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
                Access::Alone | Access::Object(..) | Access::Pipe => name,
            },
            turns: None,
            access,
            position,
            decoding: settings.decoding.clone(),
            max_record: settings.max_record,
            wakers: settings.wakers.clone(),
            meter: settings.meter.clone(),
        }
    }

    pub(super) fn in_turns(self, turns: Option<Turns>) -> Self {
        Self { turns, ..self }
    }

    /// Keeps the bytes that are read out of the source's progress.
    pub(super) fn unmetered(self) -> Self {
        Self { meter: Meter::default(), ..self }
    }

    /// What messages call the file.
    pub(crate) fn name(&self) -> Arc<str> {
        Arc::clone(&self.name)
    }

    pub(crate) fn max_record(&self) -> usize {
        self.max_record
    }

    /// Where a checkpoint left off.
    pub(crate) fn position(&self) -> &ReadPosition {
        &self.position
    }

    /// The error for a position that is another format's.
    pub(crate) fn other_format(&self) -> Cause {
        let name = &self.name;
        permanent(format!("cannot resume reading {name}: the checkpoint is of a job that read it in another format"))
    }

    /// Where a checkpoint left off, for a format with a record on each line.
    fn text_position(&self) -> Result<Option<TextPosition>, Cause> {
        match self.position {
            ReadPosition::Start => Ok(None),
            ReadPosition::Text(text) => Ok(Some(text)),
            _ => Err(self.other_format()),
        }
    }

    /// The path, any object that it names, and the meter, for a format that opens the file itself because it starts from
    /// the end.
    #[cfg(feature = "parquet")]
    pub(crate) fn into_path(self) -> Result<(PathBuf, Option<Object>, Meter), Cause> {
        if matches!(self.access, Access::Pipe) || self.compression != Compression::None {
            return Err(unreadable(self.name, "this format needs a plain file, not a pipe or a compressed one"));
        }
        let object = if let Access::Object(object, _) = self.access { Some(object) } else { None };
        Ok((self.path, object, self.meter))
    }

    /// The file's lines, if it is a plain file that subtasks can read at any offset.
    pub(crate) fn ranges(&self) -> Result<Option<RangeCutter>, Cause> {
        let Some(file) = self.plain_file()? else { return Ok(None) };
        file.ranges_from(self.text_position()?.map_or(0, |position| position.offset)).map(Some)
    }

    /// The file as one to read at offsets, if it is plain and processes divide it. Its bytes then count for the
    /// source's progress as they are claimed there, and no longer as this input gives them.
    pub(crate) fn divided(&mut self) -> Result<Option<PlainFile>, Cause> {
        let file = if self.shared_len.is_some() { self.plain_file()? } else { None };
        if file.is_some() {
            self.meter = Meter::default();
        }
        Ok(file)
    }

    fn plain_file(&self) -> Result<Option<PlainFile>, Cause> {
        let is_plain = self.compression == Compression::None && self.decoding.label.is_none();
        if !matches!(self.access, Access::Alone) || !is_plain {
            return Ok(None);
        }
        let opened = File::open(&self.path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (len, file) = opened.map_err(|error| unreadable(&self.name, error))?;
        let len = self.shared_len.unwrap_or(len);
        let file = PlainFile { file, len, name: self.name(), max_record: self.max_record, meter: self.meter.clone() };
        Ok((len > UNTRUSTED_LEN).then_some(file))
    }

    /// The file's lines, from its position on.
    pub(crate) fn lines(self) -> Result<Stream, Cause> {
        let position = self.text_position()?;
        self.stream(position, Framing::Lines)
    }

    /// The file's records from `position` or else from the start, decompressed and as UTF-8. Reading them never waits.
    pub(crate) fn stream(self, position: Option<TextPosition>, framing: Framing) -> Result<Stream, Cause> {
        let position = position.map(|position| position.with_line(&self.path)).transpose();
        let mut position = position.map_err(|error| unreadable(&self.name, error))?;
        if let (None, Access::Followed(file)) = (position, &self.access) {
            position = Some(file.start()).filter(|&start| start > 0).map(TextPosition::first_line_at);
        }
        let (name, decoding, max_record) = (self.name(), self.decoding.clone(), self.max_record);
        let bytes = self.bytes_from(position.map_or(0, |position| position.offset))?;
        let mut stream = Stream::new(bytes, name, framing, &decoding, max_record)?;
        if let Some(position) = position {
            stream.go_on_from(position);
        }
        Ok(stream)
    }

    /// The file's decompressed bytes from `offset` on. If there are none for now, a read fails with `WouldBlock`.
    pub(crate) fn bytes_from(self, offset: u64) -> Result<Box<dyn Read + Send>, Cause> {
        let (compression, meter) = (self.compression, self.meter);
        // A compressed file can only be read from its start.
        let start = if compression == Compression::None { offset } else { 0 };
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
            Access::Object(object, reach) => {
                let bytes = compression.decompress(Metered(Download::new(object, start, reach), meter));
                bytes.map(|bytes| if self.shared_len.is_some() { Box::new(ReadFull(bytes)) } else { bytes })
            }
            Access::Pipe => Pipe::open(self.path, self.wakers).map(|pipe| Box::new(pipe) as _),
        };
        let bytes = bytes.map_err(|error| unreadable(&self.name, error))?;
        Ok(if start < offset { Box::new(Skip { bytes, left: offset - start }) } else { bytes })
    }
}

/// A file of UTF-8 that can be read at any offset.
pub(crate) struct PlainFile {
    file: File,
    len: u64,
    name: Arc<str>,
    max_record: usize,
    meter: Meter,
}

impl PlainFile {
    pub fn ranges_from(self, offset: u64) -> Result<RangeCutter, Cause> {
        RangeCutter::new(self.file, offset..self.len, self.name, self.max_record, self.meter)
    }
}

/// Drops the bytes that an earlier run has read. After each block of them a read fails with `Interrupted`, so that the
/// subtask can attend to its other files.
struct Skip {
    bytes: Box<dyn Read + Send>,
    left: u64,
}

impl Read for Skip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            return self.bytes.read(buffer);
        }
        let dropped = self.bytes.read(&mut vec![0; self.left.min(BLOCK_BYTES as u64) as usize])?;
        self.left -= dropped as u64;
        Err(if dropped == 0 { shrank() } else { ErrorKind::Interrupted.into() })
    }
}

/// Counts the bytes that are read before decompression, because only that total is known in advance.
struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.add_bytes(bytes as u64))
    }
}
