//! The key of a saved `(key, value)` pair, without its value.

use serde::de::DeserializeOwned;

use super::message_pack::{split, values};
use crate::error::Cause;

/// What follows the one byte that begins a pair.
fn contents(pair: &[u8]) -> &[u8] {
    pair.get(1..).unwrap_or_default()
}

/// The bytes of the key of the first pair in `pairs`.
#[inline]
pub fn key_bytes_of_pair(pairs: &[u8]) -> &[u8] {
    split(contents(pairs)).next().and_then(Result::ok).map_or(&[], |key| key.bytes)
}

/// The key of the first pair in `pairs`.
#[inline]
pub fn key_of_pair<K: DeserializeOwned>(pairs: &[u8]) -> Result<K, Cause> {
    values(contents(pairs)).next().unwrap_or_else(|| Err("a saved pair has no key".into()))
}
