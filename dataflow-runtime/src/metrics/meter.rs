//! What only a source can know: how much there is to read, and what it could not decode.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Progress, SourceSnapshot, Unit};
use crate::exec::lock;

/// Where a source reports on its input, for the progress display and the dashboard. All its subtasks share one, which
/// [`Opening::meter`](crate::Opening::meter) gives. A default one reports to nobody.
///
/// Each call takes a lock, so report once for each batch.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Reported>>);

#[derive(Debug, Default)]
struct Reported {
    total: Option<(u64, Unit)>,
    bytes: u64,
    bad_records: u64,
    lag: BTreeMap<String, u64>,
}

impl Meter {
    /// Says that the whole input has this many records. The job counts those that have been read.
    pub fn expect_records(&self, total: u64) {
        lock(&self.0).total = Some((total, Unit::Records));
    }

    /// Says that the whole input has this many bytes, which [`add_bytes`](Self::add_bytes) counts off.
    pub fn expect_bytes(&self, total: u64) {
        lock(&self.0).total = Some((total, Unit::Bytes));
    }

    /// Counts bytes that have been read.
    pub fn add_bytes(&self, bytes: u64) {
        lock(&self.0).bytes += bytes;
    }

    /// Counts records that could not be decoded, and were passed on as such.
    pub fn add_bad_records(&self, records: u64) {
        if records > 0 {
            lock(&self.0).bad_records += records;
        }
    }

    /// Says how many records wait to be read in a split, such as a Kafka partition.
    pub fn set_lag(&self, split: &str, records: u64) {
        lock(&self.0).lag.insert(split.to_owned(), records);
    }

    /// What has been reported of a source that has given so many `records`.
    pub(super) fn read(&self, records: u64) -> SourceSnapshot {
        let reported = lock(&self.0);
        let progress = reported.total.map(|(total, unit)| {
            // A file may grow while it is read.
            let done = if unit == Unit::Bytes { reported.bytes } else { records };
            Progress { done: done.min(total), total, unit }
        });
        SourceSnapshot { progress, bad_records: reported.bad_records, lag: reported.lag.clone() }
    }
}
