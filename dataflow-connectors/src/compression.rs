//! Compression, as a file's name asks for it.

use std::io::{self, Read, Write};
use std::mem;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

/// Deflate, with no name, no time and no system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("gz") => Self::Gzip,
            Some(extension) if extension.eq_ignore_ascii_case("zst") => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn decompress(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
        })
    }

    /// Adds to a file that holds `extent`, which is the default for an empty file, or what [`Compressor::flush`] gave.
    pub fn compress<W>(self, file: W, extent: Extent) -> Compressor<W> {
        let codec = match self {
            Self::None => Codec::None,
            Self::Gzip => {
                let header = if extent.stored == 0 { GZIP_HEADER.to_vec() } else { Vec::new() };
                Codec::Gzip(Box::new(DeflateEncoder::new(header, flate2::Compression::default())))
            }
            Self::Zstd => Codec::Zstd(None),
        };
        Compressor { file, extent, codec }
    }
}

/// How much a file holds. It is part of the checkpoint format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub stored: u64,
    /// What gzip's trailer tells of the text: its length modulo 2³² and its checksum.
    gzip_len: u32,
    gzip_crc: u32,
}

pub(crate) struct Compressor<W> {
    file: W,
    extent: Extent,
    codec: Codec,
}

enum Codec {
    None,
    /// We write the header and the trailer ourselves, so that a file stays one gzip member however often its job
    /// resumes. Many readers stop silently at the end of the first member.
    Gzip(Box<DeflateEncoder<Vec<u8>>>),
    /// None between frames.
    Zstd(Option<zstd::Encoder<'static, Vec<u8>>>),
}

impl<W: Write> Compressor<W> {
    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        let compressed = match &mut self.codec {
            Codec::None => return store(&mut self.file, &mut self.extent, bytes),
            Codec::Gzip(encoder) => {
                self.extent.gzip_crc = crc32(self.extent.gzip_crc, bytes);
                self.extent.gzip_len = self.extent.gzip_len.wrapping_add(bytes.len() as u32);
                encoder.write_all(bytes)?;
                encoder.get_mut()
            }
            Codec::Zstd(frame) => {
                let frame = match frame {
                    Some(frame) => frame,
                    None => frame.insert(zstd_frame()?),
                };
                frame.write_all(bytes)?;
                frame.get_mut()
            }
        };
        store(&mut self.file, &mut self.extent, compressed)?;
        compressed.clear();
        Ok(())
    }

    /// Writes all that it holds, up to a point from which another compressor could go on.
    pub fn flush(&mut self) -> io::Result<Extent> {
        let rest = match &mut self.codec {
            Codec::None | Codec::Zstd(None) => Vec::new(),
            Codec::Gzip(encoder) => encoder.flush().map(|()| mem::take(encoder.get_mut()))?,
            Codec::Zstd(frame) => frame.take().map(zstd::Encoder::finish).transpose()?.unwrap_or_default(),
        };
        store(&mut self.file, &mut self.extent, &rest)?;
        Ok(self.extent)
    }

    pub fn finish(mut self) -> io::Result<Extent> {
        let Extent { stored, gzip_len, gzip_crc } = self.extent;
        let rest = match self.codec {
            Codec::Gzip(encoder) => {
                [encoder.finish()?, gzip_crc.to_le_bytes().into(), gzip_len.to_le_bytes().into()].concat()
            }
            Codec::Zstd(Some(frame)) => frame.finish()?,
            // Even an empty file needs a frame.
            Codec::Zstd(None) if stored == 0 => zstd_frame()?.finish()?,
            Codec::None | Codec::Zstd(None) => Vec::new(),
        };
        store(&mut self.file, &mut self.extent, &rest)?;
        Ok(self.extent)
    }
}

fn zstd_frame() -> io::Result<zstd::Encoder<'static, Vec<u8>>> {
    let mut frame = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    frame.include_checksum(true)?;
    Ok(frame)
}

fn store(file: &mut impl Write, extent: &mut Extent, bytes: &[u8]) -> io::Result<()> {
    extent.stored += bytes.len() as u64;
    file.write_all(bytes)
}
