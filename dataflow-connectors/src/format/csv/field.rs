//! Hands one field to serde.

use std::any::type_name;

use serde::Deserializer;
use serde::de::Visitor;
use serde::de::value::StrDeserializer;

use super::fault::{Fault, Problem};
use super::formula::{GUARD, unguard};
use super::layout::Layout;
use crate::format::excerpt::excerpt;
use crate::lock;

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    text: &'a str,
    layout: &'a Layout,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub fn new(text: &'a str, layout: &'a Layout) -> Self {
        Self { text: if layout.options.trim { trimmed(text) } else { text }, layout }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.text.is_empty()
    }

    #[inline(always)]
    fn as_text(self) -> &'a str {
        if self.text.as_bytes().first() == Some(&(GUARD as u8)) { self.guarded_text() } else { self.text }
    }

    #[cold]
    fn guarded_text(self) -> &'a str {
        if self.layout.options.verbatim { self.text } else { unguard(self.text) }
    }

    /// Whether the field has spaces and nothing else.
    #[inline]
    pub fn is_blank(self) -> bool {
        self.text.starts_with(char::is_whitespace) && self.text.trim().is_empty()
    }

    /// Spaces are text to an `Option<String>` and nothing to an `Option<u32>`. serde shows which kind of field this is
    /// only by failing, and then the row is tried again. Remembering the types that failed keeps a row with many blank
    /// fields from being tried once for each.
    #[cold]
    fn blank_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let attempt = (type_name::<V::Value>(), self.text.to_owned());
        if lock(&self.layout.refused_blanks).contains(&attempt) {
            return visitor.visit_none();
        }
        visitor.visit_some(self).inspect_err(|_| _ = lock(&self.layout.refused_blanks).insert(attempt))
    }

    /// Adds the text to the fault of a type that parses it. A date's own error may say only "premature end of input".
    #[cold]
    fn refused(self, fault: Fault) -> Fault {
        match fault.problem() {
            Problem::Row(cause) if !cause.contains(self.as_text()) => {
                Fault::row(format_args!("cannot read {}: {cause}", excerpt(self.as_text())))
            }
            _ => fault,
        }
    }

    fn as_bool(self) -> Option<bool> {
        let is = |word| self.text.trim().eq_ignore_ascii_case(word);
        (is("true") || is("false")).then(|| is("true"))
    }
}

#[inline(never)]
fn trimmed(text: &str) -> &str {
    text.trim()
}

/// Rust also parses `Nan` and `Infinity`, which are more likely names. Only what `write_csv` writes counts as a number.
fn is_word(number: &str) -> bool {
    number.ends_with(char::is_alphabetic) && !matches!(number, "NaN" | "inf" | "-inf")
}

macro_rules! integers {
    ($($method:ident $visit:ident $integer:ty,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.$visit(self.layout.numbers.integer(self.text, |hex| <$integer>::from_str_radix(hex, 16).ok())?)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($parameter:ty),*),)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $parameter,)* _: V) -> Result<V::Value, Fault> {
            Err(Fault::row("a column holds one value, but the record's field is made of several"))
        }
    )*};
}

impl<'de> Deserializer<'de> for Field<'de> {
    type Error = Fault;

    /// A type that takes anything gets the first that fits of a boolean, an integer, a float and text, as in the csv crate.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = self.layout.numbers.as_stated(self.text);
        if let Ok(truth) = self.text.parse() {
            visitor.visit_bool(truth)
        } else if let Ok(number) = number.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number) = number.parse() {
            visitor.visit_i64(number)
        } else if let Some(number) = number.parse().ok().filter(|_| !is_word(&number)) {
            visitor.visit_f64(number)
        } else {
            self.deserialize_str(visitor)
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let neither = || Fault::row(format_args!("{} is neither `true` nor `false`", excerpt(self.text)));
        visitor.visit_bool(self.as_bool().ok_or_else(neither)?)
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_f32(self.layout.numbers.float(self.text)?)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_f64(self.layout.numbers.float(self.text)?)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_str(self.as_text()).map_err(|fault| self.refused(fault))
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_borrowed_bytes(self.as_text().as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_empty() {
            visitor.visit_none()
        } else if self.is_blank() {
            self.blank_option(visitor)
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let text = self.as_text();
        let mut alike = variants.iter().filter(|variant| variant.eq_ignore_ascii_case(text.trim()));
        let variant = match (alike.next(), alike.next()) {
            (Some(only), None) => only,
            _ => text,
        };
        visitor.visit_enum(StrDeserializer::new(variant))
    }

    compounds! {
        deserialize_seq(),
        deserialize_tuple(usize),
        deserialize_tuple_struct(&'static str, usize),
        deserialize_map(),
        deserialize_struct(&'static str, &'static [&'static str]),
    }
}
