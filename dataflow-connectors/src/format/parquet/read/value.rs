//! One value of a column, and how it becomes the type that a field asks for.
//!
//! A conversion gives the same value or an error. The exceptions are what the field's type itself means: a float is the
//! nearest that its type has, and a time as an integer counts whole milliseconds.

use std::borrow::Cow;

use arrow_buffer::i256;
use arrow_schema::TimeUnit;

use super::error::Error;
use super::time::Time;
use crate::format::excerpt::excerpt;
use crate::format::parquet::time_type::TimeType;

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    Decimal(Decimal),
    Time(Time),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid(&'a [u8; 16]),
    /// A list, a map or a struct, as a message would call it.
    Nested(&'static str),
}

/// `digits` divided by 10 to the power of `scale`. Parquet allows no negative scale.
#[derive(Clone, Copy, Debug)]
pub(super) struct Decimal {
    pub digits: i256,
    pub scale: i8,
}

impl<'a> Value<'a> {
    pub fn to_bool(self) -> Result<bool, Error> {
        match self {
            Self::Bool(truth) => Ok(truth),
            Self::I64(number) => Ok(number != 0),
            Self::U64(number) => Ok(number != 0),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Ok(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(self.is_not("`true` or `false`")),
        }
    }

    /// A time is counted in `unit`.
    pub fn to_integer(self, unit: TimeUnit) -> Result<i128, Error> {
        // The cast saturates, and the largest `i128` is not a float, so a number that is too large cannot pass.
        let whole = |number: f64| Some(number as i128).filter(|&whole| whole as f64 == number && whole != i128::MAX);
        let integer = match self {
            Self::Bool(truth) => Some(truth.into()),
            Self::I64(number) => Some(number.into()),
            Self::U64(number) => Some(number.into()),
            Self::F32(number) => whole(number.into()),
            Self::F64(number) => whole(number),
            Self::Decimal(decimal) => decimal.to_integer(),
            Self::Time(time) => return time.count(unit),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        };
        integer.ok_or_else(|| self.is_not("a whole number"))
    }

    pub fn to_f64(self) -> Result<f64, Error> {
        let float = match self {
            Self::I64(number) => Some(number as f64),
            Self::U64(number) => Some(number as f64),
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            Self::Decimal(decimal) => decimal.to_f64(),
            Self::Time(time) => return time.to_f64(),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        };
        float.ok_or_else(|| self.is_not("a number"))
    }

    pub fn to_f32(self) -> Result<f32, Error> {
        let wide = self.to_f64()?;
        Some(wide as f32)
            .filter(|narrow| narrow.is_finite() == wide.is_finite())
            .ok_or_else(|| self.does_not_fit("f32"))
    }

    /// `wanted` is the name of the type that will be made of the text.
    pub fn to_text(self, wanted: &str) -> Result<Cow<'a, str>, Error> {
        Ok(Cow::Owned(match self {
            Self::Text(text) => return Ok(text.into()),
            // Older writers do not mark their text as text.
            Self::Bytes(bytes) => return str::from_utf8(bytes).map(Cow::from).map_err(|_| self.is_not("UTF-8 text")),
            Self::Bool(truth) => truth.to_string(),
            Self::I64(number) => number.to_string(),
            Self::U64(number) => number.to_string(),
            Self::F32(number) => number.to_string(),
            Self::F64(number) => number.to_string(),
            Self::Decimal(decimal) => decimal.to_text(),
            Self::Time(time) => time.to_text(TimeType::named(wanted))?,
            Self::Uuid(bytes) => {
                let hex = format!("{:032x}", u128::from_be_bytes(*bytes));
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
            }
            Self::Null | Self::Nested(_) => return Err(self.is_not("text")),
        }))
    }

    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            Self::Uuid(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[cold]
    pub fn is_not(self, wanted: &str) -> Error {
        match self {
            Self::Null => {
                Error::new(format_args!("it is null, but must be {wanted}; an `Option` field would allow that"))
            }
            _ => Error::new(format_args!("{} is not {wanted}", self.describe())),
        }
    }

    #[cold]
    pub fn does_not_fit(self, type_name: &str) -> Error {
        Error::new(format_args!("{} does not fit `{type_name}`", self.describe()))
    }

    fn describe(self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Nested(kind) => kind.to_owned(),
            Self::Bytes(bytes) => excerpt(&String::from_utf8_lossy(bytes)),
            Self::F64(number) => format!("`{number:?}`"),
            _ => self.to_text("").map_or_else(|_| "the value".to_owned(), |text| excerpt(&text)),
        }
    }
}

impl Decimal {
    fn to_integer(self) -> Option<i128> {
        let divisor = i256::from_i128(10).checked_pow(self.scale.unsigned_abs().into())?;
        (self.digits.checked_rem(divisor)? == i256::ZERO).then(|| self.digits.checked_div(divisor)?.to_i128())?
    }

    /// The nearest float.
    fn to_f64(self) -> Option<f64> {
        let digits = self.digits.to_i128().and_then(|digits| i64::try_from(digits).ok());
        match (digits, 10_u64.checked_pow(self.scale.unsigned_abs().into())) {
            // Both numbers are exact as floats, so the division is the only rounding.
            (Some(digits), Some(divisor)) if digits.unsigned_abs() <= 1 << 53 => Some(digits as f64 / divisor as f64),
            _ => self.to_text().parse().ok(),
        }
    }

    fn to_text(self) -> String {
        let mut buffer = itoa::Buffer::new();
        let signed =
            self.digits.to_i128().map_or_else(|| self.digits.to_string().into(), |it| Cow::from(buffer.format(it)));
        let (sign, digits) = signed.split_at(usize::from(signed.starts_with('-')));
        let scale = usize::from(self.scale.unsigned_abs());
        match digits.split_at(digits.len().saturating_sub(scale)) {
            (whole, "") => [sign, whole].concat(),
            ("", fraction) => format!("{sign}0.{fraction:0>scale$}"),
            (whole, fraction) => [sign, whole, ".", fraction].concat(),
        }
    }
}
