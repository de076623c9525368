//! Tells whether a file still has the bytes that were seen in it, and whether another file is a copy of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::compression::Compression;
use crate::positioned::read_at;

/// How many bytes are kept from each end.
pub(in crate::read) const SAMPLE_BYTES: usize = 512;

const CHUNK_BYTES: usize = 64 * 1024;

/// The first bytes of a followed file, and the last that were read.
#[derive(Default)]
pub(super) struct Signature {
    /// Where the text starts. A writer that keeps its offset through a truncation leaves a hole of zeros before that.
    pub start: u64,
    /// The bytes from `start`. Empty until the file has any.
    head: Vec<u8>,
    /// The bytes just before `offset`.
    tail: Vec<u8>,
    /// How far the file has been read.
    pub offset: u64,
}

/// How much of a [`Signature`] a file has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Match {
    Different,
    /// The file is too short to have it all, and agrees as far as it goes.
    Partial,
    Full,
}

impl Signature {
    pub fn is_empty(&self) -> bool {
        self.head.is_empty()
    }

    /// Whether it is so short that the next file of the same log may start alike, as with a header or a banner.
    pub fn is_weak(&self) -> bool {
        self.head.len() < SAMPLE_BYTES
    }

    /// Where the first bytes end.
    pub fn head_end(&self) -> u64 {
        self.start + self.head.len() as u64
    }

    /// Takes in more first bytes if `file` has any. Returns false, and changes nothing, if it no longer has the old ones.
    /// A hole is a multiple of `unit` bytes, which is 2 in UTF-16.
    pub fn update(&mut self, file: &File, unit: u64) -> io::Result<bool> {
        if self.is_empty() {
            if let Some(zeros) = leading_zeros(file)? {
                // One zero is no hole: a line that was truncated away had a character and a line end.
                self.start = if zeros < 2 { 0 } else { zeros - zeros % unit };
                self.head = read_up_to(file, self.start, SAMPLE_BYTES)?;
            }
            return Ok(true);
        }
        let longer = if self.is_weak() { Some(read_up_to(file, self.start, SAMPLE_BYTES)?) } else { None };
        let is_intact = self.compare_file(file)? == Match::Full;
        if let Some(longer) = longer.filter(|longer| is_intact && longer.starts_with(&self.head)) {
            self.head = longer;
        }
        Ok(is_intact)
    }

    /// Moves to `offset` in `file`, without reading up to there.
    pub fn go_to(&mut self, file: &File, offset: u64) -> io::Result<()> {
        let len = offset.min(SAMPLE_BYTES as u64);
        (self.tail, self.offset) = (read_up_to(file, offset - len, len as usize)?, offset);
        Ok(())
    }

    /// Notes that these bytes were read.
    pub fn advance(&mut self, bytes: &[u8]) {
        let kept = &bytes[bytes.len().saturating_sub(SAMPLE_BYTES)..];
        self.tail.drain(..(self.tail.len() + kept.len()).saturating_sub(SAMPLE_BYTES));
        self.tail.extend_from_slice(kept);
        self.offset += bytes.len() as u64;
    }

    pub fn compare_file(&self, file: &File) -> io::Result<Match> {
        self.compare(|offset, len| read_up_to(file, offset, len))
    }

    /// Compares with the text in a compressed file, and gives that text's length if they agree.
    pub fn compare_compressed(&self, path: &Path) -> io::Result<(Match, u64)> {
        let (mut text, mut at) = (Compression::of(path).decompress(File::open(path)?)?, 0);
        let found = self.compare(|offset, len| {
            let mut bytes = Vec::new();
            at += io::copy(&mut text.by_ref().take(offset.saturating_sub(at)), &mut io::sink())?;
            at += text.by_ref().take(len as u64).read_to_end(&mut bytes)? as u64;
            Ok(bytes)
        })?;
        Ok((found, if found == Match::Different { 0 } else { at + io::copy(&mut text, &mut io::sink())? }))
    }

    /// Whether a compressed file, which may be unfinished, starts as this one does.
    pub fn may_start(&self, compressed: &Path) -> bool {
        let head_only = |mut text: Box<dyn Read + Send>| {
            let mut head = vec![0; self.head.len()];
            io::copy(&mut text.by_ref().take(self.start), &mut io::sink())?;
            text.read_exact(&mut head).map(|()| head == self.head)
        };
        File::open(compressed)
            .and_then(|file| Compression::of(compressed).decompress(file))
            .and_then(head_only)
            .unwrap_or(true)
    }

    /// `read` gives up to so many bytes from an offset. It is asked for rising ranges that do not overlap.
    fn compare(&self, mut read: impl FnMut(u64, usize) -> io::Result<Vec<u8>>) -> io::Result<Match> {
        let head = read(self.start, self.head.len())?;
        if head != self.head {
            return Ok(if !head.is_empty() && self.head.starts_with(&head) {
                Match::Partial
            } else {
                Match::Different
            });
        }
        let past_head = self.offset.saturating_sub(self.head_end()).min(self.tail.len() as u64) as usize;
        let expected = &self.tail[self.tail.len() - past_head..];
        let tail = if expected.is_empty() { Vec::new() } else { read(self.offset - past_head as u64, past_head)? };
        Ok(match tail {
            _ if tail == expected => Match::Full,
            _ if expected.starts_with(&tail) => Match::Partial,
            _ => Match::Different,
        })
    }
}

fn read_up_to(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; len], 0);
    while filled < len
        && let read @ 1.. = read_at(file, offset + filled as u64, &mut bytes[filled..])?
    {
        filled += read;
    }
    bytes.truncate(filled);
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// How many zeros a file starts with. None if it has nothing else.
fn leading_zeros(file: &File) -> io::Result<Option<u64>> {
    let mut offset = 0;
    loop {
        let bytes = read_up_to(file, offset, if offset == 0 { SAMPLE_BYTES } else { CHUNK_BYTES })?;
        if bytes.is_empty() {
            return Ok(None);
        }
        // Without an early exit, the compiler compares whole vectors.
        if bytes.iter().fold(0, |any, byte| any | byte) != 0 {
            return Ok(Some(offset + bytes.iter().take_while(|&&byte| byte == 0).count() as u64));
        }
        offset += bytes.len() as u64;
    }
}
