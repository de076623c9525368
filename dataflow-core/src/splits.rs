//! How an `event_time` stage learns of the files and partitions, or *splits*, that its records come from.
//!
//! `event_time` keeps a watermark for each split, and may stand any number of stages after the sources. So the splits
//! travel with the records:
//!
//! 1. A source announces each split with [`SplitEvent::Added`], before its first record.
//! 2. Every batch on the way to `event_time` has records of one split only, and names that split.
//! 3. The source follows the records with events that say when a split has fallen silent or ended.
//! 4. Each task on the way gives the splits of all its input channels numbers of its own, and passes the events on. A
//!    split that reaches a task by two channels thus counts as two, as its records keep their order only within each.
//! 5. `event_time` writes each split's watermark to the split's [`SplitFeedback`]. The source uses that to read next
//!    from the split that is furthest behind.
//!
//! A subtask of `event_time` may see only some of a split's records, but it sees them in their order. So its watermark
//! for the split is never ahead of the split's own, and a record within `max_delay` of its split is never late.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};

use serde::{Deserialize, Serialize};

/// A split, as one task numbers them.
pub type SplitId = u64;

/// Stands for the splits that a task has yet to announce. It ends once the task has announced its first ones.
pub const UNLISTED: SplitId = 0;

/// News of a split.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SplitEvent {
    /// Its records may follow.
    Added(SplitKind),
    /// The source promises that no record at or before this time follows.
    Watermark(i64),
    /// The source has found nothing in it for so many milliseconds.
    Silent(i64),
    /// It has no more records.
    Ended,
}

/// What a split is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SplitKind {
    /// A file or a partition that a source reads.
    Read {
        /// Checkpoints keep its watermark under this name, and observers show it.
        name: Option<Arc<str>>,
        /// Missing in a process other than the source's.
        #[serde(skip)]
        feedback: Option<Arc<SplitFeedback>>,
    },
    /// The splits that a task before this one has yet to announce. They hold the watermark back until then.
    Unlisted,
    /// All that comes through a channel from a stage that makes new records, such as a window. No source reports its
    /// silence.
    Channel,
}

/// What `event_time` tells a source about one of its splits.
#[derive(Debug)]
pub struct SplitFeedback {
    watermark: AtomicI64,
    is_idle: AtomicBool,
}

impl Default for SplitFeedback {
    fn default() -> Self {
        Self { watermark: i64::MIN.into(), is_idle: false.into() }
    }
}

impl SplitFeedback {
    /// The highest watermark that an `event_time` has for the split.
    pub fn watermark(&self) -> i64 {
        self.watermark.load(SeqCst)
    }

    /// Whether the split holds no watermark back, by `#[idle_after]`.
    pub fn is_idle(&self) -> bool {
        self.is_idle.load(SeqCst)
    }

    /// Notes where `event_time` is with the split.
    pub fn report(&self, watermark: i64, is_idle: bool) {
        self.watermark.fetch_max(watermark, SeqCst);
        self.is_idle.store(is_idle, SeqCst);
    }
}

/// What comes with the records of one step, on the way from a source to an `event_time`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SplitUpdate {
    /// The split that the records are from. They may be none, if a filter has dropped them all.
    pub current: Option<SplitId>,
    /// `Added` events come before the records, and all others after them.
    pub events: Vec<(SplitId, SplitEvent)>,
}

impl SplitUpdate {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        self.current.is_none() && self.events.is_empty()
    }
}
