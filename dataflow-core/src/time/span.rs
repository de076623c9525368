//! Lengths of time.

use std::fmt;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};
use std::time::Duration;

/// A signed length of time, in milliseconds. Times are `i64` milliseconds since the epoch, and `time + span` is a time.
/// Arithmetic stops at the ends of `i64`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

/// That many milliseconds.
pub const fn millis(count: i64) -> Span {
    Span(count)
}

/// That many seconds.
pub const fn secs(count: i64) -> Span {
    Span(count.saturating_mul(1000))
}

/// That many minutes.
pub const fn mins(count: i64) -> Span {
    secs(count.saturating_mul(60))
}

/// That many hours.
pub const fn hours(count: i64) -> Span {
    mins(count.saturating_mul(60))
}

/// That many days of 24 hours.
pub const fn days(count: i64) -> Span {
    hours(count.saturating_mul(24))
}

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// Its length in milliseconds.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// Its length, if that is above zero. `what` names the setting in the error.
    #[doc(hidden)]
    pub fn positive(self, what: &str) -> Result<i64, String> {
        if self.0 > 0 { Ok(self.0) } else { Err(format!("{what} is {self}, and must be at least 1 ms")) }
    }

    /// Its length, if that is zero or more.
    #[doc(hidden)]
    pub fn not_negative(self, what: &str) -> Result<i64, String> {
        if self.0 >= 0 { Ok(self.0) } else { Err(format!("{what} is {self}, and must not be negative")) }
    }
}

/// Drops what is less than a millisecond.
impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ms", self.0)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Neg for Span {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

impl Mul<i64> for Span {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other)
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other)
    }
}

impl Add<Span> for i64 {
    type Output = i64;

    fn add(self, span: Span) -> i64 {
        self.saturating_add(span.0)
    }
}

impl Sub<Span> for i64 {
    type Output = i64;

    fn sub(self, span: Span) -> i64 {
        self.saturating_sub(span.0)
    }
}

impl AddAssign<Span> for i64 {
    fn add_assign(&mut self, span: Span) {
        *self = *self + span;
    }
}

impl SubAssign<Span> for i64 {
    fn sub_assign(&mut self, span: Span) {
        *self = *self - span;
    }
}
