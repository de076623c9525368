//! Hands a row to serde: by the header's names, or else field after field.

use std::marker::PhantomData;
use std::slice;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::fault::Fault;
use super::field::Field;
use super::layout::Layout;
use super::rows::Extent;
use crate::format::shape::Key;

/// `fields` are ranges of `text`. If there is a header, there is one field for each of its columns.
#[inline(always)]
pub(super) fn decode<'de, T: Deserialize<'de>>(
    text: &'de str,
    fields: &[Extent],
    layout: &'de Layout,
) -> Result<T, Fault> {
    let mut row = RowDeserializer { text, fields, layout, taken: 0 };
    let record = T::deserialize(&mut row)?;
    // An unquoted decimal comma shows only as a field too many.
    if layout.header.is_none() && (row.taken..fields.len()).any(|column| !row.field(column).is_empty()) {
        return Err(Fault::row(format_args!(
            "the row has {} fields, but the record takes {}",
            fields.len(),
            row.taken
        )));
    }
    Ok(record)
}

#[derive(Clone, Copy)]
struct RowDeserializer<'a, 'f> {
    text: &'a str,
    fields: &'f [Extent],
    layout: &'a Layout,
    /// How many fields have been read by position.
    taken: usize,
}

impl<'a> RowDeserializer<'a, '_> {
    #[inline(always)]
    fn field(&self, column: usize) -> Field<'a> {
        Field::new(&self.text[self.fields[column].range()], self.layout)
    }

    #[inline]
    fn with_next<R>(&mut self, read: impl FnOnce(Field<'a>) -> Result<R, Fault>) -> Result<R, Fault> {
        let column = self.taken;
        if column == self.fields.len() {
            return Err(self.too_short());
        }
        self.taken += 1;
        read(self.field(column)).map_err(|fault| fault.in_column(column))
    }

    #[cold]
    fn too_short(&self) -> Fault {
        Fault::row(format_args!("the row ends after field {}, but the record takes more", self.fields.len()))
    }
}

macro_rules! from_next_field {
    ($($method:ident($($name:ident: $parameter:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $parameter,)* visitor: V) -> Result<V::Value, Fault> {
            self.with_next(|field| field.$method($($name,)* visitor))
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut RowDeserializer<'de, '_> {
    type Error = Fault;

    from_next_field! {
        deserialize_any() deserialize_bool() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_unit() deserialize_unit_struct(name: &'static str) deserialize_identifier() deserialize_ignored_any()
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let has_value = |field: Field<'_>| !field.is_empty() && !field.is_blank();
        if self.taken < self.fields.len() && has_value(self.field(self.taken)) {
            return visitor.visit_some(self);
        }
        self.with_next(|field| field.deserialize_option(visitor))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(InTurn { row: self, is_open_ended: true })
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(InTurn { row: self, is_open_ended: false })
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline(never)]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.layout.header {
            Some(header) => visitor.visit_map(ByName { row: self, keys: header.keys.iter(), column: 0 }),
            None => self.deserialize_tuple(0, visitor),
        }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.layout.header.as_ref().and_then(|header| header.in_order.as_deref()) {
            Some(columns) if columns.len() == names.len() => {
                visitor.visit_seq(InOrder { row: *self, columns: columns[..names.len()].iter() })
            }
            _ => self.deserialize_map(visitor),
        }
    }
}

struct InTurn<'r, 'de, 'f> {
    row: &'r mut RowDeserializer<'de, 'f>,
    /// Whether it takes however many fields are left.
    is_open_ended: bool,
}

impl<'de> SeqAccess<'de> for InTurn<'_, 'de, '_> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        match self.row.taken == self.row.fields.len() {
            true if self.is_open_ended => Ok(None),
            true => Err(self.row.too_short()),
            false => seed.deserialize(&mut *self.row).map(Some),
        }
    }
}

/// The fields of a struct in their own order. A derived `Deserialize` takes these with no loop and no search.
struct InOrder<'f, 'de> {
    row: RowDeserializer<'de, 'f>,
    columns: slice::Iter<'de, usize>,
}

impl<'de> InOrder<'_, 'de> {
    #[inline(always)]
    fn next_with<V>(&mut self, read: impl FnOnce(Field<'de>) -> Result<V, Fault>) -> Result<Option<V>, Fault> {
        let Some(&column) = self.columns.next() else { return Ok(None) };
        read(self.row.field(column)).map(Some).map_err(|fault| fault.in_column(column))
    }
}

impl<'de> SeqAccess<'de> for InOrder<'_, 'de> {
    type Error = Fault;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.next_with(|field| seed.deserialize(field))
    }

    #[inline(always)]
    fn next_element<V: Deserialize<'de>>(&mut self) -> Result<Option<V>, Fault> {
        self.next_with(V::deserialize)
    }
}

struct ByName<'r, 'de> {
    row: &'r RowDeserializer<'de, 'r>,
    keys: slice::Iter<'de, Key>,
    column: usize,
}

impl<'de> MapAccess<'de> for ByName<'_, 'de> {
    type Error = Fault;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some(key) = self.keys.next() else { return Ok(None) };
        self.column = key.column;
        key.deserialize(seed).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self.row.field(self.column)).map_err(|fault| fault.in_column(self.column))
    }

    // serde's own version is not always inlined, and the call costs more than reading a number.
    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V, Fault> {
        self.next_value_seed(PhantomData)
    }
}
