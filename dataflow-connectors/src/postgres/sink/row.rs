//! Turns a record into a row of `COPY`'s text format.

use std::ops::Range;

use serde::de::value::Error;
use serde::ser::{Error as _, Impossible, SerializeMap, SerializeStruct, SerializeTuple, SerializeTupleStruct};
use serde::{Serialize, Serializer};

use super::value::{Spelt, spell};
use crate::postgres::table::{Column, Kind, Type};

#[derive(Clone)]
pub(super) struct RowEncoder {
    columns: Vec<Column>,
    /// The columns that an upsert finds its row by.
    keys: Vec<usize>,
    /// The values of the record at hand, in the order in which they came.
    values: Vec<u8>,
    /// Where each column's value is, unless it is NULL.
    cells: Vec<Option<Range<usize>>>,
    /// The column after the last that got a value. A struct's next field is nearly always for this one.
    next: usize,
}

impl RowEncoder {
    pub fn new(columns: Vec<Column>, keys: Vec<usize>) -> Self {
        Self { cells: vec![None; columns.len()], columns, keys, values: Vec::new(), next: 0 }
    }

    pub fn encode(&mut self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Error> {
        self.values.clear();
        self.cells.fill(None);
        self.next = 0;
        record.serialize(&mut *self)?;
        if let Some(&key) = self.keys.iter().find(|&&key| self.cells[key].is_none()) {
            let name = &self.columns[key].name;
            return Err(Error::custom(format_args!("the key `{name}` is NULL, and so matches no row")));
        }
        // Most rows need no escape, and one look at all their values finds that out.
        let is_special = |byte: u8| (byte == b'\\') | (byte < b' ');
        let is_plain = !self.values.iter().fold(false, |any, &byte| any | is_special(byte));
        for cell in &self.cells {
            match cell.clone().map(|range| &self.values[range]) {
                None => out.extend(b"\\N"),
                Some(value) if is_plain => out.extend(value),
                Some(value) => escape(value, out),
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
        Ok(())
    }

    /// Makes the column `name` the next.
    fn seek(&mut self, name: &[u8]) -> Result<(), Error> {
        let has_name = |column: &Column| column.name.as_bytes() == name;
        if !self.columns.get(self.next).is_some_and(has_name) {
            self.next = self.columns.iter().position(has_name).ok_or_else(|| {
                let name = String::from_utf8_lossy(name);
                Error::custom(format_args!("its field `{name}` is not among the columns that the sink writes"))
            })?;
        }
        Ok(())
    }

    fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let (column, start) = (&self.columns[self.next], self.values.len());
        let spelt = spell(value, column.of, &mut self.values);
        let spelt = spelt.map_err(|error| Error::custom(format_args!("column `{}`: {error}", column.name)))?;
        self.cells[self.next] = (spelt != Spelt::Null).then_some(start..self.values.len());
        self.next += 1;
        Ok(())
    }
}

fn escape(value: &[u8], out: &mut Vec<u8>) {
    for &byte in value {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\t' => out.extend(b"\\t"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            _ => out.push(byte),
        }
    }
}

fn no_row<T>() -> Result<T, Error> {
    Err(Error::custom("a row must be a struct, a tuple or a map"))
}

macro_rules! no_rows {
    ($($method:ident($($type:ty),*) -> $result:ty;)*) => {$(
        fn $method(self, $(_: $type),*) -> Result<$result, Error> {
            no_row()
        }
    )*};
}

impl Serializer for &mut RowEncoder {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Impossible<(), Error>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Impossible<(), Error>;

    no_rows! {
        serialize_bool(bool) -> (); serialize_char(char) -> (); serialize_str(&str) -> (); serialize_bytes(&[u8]) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> (); serialize_i64(i64) -> ();
        serialize_u8(u8) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> (); serialize_u64(u64) -> ();
        serialize_f32(f32) -> (); serialize_f64(f64) -> (); serialize_none() -> (); serialize_unit() -> ();
        serialize_unit_struct(&'static str) -> ();
        serialize_unit_variant(&'static str, u32, &'static str) -> ();
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self::SerializeStructVariant;
    }

    fn serialize_some<T: Serialize + ?Sized>(self, record: &T) -> Result<(), Error> {
        record.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, record: &T) -> Result<(), Error> {
        record.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<(), Error> {
        no_row()
    }

    fn serialize_tuple(self, len: usize) -> Result<Self, Error> {
        let columns = self.columns.len();
        if len != columns {
            return Err(Error::custom(format_args!("the tuple has {len} values, for {columns} columns")));
        }
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Result<Self, Error> {
        self.serialize_tuple(len)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        Ok(self)
    }
}

impl SerializeStruct for &mut RowEncoder {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Error> {
        self.seek(name.as_bytes())?;
        self.put(value)
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}

impl SerializeMap for &mut RowEncoder {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let mut name = Vec::new();
        spell(key, Type { kind: Kind::Other, is_array: false }, &mut name)?;
        self.seek(&name)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.put(value)
    }

    fn end(self) -> Result<(), Error> {
        Ok(())
    }
}

macro_rules! by_position {
    ($($compound:ident: $method:ident,)*) => {$(
        impl $compound for &mut RowEncoder {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                self.put(value)
            }

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

by_position! {
    SerializeTuple: serialize_element,
    SerializeTupleStruct: serialize_field,
}
