//! Values with the keys of their messages.

use dataflow_core::Cause;

use super::values::{DecodeValue, Values};
use super::{Json, TopicSource, Utf8};
use crate::kafka::native::Fetched;

/// Each message's key, with its value in the format `F`: see [`TopicSource::keyed`].
#[derive(Debug)]
pub struct WithKey<F>(F);

/// A format whose values can be given with their keys.
pub trait OwnedValues {
    #[doc(hidden)]
    type Format;

    #[doc(hidden)]
    fn format(self) -> Self::Format;
}

impl OwnedValues for Utf8 {
    type Format = Self;

    fn format(self) -> Self {
        self
    }
}

impl<T> OwnedValues for Json<T> {
    type Format = Self;

    fn format(self) -> Self {
        self
    }
}

impl<F> OwnedValues for Values<F> {
    type Format = F;

    fn format(self) -> F {
        self.0
    }
}

impl<F: OwnedValues> TopicSource<F> {
    /// Gives records `(key, value)`, where the key is a `String`. A message whose key is missing or is not UTF-8 is a bad
    /// record. This call follows the format, and comes before any `.keep_bad()`.
    pub fn keyed(self) -> TopicSource<Values<WithKey<F::Format>>> {
        self.map_format(|values| Values(WithKey(values.format())))
    }
}

impl<F: DecodeValue> DecodeValue for WithKey<F> {
    type Record = (String, F::Record);

    fn open(&self, topic: &str) -> Result<(), Cause> {
        self.0.open(topic)
    }

    #[inline]
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<Self::Record, String>, Cause> {
        Ok(match message.key().map(str::from_utf8) {
            Some(Ok(key)) => self.0.decode(message)?.map(|value| (key.to_owned(), value)),
            Some(Err(error)) => Err(format!("the message's key is not text: {error}")),
            None => Err("the message has no key".to_owned()),
        })
    }
}
