//! How a message becomes a record.

use dataflow_core::{Batch, Cause, Opening, Text};

use super::values::DecodeValue;
use crate::BadRecord;
use crate::kafka::native::Fetched;
use crate::kafka::{Message, Raw};

pub(in crate::kafka) const TOMBSTONE: &str = "the message is a tombstone, which has no value";

/// Values as `&str`: see [`TopicSource::text`](super::TopicSource::text).
#[derive(Debug, Default)]
pub struct Utf8;

/// Values that may be bad: see [`TopicSource::keep_bad`](super::TopicSource::keep_bad).
#[derive(Debug, Default)]
pub struct KeepBad<F>(pub(super) F);

/// A way for a source to read messages.
pub trait Decode: Send + Sync {
    /// Holds the records.
    type Batch: Batch;

    /// Whether it looks at a message's headers, which are otherwise left out.
    #[doc(hidden)]
    const READS_HEADERS: bool = false;

    #[doc(hidden)]
    fn join_job(&mut self, _opening: &Opening) {}

    #[doc(hidden)]
    fn open(&self, _topic: &str) -> Result<(), Cause> {
        Ok(())
    }

    /// Adds a record, and says whether it is a good one.
    #[doc(hidden)]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause>;
}

/// The form that a format takes in a job, where the next stage may decode the records. Every format has one, so that the
/// macro can ask for it even if the format has yet to be inferred.
#[doc(hidden)]
pub trait InJob {
    type Lazy;

    fn lazy(self) -> Self::Lazy;
}

macro_rules! stays_as_it_is {
    ($($format:ty $(where $parameter:ident)?),*) => {$(
        impl$(<$parameter>)? InJob for $format {
            type Lazy = Self;

            fn lazy(self) -> Self {
                self
            }
        }
    )*};
}

stays_as_it_is!(Raw, Utf8, KeepBad<Utf8>);
stays_as_it_is!(super::Values<F> where F, KeepBad<super::Values<F>> where F);

impl Decode for Raw {
    type Batch = Vec<Message>;
    const READS_HEADERS: bool = true;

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
        batch.push(text(message).map_err(|cause| bad(message, topic, cause))?);
        Ok(true)
    }
}

impl Decode for KeepBad<Utf8> {
    type Batch = Vec<Result<String, BadRecord>>;

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.push(text(message).map(str::to_owned).map_err(|cause| bad(message, topic, cause)));
        Ok(batch.last().is_some_and(Result::is_ok))
    }
}

impl DecodeValue for Utf8 {
    type Record = String;

    #[inline]
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<String, String>, Cause> {
        Ok(text(message).map(str::to_owned))
    }
}

/// The error is the cause of a bad record.
#[inline]
fn text<'a>(message: &'a Fetched<'_>) -> Result<&'a str, String> {
    str::from_utf8(message.value().ok_or(TOMBSTONE)?).map_err(|error| error.to_string())
}

#[cold]
pub(super) fn bad(message: &Fetched<'_>, topic: &str, cause: String) -> BadRecord {
    let place = place(topic, message.partition(), message.offset());
    BadRecord { raw: message.value().unwrap_or_default().to_vec(), place, cause }
}

pub(super) fn place(topic: &str, partition: i32, offset: i64) -> String {
    format!("topic `{topic}`, partition {partition}, offset {offset}")
}
