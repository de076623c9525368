//! Event time and wall time.

mod alignment;
mod clock;
mod span;
mod splits;
mod stamping;

pub use clock::{StreamClock, TestClock};
pub use span::{Span, days, hours, millis, mins, secs};
pub use stamping::{EventTime, WallTime};

pub(crate) use alignment::{Alignment, Runner};
pub(crate) use clock::{TIME_IS_UP, resting_watermark, wall_time};
pub(crate) use splits::Splits;
