//! Has the disk work while the job does. Linux would otherwise keep the bytes in memory until the file is synced, and
//! the job would then wait for all of them.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

/// Enough for the disk to write at its full speed.
const BYTES_AT_ONCE: usize = 1 << 20;

pub(super) struct WriteBehind {
    file: Arc<File>,
    /// How many bytes have been written since the disk was last set to work.
    held: usize,
}

impl WriteBehind {
    pub fn new(file: Arc<File>) -> Self {
        Self { file, held: 0 }
    }
}

impl Write for WriteBehind {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.held += written;
        if self.held >= BYTES_AT_ONCE {
            self.held = 0;
            start_writing(&self.file);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// This is only a hint. It does not wait for the disk, so the sync that follows still meets any error.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn start_writing(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and the descriptor is open for as long as `file` is borrowed.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writing(_: &File) {}
