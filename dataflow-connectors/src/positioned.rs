//! Reading a file at an offset, which several threads can do at once.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::FileExt;
#[cfg(windows)]
use std::os::windows::fs::FileExt;

/// Replaces the contents of `buffer`, and says whether the file was long enough.
pub(crate) fn read_range(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> io::Result<bool> {
    buffer.resize((range.end - range.start) as usize, 0);
    match (Positioned { file, offset: range.start }).read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true),
    }
}

/// Reads once, and says how many bytes there were.
pub(crate) fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    Positioned { file, offset }.read(buffer)
}

struct Positioned<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Positioned<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let read = self.file.read_at(buffer, self.offset)?;
        #[cfg(windows)]
        let read = self.file.seek_read(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
