//! Hands the values of a JSON text to serde, with the same calls that `serde_json` would make.

use std::borrow::Cow;

use serde::de::{
    DeserializeSeed, EnumAccess, Error as _, IntoDeserializer, MapAccess, SeqAccess, Unexpected, VariantAccess, Visitor,
};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Error;

use super::tokens::{Integer, Tokens};

/// The names of a struct's fields.
type Fields = &'static [&'static str];

impl<'de> Tokens<'de, '_> {
    #[inline(never)]
    fn escaped_value<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        visit_text(self.escaped_string(&visitor)?, visitor)
    }

    /// Shows `visitor` the items of a list whose `[` has been taken.
    #[inline]
    fn list<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        self.nested(|tokens| {
            let mut items = Members::new(tokens, b']', &[]);
            let value = visitor.visit_seq(&mut items)?;
            items.close().map(|()| value)
        })
    }

    /// Shows `visitor` the entries of an object whose `{` has been taken. It is likely to have these `fields` in order.
    #[inline(always)]
    fn object<V: Visitor<'de>>(&mut self, fields: Fields, visitor: V) -> Result<V::Value, Error> {
        self.nested(|tokens| {
            let mut entries = Members::new(tokens, b'}', fields);
            let value = visitor.visit_map(&mut entries)?;
            entries.close().map(|()| value)
        })
    }
}

#[inline(always)]
fn visit_text<'de, V: Visitor<'de>>(text: Cow<'de, str>, visitor: V) -> Result<V::Value, Error> {
    match text {
        Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
        Cow::Owned(text) => visitor.visit_string(text),
    }
}

#[inline(always)]
fn visit_integer<'de, V: Visitor<'de>>(integer: Integer, visitor: V) -> Result<V::Value, Error> {
    match integer {
        Integer::Unsigned(number) => visitor.visit_u64(number),
        Integer::Negative(number) => visitor.visit_i64(number),
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.integer() {
                Some(integer) => visit_integer(integer, visitor),
                None => self.delegate(|json| json.$method(visitor)),
            }
        }
    )*};
}

macro_rules! floats {
    ($($method:ident $float:ty)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            if let Some(text) = self.decimal() {
                return visitor.visit_f64(text.parse::<$float>().map_err(Error::custom)?.into());
            }
            match self.integer() {
                Some(integer) => visit_integer(integer, visitor),
                None => self.delegate(|json| json.$method(visitor)),
            }
        }
    )*};
}

macro_rules! wide_integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            // `serde_json` would take the digits before a fraction, and leave the rest to its next step.
            if self.is_float_next() { Err(self.mismatch(&visitor)) } else { self.delegate(|json| json.$method(visitor)) }
        }
    )*};
}

/// Methods that do what another does.
macro_rules! aliases {
    ($($method:ident($($parameter:ty),*) $other:ident,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $(_: $parameter,)* visitor: V) -> Result<V::Value, Error> {
            self.$other(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Tokens<'de, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek() {
            Some(b'"') => self.deserialize_str(visitor),
            Some(b'[') => self.deserialize_seq(visitor),
            Some(b'{') => self.deserialize_map(visitor),
            Some(b't' | b'f') => self.deserialize_bool(visitor),
            Some(b'n') => self.deserialize_unit(visitor),
            _ => match self.integer() {
                Some(integer) => visit_integer(integer, visitor),
                // A feature of `serde_json` changes how it shows other numbers.
                None => self.delegate(|json| json.deserialize_any(visitor)),
            },
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    floats! { deserialize_f32 f32 deserialize_f64 f64 }

    wide_integers! { deserialize_i128 deserialize_u128 }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.delegate(|json| json.deserialize_bytes(visitor))
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let truth = self.take_word("true");
        if truth || self.take_word("false") { visitor.visit_bool(truth) } else { Err(self.mismatch(&visitor)) }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.plain_string_value() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => self.escaped_value(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_word("null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take_word("null") { visitor.visit_unit() } else { Err(self.mismatch(&visitor)) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        // `RawValue` asks for its text by a name that only `serde_json` knows.
        if name.starts_with("$serde_json") {
            return self.delegate(|json| json.deserialize_newtype_struct(name, visitor));
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take(b'[') { self.list(visitor) } else { Err(self.mismatch(&visitor)) }
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.take(b'{') { self.object(&[], visitor) } else { Err(self.mismatch(&visitor)) }
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Fields,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.take(b'{') {
            return self.object(fields, visitor);
        }
        std::hint::cold_path();
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.peek() == Some(b'"') {
            return visitor.visit_enum(BareVariant(self));
        }
        if !self.take(b'{') {
            return Err(self.mismatch(&visitor));
        }
        self.nested(|tokens| {
            let value = visitor.visit_enum(&mut *tokens)?;
            tokens.expect(b'}').map(|()| value)
        })
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.skip_value()?;
        visitor.visit_unit()
    }

    aliases! {
        deserialize_string() deserialize_str,
        deserialize_char() deserialize_str,
        deserialize_byte_buf() deserialize_bytes,
        deserialize_identifier() deserialize_str,
        deserialize_unit_struct(&'static str) deserialize_unit,
        deserialize_tuple(usize) deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) deserialize_seq,
    }
}

/// The items of a list, or the entries of an object.
struct Members<'t, 'de, 's> {
    tokens: &'t mut Tokens<'de, 's>,
    closing: u8,
    is_first: bool,
    is_closed: bool,
    /// The keys that are likely to come next.
    expected: Fields,
}

impl<'t, 'de, 's> Members<'t, 'de, 's> {
    #[inline(always)]
    fn new(tokens: &'t mut Tokens<'de, 's>, closing: u8, expected: Fields) -> Self {
        Self { tokens, closing, is_first: true, is_closed: false, expected }
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Key<'de>, Error> {
        if let [next, later @ ..] = self.expected
            && let Some(text) = self.tokens.plain_string_of(next.len())
        {
            self.expected = later;
            return Ok(Key(text.into()));
        }
        Key::take(self.tokens)
    }

    /// Takes the mark before the next member, or else the closing one.
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool, Error> {
        if self.is_closed {
            return Ok(false);
        }
        if !self.is_first && self.tokens.take(b',') {
            return Ok(true);
        }
        self.is_closed = self.tokens.take(self.closing);
        if !self.is_closed && !self.is_first {
            return Err(self.tokens.malformed());
        }
        self.is_first = false;
        Ok(!self.is_closed)
    }

    /// A tuple stops at its own length, before the closing mark.
    #[inline(always)]
    fn close(self) -> Result<(), Error> {
        if self.is_closed { Ok(()) } else { self.tokens.expect(self.closing) }
    }
}

impl<'de> SeqAccess<'de> for Members<'_, 'de, '_> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.has_next()? { seed.deserialize(&mut *self.tokens).map(Some) } else { Ok(None) }
    }
}

// serde's own `next_key` and `next_value` are not always inlined, and the call costs more than reading a short string.
impl<'de> MapAccess<'de> for Members<'_, 'de, '_> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if self.has_next()? { seed.deserialize(self.key()?).map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.tokens.expect(b':')?;
        seed.deserialize(&mut *self.tokens)
    }

    #[inline(always)]
    fn next_key<K: Deserialize<'de>>(&mut self) -> Result<Option<K>, Error> {
        if self.has_next()? { K::deserialize(self.key()?).map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    fn next_value<V: Deserialize<'de>>(&mut self) -> Result<V, Error> {
        self.tokens.expect(b':')?;
        V::deserialize(&mut *self.tokens)
    }
}

/// The key of an entry. It is always a string, which may spell a number or a boolean.
struct Key<'de>(Cow<'de, str>);

impl<'de> Key<'de> {
    #[inline(always)]
    fn take(tokens: &mut Tokens<'de, '_>) -> Result<Self, Error> {
        if let Some(text) = tokens.plain_string() {
            return Ok(Self(text.into()));
        }
        if tokens.peek() == Some(b'"') { tokens.escaped_string(&"a key").map(Self) } else { Err(tokens.malformed()) }
    }
}

macro_rules! spelled_in_key {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let text = match self.0 {
                Cow::Borrowed(text) if text.trim_ascii() == text => text,
                text => return Err(Error::invalid_type(Unexpected::Str(&text), &visitor)),
            };
            let mut json = serde_json::Deserializer::from_str(text);
            let key = json.$method(visitor).and_then(|key| json.end().map(|()| key));
            key.map_err(|error| if error.is_data() { error } else { Error::custom(format_args!("the key `{text}` is not of the map's type")) })
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'de> {
    type Error = Error;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visit_text(self.0, visitor)
    }

    spelled_in_key! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bytes(self.0.as_bytes())
    }

    aliases! {
        deserialize_identifier() deserialize_any,
        deserialize_byte_buf() deserialize_bytes,
    }

    forward_to_deserialize_any! { char str string unit unit_struct seq tuple tuple_struct map struct ignored_any }
}

/// A variant that is written as its name alone.
struct BareVariant<'t, 'de, 's>(&'t mut Tokens<'de, 's>);

impl<'de> EnumAccess<'de> for BareVariant<'_, 'de, '_> {
    type Error = Error;
    type Variant = <serde::de::value::CowStrDeserializer<'de, Error> as EnumAccess<'de>>::Variant;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), Error> {
        Key::take(self.0)?.0.into_deserializer().variant_seed(seed)
    }
}

/// A variant that is written as an object with one entry, whose `{` has been taken.
impl<'de> EnumAccess<'de> for &mut Tokens<'de, '_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let variant = seed.deserialize(&mut *self)?;
        self.expect(b':').map(|()| (variant, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Tokens<'de, '_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
