//! What becomes of a record that cannot be decoded.

use crate::BadRecord;

/// A bad record fails the job. This is the default.
#[derive(Clone, Copy, Debug)]
pub struct FailOnBad;

/// Records are `Result<T, BadRecord>`, as `.keep_bad()` asks.
#[derive(Clone, Copy, Debug)]
pub struct KeepBad;

pub trait OnBad<T> {
    type Record;

    fn good(record: T) -> Self::Record;

    /// An error fails the job.
    fn bad(record: BadRecord) -> Result<Self::Record, BadRecord>;
}

impl<T> OnBad<T> for FailOnBad {
    type Record = T;

    #[inline]
    fn good(record: T) -> T {
        record
    }

    fn bad(record: BadRecord) -> Result<T, BadRecord> {
        Err(record)
    }
}

impl<T> OnBad<T> for KeepBad {
    type Record = Result<T, BadRecord>;

    #[inline]
    fn good(record: T) -> Self::Record {
        Ok(record)
    }

    fn bad(record: BadRecord) -> Result<Self::Record, BadRecord> {
        Ok(Err(record))
    }
}
