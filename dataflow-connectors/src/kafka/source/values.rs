//! The formats that make one owned record of each message.

use dataflow_core::Cause;

use super::decode::bad;
use super::{Decode, KeepBad, TopicSource};
use crate::BadRecord;
use crate::kafka::native::Fetched;

/// Owned records in the format `F`.
#[derive(Debug)]
pub struct Values<F>(pub(in crate::kafka) F);

pub trait DecodeValue: Send + Sync {
    type Record;

    fn open(&self, _topic: &str) -> Result<(), Cause> {
        Ok(())
    }

    /// The inner error is the cause of a bad record. The outer one fails the job even with `.keep_bad()`.
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<Self::Record, String>, Cause>;
}

impl<F> TopicSource<Values<F>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would otherwise fail the job.
    pub fn keep_bad(self) -> TopicSource<KeepBad<Values<F>>> {
        self.map_format(KeepBad)
    }
}

impl<F: DecodeValue> Values<F> {
    #[inline]
    fn read(&self, message: &Fetched<'_>, topic: &str) -> Result<Result<F::Record, BadRecord>, Cause> {
        Ok(self.0.decode(message)?.map_err(|cause| bad(message, topic, cause)))
    }
}

impl<F: DecodeValue> Decode for Values<F> {
    type Batch = Vec<F::Record>;

    fn open(&self, topic: &str) -> Result<(), Cause> {
        self.0.open(topic)
    }

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.push(self.read(message, topic)??);
        Ok(true)
    }
}

impl<F: DecodeValue> Decode for KeepBad<Values<F>> {
    type Batch = Vec<Result<F::Record, BadRecord>>;

    fn open(&self, topic: &str) -> Result<(), Cause> {
        self.0.open(topic)
    }

    #[inline]
    fn decode(&self, message: &Fetched<'_>, topic: &str, batch: &mut Self::Batch) -> Result<bool, Cause> {
        batch.push(self.0.read(message, topic)?);
        Ok(batch.last().is_some_and(Result::is_ok))
    }
}
