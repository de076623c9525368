//! Spells one value as PostgreSQL reads it for a column's type.

use std::io::Write;

use serde::de::value::Error;
use serde::ser::{Error as _, Impossible, SerializeSeq, SerializeTuple};
use serde::{Serialize, Serializer};

use crate::format::json::write_json;
use crate::postgres::table::{Kind, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelt {
    /// Nothing was added.
    Null,
    Scalar,
    Array,
}

/// Adds `value` to `out`, without the escapes of `COPY`.
pub(super) fn spell<T: Serialize + ?Sized>(value: &T, of: Type, out: &mut Vec<u8>) -> Result<Spelt, Error> {
    if of.kind != Kind::Json || of.is_array {
        return value.serialize(Value { of, out });
    }
    let start = out.len();
    write_json(&value, out).map_err(Error::custom)?;
    if out[start..] == *b"null" {
        out.truncate(start);
        return Ok(Spelt::Null);
    }
    Ok(Spelt::Scalar)
}

struct Value<'a> {
    of: Type,
    out: &'a mut Vec<u8>,
}

impl Value<'_> {
    fn is(&self, kind: Kind) -> bool {
        self.of.kind == kind && !self.of.is_array
    }

    fn text(self, text: &str) -> Result<Spelt, Error> {
        self.out.extend_from_slice(text.as_bytes());
        Ok(Spelt::Scalar)
    }

    fn integer(self, number: impl itoa::Integer + TryInto<i64>) -> Result<Spelt, Error> {
        if !self.is(Kind::Timestamp) {
            return self.text(itoa::Buffer::new().format(number));
        }
        let time = number.try_into().ok().and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
        let time = time.ok_or_else(|| Error::custom("the number is out of range, as milliseconds since the epoch"))?;
        write!(self.out, "{time}").map_err(Error::custom)?;
        Ok(Spelt::Scalar)
    }
}

fn needs_json<T>() -> Result<T, Error> {
    Err(Error::custom("a struct, a map or a variant with data needs a column of type `json` or `jsonb`"))
}

fn push_hex(byte: u8, out: &mut Vec<u8>) {
    out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
}

macro_rules! integers {
    ($($method:ident: $type:ty,)*) => {$(
        fn $method(self, number: $type) -> Result<Spelt, Error> {
            self.integer(number)
        }
    )*};
}

impl<'a> Serializer for Value<'a> {
    type Ok = Spelt;
    type Error = Error;
    type SerializeSeq = Elements<'a>;
    type SerializeTuple = Elements<'a>;
    type SerializeTupleStruct = Impossible<Spelt, Error>;
    type SerializeTupleVariant = Impossible<Spelt, Error>;
    type SerializeMap = Impossible<Spelt, Error>;
    type SerializeStruct = Impossible<Spelt, Error>;
    type SerializeStructVariant = Impossible<Spelt, Error>;

    integers! {
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
    }

    fn serialize_bool(self, value: bool) -> Result<Spelt, Error> {
        self.text(if value { "true" } else { "false" })
    }

    fn serialize_f32(self, number: f32) -> Result<Spelt, Error> {
        self.text(zmij::Buffer::new().format(number))
    }

    fn serialize_f64(self, number: f64) -> Result<Spelt, Error> {
        self.text(zmij::Buffer::new().format(number))
    }

    fn serialize_char(self, character: char) -> Result<Spelt, Error> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result<Spelt, Error> {
        if self.is(Kind::Bytes) {
            self.serialize_bytes(text.as_bytes())
        } else if text.contains('\0') {
            Err(Error::custom("PostgreSQL's text cannot hold the character NUL"))
        } else {
            self.text(text)
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Spelt, Error> {
        if !self.is(Kind::Bytes) {
            return Err(Error::custom("bytes need a column of type `bytea`"));
        }
        self.out.extend(b"\\x");
        bytes.iter().for_each(|&byte| push_hex(byte, self.out));
        Ok(Spelt::Scalar)
    }

    fn serialize_none(self) -> Result<Spelt, Error> {
        Ok(Spelt::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Spelt, Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Spelt, Error> {
        Ok(Spelt::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Spelt, Error> {
        Ok(Spelt::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Spelt, Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<Spelt, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &T,
    ) -> Result<Spelt, Error> {
        needs_json()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Elements<'a>, Error> {
        if self.of.is_array {
            self.out.push(b'{');
        } else if self.is(Kind::Bytes) {
            self.out.extend(b"\\x");
        } else {
            return Err(Error::custom("a sequence needs a column of an array type, `bytea`, `json` or `jsonb`"));
        }
        Ok(Elements { whole: self, element: Vec::new(), is_empty: true })
    }

    fn serialize_tuple(self, _: usize) -> Result<Elements<'a>, Error> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self::SerializeTupleStruct, Error> {
        needs_json()
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant, Error> {
        needs_json()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, Error> {
        needs_json()
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self::SerializeStruct, Error> {
        needs_json()
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self::SerializeStructVariant, Error> {
        needs_json()
    }
}

/// The elements of an array, or the bytes of a `bytea`.
struct Elements<'a> {
    whole: Value<'a>,
    /// The element at hand, before it is quoted.
    element: Vec<u8>,
    is_empty: bool,
}

impl SerializeSeq for Elements<'_> {
    type Ok = Spelt;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let Value { of, out } = &mut self.whole;
        self.element.clear();
        if !of.is_array {
            spell(value, Type { kind: Kind::Integer, is_array: false }, &mut self.element)?;
            let byte = str::from_utf8(&self.element).ok().and_then(|digits| digits.parse().ok());
            push_hex(byte.ok_or_else(|| Error::custom("a sequence for a `bytea` must hold bytes"))?, out);
            return Ok(());
        }
        if !std::mem::take(&mut self.is_empty) {
            out.push(b',');
        }
        // A sequence within a sequence is one more dimension, unless the element's type takes a sequence itself.
        let nests = !matches!(of.kind, Kind::Bytes | Kind::Json | Kind::Timestamp);
        match spell(value, Type { is_array: nests, ..*of }, &mut self.element)? {
            Spelt::Null => out.extend(b"NULL"),
            Spelt::Array => out.extend(&self.element),
            Spelt::Scalar => {
                out.push(b'"');
                for &byte in &self.element {
                    if matches!(byte, b'"' | b'\\') {
                        out.push(b'\\');
                    }
                    out.push(byte);
                }
                out.push(b'"');
            }
        }
        Ok(())
    }

    fn end(self) -> Result<Spelt, Error> {
        if !self.whole.of.is_array {
            return Ok(Spelt::Scalar);
        }
        self.whole.out.push(b'}');
        Ok(Spelt::Array)
    }
}

impl SerializeTuple for Elements<'_> {
    type Ok = Spelt;
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> Result<Spelt, Error> {
        SerializeSeq::end(self)
    }
}
