//! How a message becomes a record.

use std::marker::PhantomData;

use dataflow_core::{Batch, Text};
use serde::de::DeserializeOwned;

use crate::BadRecord;
use crate::kafka::native::Fetched;
use crate::kafka::{Message, Raw};

const TOMBSTONE: &str = "the message is a tombstone, which has no value";

/// Values as `&str`: see [`TopicSource::text`](super::TopicSource::text).
#[derive(Debug)]
pub struct Utf8;

/// Values as JSON: see [`TopicSource::json`](super::TopicSource::json).
#[derive(Debug)]
pub struct Json<T>(PhantomData<fn() -> T>);

/// Values that may be bad: see [`TopicSource::keep_bad`](super::TopicSource::keep_bad).
#[derive(Debug)]
pub struct KeepBad<F>(PhantomData<F>);

/// A way for a source to read messages.
pub trait Decode: Send + Sync {
    /// Holds the records.
    type Batch: Batch;

    #[doc(hidden)]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<(), BadRecord>;

    #[doc(hidden)]
    fn count_bad(_batch: &Self::Batch) -> u64 {
        0
    }
}

impl Decode for Raw {
    type Batch = Vec<Message>;

    #[inline]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<(), BadRecord> {
        batch.push(Message::copied(message, topic));
        Ok(())
    }
}

impl Decode for Utf8 {
    type Batch = Text;

    #[inline]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Text) -> Result<(), BadRecord> {
        text(message, topic).map(|text| batch.push(text))
    }
}

impl Decode for KeepBad<Utf8> {
    type Batch = Vec<Result<String, BadRecord>>;

    #[inline]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<(), BadRecord> {
        batch.push(text(message, topic).map(str::to_owned));
        Ok(())
    }

    fn count_bad(batch: &Self::Batch) -> u64 {
        count_errors(batch)
    }
}

impl<T: DeserializeOwned> Decode for Json<T> {
    type Batch = Vec<T>;

    #[inline]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Vec<T>) -> Result<(), BadRecord> {
        json(message, topic).map(|record| batch.push(record))
    }
}

impl<T: DeserializeOwned> Decode for KeepBad<Json<T>> {
    type Batch = Vec<Result<T, BadRecord>>;

    #[inline]
    fn decode(message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<(), BadRecord> {
        batch.push(json(message, topic));
        Ok(())
    }

    fn count_bad(batch: &Self::Batch) -> u64 {
        count_errors(batch)
    }
}

#[inline]
fn text<'a>(message: &'a Fetched<'_>, topic: &str) -> Result<&'a str, BadRecord> {
    let value = message.value().ok_or_else(|| bad(message, topic, TOMBSTONE.to_owned()))?;
    str::from_utf8(value).map_err(|error| bad(message, topic, error.to_string()))
}

#[inline]
fn json<T: DeserializeOwned>(message: &Fetched<'_>, topic: &str) -> Result<T, BadRecord> {
    match message.value() {
        Some(value) => {
            // Checking the whole value at once is quicker than leaving serde_json to check each string in it.
            let parsed = str::from_utf8(value).map_or_else(|_| serde_json::from_slice(value), serde_json::from_str);
            parsed.map_err(|error| bad(message, topic, error.to_string()))
        }
        None => serde_json::from_slice(b"null").map_err(|_| bad(message, topic, TOMBSTONE.to_owned())),
    }
}

fn count_errors<T>(records: &[Result<T, BadRecord>]) -> u64 {
    records.iter().filter(|record| record.is_err()).count() as u64
}

#[cold]
fn bad(message: &Fetched<'_>, topic: &str, cause: String) -> BadRecord {
    let place = format!("topic `{topic}`, partition {}, offset {}", message.partition(), message.offset());
    BadRecord { raw: message.value().unwrap_or_default().to_vec(), place, cause }
}
