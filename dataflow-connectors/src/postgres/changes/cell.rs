//! Reads one value from the text that PostgreSQL spells it as.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::{Chars, FromStr};

use serde::de::value::{Error, SeqDeserializer, StrDeserializer};
use serde::de::{Error as _, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use crate::postgres::table::{Kind, Type};

/// The server allows no more.
const MOST_DIMENSIONS: usize = 6;

pub(super) enum Cell<'a> {
    Null,
    Text(Cow<'a, str>, Kind),
    Bytes(Vec<u8>),
    Json(serde_json::Value),
    Array(Vec<Cell<'a>>),
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn new(text: Option<&'a str>, of: Type) -> Result<Self, Error> {
        let Some(text) = text else { return Ok(Self::Null) };
        if !of.is_array {
            return Self::scalar(text.into(), of.kind);
        }
        // An array that does not count from 1 begins with its bounds, as in `[0:1]={7,8}`.
        let text = text.strip_prefix('[').and_then(|rest| rest.split_once('=')).map_or(text, |(_, array)| array);
        Self::array(&mut text.chars().peekable(), of.kind, MOST_DIMENSIONS)
    }

    #[inline]
    fn scalar(text: Cow<'a, str>, kind: Kind) -> Result<Self, Error> {
        Ok(match kind {
            Kind::Json => Self::Json(serde_json::from_str(&text).map_err(Error::custom)?),
            Kind::Bytes => Self::Bytes(from_hex(&text).ok_or_else(|| Error::custom("its bytes are malformed"))?),
            Kind::Timestamp => Self::Text(rfc_3339(text), kind),
            _ => Self::Text(text, kind),
        })
    }

    fn array(rest: &mut Peekable<Chars<'_>>, kind: Kind, dimensions: usize) -> Result<Self, Error> {
        let malformed = || Error::custom("its array is malformed");
        rest.next_if(|&first| first == '{' && dimensions > 0).ok_or_else(malformed)?;
        let mut elements = Vec::new();
        while rest.next_if_eq(&'}').is_none() {
            let mut text = String::new();
            elements.push(match rest.peek().ok_or_else(malformed)? {
                '{' => Self::array(rest, kind, dimensions - 1)?,
                '"' => {
                    rest.next();
                    while let Some(character) = rest.next().filter(|&character| character != '"') {
                        text.extend(if character == '\\' { rest.next() } else { Some(character) });
                    }
                    Self::scalar(text.into(), kind)?
                }
                _ => {
                    text.extend(std::iter::from_fn(|| rest.next_if(|character| !matches!(character, ',' | '}'))));
                    if text == "NULL" { Self::Null } else { Self::scalar(text.into(), kind)? }
                }
            });
            rest.next_if_eq(&',');
        }
        Ok(Self::Array(elements))
    }

    fn integer<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number: i128 = match &self {
            Self::Text(text, Kind::Timestamp) => {
                let in_utc = format!("{}Z", text.trim_end_matches('Z'));
                parse::<jiff::Timestamp>(&in_utc, &visitor)?.as_nanosecond().div_euclid(1_000_000)
            }
            Self::Text(text, _) => match text.parse() {
                Ok(number) => return visitor.visit_i64(number),
                Err(_) => parse(text, &visitor)?,
            },
            _ => return self.deserialize_any(visitor),
        };
        match (i64::try_from(number), u64::try_from(number)) {
            (Ok(number), _) => visitor.visit_i64(number),
            (_, Ok(number)) => visitor.visit_u64(number),
            _ => visitor.visit_i128(number),
        }
    }
}

fn parse<T: FromStr>(text: &str, expected: &dyn serde::de::Expected) -> Result<T, Error> {
    text.parse().map_err(|_| Error::invalid_value(Unexpected::Str(&format!("{text:.100}")), expected))
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let (pairs, _) = text.strip_prefix("\\x")?.as_bytes().as_chunks();
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

/// The session's zone is UTC. `infinity` and the years before Christ have no such form, and stay as they are.
fn rfc_3339(text: Cow<'_, str>) -> Cow<'_, str> {
    match text.split_once(' ').filter(|(_, time)| !time.ends_with("BC")) {
        Some((date, time)) => match time.strip_suffix("+00") {
            Some(time) => [date, "T", time, "Z"].concat().into(),
            None => [date, "T", time].concat().into(),
        },
        None => text,
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.integer(visitor)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident: $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self {
                Self::Text(text, _) => parse(&text, &visitor).and_then(|number| visitor.$visit(number)),
                other => other.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit().map_err(|_: Error| Error::custom("it is NULL, so it needs an `Option`")),
            Self::Text(text, Kind::Bool) => visitor.visit_bool(text == "t"),
            Self::Text(_, Kind::Integer) => self.integer(visitor),
            Self::Text(_, Kind::Float) => self.deserialize_f64(visitor),
            Self::Text(..) => self.deserialize_str(visitor),
            Self::Bytes(bytes) => SeqDeserializer::new(bytes.into_iter()).deserialize_any(visitor),
            Self::Json(value) => value.deserialize_any(visitor).map_err(Error::custom),
            Self::Array(elements) => SeqDeserializer::new(elements.into_iter()).deserialize_any(visitor),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    floats! {
        deserialize_f32: visit_f32,
        deserialize_f64: visit_f64,
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Text(Cow::Borrowed(text), _) => visitor.visit_str(text),
            Self::Text(Cow::Owned(text), _) => visitor.visit_string(text),
            Self::Bytes(bytes) => visitor.visit_byte_buf(bytes),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null | Self::Json(serde_json::Value::Null) => visitor.visit_none(),
            other => visitor.visit_some(other),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::Text(text, _) => visitor.visit_enum(StrDeserializer::new(&text)),
            Self::Json(value) => value.deserialize_enum(name, variants, visitor).map_err(Error::custom),
            other => other.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool char unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
