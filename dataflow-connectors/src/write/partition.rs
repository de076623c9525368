//! Which folder a record goes to, and when that folder is complete.
//!
//! A record's [`Partition`] is first written as JSON, which is quick and serves to look its open part up. Only a new part
//! needs the folder's name.

use std::fmt::Write;

use dataflow_core::Cause;
use serde::Serialize;
use serde_json::Value;

use crate::paths::{NULL_VALUE, PARTIAL};

/// The longest name that file systems take.
const MAX_NAME_BYTES: usize = 255;

/// The folder of a record, as [`partition_by`](super::RollingSink::partition_by) takes it: a `("name", value)`, or a
/// tuple or an array of those, outermost first.
///
/// A value is text, a whole number, a `bool`, a date, an enum without data, or an `Option` of one of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a folder",
    note = "the function of `partition_by` gives `(\"name\", value)`, or several as in `((\"date\", date), (\"hour\", hour))`"
)]
pub trait Partition: Serialize {}

impl<V: Serialize> Partition for (&'static str, V) {}
impl<V: Serialize, const N: usize> Partition for [(&'static str, V); N] where Self: Serialize {}

macro_rules! tuples_of_pairs {
    ($(($($value:ident)*))*) => {$(
        impl<$($value: Serialize),*> Partition for ($((&'static str, $value),)*) {}
    )*};
}

tuples_of_pairs!((A B) (A B C) (A B C D) (A B C D E) (A B C D E F));

/// Stands for a function that a [`RollingSink`](super::RollingSink) has not been given.
#[derive(Clone, Copy, Debug)]
pub struct Unset;

#[diagnostic::on_unimplemented(
    message = "the function of `partition_by` does not take a `&{T}`",
    note = "write it as `|record: &Type| (\"name\", value)`, with a value that does not borrow from the record"
)]
pub trait PartitionOf<T>: Send + Sync {
    const IS_SET: bool = true;

    /// Adds to `key` the bytes that `folder_name` takes.
    fn write_key(&self, record: &T, key: &mut Vec<u8>) -> Result<(), Cause>;
}

impl<T> PartitionOf<T> for Unset {
    const IS_SET: bool = false;

    fn write_key(&self, _: &T, _: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }
}

impl<T, C: Fn(&T) -> P + Send + Sync, P: Partition> PartitionOf<T> for C {
    #[inline]
    fn write_key(&self, record: &T, key: &mut Vec<u8>) -> Result<(), Cause> {
        serde_json::to_writer(key, &self(record))
            .map_err(|error| format!("`partition_by` gave no folder: {error}").into())
    }
}

#[diagnostic::on_unimplemented(
    message = "the function of `success_at` does not take a `&{T}` and give an `i64`",
    note = "write it as `|record: &Type| end`, where `end` is in milliseconds since the epoch"
)]
pub trait EndOf<T>: Send + Sync {
    const IS_SET: bool = true;

    /// The time at which the record's folder ends.
    fn end(&self, record: &T) -> Option<i64>;
}

impl<T> EndOf<T> for Unset {
    const IS_SET: bool = false;

    fn end(&self, _: &T) -> Option<i64> {
        None
    }
}

impl<T, C: Fn(&T) -> i64 + Send + Sync> EndOf<T> for C {
    #[inline]
    fn end(&self, record: &T) -> Option<i64> {
        Some(self(record))
    }
}

/// The folder below the sink's own, such as `date=2024-05-01/hour=09`. It is empty for a sink without partitions.
pub(super) fn folder_name(key: &[u8]) -> Result<String, Cause> {
    if key.is_empty() {
        return Ok(String::new());
    }
    let pairs = match serde_json::from_slice::<(String, Value)>(key) {
        Ok(pair) => vec![pair],
        Err(_) => serde_json::from_slice(key)?,
    };
    let mut folders = Vec::new();
    for (index, (name, value)) in pairs.iter().enumerate() {
        if pairs[..index].iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            return Err(format!("`partition_by` names the column `{name}` twice").into());
        }
        folders.push(one_folder(name, value).map_err(|cause| format!("`partition_by` gave no folder: {cause}"))?);
    }
    Ok(folders.join("/"))
}

fn one_folder(name: &str, value: &Value) -> Result<String, String> {
    // Readers skip a name that starts with `_` or `.`.
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain {
        return Err(format!("the name {name:?} must start with a letter, and have only letters, digits, `_` and `-`"));
    }
    let value = match value {
        Value::Null => NULL_VALUE.to_owned(),
        Value::String(text) => escape(text),
        Value::Bool(value) => value.to_string(),
        Value::Number(number) if !number.is_f64() => number.to_string(),
        _ => return Err(format!("the value of `{name}` must be text, a whole number, a `bool` or a date")),
    };
    let folder = format!("{name}={value}");
    if folder.len() > MAX_NAME_BYTES {
        let (start, len) = (&folder[..40], folder.len());
        return Err(format!("`{start}..` has {len} bytes, and a folder's name can have {MAX_NAME_BYTES}"));
    }
    Ok(folder)
}

/// Writes as `%2F` each byte that could mean something to a file system, a glob or a reader.
fn escape(text: &str) -> String {
    let spells_null = text == NULL_VALUE || text.eq_ignore_ascii_case("null");
    let mut escaped = String::new();
    for (at, byte) in text.bytes().enumerate() {
        let is_safe = match byte {
            _ if spells_null && at == 0 => false,
            // Windows drops a dot at the end of a name, and the file source skips `*.partial`.
            b'.' => !["", PARTIAL].contains(&&text[at + 1..]),
            _ => byte.is_ascii_alphanumeric() || b"_-".contains(&byte),
        };
        if is_safe { escaped.push(byte.into()) } else { _ = write!(escaped, "%{byte:02X}") }
    }
    escaped
}
