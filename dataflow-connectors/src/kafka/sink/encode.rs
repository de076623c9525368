//! How a record becomes a message.

use dataflow_core::Cause;
use serde::Serialize;

use crate::kafka::{Message, Raw};

/// Records written as JSON: see [`TopicSink::json`](super::TopicSink::json).
#[derive(Debug)]
pub struct ToJson;

/// What a sink sends for one record.
#[derive(Default)]
pub struct Outgoing<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) timestamp: Option<i64>,
    pub(super) headers: &'a [(String, Option<Vec<u8>>)],
}

impl<'a> Outgoing<'a> {
    pub(in crate::kafka) fn of(value: &'a [u8]) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    /// The bytes of its key, value and headers.
    #[inline]
    pub(super) fn size(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + headers.sum::<usize>()
    }
}

/// A way for a sink to write records of type `T`.
#[diagnostic::on_unimplemented(
    message = "`kafka::sink` cannot write records of type `{T}`",
    note = "it takes `kafka::Message`, `String`, `&str` or `Vec<u8>`, or with `.json()` anything that is `Serialize`"
)]
pub trait Encode<T>: Send + Sync {
    #[doc(hidden)]
    fn open(&self, _topic: &str) -> Result<(), Cause> {
        Ok(())
    }

    #[doc(hidden)]
    fn encode<'a>(&self, record: &'a T, buffer: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause>;
}

impl Encode<Message> for Raw {
    #[inline]
    fn encode<'a>(&self, message: &'a Message, _: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause> {
        Ok(Outgoing {
            key: message.key.as_deref(),
            value: message.value.as_deref(),
            timestamp: Some(message.timestamp).filter(|&time| time > 0),
            headers: &message.headers,
        })
    }
}

macro_rules! encode_as_bytes {
    ($($record:ty),*) => {$(
        impl Encode<$record> for Raw {
            #[inline]
            fn encode<'a>(&self, record: &'a $record, _: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause> {
                Ok(Outgoing::of(record.as_ref()))
            }
        }
    )*};
}
encode_as_bytes!(String, &str, Vec<u8>);

impl<T: Serialize> Encode<T> for ToJson {
    #[inline]
    fn encode<'a>(&self, record: &'a T, buffer: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause> {
        buffer.clear();
        crate::format::json::write_json(record, buffer)
            .map_err(|error| format!("cannot write a record as JSON: {error}"))?;
        Ok(Outgoing::of(buffer))
    }
}

/// Where a sink gets the key of a record of type `T`: see [`TopicSink::key`](super::TopicSink::key).
#[diagnostic::on_unimplemented(
    message = "`kafka::sink` cannot find a key in records of type `{T}`",
    note = "`.key(..)` takes a function that returns owned text or bytes, such as `|r: &{T}| r.id.to_string()`",
    note = "`.keyed()` takes records `(key, value)`, whose keys are text or bytes"
)]
pub trait Key<T>: Send + Sync {
    /// What is left to write of the record.
    type Value;

    #[doc(hidden)]
    fn split<'a>(&self, record: &'a T) -> (Option<impl AsRef<[u8]>>, &'a Self::Value);
}

/// No key function: a [`Message`] keeps its own key, and other records have none.
#[derive(Debug)]
pub struct OwnKey;

impl<T> Key<T> for OwnKey {
    type Value = T;

    #[inline]
    fn split<'a>(&self, record: &'a T) -> (Option<impl AsRef<[u8]>>, &'a T) {
        (None::<&[u8]>, record)
    }
}

/// The key is the first of a pair: see [`TopicSink::keyed`](super::TopicSink::keyed).
#[derive(Debug)]
pub struct PairKey;

impl<K: AsRef<[u8]>, V> Key<(K, V)> for PairKey {
    type Value = V;

    #[inline]
    fn split<'a>(&self, (key, value): &'a (K, V)) -> (Option<impl AsRef<[u8]>>, &'a V) {
        (Some(key), value)
    }
}

impl<T, K: AsRef<[u8]>, F: Fn(&T) -> K + Send + Sync> Key<T> for F {
    type Value = T;

    #[inline]
    fn split<'a>(&self, record: &'a T) -> (Option<impl AsRef<[u8]>>, &'a T) {
        (Some(self(record)), record)
    }
}
