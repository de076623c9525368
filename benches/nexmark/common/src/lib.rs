//! What the programs for `dataflow` and for `dbsp` share.

pub mod answer;
pub mod events;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// The finaliser of SplitMix64.
#[inline]
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// The date and the time of day in UTC.
#[inline]
pub fn utc(time: i64) -> DateTime {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(time).expect("an event's time is in range"))
}

/// Such as `2025-01-31`.
pub fn day(time: i64) -> String {
    utc(time).date().to_string()
}

/// Such as `23:59`.
pub fn minute(time: i64) -> String {
    let time = utc(time);
    format!("{:02}:{:02}", time.hour(), time.minute())
}
