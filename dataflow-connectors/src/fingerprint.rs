//! Recognises a file by its content, at a cost that does not grow with its length.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use crate::positioned::read_range;

/// The size and the number of the samples are part of the checkpoint format.
pub(crate) const SAMPLE_BYTES: u64 = 2048;
const SAMPLES: u64 = 16;

/// Checksums of a file's first `len` bytes. They cover every byte of a short file. Of a longer file they cover samples,
/// which include both ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub len: u64,
    /// The checksum of the first sample alone, by which a file can be looked up.
    pub head: u32,
    samples: u32,
}

impl Fingerprint {
    /// None if the file is shorter than `len`.
    pub fn of(file: &File, len: u64) -> io::Result<Option<Self>> {
        let (mut samples, mut head, mut bytes) = (0, None, Vec::new());
        let stride = len.saturating_sub(SAMPLE_BYTES).div_ceil(SAMPLES - 1).max(SAMPLE_BYTES);
        for sample in 0..SAMPLES.min(len.div_ceil(SAMPLE_BYTES)) {
            let end = len.min(sample * stride + SAMPLE_BYTES);
            if !read_range(file, end.saturating_sub(SAMPLE_BYTES)..end, &mut bytes)? {
                return Ok(None);
            }
            samples = crc32(samples, &bytes);
            head.get_or_insert(samples);
        }
        Ok(Some(Self { len, head: head.unwrap_or(0), samples }))
    }

    /// Whether `file` starts with the bytes that this was taken of.
    pub fn fits(&self, file: &File) -> io::Result<bool> {
        Ok(Self::of(file, self.len)? == Some(*self))
    }
}
