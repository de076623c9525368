//! Writes Avro files.

use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::Path;
use std::sync::Arc;

use dataflow_core::Cause;
use dataflow_core::connector::{AddToChunk, Chunk};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};
use serde_avro_fast::Schema;

use super::{CODEC_KEY, MAGIC, Marker, SCHEMA_KEY, parse_schema, put_record};
use crate::varint::put_varint;
use crate::{FileSink, FormatState, WriteFormat, write_file};

const BLOCK_BYTES: usize = 64 << 10;

/// Records may take no bytes at all.
const BLOCK_RECORDS: usize = 16 << 10;

/// Writes records that are `Serialize` to an Avro file. `schema` is in Avro's JSON, and a struct's fields go to those of
/// their names. Blocks are compressed by deflate, which every reader knows.
pub fn write_avro(path: impl AsRef<Path>, schema: &str) -> FileSink<WriteAvro> {
    let parsed = parse_schema(schema).map(Arc::new).map_err(|error| error.to_string());
    write_file(
        path,
        WriteAvro { text: schema.into(), schema: parsed, marker: Marker::default(), block: Vec::new(), records: 0 },
    )
}

/// The format of [`write_avro`].
#[derive(Clone)]
pub struct WriteAvro {
    text: Arc<str>,
    schema: Result<Arc<Schema>, String>,
    marker: Marker,
    /// The records of the next block, and their count.
    block: Vec<u8>,
    records: usize,
}

/// It is part of the checkpoint format.
#[derive(Serialize, Deserialize)]
struct Saved {
    schema: String,
    marker: Marker,
}

/// Records that the thread which made them has encoded.
struct Encoded {
    schema: Arc<Schema>,
    bytes: Vec<u8>,
    records: usize,
}

impl Encoded {
    fn empty(schema: &Arc<Schema>) -> Box<dyn Chunk> {
        Box::new(Self { schema: Arc::clone(schema), bytes: Vec::new(), records: 0 })
    }
}

impl Chunk for Encoded {
    fn another(&self) -> Box<dyn Chunk> {
        Self::empty(&self.schema)
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.records = 0;
    }
}

impl WriteAvro {
    fn end_block_if_full(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        if self.block.len() >= BLOCK_BYTES || self.records >= BLOCK_RECORDS { self.end_block(out) } else { Ok(()) }
    }

    fn end_block(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        if self.records == 0 {
            return Ok(());
        }
        let mut encoder = DeflateEncoder::new(Vec::with_capacity(self.block.len()), Compression::fast());
        encoder.write_all(&self.block)?;
        self.block.clear();
        put_varint(mem::take(&mut self.records), out);
        put_bytes(&encoder.finish()?, out);
        out.extend(self.marker);
        Ok(())
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_varint(bytes.len(), out);
    out.extend(bytes);
}

impl<T: Serialize> WriteFormat<T> for WriteAvro {
    const EXTENSION: &'static str = "avro";
    const READS_BACK: bool = false;

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.schema.clone()?;
        self.marker = fastrand::u128(..).to_le_bytes();
        out.extend(MAGIC);
        put_varint(2, out);
        for text in [SCHEMA_KEY, self.text.as_bytes(), CODEC_KEY, b"deflate"] {
            put_bytes(text, out);
        }
        put_varint(0, out);
        out.extend(self.marker);
        Ok(())
    }

    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        put_record(record, self.schema.as_ref().map_err(String::clone)?, &mut self.block)?;
        self.records += 1;
        self.end_block_if_full(out)
    }

    const ADD_TO_CHUNK: Option<AddToChunk<T>> = Some(|record, chunk| {
        let Encoded { schema, bytes, records } = chunk.as_own();
        put_record(record, schema, bytes)?;
        *records += 1;
        Ok(bytes.len())
    });

    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        self.schema.as_ref().ok().map(Encoded::empty)
    }

    fn write_chunk(&mut self, chunk: &mut dyn Chunk, out: &mut Vec<u8>) -> Result<(), Cause> {
        let Encoded { bytes, records, .. } = chunk.as_own();
        self.block.extend_from_slice(bytes);
        self.records += *records;
        self.end_block_if_full(out)
    }

    fn save(&mut self, out: &mut Vec<u8>) -> Result<FormatState, Cause> {
        self.end_block(out)?;
        FormatState::new(&Saved { schema: self.text.to_string(), marker: self.marker })
    }

    fn restore(&mut self, state: &FormatState, _: &File) -> Result<(), Cause> {
        let Saved { schema, marker } = state.get()?;
        let json = serde_json::from_str::<serde_json::Value>;
        if json(&schema).ok() != json(&self.text).ok() {
            let remedy = "to change that, give the sink a new `#[name]`, and `--drop-state` its old one";
            return Err(format!("it was begun with another Avro schema; {remedy}").into());
        }
        self.marker = marker;
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.end_block(out)
    }
}
