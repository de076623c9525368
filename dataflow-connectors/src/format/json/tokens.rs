//! Finds the strings and numbers of a JSON text, and gives whatever is unusual to `serde_json`.

use std::borrow::Cow;
use std::fmt;
use std::mem;

use serde::de::{Error as _, Expected, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::de::StrRead;
use serde_json::{Error, Value};
use wide::u8x16;

use crate::text::leading_digits;

/// How deep lists and objects may nest, as in `serde_json`.
const MAX_DEPTH: u8 = 127;

/// Why a text is not a record.
pub(crate) struct JsonError {
    pub message: String,
    /// How many bytes of the text had been read.
    pub offset: usize,
}

impl JsonError {
    /// The message with its place in `text`, which may have several lines.
    #[cfg(feature = "kafka")]
    #[cold]
    pub fn with_place(&self, text: &[u8]) -> String {
        let mut lines = text[..self.offset.min(text.len())].rsplit(|&byte| byte == b'\n');
        let column = lines.next().map_or(0, <[u8]>::len);
        format!("{} at line {} column {column}", self.message, lines.count() + 1)
    }
}

/// Room for the strings that had escapes, from which they can be lent for as long as the text itself.
#[derive(Default)]
pub(crate) struct Scratch<'de>(&'de mut [u8]);

impl<'de> Scratch<'de> {
    /// Makes enough room in `buffer` for all the strings in `texts`. No string grows when it is unescaped.
    pub fn for_texts(texts: &[u8], buffer: &'de mut Vec<u8>) -> Self {
        buffer.resize(memchr::memchr(b'\\', texts).map_or(0, |_| texts.len()), 0);
        Self(buffer)
    }

    fn lend(&mut self, text: String) -> Cow<'de, str> {
        let Some((copy, rest)) = mem::take(&mut self.0).split_at_mut_checked(text.len()) else { return text.into() };
        self.0 = rest;
        copy.copy_from_slice(text.as_bytes());
        str::from_utf8(copy).map_or(text.into(), Cow::from)
    }
}

/// Reads `text`, which must be one value.
#[inline(always)]
pub(crate) fn read_json<'de, T: Deserialize<'de>>(text: &'de str, scratch: &mut Scratch<'de>) -> Result<T, JsonError> {
    let mut tokens = Tokens { text, at: 0, depth: 0, is_malformed: false, scratch };
    let record = T::deserialize(&mut tokens);
    match record {
        Ok(record) if tokens.peek().is_none() => Ok(record),
        Ok(_) => Err(JsonError { message: "trailing characters".to_owned(), offset: tokens.at + 1 }),
        Err(error) => Err(tokens.explain(&error)),
    }
}

pub(super) struct Tokens<'de, 's> {
    text: &'de str,
    at: usize,
    depth: u8,
    /// Whether the error is in the text's syntax, as opposed to a value that does not suit the record.
    is_malformed: bool,
    scratch: &'s mut Scratch<'de>,
}

pub(super) enum Integer {
    Unsigned(u64),
    Negative(i64),
}

impl<'de> Tokens<'de, '_> {
    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Takes the next token if it is `mark`.
    #[inline(always)]
    pub fn take(&mut self, mark: u8) -> bool {
        let is_next = self.byte(self.at) == Some(mark) || self.peek() == Some(mark);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    #[inline(always)]
    pub fn expect(&mut self, mark: u8) -> Result<(), Error> {
        if self.take(mark) { Ok(()) } else { Err(self.malformed()) }
    }

    /// Takes the next token if it is `word`.
    #[inline(always)]
    pub fn take_word(&mut self, word: &str) -> bool {
        let is_next =
            self.peek() == word.bytes().next() && self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        if is_next {
            self.at += word.len();
        }
        is_next
    }

    /// Runs `read` inside a list or an object.
    #[inline(always)]
    pub fn nested<R>(&mut self, read: impl FnOnce(&mut Self) -> Result<R, Error>) -> Result<R, Error> {
        if self.depth == MAX_DEPTH {
            return Err(self.malformed());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Takes the next token if it is a string without escapes.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Option<&'de str> {
        if self.peek() != Some(b'"') {
            return None;
        }
        let (start, end) = (self.at + 1, end_of_plain_text(self.text.as_bytes(), self.at + 1));
        if self.byte(end) != Some(b'"') {
            return None;
        }
        self.at = end + 1;
        self.text.get(start..end)
    }

    /// Takes the next token if it is a string of `len` bytes without escapes. The processor can go on to the next token at once,
    /// where it would have to wait for a search to find this one's end.
    #[inline(always)]
    pub fn plain_string_of(&mut self, len: usize) -> Option<&'de str> {
        let [b'"', chunk @ ..] = self.text.as_bytes().get(self.at..)?.first_chunk::<17>()? else { return None };
        if chunk.get(len) != Some(&b'"') || marks(chunk) & ((1 << len) - 1) != 0 {
            return None;
        }
        let text = self.text.get(self.at + 1..self.at + 1 + len);
        self.at += len + 2;
        text
    }

    /// As [`plain_string`](Self::plain_string), but not inlined. That leaves serde's function for a `String` small enough to
    /// be inlined itself, and a `&str` comes back from a call in registers, where a `String` would not.
    #[inline(never)]
    pub fn plain_string_value(&mut self) -> Option<&'de str> {
        self.plain_string()
    }

    /// Takes any string. It is lent if there is scratch for that.
    #[inline(never)]
    pub fn escaped_string(&mut self, expected: &dyn Expected) -> Result<Cow<'de, str>, Error> {
        if self.peek() != Some(b'"') {
            return Err(self.mismatch(expected));
        }
        let text = self.next_value::<String>()?;
        Ok(self.scratch.lend(text))
    }

    /// Where the digits from `start` end, and their value if there are at most 19.
    #[inline(always)]
    fn digits(&self, start: usize) -> (usize, u64) {
        let (count, value) = leading_digits(&self.text.as_bytes()[start..]);
        (start + count, value)
    }

    /// For a number with 1 to 18 digits before any fraction: where they end, and their value with its sign.
    #[inline(always)]
    fn whole_part(&mut self) -> Option<(usize, bool, u64)> {
        let is_negative = self.peek()? == b'-';
        let start = self.at + usize::from(is_negative);
        let (end, value) = self.digits(start);
        let is_usual = end - start == 1 || ((2..=18).contains(&(end - start)) && self.byte(start) != Some(b'0'));
        is_usual.then_some((end, is_negative, value))
    }

    /// Takes the next token if it is an integer of the usual kind.
    #[inline(always)]
    pub fn integer(&mut self) -> Option<Integer> {
        let (end, is_negative, value) = self.whole_part()?;
        // `-0` is a float.
        if matches!(self.byte(end), Some(b'.' | b'e' | b'E')) || (is_negative && value == 0) {
            return None;
        }
        self.at = end;
        Some(if is_negative { Integer::Negative(-value.cast_signed()) } else { Integer::Unsigned(value) })
    }

    /// Whether the next token is a number with a fraction or an exponent.
    pub fn is_float_next(&mut self) -> bool {
        let sign = usize::from(self.peek() == Some(b'-'));
        matches!(self.byte(self.digits(self.at + sign).0), Some(b'.' | b'e' | b'E'))
    }

    /// Takes the next token if it is a number with a fraction and no exponent.
    #[inline]
    pub fn decimal(&mut self) -> Option<&'de str> {
        let (point, ..) = self.whole_part().filter(|&(end, ..)| self.byte(end) == Some(b'.'))?;
        let (end, _) = self.digits(point + 1);
        if end == point + 1 || matches!(self.byte(end), Some(b'e' | b'E')) {
            return None;
        }
        self.text.get(mem::replace(&mut self.at, end)..end)
    }

    /// Takes the next value, and checks only its syntax.
    #[inline(always)]
    pub fn skip_value(&mut self) -> Result<(), Error> {
        if self.plain_string().is_some() { Ok(()) } else { self.skip_other_value() }
    }

    fn skip_other_value(&mut self) -> Result<(), Error> {
        let is_skipped = self.integer().is_some()
            || self.decimal().is_some()
            || ["null", "true", "false"].iter().any(|word| self.take_word(word));
        if is_skipped { Ok(()) } else { self.next_value::<IgnoredAny>().map(drop) }
    }

    /// Takes the next value, as `serde_json` reads it.
    fn next_value<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        let mut values = serde_json::Deserializer::from_str(&self.text[self.at..]).into_iter();
        let Some(Ok(value)) = values.next() else { return Err(self.malformed()) };
        self.at += values.byte_offset();
        Ok(value)
    }

    /// Has `serde_json` show the next value to a visitor.
    #[inline(never)]
    pub fn delegate<R>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'de>>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let value = read(&mut serde_json::Deserializer::from_str(&self.text[self.at..]));
        let value = value.inspect_err(|error| self.move_to(error))?;
        self.skip_value().map(|()| value)
    }

    fn move_to(&mut self, error: &Error) {
        self.is_malformed |= !error.is_data();
        self.at += offset_of(error, &self.text[self.at..]);
    }

    /// The error for a next value that is not of the `expected` kind.
    #[cold]
    pub fn mismatch(&mut self, expected: &dyn Expected) -> Error {
        struct Refusing<'e>(&'e dyn Expected);

        impl Visitor<'_> for Refusing<'_> {
            type Value = Error;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        self.delegate(|json| json.deserialize_unit(Refusing(expected))).unwrap_or_else(|error| error)
    }

    /// The error for a mistake in the syntax, which [`explain`](Self::explain) will put into words.
    #[cold]
    pub fn malformed(&mut self) -> Error {
        self.is_malformed = true;
        Error::custom("the value has more parts than the record takes")
    }

    #[cold]
    fn explain(&self, error: &Error) -> JsonError {
        let of_syntax = self.is_malformed.then(|| serde_json::from_str::<Value>(self.text).err()).flatten();
        let offset = of_syntax.as_ref().map_or(self.at, |error| offset_of(error, self.text));
        let error = of_syntax.as_ref().unwrap_or(error);
        let (told, place) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        JsonError { message: told.strip_suffix(&place).unwrap_or(&told).to_owned(), offset }
    }
}

/// How many bytes of `text` had been read when `serde_json` gave `error`.
fn offset_of(error: &Error, text: &str) -> usize {
    let lines_above = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    text.ceil_char_boundary(lines_above.map(str::len).sum::<usize>() + error.column())
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn marks(chunk: &[u8; 16]) -> u32 {
    let chunk = u8x16::from_array(*chunk);
    let is_control = chunk.min(u8x16::splat(0x1F)).simd_eq(chunk);
    (chunk.simd_eq(u8x16::splat(b'"')) | chunk.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask()
}

/// The offset of the first quote, backslash or control character from `start` on, or else the length of `bytes`.
#[inline(always)]
fn end_of_plain_text(bytes: &[u8], mut start: usize) -> usize {
    while let Some(chunk) = bytes.get(start..).and_then(<[u8]>::first_chunk) {
        match marks(chunk) {
            0 => start += 16,
            found => return start + found.trailing_zeros() as usize,
        }
    }
    let left = bytes.len() - start;
    let found = match bytes.last_chunk() {
        Some(chunk) => marks(chunk) >> (16 - left),
        None => {
            bytes[start..].iter().rfold(0, |found, byte| found << 1 | u32::from(matches!(byte, b'"' | b'\\' | ..b' ')))
        }
    };
    start + (found.trailing_zeros() as usize).min(left)
}
