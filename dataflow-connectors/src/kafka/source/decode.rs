//! How a message becomes a record.

use std::marker::PhantomData;

use dataflow_core::{Batch, Cause, Text};

use crate::format::json::{Scratch, read_json};
use crate::format::record_type::RecordType;
use crate::kafka::native::Fetched;
use crate::kafka::{Message, Raw};
use crate::{BadRecord, FailOnBad, Lent};

pub(in crate::kafka) const TOMBSTONE: &str = "the message is a tombstone, which has no value";

/// Values as `&str`: see [`TopicSource::text`](super::TopicSource::text).
#[derive(Debug, Default)]
pub struct Utf8;

/// Values as JSON: see [`TopicSource::json`](super::TopicSource::json).
#[derive(Debug)]
pub struct Json<T>(PhantomData<fn() -> T>);

impl<T> Default for Json<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

/// Values that may be bad: see [`TopicSource::keep_bad`](super::TopicSource::keep_bad).
#[derive(Debug, Default)]
pub struct KeepBad<F>(pub(super) F);

/// A way for a source to read messages.
pub trait Decode: Send + Sync {
    /// Holds the records.
    type Batch: Batch;

    #[doc(hidden)]
    fn open(&self, _topic: &str) -> Result<(), Cause> {
        Ok(())
    }

    /// Adds a record, and says whether it is a good one.
    #[doc(hidden)]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause>;
}

impl Decode for Raw {
    type Batch = Vec<Message>;

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.push(Message::copied(message, topic));
        Ok(true)
    }
}

impl Decode for Utf8 {
    type Batch = Text;

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Text) -> Result<bool, Cause> {
        batch.push(text(message, topic)?);
        Ok(true)
    }
}

impl Decode for KeepBad<Utf8> {
    type Batch = Vec<Result<String, BadRecord>>;

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.push(text(message, topic).map(str::to_owned));
        Ok(batch.last().is_some_and(Result::is_ok))
    }
}

macro_rules! json_formats {
    ($($format:ty => $on_bad:ty,)*) => {$(
        impl<T> Decode for $format
        where
            (T, $on_bad): RecordType,
        {
            type Batch = <(T, $on_bad) as RecordType>::Batch;

            #[inline]
            fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
                Ok(add_json::<(T, $on_bad)>(message, topic, batch)?)
            }
        }
    )*};
}

json_formats! {
    Json<T> => FailOnBad,
    KeepBad<Json<T>> => crate::KeepBad,
    Lent<Json<T>> => Lent<FailOnBad>,
    Lent<KeepBad<Json<T>>> => Lent<crate::KeepBad>,
}

#[inline]
fn text<'a>(message: &'a Fetched<'_>, topic: &str) -> Result<&'a str, BadRecord> {
    let value = message.value().ok_or_else(|| bad(message, topic, TOMBSTONE.to_owned()))?;
    str::from_utf8(value).map_err(|error| bad(message, topic, error.to_string()))
}

#[inline]
fn add_json<T: RecordType>(message: &Fetched<'_>, topic: &str, batch: &mut T::Batch) -> Result<bool, BadRecord> {
    let (value, mut buffer) = (message.value().unwrap_or(b"null"), Vec::new());
    let mut scratch = if T::BORROWS { Scratch::for_texts(value, &mut buffer) } else { Scratch::default() };
    let read = match str::from_utf8(value) {
        Ok(text) => read_json::<T::Value<'_>>(text, &mut scratch).map_err(|error| error.with_place(value)),
        // The bytes that are not UTF-8 may be in a field that the record does not take.
        Err(_) => serde_json::from_slice(value).map_err(|error| error.to_string()),
    };
    let cause = match read {
        Ok(record) => {
            batch.push(T::good(record));
            return Ok(true);
        }
        Err(_) if message.value().is_none() => TOMBSTONE.to_owned(),
        Err(cause) => cause,
    };
    batch.push(T::bad(bad(message, topic, cause))?);
    Ok(false)
}

#[cold]
pub(super) fn bad(message: &Fetched<'_>, topic: &str, cause: String) -> BadRecord {
    let place = format!("topic `{topic}`, partition {}, offset {}", message.partition(), message.offset());
    BadRecord { raw: message.value().unwrap_or_default().to_vec(), place, cause }
}
