//! The files or partitions of one source subtask, as its task and the `event_time` after it both see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::TIME_IS_UP;

#[derive(Default)]
pub(crate) struct Splits {
    /// Those that have not ended, by number.
    pub live: BTreeMap<usize, Split>,
    /// How many have been found, or `None` before the reader is first asked.
    pub found: Option<usize>,
    /// Whether the reader may find more.
    pub expects_more: bool,
    /// The one whose records are passing.
    pub current: usize,
    batches: u64,
}

pub(crate) struct Split {
    /// For observers and checkpoints.
    pub name: Option<Arc<str>>,
    /// As `event_time` last left it.
    pub watermark: i64,
    /// What the source itself has promised.
    pub declared: i64,
    /// The wall times of the first and the latest of the polls in a row that found nothing. Only these count as
    /// silence: time spent in slow code downstream does not.
    pub silence: Option<(i64, i64)>,
    /// When it was last read, so that equals take turns.
    last_batch: u64,
}

impl Splits {
    /// Notes how many splits the reader has, and says whether that is news.
    pub fn discover(&mut self, found: usize, name: impl Fn(usize) -> Option<String>) -> bool {
        let known = self.found.replace(found);
        for number in known.unwrap_or(0)..found {
            let name = name(number).map(Arc::from);
            self.live
                .insert(number, Split { name, watermark: i64::MIN, declared: i64::MIN, silence: None, last_batch: 0 });
        }
        known != Some(found)
    }

    pub fn all_ended(&self) -> bool {
        self.live.is_empty()
    }

    /// The splits to try, the one furthest behind first. A paused reader still listens to its silent ones.
    pub fn polling_order(&self, paused: bool) -> Vec<usize> {
        let mut order: Vec<_> = self.live.iter().filter(|(_, split)| !paused || split.silence.is_some()).collect();
        order.sort_unstable_by_key(|&(&number, split)| (split.watermark, split.last_batch, number));
        order.into_iter().map(|(&number, _)| number).collect()
    }

    /// Notes a poll that found nothing, and says whether it is the first in a row.
    pub fn note_silence(&mut self, split: usize, now: i64) -> bool {
        let Some(Split { silence, .. }) = self.live.get_mut(&split) else { return false };
        let since = silence.map(|(since, _)| since);
        *silence = Some((since.unwrap_or(now), now));
        since.is_none()
    }

    /// Notes a poll that found records on their way, which is not silence.
    pub fn note_pending(&mut self, split: usize) {
        self.live.entry(split).and_modify(|split| split.silence = None);
    }

    pub fn begin_batch(&mut self, split: usize) {
        self.current = split;
        self.batches += 1;
        if let Some(split) = self.live.get_mut(&split) {
            (split.silence, split.last_batch) = (None, self.batches);
        }
    }

    /// Notes what the source said with the batch that has just passed.
    pub fn end_batch(&mut self, ended: bool, declared: Option<i64>) {
        if ended {
            self.live.remove(&self.current);
        } else if let (Some(split), Some(declared)) = (self.live.get_mut(&self.current), declared) {
            split.declared = declared.min(TIME_IS_UP).max(split.declared);
        }
    }

    /// The lowest watermark of the splits that have records to read.
    pub fn position(&self) -> Option<i64> {
        self.live.values().filter(|split| split.silence.is_none()).map(|split| split.watermark).min()
    }
}
