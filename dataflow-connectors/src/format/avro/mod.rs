//! Avro's records, for files and for Kafka, and its container files.
//!
//! `serde_avro_fast` turns one record into bytes and back. It reads by the writer's schema and gives serde the fields by
//! name, so a type reads any schema whose fields it can take.
//!
//! A file has a header with the schema, the codec and a random marker. Each block that follows has a count of records,
//! a size, the compressed records, and the marker again.

mod read;
mod write;

use dataflow_core::Cause;
use serde::{Deserialize, Serialize};
use serde_avro_fast::Schema;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::ser::SerializerConfig;

pub use self::read::{AvroFile, read_avro};
pub use self::write::{WriteAvro, write_avro};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &[u8] = b"avro.schema";
const CODEC_KEY: &[u8] = b"avro.codec";

type Marker = [u8; 16];

/// A `null` takes no bytes, so a few bytes could claim more of them than memory holds.
const MOST_EMPTY_VALUES: usize = 1 << 16;

pub(crate) fn parse_schema(text: &str) -> Result<Schema, Cause> {
    text.parse().map_err(|error| format!("the Avro schema is invalid: {error}").into())
}

/// Takes one record off `bytes`. After an error they are as they were.
#[inline]
pub(crate) fn take_record<'de, T: Deserialize<'de>>(bytes: &mut &'de [u8], schema: &Schema) -> Result<T, String> {
    let mut config = DeserializerConfig::new(schema);
    config.max_seq_size = bytes.len().max(MOST_EMPTY_VALUES);
    let mut state = DeserializerState::with_config(SliceRead::new(bytes), config);
    let record = T::deserialize(state.deserializer()).map_err(|error| error.to_string())?;
    let left = std::io::BufRead::fill_buf(&mut state.into_reader()).map_or(0, <[u8]>::len);
    *bytes = &bytes[bytes.len() - left..];
    Ok(record)
}

/// Adds one record to `out`. After an error `out` is as it was.
#[inline]
pub(crate) fn put_record(record: &impl Serialize, schema: &Schema, out: &mut Vec<u8>) -> Result<(), Cause> {
    let (start, mut config) = (out.len(), SerializerConfig::new(schema));
    config.allow_slow_sequence_to_bytes();
    serde_avro_fast::to_datum(record, &mut *out, &mut config).map(drop).map_err(|error| {
        out.truncate(start);
        format!("a record does not fit the Avro schema: {error}").into()
    })
}
