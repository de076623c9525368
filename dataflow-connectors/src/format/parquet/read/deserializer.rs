//! Hands the value in one row of a column to serde. A whole row is the value of a column that is a struct.
//!
//! Text is lent for as long as the column lives. Where a field has its column's own type, the value comes straight from
//! the array. Every other case goes through [`Value`], which is compiled once and not for each record type.

use std::any::type_name;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use arrow_buffer::OffsetBuffer;
use arrow_schema::TimeUnit;
use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::column::{Column, Fields, Values};
use super::error::Error;
use super::value::Value;
use crate::format::shape::Key;

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub column: &'a Column,
    pub row: usize,
    pub untyped: Untyped,
}

/// How to show a value that could be text or a number, to a type that does not say which it wants.
///
/// The default loses nothing, and suits `serde_json::Value`. The fields inside a `#[serde(flatten)]` do not say either,
/// and show what they want only by failing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Untyped {
    times_as_numbers: bool,
    decimals_as_numbers: bool,
    folders_as_text: bool,
}

impl Untyped {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self {
            times_as_numbers: bits & 1 != 0,
            decimals_as_numbers: bits & 2 != 0,
            folders_as_text: bits & 4 != 0,
        })
    }
}

impl<'a> Cell<'a> {
    /// The column's values, unless this row is null.
    #[inline(always)]
    fn values(self) -> &'a Values {
        if self.column.is_null(self.row) { &Values::Null } else { &self.column.values }
    }

    #[inline]
    fn value(self) -> Value<'a> {
        self.column.value(self.row)
    }

    /// The rows of the child columns that belong to this list or map.
    #[inline]
    fn children(self, offsets: &OffsetBuffer<i32>) -> Range<usize> {
        offsets[self.row] as usize..offsets[self.row + 1] as usize
    }

    #[inline(always)]
    fn integer<N: TryFrom<i64> + TryFrom<i128>>(self, unit: TimeUnit) -> Result<N, Error> {
        match self.column.plain_integers.get(self.row).and_then(|&number| N::try_from(number).ok()) {
            Some(number) => Ok(number),
            None => other_integer(self.column, self.row, unit),
        }
    }

    #[inline(never)]
    fn struct_by_keys<V: Visitor<'a>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        match self.values() {
            Values::Struct(fields) => visitor.visit_map(Members::new(self, &fields.columns, fields.keys_for(names))),
            _ => self.deserialize_map(visitor),
        }
    }

    #[inline(never)]
    fn converted_text<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.value();
        match (value, value.to_text(type_name::<V::Value>())) {
            (_, Ok(Cow::Borrowed(text))) => visitor.visit_borrowed_str(text),
            (_, Ok(Cow::Owned(text))) => visitor.visit_string(text),
            // A type such as a UUID asks for text, but takes bytes too.
            (Value::Bytes(bytes), Err(error)) => visitor.visit_borrowed_bytes::<Error>(bytes).or(Err(error)),
            (_, Err(error)) => Err(error),
        }
    }
}

#[inline(never)]
fn other_integer<N: TryFrom<i64> + TryFrom<i128>>(column: &Column, row: usize, unit: TimeUnit) -> Result<N, Error> {
    let stored = match &column.values {
        _ if column.is_null(row) => None,
        Values::I64(values) => Some(values[row]),
        Values::U64(values) => i64::try_from(values[row]).ok(),
        Values::Time(ticks, column) if unit == TimeUnit::Millisecond => column.timestamp_millis(ticks[row]),
        _ => None,
    };
    stored.and_then(|number| N::try_from(number).ok()).map_or_else(|| converted_integer(column, row, unit), Ok)
}

#[inline(never)]
fn converted_integer<N: TryFrom<i128>>(column: &Column, row: usize, unit: TimeUnit) -> Result<N, Error> {
    let value = column.value(row);
    let number = match value {
        // A narrower integer cannot hold milliseconds, so it gets the days that Parquet stores.
        Value::Time(time) if size_of::<N>() < 8 => time.days().map_or_else(|| time.count(unit), |days| Ok(days.into())),
        _ => value.to_integer(unit),
    };
    N::try_from(number?).map_err(|_| value.does_not_fit(type_name::<N>()))
}

/// The unit in which the visitor `V` takes a time as an integer. It is milliseconds, except for the adapters of `chrono`
/// and `jiff` that are named after another unit, such as `chrono::serde::ts_microseconds`.
#[inline]
fn unit_of<'de, V: Visitor<'de>>() -> TimeUnit {
    fn named_unit(visitor: &str) -> TimeUnit {
        let is_adapter = visitor.starts_with("chrono::") || visitor.starts_with("jiff::");
        let name = visitor.to_ascii_lowercase();
        match () {
            () if !is_adapter || name.contains("millisecond") => TimeUnit::Millisecond,
            () if name.contains("microsecond") => TimeUnit::Microsecond,
            () if name.contains("nanosecond") => TimeUnit::Nanosecond,
            () => TimeUnit::Second,
        }
    }
    // Their types are larger than any usual integer, so this is decided at compile time for those.
    if size_of::<V::Value>() <= 8 { TimeUnit::Millisecond } else { named_unit(type_name::<V>()) }
}

macro_rules! integers {
    ($($method:ident $visit:ident,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(unit_of::<V>())?)
        }
    )*};
}

/// Methods that do what another does.
macro_rules! aliases {
    ($($method:ident($($parameter:ty),*) $other:ident,)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $parameter,)* visitor: V) -> Result<V::Value, Error> {
            self.$other(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Untyped { times_as_numbers, decimals_as_numbers, folders_as_text, .. } = self.untyped;
        match (self.values(), self.value()) {
            (Values::List { .. }, _) => self.deserialize_seq(visitor),
            (Values::Map { .. } | Values::Struct(_), _) => self.deserialize_map(visitor),
            (Values::Constant(text), _)
                if !folders_as_text && text.parse().is_ok_and(|n: i64| n.to_string() == **text) =>
            {
                self.deserialize_i64(visitor)
            }
            (_, Value::Null) => visitor.visit_unit(),
            (_, Value::Bool(truth)) => visitor.visit_bool(truth),
            (_, Value::I64(number)) => visitor.visit_i64(number),
            (_, Value::U64(number)) => visitor.visit_u64(number),
            (_, Value::F32(number)) => visitor.visit_f32(number),
            (_, Value::F64(number)) => visitor.visit_f64(number),
            (_, Value::Time(_)) if times_as_numbers => self.deserialize_i64(visitor),
            (_, Value::Decimal(decimal)) if decimals_as_numbers && decimal.scale == 0 => self.deserialize_i64(visitor),
            (_, Value::Decimal(_)) if decimals_as_numbers => self.deserialize_f64(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(if let Values::Bool(values) = self.values() {
            values.value(self.row)
        } else {
            self.value().to_bool()?
        })
    }

    integers! {
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_i128 visit_i128, deserialize_u128 visit_u128,
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f32(if let Values::F32(values) = self.values() {
            values[self.row]
        } else {
            self.value().to_f32()?
        })
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(if let Values::F64(values) = self.values() {
            values[self.row]
        } else {
            self.value().to_f64()?
        })
    }

    /// `write_parquet` stores a character as its number.
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::I64(number) = self.value() else { return self.deserialize_str(visitor) };
        let character = u32::try_from(number).ok().and_then(char::from_u32);
        visitor.visit_char(character.ok_or_else(|| self.value().does_not_fit("char"))?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.values() {
            Values::Text(values) => visitor.visit_borrowed_str(values.value(self.row)),
            _ => self.converted_text(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match (self.values(), self.value().as_bytes()) {
            (_, Some(bytes)) => visitor.visit_borrowed_bytes(bytes),
            (Values::List { .. }, _) => self.deserialize_seq(visitor),
            _ => self.converted_text(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.column.is_null(self.row) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.values() {
            Values::List { offsets, items } => {
                let mut items = Items { cell: Cell { column: items, ..self }, rows: self.children(offsets) };
                let len = items.rows.len();
                let list = visitor.visit_seq(&mut items)?;
                // An array or a tuple stops at its own length.
                match items.rows.len() {
                    0 => Ok(list),
                    left => {
                        Err(Error::new(format_args!("the list has {len} items, but the field takes {}", len - left)))
                    }
                }
            }
            Values::Struct(fields) => visitor.visit_seq(Members::new(self, &fields.columns, &fields.keys)),
            _ => {
                let bytes = self.value().as_bytes().ok_or_else(|| self.value().is_not("a list"))?;
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.values() {
            Values::Struct(fields) => visitor.visit_map(Members::new(self, &fields.columns, &fields.keys)),
            Values::Map { offsets, keys, values } => {
                let items = |column| Items { cell: Cell { column, ..self }, rows: self.children(offsets) };
                visitor.visit_map(Entries { keys: items(keys), values: items(values) })
            }
            _ => Err(self.value().is_not("a struct or a map")),
        }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.values() {
            Values::Struct(fields) if fields.is_in_order && fields.columns.len() == names.len() => {
                visitor.visit_seq(InOrder { cell: self, fields, columns: &fields.columns[..names.len()], next: 0 })
            }
            _ => self.struct_by_keys(names, visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.value().to_text("")?.into_deserializer())
    }

    aliases! {
        deserialize_string() deserialize_str,
        deserialize_identifier() deserialize_str,
        deserialize_byte_buf() deserialize_bytes,
        deserialize_unit_struct(&'static str) deserialize_unit,
        deserialize_ignored_any() deserialize_unit,
        deserialize_tuple(usize) deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) deserialize_seq,
    }
}

/// The items of a list, which are consecutive rows of the column in `cell`.
struct Items<'a> {
    cell: Cell<'a>,
    rows: Range<usize>,
}

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.rows.next().map(|row| seed.deserialize(Cell { row, ..self.cell })).transpose()
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.rows.len())
    }
}

/// The entries of a map.
struct Entries<'a> {
    keys: Items<'a>,
    values: Items<'a>,
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.keys.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.values.next_element_seed(seed)?.ok_or_else(no_key)
    }

    fn size_hint(&self) -> Option<usize> {
        self.keys.size_hint()
    }
}

/// The members of a struct that has a column for each of its fields, in their order. A derived `Deserialize` takes these
/// with no loop and no search.
struct InOrder<'a> {
    cell: Cell<'a>,
    fields: &'a Fields,
    /// Those of `fields`, with a length that the compiler knows.
    columns: &'a [Column],
    next: usize,
}

impl<'de> SeqAccess<'de> for InOrder<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_with(|cell| seed.deserialize(cell))
    }

    #[inline(always)]
    fn next_element<V: Deserialize<'de>>(&mut self) -> Result<Option<V>, Error> {
        self.next_with(V::deserialize)
    }
}

impl<'a> InOrder<'a> {
    #[inline(always)]
    fn next_with<V>(&mut self, read: impl FnOnce(Cell<'a>) -> Result<V, Error>) -> Result<Option<V>, Error> {
        let Some(column) = self.columns.get(self.next) else { return Ok(None) };
        self.next += 1;
        match read(Cell { column, ..self.cell }) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(in_member(error, self.fields, self.next - 1)),
        }
    }
}

#[cold]
#[inline(never)]
fn in_member(error: Error, fields: &Fields, member: usize) -> Error {
    error.in_column(&fields.keys[member].name)
}

/// The members of a struct, by name or in order.
struct Members<'a> {
    cell: Cell<'a>,
    columns: &'a [Column],
    /// The first is that of the next value.
    keys: slice::Iter<'a, Key>,
}

impl<'a> Members<'a> {
    #[inline]
    fn new(cell: Cell<'a>, columns: &'a [Column], keys: &'a [Key]) -> Self {
        Self { cell, columns, keys: keys.iter() }
    }

    #[inline(always)]
    fn read<S: DeserializeSeed<'a>>(&self, key: &Key, seed: S) -> Result<S::Value, Error> {
        let cell = Cell { column: &self.columns[key.column], ..self.cell };
        seed.deserialize(cell).map_err(|error| error.in_column(&key.name))
    }
}

impl<'de> SeqAccess<'de> for Members<'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.keys.next().map(|key| self.read(key, seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Members<'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.keys.as_slice().first().map(|key| key.deserialize(seed)).transpose()
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let key = self.keys.next().ok_or_else(no_key)?;
        self.read(key, seed)
    }

    // serde's own version is not always inlined, and the call costs more than reading a number.
    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V, Error> {
        self.next_value_seed(PhantomData)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.keys.len())
    }
}

#[cold]
fn no_key() -> Error {
    Error::new("the record asked for a value after the last key")
}
