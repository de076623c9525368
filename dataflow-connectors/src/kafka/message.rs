//! A Kafka record, owned.

use serde::{Deserialize, Serialize};

use super::native::Fetched;

/// Whole [`Message`]s: what a source gives and a sink takes unless told otherwise. A sink also takes text and bytes.
#[derive(Debug)]
pub struct Raw;

/// A record of a topic, with all that Kafka knows about it.
///
/// A sink writes its key, value, timestamp and headers. The topic, partition and offset only say where it was read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    /// Records with the same key go to the same partition.
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone, which deletes its key from a compacted topic. It is not the same as an empty value.
    pub value: Option<Vec<u8>>,
    /// The topic that it was read from.
    pub topic: String,
    /// The partition that it was read from, or -1.
    pub partition: i32,
    /// Its place in that partition, or -1.
    pub offset: i64,
    /// Milliseconds since the epoch, or -1 for none. A sink replaces one that is not positive by the time of writing.
    pub timestamp: i64,
    /// Names and values, in order. A name may repeat. Bytes of a name that are not UTF-8 are read as U+FFFD.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Message {
    /// A message to write, with no key.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    /// The same message with this key.
    #[must_use]
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub(super) fn copied(message: &Fetched<'_>, topic: &str) -> Self {
        Self {
            key: message.key().map(<[u8]>::to_vec),
            value: message.value().map(<[u8]>::to_vec),
            topic: topic.to_owned(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp(),
            headers: message.headers(),
        }
    }
}

/// A tombstone with no key.
impl Default for Message {
    fn default() -> Self {
        Self { key: None, value: None, topic: String::new(), partition: -1, offset: -1, timestamp: -1, headers: vec![] }
    }
}
