//! Asks serde what a record type looks like.

use serde::de::value::{BorrowedStrDeserializer, Error, U64Deserializer};
use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::record_type::RecordType;

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    /// A struct, with the names of its fields and their aliases.
    Named(&'static [&'static str]),
    /// A map, or a struct with a flattened field. It takes whatever names a file has.
    AnyNames,
    /// A tuple, a sequence or a single value.
    Positional,
}

impl Shape {
    pub fn of<T: RecordType>() -> Self {
        Probe::run::<T::Value<'_>>(Some(0)).shape
    }
}

/// A column that a record takes, and how to tell serde which field the column is for.
#[derive(Clone, Debug)]
pub(super) struct Key {
    pub column: usize,
    pub name: String,
    /// The field's position in its struct, if the struct accepts that in place of the name. A derived struct compares a
    /// name with each of its own in turn, which would take quadratic time in the width of a row.
    pub number: Option<u64>,
}

impl Key {
    /// A key for each column, under the column's own name.
    pub fn all(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<Self> {
        names.into_iter().enumerate().map(|(column, name)| Self { column, name: name.into(), number: None }).collect()
    }

    #[inline]
    pub fn deserialize<'de, S: DeserializeSeed<'de>, E: serde::de::Error>(&'de self, seed: S) -> Result<S::Value, E> {
        match self.number {
            Some(number) => seed.deserialize(U64Deserializer::new(number)),
            None => seed.deserialize(BorrowedStrDeserializer::new(&self.name)),
        }
    }
}

/// Whether the struct `T` knows each of its `fields` by its position among them. A derived struct does, unless it has
/// an alias: aliases are listed among the fields, so the last positions then belong to no field.
pub(super) fn numbers_its_fields<'de, T: Deserialize<'de>>(fields: &[&str]) -> bool {
    let has_field = |number: usize| Probe::run::<T>(Some(number as u64)).wants_value;
    !fields.is_empty() && has_field(fields.len() - 1) && !has_field(fields.len())
}

/// The column of each field of the struct `T`, if each has exactly one among the `keys` and `T` takes them as a sequence.
pub(super) fn columns_in_order<T: RecordType>(keys: &[Key]) -> Option<Vec<usize>> {
    let Probe { shape: Shape::Named(fields), wants_value: true, .. } = Probe::run::<T::Value<'_>>(None) else {
        return None;
    };
    let mut keys: Vec<&Key> = keys.iter().collect();
    keys.sort_by_key(|key| key.number);
    let is_whole = keys.iter().map(|key| key.number).eq((0..fields.len() as u64).map(Some));
    is_whole.then(|| keys.iter().map(|key| key.column).collect())
}

/// A deserializer without values. It notes what a type asks for, and offers a struct one field by its number, or else a
/// sequence.
struct Probe {
    shape: Shape,
    offered: Option<u64>,
    /// Whether the struct asked for the value of the offered field, as opposed to ignoring or refusing it.
    wants_value: bool,
    is_in_struct: bool,
}

impl Probe {
    fn run<'de, T: Deserialize<'de>>(offered: Option<u64>) -> Self {
        let mut probe = Self { shape: Shape::Positional, offered, wants_value: false, is_in_struct: false };
        // This usually fails, but only after `T` has said what it wants.
        T::deserialize(&mut probe).ok();
        probe
    }
}

impl<'de> Deserializer<'de> for &mut Probe {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        self.wants_value = self.is_in_struct;
        Err(Error::custom("only the shape was asked for"))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.is_in_struct {
            return self.deserialize_any(visitor);
        }
        (self.shape, self.is_in_struct) = (Shape::Named(fields), true);
        if self.offered.is_some() { visitor.visit_map(self) } else { visitor.visit_seq(self) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.is_in_struct {
            self.shape = Shape::AnyNames;
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct enum identifier
    }
}

impl<'de> SeqAccess<'de> for Probe {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        seed.deserialize(self).map(Some)
    }
}

impl<'de> MapAccess<'de> for Probe {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.offered.take().map(|number| seed.deserialize(U64Deserializer::new(number))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}
