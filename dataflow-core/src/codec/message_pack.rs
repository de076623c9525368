//! Reading MessagePack: where each value ends, what it holds, and what it is as a Rust type.

use std::hash::{BuildHasher, Hash};
use std::iter;

use serde::de::DeserializeOwned;

use super::{MAX_DEPTH, with_stack};
use crate::error::Cause;

/// The start of a value. An array or a map is followed by so many values, and a map's are keys and values by turns.
#[derive(Clone, Copy)]
pub(super) enum Header {
    Scalar,
    Array(usize),
    Map(usize),
}

/// Takes a header off `bytes`, and with a scalar's header the scalar too.
#[inline]
pub(super) fn take_header(bytes: &mut &[u8]) -> Option<Header> {
    let marker = *bytes.split_off_first()?;
    let mut length = |width: u8| {
        let digits = bytes.split_off(..1_usize << width)?;
        Some(digits.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    };
    let scalar_bytes = match marker {
        0x00..=0x7f | 0xc0..=0xc3 | 0xe0..=0xff => 0,
        0x80..=0x8f => return Some(Header::Map(2 * usize::from(marker - 0x80))),
        0x90..=0x9f => return Some(Header::Array(usize::from(marker - 0x90))),
        0xa0..=0xbf => usize::from(marker - 0xa0),
        0xc4..=0xc6 => length(marker - 0xc4)?,
        0xc7..=0xc9 => length(marker - 0xc7)? + 1,
        0xca..=0xcb => 4 << (marker - 0xca),
        0xcc..=0xd3 => 1 << (marker % 4),
        0xd4..=0xd8 => (1 << (marker - 0xd4)) + 1,
        0xd9..=0xdb => length(marker - 0xd9)?,
        0xdc..=0xdd => return length(marker - 0xdb).map(Header::Array),
        0xde..=0xdf => return length(marker - 0xdd).map(|pairs| Header::Map(2 * pairs)),
    };
    bytes.split_off(..scalar_bytes).map(|_| Header::Scalar)
}

/// The bytes of one whole value.
#[derive(Clone, Copy)]
pub(super) struct Value<'b> {
    pub bytes: &'b [u8],
    /// How many arrays and maps it has inside one another.
    pub depth: usize,
    /// Whether there is a map anywhere in it. A struct is one.
    pub has_map: bool,
}

/// Cuts `bytes` into values, without recursion. Stop at the first error.
pub(super) fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<Value<'_>, Cause>> {
    // For each array or map around the innermost, how many of its values are still to come.
    let mut outer: Vec<usize> = Vec::new();
    iter::from_fn(move || {
        let (start, mut wanted, mut depth, mut has_map) = (Some(bytes).filter(|rest| !rest.is_empty())?, 1, 0, false);
        while wanted > 0 {
            wanted -= 1;
            let Some(header) = take_header(&mut bytes).filter(|_| depth <= MAX_DEPTH) else {
                bytes = &[];
                return Some(Err("a saved value is cut short, or is nested too deeply".into()));
            };
            if let Header::Array(len) | Header::Map(len) = header {
                outer.push(std::mem::replace(&mut wanted, len));
                depth = depth.max(outer.len());
                has_map |= matches!(header, Header::Map(_));
            }
            while wanted == 0
                && let Some(rest) = outer.pop()
            {
                wanted = rest;
            }
        }
        Some(Ok(Value { bytes: &start[..start.len() - bytes.len()], depth, has_map }))
    })
}

/// Reads the value at the start of `bytes`. The caller provides the stack for it. The error says what does not fit.
#[inline]
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    use rmp_serde::decode::Error::{LengthMismatch, OutOfRange, TypeMismatch};
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    deserializer.set_max_depth(usize::MAX);
    T::deserialize(&mut deserializer).map_err(|error| match error {
        TypeMismatch(_) => "a value is of another type".to_owned(),
        OutOfRange => "a number is out of range".to_owned(),
        LengthMismatch(_) => "a tuple or an array has another length".to_owned(),
        other => other.to_string(),
    })
}

#[cold]
pub(super) fn misfit(reason: String) -> Cause {
    format!("what was saved does not fit its type today: {reason}").into()
}

/// The values in `bytes`. Stop at the first error.
pub fn values<T: DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = Result<T, Cause>> {
    split(bytes).map(|value| value.and_then(|value| with_stack(value.depth, || decode(value.bytes)).map_err(misfit)))
}

/// The bytes of each value in `bytes`. Stop at the first error.
pub fn raw_values(bytes: &[u8]) -> impl Iterator<Item = Result<&[u8], Cause>> {
    split(bytes).map(|value| Ok(value?.bytes))
}

/// The bytes of each element of one tuple or list.
pub fn elements(mut value: &[u8]) -> Result<Vec<&[u8]>, Cause> {
    match take_header(&mut value) {
        Some(Header::Array(_)) => raw_values(value).collect(),
        _ => Err(misfit("a value is not a tuple".to_owned())),
    }
}

/// The key of each `(key, value)` pair in `bytes`, with the pair's length in bytes. No value is decoded.
pub fn pair_keys<K: DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = Result<(K, usize), Cause>> {
    split(bytes).map(|pair| {
        let Value { bytes, depth, .. } = pair?;
        Ok((with_stack(depth, || decode(&bytes[1..])).map_err(misfit)?, bytes.len()))
    })
}

/// A hash of a value in which the order within its arrays and maps does not show, since a hash map or a hash set
/// comes back in another order. The caller provides the stack for it.
pub(super) fn digest(mut bytes: &[u8]) -> u64 {
    fn take(bytes: &mut &[u8]) -> u64 {
        let start = *bytes;
        match take_header(bytes) {
            Some(Header::Array(len)) => hash((0, (0..len).map(|_| take(bytes)).fold(0, u64::wrapping_add))),
            Some(Header::Map(len)) => {
                hash((1, (0..len / 2).map(|_| hash((take(bytes), take(bytes)))).fold(0, u64::wrapping_add)))
            }
            _ => hash(&start[..start.len() - bytes.len()]),
        }
    }
    take(&mut bytes)
}

#[inline]
pub(super) fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
