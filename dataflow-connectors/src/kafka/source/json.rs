//! Values as JSON.
//!
//! In a job, the macro makes such a source [`LazyJson`]. A poll then only copies the values, and the next stage decodes each
//! as it takes it. `format/undecoded.rs` says why that is quicker. [`Json`] by itself gives a `Vec` of owned records, which is
//! what a job that is generic over its source asks for.

use std::marker::PhantomData;
use std::ops::Range;

use dataflow_core::batch::Inlined;
use dataflow_core::{Batch, Cause, Opening};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::decode::{Decode, InJob, KeepBad, TOMBSTONE, bad, place};
use super::values::DecodeValue;
use crate::format::json::{Scratch, read_json};
use crate::format::record_type::RecordType;
use crate::format::undecoded::{Origin, RowError, Rows, Undecoded};
use crate::kafka::native::Fetched;
use crate::text::Utf8;
use crate::{BadRecord, FailOnBad};

/// What a tombstone is read as.
const NULL: &[u8] = b"null";

/// Values as JSON: see [`TopicSource::json`](super::TopicSource::json).
#[derive(Debug)]
pub struct Json<T>(PhantomData<fn() -> T>);

impl<T> Default for Json<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

macro_rules! formats {
    ($($format:ty => $on_bad:ty,)*) => {$(
        impl<T> Decode for $format
        where
            (T, $on_bad): RecordType,
        {
            type Batch = <(T, $on_bad) as RecordType>::Batch;

            #[inline]
            fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
                Ok(add::<(T, $on_bad)>(message, topic, batch)?)
            }
        }

        impl<T> InJob for $format {
            type Lazy = LazyJson<T, $on_bad>;

            fn lazy(self) -> Self::Lazy {
                LazyJson::default()
            }
        }
    )*};
}

formats! {
    Json<T> => FailOnBad,
    KeepBad<Json<T>> => crate::KeepBad,
}

impl<T: DeserializeOwned> DecodeValue for Json<T> {
    type Record = T;

    #[inline]
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<T, String>, Cause> {
        Ok(read_value(message))
    }
}

#[inline]
fn add<T: RecordType>(message: &Fetched<'_>, topic: &str, batch: &mut T::Batch) -> Result<bool, BadRecord> {
    let record = read_value::<T::Value<'_>>(message);
    let is_good = record.is_ok();
    batch.push(record.map(T::good).or_else(|cause| T::bad(bad(message, topic, cause)))?);
    Ok(is_good)
}

/// The error is the cause of a bad record.
#[inline]
fn read_value<'de, T: Deserialize<'de>>(message: &'de Fetched<'_>) -> Result<T, String> {
    let value = message.value().unwrap_or(NULL);
    let record = read(value, str::from_utf8(value).ok(), &mut Scratch::default());
    record.map_err(|cause| if message.value().is_none() { TOMBSTONE.to_owned() } else { cause })
}

/// `text` is the `value`, if that is UTF-8.
#[inline(always)]
fn read<'de, T: Deserialize<'de>>(
    value: &'de [u8],
    text: Option<&'de str>,
    scratch: &mut Scratch<'de>,
) -> Result<T, String> {
    match text {
        Some(text) => read_json(text, scratch).map_err(|error| error.with_place(value)),
        // The bytes that are not UTF-8 may be in a field that the record does not take.
        None => serde_json::from_slice(value).map_err(|error| error.to_string()),
    }
}

/// JSON that the next stage decodes. `B` says what becomes of a bad record.
#[doc(hidden)]
pub struct LazyJson<T, B> {
    origin: Origin,
    record: PhantomData<fn() -> (T, B)>,
}

impl<T, B> Default for LazyJson<T, B> {
    fn default() -> Self {
        Self { origin: Origin::default(), record: PhantomData }
    }
}

impl<T, B> Decode for LazyJson<T, B>
where
    (T, B): RecordType,
{
    type Batch = Undecoded<JsonValues, (T, B)>;

    fn join_job(&mut self, opening: &Opening) {
        self.origin = Origin::of(opening);
    }

    /// The batch counts its bad records itself, once it meets them.
    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.add_one(&self.origin, |values, is_first| {
            if is_first {
                values.begin(topic, message.partition());
            }
            values.push(message);
        })?;
        Ok(true)
    }
}

/// The values of one poll, which are all from one partition.
#[derive(Default)]
pub struct JsonValues {
    topic: String,
    partition: i32,
    /// A line feed follows each value, so that two broken characters cannot join to a whole one.
    bytes: Vec<u8>,
    values: Vec<Value>,
    scratch: Vec<u8>,
}

struct Value {
    bytes: Range<usize>,
    offset: i64,
    is_tombstone: bool,
}

impl JsonValues {
    fn begin(&mut self, topic: &str, partition: i32) {
        topic.clone_into(&mut self.topic);
        self.partition = partition;
        self.bytes.clear();
        self.values.clear();
    }

    #[inline]
    fn push(&mut self, message: &Fetched<'_>) {
        let (start, is_tombstone) = (self.bytes.len(), message.value().is_none());
        self.bytes.extend_from_slice(message.value().unwrap_or(NULL));
        self.values.push(Value { bytes: start..self.bytes.len(), offset: message.offset(), is_tombstone });
        self.bytes.push(b'\n');
    }
}

impl Rows for JsonValues {
    #[inline(always)]
    fn decode<'de, T: Deserialize<'de>>(
        &'de mut self,
        borrows: bool,
    ) -> impl Iterator<Item = Result<T, Box<RowError>>> {
        let (topic, partition, bytes, text) = (&self.topic, self.partition, &self.bytes, Utf8::new(&self.bytes));
        let mut scratch = if borrows { Scratch::for_texts(bytes, &mut self.scratch) } else { Scratch::default() };
        let mut values = self.values.iter();
        Inlined(
            #[inline(always)]
            move || {
                let value = values.next()?;
                let raw = &bytes[value.bytes.clone()];
                let record = read(raw, text.get(value.bytes.clone()).ok(), &mut scratch);
                Some(record.map_err(|cause| value.bad(raw, topic, partition, cause)))
            },
        )
    }
}

impl Value {
    #[cold]
    fn bad(&self, raw: &[u8], topic: &str, partition: i32, cause: String) -> Box<RowError> {
        let (raw, cause) = if self.is_tombstone { (Vec::new(), TOMBSTONE.to_owned()) } else { (raw.to_vec(), cause) };
        Box::new(RowError::Bad(BadRecord { raw, place: place(topic, partition, self.offset), cause }))
    }
}
