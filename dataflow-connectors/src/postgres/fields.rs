//! Asks serde for the fields of a struct.
//!
//! Serde lists aliases among the fields' names. A derived struct reads each name as a variant of a private enum, so the
//! names that give the same variant belong to one field.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{DeserializeSeed, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

/// The names of each field of a struct: its own and its aliases, in no known order.
#[derive(Clone, Debug)]
pub struct Fields(pub(super) Vec<Vec<&'static str>>);

impl Fields {
    /// None unless `T` is a struct with no flattened field.
    pub(super) fn of<'de, T: Deserialize<'de>>() -> Option<Self> {
        let Probe { names, variant: unknown, .. } = Probe::run::<T>("\0");
        // A `Deserialize` that reads names as strings cannot tell us any of them from an unknown one.
        let variant = |name| Probe::run::<T>(name).variant.filter(|&variant| Some(variant) != unknown);
        let fields = names?.chunk_by(|&a, &b| variant(a).is_some_and(|a| Some(a) == variant(b)));
        Some(Self(fields.map(<[_]>::to_vec).collect()))
    }
}

/// A deserializer that offers a struct one name, and no value.
struct Probe {
    offered: &'static str,
    names: Option<&'static [&'static str]>,
    /// A hash of the variant that the struct made of the name.
    variant: Option<u64>,
}

impl Probe {
    fn run<'de, T: Deserialize<'de>>(offered: &'static str) -> Self {
        let mut probe = Self { offered, names: None, variant: None };
        T::deserialize(&mut probe).ok();
        probe
    }
}

fn no_value<T>() -> Result<T, Error> {
    Err(Error::custom("only the fields were asked for"))
}

impl<'de> Deserializer<'de> for &mut Probe {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        no_value()
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.names = Some(names);
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Probe {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let (key, mut hasher) = (seed.deserialize(BorrowedStrDeserializer::new(self.offered))?, DefaultHasher::new());
        discriminant(&key).hash(&mut hasher);
        self.variant = Some(hasher.finish());
        no_value()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<S::Value, Error> {
        no_value()
    }
}
