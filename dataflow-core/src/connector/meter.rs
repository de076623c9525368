//! What only a source can know: how much there is to read, and what it could not decode.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::sync::lock;

/// Where a source reports on its input, for the progress display and the dashboard. All its subtasks share one, which
/// [`Opening::meter`](crate::Opening::meter) gives. A default one reports to nobody.
///
/// In a cluster, each process reports on its own share, unless it reads in blocks.
///
/// Each call takes a lock, so report once for each batch.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Reports>>);

#[derive(Debug, Default)]
struct Reports {
    own: Reported,
    /// Those of the sources within this one, each with what goes before the names of its splits.
    parts: Vec<(String, Meter)>,
    /// By process.
    others: BTreeMap<usize, Reported>,
    /// Whether every process reports the size of the whole input and counts all its bytes, and not those of its share.
    is_repeated: bool,
}

/// What a source has reported in one process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reported {
    total: Option<(u64, Unit)>,
    bytes: u64,
    earlier_records: u64,
    bad_records: u64,
    lag: BTreeMap<String, u64>,
}

impl Reports {
    /// What the source and its parts have reported in this process. The parts have a total only if all give one, in one unit.
    fn local(&self) -> Reported {
        let parts = self.parts.iter().map(|(prefix, part)| {
            let reported = part.reported();
            let lag = reported.lag.into_iter().map(|(split, records)| (format!("{prefix}{split}"), records)).collect();
            Reported { lag, ..reported }
        });
        let sum = parts.reduce(|mut sum, part| {
            let totals = sum.total.zip(part.total).filter(|((_, unit), (_, other))| unit == other);
            sum.total = totals.map(|((total, unit), (more, _))| (total.saturating_add(more), unit));
            sum.bytes += part.bytes;
            sum.earlier_records += part.earlier_records;
            sum.bad_records += part.bad_records;
            sum.lag.extend(part.lag);
            sum
        });
        sum.unwrap_or_else(|| self.own.clone())
    }
}

impl Meter {
    /// A meter for a source within this one's, which then reports nothing itself. A `name` tells its splits from those of
    /// other such sources.
    pub(super) fn add_part(&self, name: Option<&str>) -> Self {
        let part = Self::default();
        lock(&self.0).parts.push((name.map_or_else(String::new, |name| format!("{name}: ")), part.clone()));
        part
    }

    /// Says that the whole input has this many records. The job counts those that have been read.
    pub fn expect_records(&self, total: u64) {
        lock(&self.0).own.total = Some((total, Unit::Records));
    }

    /// Says how many of the [expected](Self::expect_records) records were read by the runs that this one resumes.
    pub fn set_earlier_records(&self, records: u64) {
        lock(&self.0).own.earlier_records = records;
    }

    /// Says that the whole input has this many bytes, which [`add_bytes`](Self::add_bytes) counts off.
    pub fn expect_bytes(&self, total: u64) {
        lock(&self.0).own.total = Some((total, Unit::Bytes));
    }

    /// Counts bytes that have been read.
    pub fn add_bytes(&self, bytes: u64) {
        lock(&self.0).own.bytes += bytes;
    }

    /// Counts records that could not be decoded, and were passed on as such.
    pub fn add_bad_records(&self, records: u64) {
        if records > 0 {
            lock(&self.0).own.bad_records += records;
        }
    }

    /// Says how many records wait to be read in a split, such as a Kafka partition.
    pub fn set_lag(&self, split: &str, records: u64) {
        lock(&self.0).own.lag.insert(split.to_owned(), records);
    }

    /// The size of the whole input, for a checkpoint to keep once the source has ended.
    #[doc(hidden)]
    pub fn size(&self) -> Option<(u64, Unit)> {
        self.read(0).progress.map(|Progress { total, unit, .. }| (total, unit))
    }

    /// Says that earlier runs have read all of the input. Only one process may say so.
    #[doc(hidden)]
    pub fn set_complete(&self, (total, unit): (u64, Unit)) {
        let own = &mut lock(&self.0).own;
        own.total = Some((total, unit));
        *if unit == Unit::Bytes { &mut own.bytes } else { &mut own.earlier_records } = total;
    }

    /// Notes that every process reports on the whole input, and not on its share.
    #[doc(hidden)]
    pub fn repeat(&self) {
        lock(&self.0).is_repeated = true;
    }

    #[doc(hidden)]
    pub fn reported(&self) -> Reported {
        lock(&self.0).local()
    }

    /// Takes in what the source has reported in another process.
    #[doc(hidden)]
    pub fn hear(&self, process: usize, reported: Reported) {
        lock(&self.0).others.insert(process, reported);
    }

    /// What has been reported, in every process, of a source that has given so many `records`.
    #[doc(hidden)]
    pub fn read(&self, records: u64) -> SourceSnapshot {
        let reports = lock(&self.0);
        let local = reports.local();
        let all = || reports.others.values().chain([&local]);
        let combine = |a: u64, b: u64| if reports.is_repeated { a.max(b) } else { a + b };
        let bytes = all().map(|it| it.bytes).fold(0, combine);
        let records = records.saturating_add(all().map(|it| it.earlier_records).fold(0, combine));
        let total = all().filter_map(|it| it.total).reduce(|(a, unit), (b, _)| (combine(a, b), unit));
        let progress = total.map(|(total, unit)| {
            // A file may grow while it is read.
            let done = if unit == Unit::Bytes { bytes } else { records };
            Progress { done: done.min(total), total, unit }
        });
        let lag = all().flat_map(|it| it.lag.clone()).collect();
        SourceSnapshot { progress, bad_records: all().map(|it| it.bad_records).sum(), lag }
    }
}

/// What a source has reported to its [`Meter`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceSnapshot {
    /// If it knows how much there is to read.
    pub progress: Option<Progress>,
    /// The records that it could not decode, and passed on as such.
    pub bad_records: u64,
    /// The records that wait to be read, for each split that can tell.
    pub lag: BTreeMap<String, u64>,
}

/// How much of a bounded input has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// At most `total`.
    pub done: u64,
    /// The size of the whole input.
    pub total: u64,
    /// What both count.
    pub unit: Unit,
}

impl Progress {
    /// From 0 to 1.
    pub fn fraction(&self) -> f64 {
        if self.total == 0 { 1.0 } else { self.done as f64 / self.total as f64 }
    }
}

/// What a [`Progress`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Unit {
    /// Records.
    Records,
    /// Bytes as they are stored, so compressed ones in a compressed file.
    Bytes,
}
