//! Reads any binary format that has a header and then frames.

use std::io::{ErrorKind, Read};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use dataflow_core::Cause;

use super::on_bad::{FailOnBad, KeepBad, OnBad};
use crate::BadRecord;
use crate::failure::unreadable;
use crate::read::{BlockFormat, FileSource, Input, PathArgument, Paths, ReadPosition, Readable};
use crate::text::{BLOCK_BYTES, Cut, HIGHEST_LIMIT, keep_rest, read_once, refuse_compressed, shift, too_long};

/// A binary format, which [`read_binary`] reads. A file has a header, which may be empty, and then *frames*. A frame is
/// a run of bytes that can be decoded with the header alone, and holds any number of records.
///
/// All subtasks share one value. One at a time finds where the next frames end, and then decodes them in parallel with
/// the others.
pub trait BinaryFormat: Send + Sync {
    /// What the header says of the frames, such as a version or a schema.
    type Header: Send + Sync;
    /// What the frames hold.
    type Record;

    /// Reads the header at the start of `bytes`, and gives it with its length. `Ok(None)` asks for more bytes.
    /// A job that resumes within a file calls this again, with exactly the header's bytes.
    fn header(&self, bytes: &[u8]) -> Result<Option<(Self::Header, usize)>, Cause>;

    /// The length of the frame that starts `bytes`, which is not empty. The length may be more than `bytes` has, and
    /// `Ok(None)` asks for more bytes. An error fails the job even with `.keep_bad()`, as the next frame cannot be found.
    fn frame_len(&self, header: &Self::Header, bytes: &[u8]) -> Result<Option<usize>, Cause>;

    /// Adds the records of a whole frame to `records`, which is empty. An error makes the frame one [`BadRecord`].
    fn decode(&self, header: &Self::Header, frame: &[u8], records: &mut Vec<Self::Record>) -> Result<(), Cause>;

    /// As [`decode`](Self::decode), for a format that can pass over a single bad record of a frame.
    #[doc(hidden)]
    fn decode_each(
        &self,
        header: &Self::Header,
        frame: &[u8],
        records: &mut Vec<Self::Record>,
        _misfits: &mut Vec<Misfit>,
    ) -> Result<(), Cause> {
        self.decode(header, frame, records)
    }
}

/// A bad record in a frame that is otherwise good.
pub struct Misfit {
    /// How many records of the frame, good or bad, come before it.
    pub place: usize,
    pub raw: Vec<u8>,
    pub cause: String,
}

/// The records of a file, a folder, a glob or a pipe, in any [`BinaryFormat`].
///
/// A frame that cannot be decoded, or that the file's end cuts short, fails the job with its file, offset and cause,
/// unless `.keep_bad()`. `.max_record_size(bytes)` limits the header and each frame.
pub fn read_binary<F: BinaryFormat>(
    paths: impl PathArgument<Value: Paths<impl Sized>>,
    format: F,
) -> FileSource<ReadBinary<F>> {
    FileSource::new(paths.value().to_paths(), ReadBinary(format, PhantomData))
}

/// The format of [`read_binary`].
pub struct ReadBinary<F, B = FailOnBad>(F, PhantomData<fn() -> B>);

impl<F: BinaryFormat> FileSource<ReadBinary<F>> {
    /// Gives `Result<T, BadRecord>`, where a bad frame would fail the job.
    pub fn keep_bad(self) -> FileSource<ReadBinary<F, KeepBad>> {
        self.map_format(|ReadBinary(format, _)| ReadBinary(format, PhantomData))
    }
}

/// A file that is being read. `H` is its format's header.
pub struct BinaryFile<H> {
    bytes: Box<dyn Read + Send>,
    has_ended: bool,
    /// The bytes that have been read and are in no block yet.
    rest: Vec<u8>,
    /// Where `rest` starts.
    start: Offset,
    /// None until the whole header has been read.
    header: Option<Arc<H>>,
    /// Checkpoints save these, so that a later run can start at a frame.
    header_bytes: Vec<u8>,
    max_frame: usize,
}

/// The frames in a subtask's buffer.
pub struct Frames<H> {
    header: Arc<H>,
    start: Offset,
    /// Where each frame ends in the buffer. Any bytes after the last are a frame that the file's end has cut short.
    ends: Vec<usize>,
}

/// A byte of a file, counted from 0 after decompression.
#[derive(Clone)]
struct Offset {
    file: Arc<str>,
    bytes: u64,
}

impl Offset {
    /// Names the byte that is so many bytes further on, for a message.
    fn describe(&self, further: usize) -> String {
        format!("{}, byte {}", self.file, self.bytes + further as u64)
    }
}

impl<H> BinaryFile<H> {
    /// Takes the header off the start of `buffer`, if all of it is there.
    fn take_header(&mut self, format: &impl BinaryFormat<Header = H>, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        let found = format.header(buffer).map_err(|cause| match refuse_compressed(buffer) {
            Ok(()) => unreadable(&self.start.file, cause),
            Err(compressed) => unreadable(&self.start.file, compressed),
        })?;
        match found {
            Some((header, len)) if len <= buffer.len().min(self.max_frame) => {
                self.header = Some(Arc::new(header));
                self.header_bytes = buffer.drain(..len).collect();
                self.start.bytes = len as u64;
                Ok(())
            }
            _ if buffer.len() > self.max_frame => Err(too_long(self.start.describe(0), self.max_frame, "")),
            _ if self.has_ended && !buffer.is_empty() => {
                Err(unreadable(&self.start.file, "it ends in the middle of its header"))
            }
            _ => Ok(()),
        }
    }

    /// Where each of the whole frames in `buffer` ends.
    fn frame_ends(
        &self,
        format: &impl BinaryFormat<Header = H>,
        header: &H,
        buffer: &[u8],
    ) -> Result<Vec<usize>, Cause> {
        let (mut ends, mut end) = (Vec::new(), 0);
        while end < buffer.len() {
            let rest = &buffer[end..];
            let place = || self.start.describe(end);
            let fault = match format.frame_len(header, rest) {
                Ok(Some(0)) => format!("{}: the format gave the frame a length of 0", place()).into(),
                Ok(len) if len.unwrap_or(rest.len()) > self.max_frame => too_long(place(), self.max_frame, ""),
                Ok(Some(len)) if len <= rest.len() => {
                    end += len;
                    ends.push(end);
                    continue;
                }
                Ok(_) => break,
                Err(cause) => format!("{}: {cause}", place()).into(),
            };
            // The frames before a fault make a block of their own, and the next cut meets the fault again.
            return if ends.is_empty() { Err(fault) } else { Ok(ends) };
        }
        Ok(ends)
    }
}

impl<F: BinaryFormat, B> Readable for ReadBinary<F, B> {
    type Cutter = BinaryFile<F::Header>;
}

impl<F: BinaryFormat, B: OnBad<F::Record>> BlockFormat for ReadBinary<F, B> {
    type Batch = Vec<B::Record>;
    type Block = Frames<F::Header>;
    const CAN_FOLLOW: bool = false;

    fn open(&self, input: Input) -> Result<Self::Cutter, Cause> {
        let (offset, header, header_bytes) = match input.position() {
            ReadPosition::Start => (0, None, Vec::new()),
            ReadPosition::Binary { offset, header: bytes } => match self.0.header(bytes) {
                Ok(Some((header, len))) if len == bytes.len() => (*offset, Some(Arc::new(header)), bytes.clone()),
                _ => return Err(input.other_format()),
            },
            _ => return Err(input.other_format()),
        };
        let start = Offset { file: input.name(), bytes: offset };
        let max_frame = input.max_record().min(HIGHEST_LIMIT);
        let bytes = input.bytes_from(offset)?;
        Ok(BinaryFile { bytes, has_ended: false, rest: Vec::new(), start, header, header_bytes, max_frame })
    }

    fn position(&self, file: &Self::Cutter) -> ReadPosition {
        // A file is saved as unread until it has given a frame, because a header alone does not identify it.
        if file.start.bytes == file.header_bytes.len() as u64 {
            return ReadPosition::Start;
        }
        ReadPosition::Binary { offset: file.start.bytes, header: file.header_bytes.clone() }
    }

    fn cut(&self, file: &mut Self::Cutter, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<Self::Block>, Cause> {
        shift(&mut file.rest, buffer);
        let mut is_flowing = true;
        if !file.has_ended {
            let wanted = size.max(buffer.len().min(BLOCK_BYTES));
            match read_once(&mut file.bytes, wanted, buffer) {
                Ok(read) => file.has_ended = read == 0,
                Err(error) if error.kind() == ErrorKind::WouldBlock => is_flowing = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(&file.start.file, error)),
            }
        }
        if file.header.is_none() && !buffer.is_empty() {
            file.take_header(&self.0, buffer)?;
        }
        if let Some(header) = &file.header {
            let ends = file.frame_ends(&self.0, header, buffer)?;
            let size = ends.last().copied().unwrap_or(if file.has_ended { buffer.len() } else { 0 });
            if size > 0 {
                keep_rest(buffer, size, &mut file.rest);
                let block = Frames { header: Arc::clone(header), start: file.start.clone(), ends };
                file.start.bytes += size as u64;
                return Ok(Cut::Block { block, size });
            }
        }
        shift(buffer, &mut file.rest);
        Ok(match (file.has_ended, is_flowing) {
            (true, _) => Cut::End,
            (false, true) => Cut::Busy,
            (false, false) => Cut::Pending,
        })
    }

    fn decode(&self, frames: Self::Block, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause> {
        let bad = |range: Range<usize>, cause: String| {
            B::bad(BadRecord { place: frames.start.describe(range.start), raw: buffer[range].to_vec(), cause })
        };
        let (mut records, mut start, mut bad_records) = (Vec::new(), 0, 0);
        for &end in &frames.ends {
            let mut misfits = Vec::new();
            match self.0.decode_each(&frames.header, &buffer[start..end], &mut records, &mut misfits) {
                Ok(()) => {
                    let (mut good, first) = (records.drain(..).map(B::good), batch.len());
                    for Misfit { place, raw, cause } in misfits {
                        batch.extend(good.by_ref().take(first + place - batch.len()));
                        let place = format!("{}, record {} of the block", frames.start.describe(start), place + 1);
                        batch.push(B::bad(BadRecord { raw, place, cause })?);
                        bad_records += 1;
                    }
                    batch.extend(good);
                }
                Err(cause) => {
                    records.clear();
                    batch.push(bad(start..end, cause.to_string())?);
                    bad_records += 1;
                }
            }
            start = end;
        }
        if start < buffer.len() {
            batch.push(bad(start..buffer.len(), "the file ends in the middle of this frame".to_owned())?);
            bad_records += 1;
        }
        Ok(bad_records)
    }
}
