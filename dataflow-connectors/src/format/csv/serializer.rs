//! Takes a record from serde and writes its cells. The csv crate's serializer cannot tell which cells are text.

use serde::ser::{Impossible, SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple, SerializeTupleStruct};
use serde::{Serialize, Serializer};

use super::fault::Fault;
use super::table::Table;

pub(super) struct RowWriter<'a> {
    table: &'a mut Table,
    out: &'a mut Vec<u8>,
    nesting: Nesting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    /// Nothing has been written yet.
    Record,
    /// In a tuple or a sequence, where anything nested is spread over the next cells.
    Positional,
    /// In a struct or a map, at this column.
    Named(usize),
    /// At a map's key.
    Key,
}

impl<'a> RowWriter<'a> {
    #[inline]
    pub fn new(table: &'a mut Table, out: &'a mut Vec<u8>) -> Self {
        Self { table, out, nesting: Nesting::Record }
    }

    #[inline]
    fn plain(&mut self, text: &str) -> Result<(), Fault> {
        self.table.plain(text, self.out);
        Ok(())
    }

    /// Starts a compound value. If that value is the whole record, the writer moves to `nesting`.
    #[inline]
    fn enter(&mut self, nesting: Nesting) -> Result<&mut Self, Fault> {
        match self.nesting {
            Nesting::Record => self.nesting = nesting,
            Nesting::Positional => {}
            Nesting::Named(_) | Nesting::Key => return Err(self.too_many_values()),
        }
        Ok(self)
    }

    #[cold]
    fn too_many_values(&self) -> Fault {
        let what = match self.nesting {
            Nesting::Named(column) => format!("the field {}", self.table.name_of(column)),
            _ => "a part of the record".to_owned(),
        };
        Fault::row(format_args!("{what} is made of several values, but a cell holds one; `write_jsonl` can nest"))
    }

    #[inline]
    fn fill(&mut self, column: usize, value: &(impl Serialize + ?Sized)) -> Result<(), Fault> {
        let start = self.out.len();
        self.nesting = Nesting::Named(column);
        value.serialize(&mut *self)?;
        self.table.filled(column, start..self.out.len());
        Ok(())
    }
}

macro_rules! numbers {
    ($buffer:ty: $($method:ident $number:ty,)*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Result<(), Fault> {
            self.plain(<$buffer>::new().format(number))
        }
    )*};
}

impl Serializer for &mut RowWriter<'_> {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleVariant = Impossible<(), Fault>;
    type SerializeStructVariant = Impossible<(), Fault>;

    numbers! { itoa::Buffer:
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128,
    }
    numbers! { zmij::Buffer: serialize_f32 f32, serialize_f64 f64, }

    fn serialize_bool(self, truth: bool) -> Result<(), Fault> {
        self.plain(if truth { "true" } else { "false" })
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Fault> {
        self.table.text(text, self.out);
        Ok(())
    }

    fn serialize_char(self, character: char) -> Result<(), Fault> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Fault> {
        self.serialize_str(str::from_utf8(bytes).map_err(Fault::row)?)
    }

    fn serialize_none(self) -> Result<(), Fault> {
        self.plain("")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Fault> {
        self.plain("")
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<(), Fault> {
        self.serialize_str(name)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<(), Fault> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<(), Fault> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: &T,
    ) -> Result<(), Fault> {
        Err(variant_with_data(name, variant))
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant, Fault> {
        Err(variant_with_data(name, variant))
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeStructVariant, Fault> {
        Err(variant_with_data(name, variant))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Fault> {
        self.enter(Nesting::Positional)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Fault> {
        self.enter(Nesting::Positional)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, Fault> {
        self.enter(Nesting::Positional)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Fault> {
        if self.nesting == Nesting::Positional {
            return Err(Fault::row("a map inside a tuple has no header to put its values under"));
        }
        self.enter(Nesting::Key)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Fault> {
        self.enter(Nesting::Key)
    }
}

fn variant_with_data(name: &str, variant: &str) -> Fault {
    Fault::row(format_args!(
        "`{name}::{variant}` holds data, which a cell cannot show with its name; `write_jsonl` can"
    ))
}

macro_rules! sequences {
    ($($sequence:ident $method:ident,)*) => {$(
        impl $sequence for &mut RowWriter<'_> {
            type Ok = ();
            type Error = Fault;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
                value.serialize(&mut **self)
            }

            #[inline]
            fn end(self) -> Result<(), Fault> {
                Ok(())
            }
        }
    )*};
}
sequences! { SerializeSeq serialize_element, SerializeTuple serialize_element, SerializeTupleStruct serialize_field, }

impl SerializeStruct for &mut RowWriter<'_> {
    type Ok = ();
    type Error = Fault;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, field: &'static str, value: &T) -> Result<(), Fault> {
        if self.nesting == Nesting::Positional {
            return value.serialize(&mut **self);
        }
        let column = self.table.column_of_field(field)?;
        self.fill(column, value)
    }

    fn skip_field(&mut self, field: &'static str) -> Result<(), Fault> {
        SerializeStruct::serialize_field(self, field, &())
    }

    #[inline]
    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}

impl SerializeMap for &mut RowWriter<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Fault> {
        let start = self.out.len();
        self.nesting = Nesting::Key;
        key.serialize(&mut **self)?;
        self.nesting = Nesting::Named(self.table.column_titled(&self.out[start..])?);
        self.out.truncate(start);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Fault> {
        let Nesting::Named(column) = self.nesting else { return Err(Fault::row("a map gave a value with no key")) };
        self.fill(column, value)
    }

    fn end(self) -> Result<(), Fault> {
        Ok(())
    }
}
