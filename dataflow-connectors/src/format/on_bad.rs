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

    /// An error fails the job.
    fn admit(decoded: Result<T, BadRecord>) -> Result<Self::Record, BadRecord>;
}

impl<T> OnBad<T> for FailOnBad {
    type Record = T;

    #[inline]
    fn admit(decoded: Result<T, BadRecord>) -> Result<T, BadRecord> {
        decoded
    }
}

impl<T> OnBad<T> for KeepBad {
    type Record = Result<T, BadRecord>;

    #[inline]
    fn admit(decoded: Result<T, BadRecord>) -> Result<Self::Record, BadRecord> {
        Ok(decoded)
    }
}
