//! The envelope in which Debezium sends a table's changes.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::Change;

/// One of Debezium's messages about a table whose rows are `T`s, in JSON or in Avro. Read it as any other record, and
/// follow with `filter_map(|message| message.change)`.
///
/// An update or a delete without its old row is a bad record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Debezium<T> {
    /// `None` for the tombstone that follows a delete, and for a message that changes no row.
    pub change: Option<Change<T>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>", expecting = "Debezium's envelope")]
struct Envelope<T> {
    op: Option<String>,
    before: Option<T>,
    after: Option<T>,
    /// JSON that carries its schema has the envelope in here. It is `Some` even if it is `null`.
    #[serde(default, deserialize_with = "present")]
    payload: Option<Box<Debezium<T>>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Debezium<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(Envelope { op, before, after, payload }) = Option::deserialize(deserializer)? else {
            return Ok(Self { change: None });
        };
        let Some(op) = op else { return payload.map(|inner| *inner).ok_or_else(|| Error::missing_field("op")) };
        let no_old_row = "the change lacks its old row; in PostgreSQL, give the table `REPLICA IDENTITY FULL`";
        let (before, after) =
            (|| before.ok_or_else(|| Error::custom(no_old_row)), || after.ok_or_else(|| Error::missing_field("after")));
        let change = match op.as_str() {
            "r" => Some(Change::Snapshot(after()?)),
            "c" => Some(Change::Insert(after()?)),
            "u" => Some(Change::Update { before: before()?, after: after()? }),
            "d" => Some(Change::Delete(before()?)),
            "t" => Some(Change::Truncate),
            "m" => None,
            other => return Err(Error::unknown_variant(other, &["r", "c", "u", "d", "t", "m"])),
        };
        Ok(Self { change })
    }
}
