//! Dates, times and durations, as numbers and as ISO 8601 text.

use arrow_schema::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate};

use super::error::Error;
use crate::format::parquet::time_type::TimeType;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// The Julian day of 1970-01-01.
const JULIAN_EPOCH: i64 = 2_440_588;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TimeKind {
    Timestamp {
        is_utc: bool,
    },
    Date,
    TimeOfDay,
    /// Months and days are counted apart from the seconds, since their length varies.
    Duration {
        months: u32,
        days: u32,
    },
}

/// What the integers in a column of times mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeColumn {
    kind: TimeKind,
    /// None for days.
    unit: Option<TimeUnit>,
}

/// A value of such a column, counted from 1970, from midnight, or from the start of a duration.
#[derive(Clone, Copy, Debug)]
pub(super) struct Time {
    kind: TimeKind,
    seconds: i64,
    /// Added to `seconds`, even if those are negative.
    nanos: u32,
}

impl TimeColumn {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let (kind, unit) = match *data_type {
            DataType::Timestamp(unit, ref zone) => (TimeKind::Timestamp { is_utc: zone.is_some() }, Some(unit)),
            DataType::Date32 => (TimeKind::Date, None),
            DataType::Date64 => (TimeKind::Date, Some(TimeUnit::Millisecond)),
            DataType::Time32(unit) | DataType::Time64(unit) => (TimeKind::TimeOfDay, Some(unit)),
            DataType::Duration(unit) => (TimeKind::Duration { months: 0, days: 0 }, Some(unit)),
            _ => return None,
        };
        Some(Self { kind, unit })
    }

    /// A quick way to what [`Time::count`] gives for a timestamp in milliseconds. None for anything else.
    #[inline]
    pub fn timestamp_millis(self, ticks: i64) -> Option<i64> {
        match (self.kind, self.unit?) {
            (TimeKind::Timestamp { .. }, TimeUnit::Millisecond) => Some(ticks),
            (TimeKind::Timestamp { .. }, TimeUnit::Microsecond) => Some(ticks.div_euclid(1_000)),
            (TimeKind::Timestamp { .. }, TimeUnit::Nanosecond) => Some(ticks.div_euclid(1_000_000)),
            _ => None,
        }
    }

    #[inline]
    pub fn time(self, ticks: i64) -> Time {
        let split =
            |per_second| (ticks.div_euclid(per_second), ticks.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second));
        let (seconds, nanos) = match self.unit {
            // Days come from 32 bits, so this cannot overflow.
            None => (ticks * SECONDS_PER_DAY, 0),
            Some(TimeUnit::Second) => (ticks, 0),
            Some(TimeUnit::Millisecond) => split(1_000),
            Some(TimeUnit::Microsecond) => split(1_000_000),
            Some(TimeUnit::Nanosecond) => split(NANOS_PER_SECOND),
        };
        Time { kind: self.kind, seconds, nanos: nanos as u32 }
    }
}

impl Time {
    /// The timestamp of Spark, Hive and Impala.
    pub fn from_int96(bytes: &[u8; 12]) -> Self {
        let [nanos @ .., d0, d1, d2, d3] = *bytes;
        let (nanos, day) = (i64::from_le_bytes(nanos), i64::from(i32::from_le_bytes([d0, d1, d2, d3])));
        // Spark counts in microseconds, and lets them wrap around when it adds the Julian epoch to a far date.
        let micros =
            (day - JULIAN_EPOCH).wrapping_mul(SECONDS_PER_DAY * 1_000_000).wrapping_add(nanos.div_euclid(1_000));
        let time =
            TimeColumn { kind: TimeKind::Timestamp { is_utc: false }, unit: Some(TimeUnit::Microsecond) }.time(micros);
        Self { nanos: time.nanos + nanos.rem_euclid(1_000) as u32, ..time }
    }

    pub fn from_interval(bytes: &[u8; 12]) -> Self {
        let [months, days, millis] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
        TimeColumn { kind: TimeKind::Duration { months, days }, unit: Some(TimeUnit::Millisecond) }.time(millis.into())
    }

    /// The days since 1970, if this is a date.
    pub fn days(self) -> Option<i64> {
        (self.kind == TimeKind::Date).then(|| self.seconds.div_euclid(SECONDS_PER_DAY))
    }

    /// The time in whole `unit`s, rounded down.
    #[inline]
    pub fn count(self, unit: TimeUnit) -> Result<i128, Error> {
        let seconds = match self.kind {
            TimeKind::Duration { months: 1.., .. } => {
                return Err(Error::new(
                    "the interval has months, whose length varies; read it as text or a `jiff::Span`",
                ));
            }
            TimeKind::Duration { days, .. } => self.seconds + i64::from(days) * SECONDS_PER_DAY,
            _ => self.seconds,
        };
        let count = |per_second: u32| {
            i128::from(seconds) * i128::from(per_second)
                + i128::from(self.nanos / (NANOS_PER_SECOND as u32 / per_second))
        };
        Ok(match unit {
            TimeUnit::Second => count(1),
            TimeUnit::Millisecond => count(1_000),
            TimeUnit::Microsecond => count(1_000_000),
            TimeUnit::Nanosecond => count(1_000_000_000),
        })
    }

    /// The milliseconds, with their fraction.
    pub fn to_f64(self) -> Result<f64, Error> {
        Ok(self.count(TimeUnit::Millisecond)? as f64 + f64::from(self.nanos % 1_000_000) / 1e6)
    }

    /// The text that the `wanted` type parses. Where only one of the column and the type has a time zone, the other is
    /// taken to be in UTC.
    pub fn to_text(self, wanted: Option<TimeType>) -> Result<String, Error> {
        let mut text = String::with_capacity(32);
        let natural = match self.kind {
            TimeKind::Timestamp { is_utc: true } => TimeType::Instant,
            TimeKind::Timestamp { is_utc: false } => TimeType::Civil,
            TimeKind::Date => TimeType::Date,
            // A day can end at 24:00:00.
            TimeKind::TimeOfDay if (0..=SECONDS_PER_DAY).contains(&self.seconds) => {
                push_time(&mut text, self.seconds as u32, self.nanos);
                return Ok(text);
            }
            TimeKind::TimeOfDay => return Err(self.out_of_range()),
            TimeKind::Duration { months, days } => return Ok(self.duration_text(months, days)),
        };
        let (days, seconds) = (self.seconds.div_euclid(SECONDS_PER_DAY), self.seconds.rem_euclid(SECONDS_PER_DAY));
        let date = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days);
        push_date(&mut text, date.ok_or_else(|| self.out_of_range())?);
        let suffix = match wanted.unwrap_or(natural) {
            // Data frames keep a date as a timestamp at midnight.
            TimeType::Date if (seconds, self.nanos) == (0, 0) => return Ok(text),
            TimeType::Instant => "Z",
            TimeType::Zoned => "+00:00[+00:00]",
            TimeType::Civil | TimeType::Date | TimeType::TimeOfDay => "",
        };
        text.push('T');
        push_time(&mut text, seconds as u32, self.nanos);
        Ok(text + suffix)
    }

    fn duration_text(self, months: u32, days: u32) -> String {
        let total = i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos);
        let (sign, total) = (if total < 0 { "-" } else { "" }, total.abs());
        let part = |count: u32, letter| if count == 0 { String::new() } else { format!("{count}{letter}") };
        let seconds = format!("{}.{:09}", total / i128::from(NANOS_PER_SECOND), total % i128::from(NANOS_PER_SECOND));
        let seconds = seconds.trim_end_matches('0').trim_end_matches('.');
        format!("{sign}P{}{}T{seconds}S", part(months, 'M'), part(days, 'D'))
    }

    #[cold]
    fn out_of_range(self) -> Error {
        Error::new(format_args!("a time of {} seconds is out of range; an `i64` field can hold it", self.seconds))
    }
}

/// `jiff` needs six digits in a year that has a sign.
fn push_date(text: &mut String, date: NaiveDate) {
    match date.year() {
        year @ 0..=9999 => push_digits::<4>(text, "", year as u32),
        year => push_digits::<6>(text, if year < 0 { "-" } else { "+" }, year.unsigned_abs()),
    }
    push_digits::<2>(text, "-", date.month());
    push_digits::<2>(text, "-", date.day());
}

fn push_time(text: &mut String, seconds: u32, nanos: u32) {
    push_digits::<2>(text, "", seconds / 3600);
    push_digits::<2>(text, ":", seconds / 60 % 60);
    push_digits::<2>(text, ":", seconds % 60);
    match nanos {
        0 => {}
        _ if nanos.is_multiple_of(1_000_000) => push_digits::<3>(text, ".", nanos / 1_000_000),
        _ if nanos.is_multiple_of(1_000) => push_digits::<6>(text, ".", nanos / 1_000),
        _ => push_digits::<9>(text, ".", nanos),
    }
}

/// Formatting through `std::fmt` would take most of the time to read a row with a timestamp.
#[inline]
fn push_digits<const WIDTH: u32>(text: &mut String, prefix: &str, number: u32) {
    text.push_str(prefix);
    for place in (0..WIDTH).rev() {
        text.push(char::from(b'0' + (number / 10_u32.pow(place) % 10) as u8));
    }
}
