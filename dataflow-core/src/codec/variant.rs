//! Puts the variant of an untagged enum into the fingerprint of what is saved.
//!
//! Two variants of such an enum may make the very same calls of a serializer. Only [`mem::discriminant`] tells them
//! apart, and that needs the value's type, which a serializer is never given. So whatever keeps a user's value saves
//! it through this file. The bytes are those of the value alone.

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::mem;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Data;

/// A user's value, which is saved together with the fingerprint of its variant.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound = "T: Data")]
pub struct Exact<T>(#[serde(serialize_with = "with_variant")] pub T);

/// Saves what an [`Exact`] reads.
pub struct ExactRef<'a, T>(pub &'a T);

impl<T: Data> Serialize for ExactRef<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_variant(self.0, serializer)
    }
}

/// Serializes `value` as an [`Exact`] does.
#[inline]
pub fn with_variant<T: Data, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    /// The variant travels as the length of a newtype's name, which is in the fingerprint and is never written.
    const NAMES: &str = match str::from_utf8(&[b'_'; 256]) {
        Ok(names) => names,
        Err(_) => unreachable!(),
    };
    // Any other enum that changes its variant does so on purpose, as a `Cow` does.
    if !matches!(T::deserialize(UntaggedProbe), Err(IsUntagged(true))) {
        return value.serialize(serializer);
    }
    let mut variant = VariantNumber(0);
    mem::discriminant(value).hash(&mut variant);
    serializer.serialize_newtype_struct(&NAMES[..usize::from(variant.0)], value)
}

struct VariantNumber(u8);

impl Hasher for VariantNumber {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |number, byte| number ^ byte);
    }

    fn finish(&self) -> u64 {
        self.0.into()
    }
}

/// Fails at once, and says whether the type asked for "anything", as an untagged enum does.
struct UntaggedProbe;

#[derive(Debug)]
struct IsUntagged(bool);

macro_rules! answers {
    ($answer:literal: $($method:ident($($argument:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, IsUntagged> {
            Err(IsUntagged($answer))
        }
    )*};
}

impl<'de> Deserializer<'de> for UntaggedProbe {
    type Error = IsUntagged;

    answers!(true: deserialize_any());
    answers! { false:
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64() deserialize_unit()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf() deserialize_option()
        deserialize_seq() deserialize_tuple(usize) deserialize_map() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(&str) deserialize_newtype_struct(&str) deserialize_tuple_struct(&str, usize)
        deserialize_struct(&str, &[&str]) deserialize_enum(&str, &[&str])
    }
}

impl de::Error for IsUntagged {
    fn custom<T: Display>(_: T) -> Self {
        Self(false)
    }
}

impl std::error::Error for IsUntagged {}

impl Display for IsUntagged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
