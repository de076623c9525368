//! The folders of a rolling sink that have yet to get their `_SUCCESS`.
//!
//! 1. A folder is expected from when a part is begun in it.
//! 2. When the watermark passes the folder, its open part is ended.
//! 3. A folder that has been passed and has no open part is complete. It is marked after its parts are published, by the
//!    same checkpoint if the job takes any.
//!
//! A late record begins a new part, which ends with all the others at the sink's interval. The folder is then marked again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use dataflow_core::Cause;

pub(super) struct Markers {
    /// Each folder with its end.
    unmarked: BTreeMap<String, i64>,
    /// The folders that were marked last. They show an end that wrongly moves on with each record.
    marked: BTreeMap<String, i64>,
    /// The watermark has passed the folders that end by this time.
    passed: i64,
    /// The earliest end that the watermark has not passed.
    next_end: Option<i64>,
}

impl Default for Markers {
    fn default() -> Self {
        Self { unmarked: BTreeMap::new(), marked: BTreeMap::new(), passed: i64::MIN, next_end: None }
    }
}

impl Markers {
    pub fn unmarked(&self) -> &BTreeMap<String, i64> {
        &self.unmarked
    }

    /// Notes a folder that has records. One with two ends is refused, because it might be marked too early.
    pub fn expect(&mut self, folder: &str, end: i64) -> Result<(), Cause> {
        let known = *self.unmarked.entry(folder.to_owned()).or_insert(*self.marked.get(folder).unwrap_or(&end));
        if known != end {
            let rule = "it must give the end of the record's folder, the same for all its records";
            return Err(format!("`success_at` gave both {known} and {end} for the folder `{folder}`; {rule}").into());
        }
        if end > self.passed {
            self.next_end = Some(self.next_end.map_or(end, |next| next.min(end)));
        }
        Ok(())
    }

    /// Takes a watermark. If that passes any folder, gives the range of the ends that it has just passed.
    pub fn advance(&mut self, watermark: i64) -> Option<RangeInclusive<i64>> {
        // A folder's end is not in it, and no more records come at or before the watermark.
        self.passed = self.passed.max(watermark.saturating_add(1));
        let first = self.next_end.filter(|&end| end <= self.passed)?;
        self.next_end = self.unmarked.values().copied().filter(|&end| end > self.passed).min();
        Some(first..=self.passed)
    }

    pub fn has_passed_any(&self) -> bool {
        self.unmarked.values().any(|&end| end <= self.passed)
    }

    /// Forgets and gives the folders that the watermark has passed, and that are `closed`.
    pub fn take_passed(&mut self, is_closed: impl Fn(&str) -> bool) -> Vec<String> {
        let is_complete = |folder: &String, end: &mut i64| *end <= self.passed && is_closed(folder);
        let complete: BTreeMap<String, i64> = self.unmarked.extract_if(.., is_complete).collect();
        if !complete.is_empty() {
            self.marked.clone_from(&complete);
        }
        complete.into_keys().collect()
    }
}
