//! Reads Avro files.

use std::borrow::Cow;
use std::io::Read;
use std::marker::PhantomData;

use dataflow_core::Cause;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_avro_fast::Schema;

use super::{CODEC_KEY, MAGIC, MOST_EMPTY_VALUES, Marker, SCHEMA_KEY, parse_schema, take_record};
use crate::format::binary::Misfit;
use crate::read::{PathArgument, Paths};
use crate::varint::take_varint;
use crate::{BinaryFormat, FileSource, ReadBinary, read_binary};

/// Writers end a block at about 64 KiB, so one that unpacks to this is damaged.
const LARGEST_BLOCK: usize = 1 << 30;

/// The records of an Avro file, or of a folder, a glob or a pipe of them. Each file is read by its own schema, and a
/// field of `T` gets the value of its name.
///
/// A record that does not fit `T` fails the job with its place and cause, unless `.keep_bad()`.
pub fn read_avro<T: DeserializeOwned>(
    paths: impl PathArgument<Value: Paths<impl Sized>>,
) -> FileSource<ReadBinary<AvroFile<T>>> {
    read_binary(paths, AvroFile(PhantomData))
}

/// The format of [`read_avro`].
pub struct AvroFile<T>(PhantomData<fn() -> T>);

pub struct Header {
    schema: Schema,
    codec: Codec,
    marker: Marker,
}

#[derive(Clone, Copy)]
enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

impl Codec {
    fn named(name: &[u8]) -> Result<Self, Cause> {
        match name {
            b"null" => Ok(Self::Null),
            b"deflate" => Ok(Self::Deflate),
            b"snappy" => Ok(Self::Snappy),
            b"zstandard" => Ok(Self::Zstandard),
            other => Err(format!(
                "its codec is `{:.40}`, and not deflate, snappy or zstandard",
                String::from_utf8_lossy(other)
            )
            .into()),
        }
    }

    fn unpack(self, packed: &[u8]) -> Result<Cow<'_, [u8]>, Cause> {
        let too_large = || "the block unpacks to more than 1 GiB".into();
        let read_all = |reader: &mut dyn Read| {
            let mut bytes = Vec::with_capacity(4 * packed.len());
            let len = reader.take(LARGEST_BLOCK as u64 + 1).read_to_end(&mut bytes)?;
            if len > LARGEST_BLOCK { Err(too_large()) } else { Ok(bytes.into()) }
        };
        match self {
            Self::Null => Ok(packed.into()),
            Self::Deflate => read_all(&mut flate2::bufread::DeflateDecoder::new(packed)),
            Self::Zstandard => read_all(&mut zstd::Decoder::with_buffer(packed)?),
            Self::Snappy => {
                let (packed, checksum) = packed.split_last_chunk().ok_or("the block has no checksum")?;
                if snap::raw::decompress_len(packed)? > LARGEST_BLOCK {
                    return Err(too_large());
                }
                let bytes = snap::raw::Decoder::new().decompress_vec(packed)?;
                let is_whole = zlib_rs::crc32::crc32(0, &bytes) == u32::from_be_bytes(*checksum);
                if is_whole { Ok(bytes.into()) } else { Err("the block's checksum is wrong".into()) }
            }
        }
    }
}

/// Takes a length and so many bytes. `Ok(None)` asks for more, here and below.
fn take_bytes<'a>(rest: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Cause> {
    Ok(take_size(rest)?.and_then(|len| rest.split_off(..len)))
}

fn take_size(rest: &mut &[u8]) -> Result<Option<usize>, Cause> {
    Ok(take_varint(rest)?.map(usize::try_from).transpose().or(Err("a length or a count is negative"))?)
}

/// Takes a block's count of records and its size.
fn take_block_head(rest: &mut &[u8]) -> Result<Option<(usize, usize)>, Cause> {
    Ok(take_size(rest)?.zip(take_size(rest)?))
}

impl<T: DeserializeOwned> BinaryFormat for AvroFile<T> {
    type Header = Header;
    type Record = T;

    fn header(&self, bytes: &[u8]) -> Result<Option<(Header, usize)>, Cause> {
        let Some(mut rest) = bytes.strip_prefix(MAGIC) else {
            return if MAGIC.starts_with(bytes) { Ok(None) } else { Err("it is not an Avro file".into()) };
        };
        let (mut schema, mut codec) = (None, Codec::Null);
        loop {
            let Some(entries) = take_varint(&mut rest)? else { return Ok(None) };
            // A negative count is followed by the entries' size.
            if entries == 0 {
                break;
            } else if entries < 0 && take_varint(&mut rest)?.is_none() {
                return Ok(None);
            }
            for _ in 0..entries.unsigned_abs() {
                let Some(key) = take_bytes(&mut rest)? else { return Ok(None) };
                let Some(value) = take_bytes(&mut rest)? else { return Ok(None) };
                match key {
                    SCHEMA_KEY => schema = Some(value),
                    CODEC_KEY => codec = Codec::named(value)?,
                    _ => {}
                }
            }
        }
        let Some((&marker, rest)) = rest.split_first_chunk() else { return Ok(None) };
        let schema = parse_schema(str::from_utf8(schema.ok_or("its header has no schema")?)?)?;
        Ok(Some((Header { schema, codec, marker }, bytes.len() - rest.len())))
    }

    fn frame_len(&self, header: &Header, bytes: &[u8]) -> Result<Option<usize>, Cause> {
        let mut rest = bytes;
        let Some((_, size)) = take_block_head(&mut rest)? else { return Ok(None) };
        if rest.get(size..).and_then(<[u8]>::first_chunk).is_some_and(|marker| *marker != header.marker) {
            return Err("the block does not end in the file's marker".into());
        }
        Ok(Some(size.saturating_add(bytes.len() - rest.len() + header.marker.len())))
    }

    fn decode(&self, header: &Header, frame: &[u8], records: &mut Vec<T>) -> Result<(), Cause> {
        let mut misfits = Vec::new();
        self.decode_each(header, frame, records, &mut misfits)?;
        misfits.into_iter().next().map_or(Ok(()), |misfit| Err(misfit.cause.into()))
    }

    fn decode_each(
        &self,
        Header { schema, codec, .. }: &Header,
        mut frame: &[u8],
        records: &mut Vec<T>,
        misfits: &mut Vec<Misfit>,
    ) -> Result<(), Cause> {
        let head = take_block_head(&mut frame)?;
        let (count, packed) =
            head.and_then(|(count, size)| Some((count, frame.get(..size)?))).ok_or("the block is cut short")?;
        let block = codec.unpack(packed)?;
        if count > block.len().max(MOST_EMPTY_VALUES) {
            return Err("the block has fewer bytes than records".into());
        }
        let mut rest = &block[..];
        for place in 0..count {
            match take_record(&mut rest, schema) {
                Ok(record) => records.push(record),
                Err(cause) => {
                    // If the schema cannot find the record's end either, the whole block is bad.
                    let start = rest;
                    take_record::<IgnoredAny>(&mut rest, schema)?;
                    misfits.push(Misfit { place, raw: start[..start.len() - rest.len()].to_vec(), cause });
                }
            }
        }
        if rest.is_empty() { Ok(()) } else { Err("the block has bytes after its last record".into()) }
    }
}
