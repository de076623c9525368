//! Pauses a timed reader that is far ahead of the others, whose records would only pile up in open windows.
//!
//! "Far" is counted in batches, since nothing says how much time is a lot. A reader that has yet to begin is the furthest
//! behind. A reader holds no other back while it has nothing to read, or waits for a `#[first]` input. The reader that is
//! furthest behind is never paused, so this cannot deadlock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use super::{Notifier, SourceGates};
use crate::plan::{ExecutionGraph, Member, Plan};

/// How many batches a reader may be past the watermark of the slowest.
const LEAD: usize = 16;
/// The same for a slowest reader in another process, of whose watermark news comes only every few milliseconds.
const REMOTE_LEAD: usize = 512;
const NOBODY: usize = usize::MAX;

pub(crate) struct Alignment {
    readers: Vec<Reader>,
    notifier: Arc<Notifier>,
}

/// One subtask of a source that feeds an `event_time`.
struct Reader {
    source: usize,
    subtask: usize,
    worker: usize,
    process: usize,
    /// The watermarks of one group's readers meet.
    group: usize,
    /// Whether its source begins only after a `#[first]` input.
    comes_second: bool,
    /// Its watermark, or `i64::MAX` while it has nothing to read.
    position: AtomicI64,
    /// While it is paused, the reader that it waits for, and the position which that must reach.
    waits_for: AtomicUsize,
    waits_until: AtomicI64,
}

impl Alignment {
    pub fn new(plan: &Plan, graph: &ExecutionGraph, member: Member, notifier: Arc<Notifier>) -> Self {
        let (groups, mut readers) = (plan.watermark_groups(), Vec::new());
        for (source, chain) in graph.chains.iter().enumerate().filter(|(_, it)| it.is_source && it.tracks_splits) {
            let mut firsts = plan.spec().chains.iter().filter_map(|chain| chain.first);
            let comes_second = firsts.any(|(_, held)| held.contains(&source));
            readers.extend((0..chain.parallelism).map(|subtask| Reader {
                source,
                subtask,
                worker: chain.first_worker + subtask,
                process: member.process_of(subtask),
                group: groups[source],
                comes_second,
                position: i64::MIN.into(),
                waits_for: NOBODY.into(),
                waits_until: i64::MIN.into(),
            }));
        }
        Self { readers, notifier }
    }

    fn readers_in(&self, process: usize) -> impl Iterator<Item = usize> {
        (0..self.readers.len()).filter(move |&index| self.readers[index].process == process)
    }

    /// The positions of the readers in one process of a cluster.
    pub fn positions_in(&self, process: usize) -> Vec<i64> {
        self.readers_in(process).map(|index| self.readers[index].position.load(SeqCst)).collect()
    }

    /// Takes in the [`positions_in`](Self::positions_in) another process.
    pub fn merge(&self, process: usize, positions: &[i64]) {
        self.readers_in(process).zip(positions).for_each(|(index, &position)| _ = self.set_position(index, position));
    }

    /// Wakes the readers that were waiting for this, and says whether the position has changed.
    fn set_position(&self, index: usize, position: i64) -> bool {
        let before = self.readers[index].position.swap(position, SeqCst);
        if before < position {
            let is_freed = |it: &&Reader| it.waits_for.load(SeqCst) == index && it.waits_until.load(SeqCst) <= position;
            self.readers.iter().filter(is_freed).for_each(|reader| self.notifier.workers[reader.worker].unpark());
        }
        before != position
    }

    /// The part of one source subtask, if its source feeds an `event_time`.
    pub fn reader(&self, source: usize, subtask: usize) -> Option<AlignedReader<'_>> {
        let index = self.readers.iter().position(|reader| (reader.source, reader.subtask) == (source, subtask))?;
        Some(AlignedReader { alignment: self, index, trail: VecDeque::new() })
    }
}

pub(crate) struct AlignedReader<'a> {
    alignment: &'a Alignment,
    index: usize,
    /// Its position after each of its latest batches, oldest first.
    trail: VecDeque<i64>,
}

impl AlignedReader<'_> {
    pub fn must_pause(&self, gates: &SourceGates) -> bool {
        if self.trail.len() < LEAD {
            return false;
        }
        let readers = &self.alignment.readers;
        let own = &readers[self.index];
        // The position that `other` must have for this reader to go on.
        let required_of = |other: &Reader| {
            let lead = if other.process == own.process { LEAD } else { REMOTE_LEAD };
            let then = self.trail.len().checked_sub(lead).map_or(i64::MIN, |at| self.trail[at]);
            then.min(own.position.load(SeqCst))
        };
        // The gates are asked, since a reader's own word that it is held would outlast the hold until its next turn.
        let is_behind = |other: &Reader| {
            other.group == own.group
                && other.position.load(SeqCst) < required_of(other)
                && !(other.comes_second && gates.is_held(other.source))
        };
        if readers.get(own.waits_for.load(SeqCst)).is_some_and(is_behind) {
            return true;
        }
        loop {
            let behind = readers.iter().enumerate().filter(|(_, other)| is_behind(other));
            let Some((index, slowest)) = behind.min_by_key(|(_, other)| other.position.load(SeqCst)) else {
                own.waits_for.store(NOBODY, SeqCst);
                return false;
            };
            // Set before looking again, so that the other reader sees it if it moves after that look.
            own.waits_until.store(required_of(slowest), SeqCst);
            own.waits_for.store(index, SeqCst);
            if is_behind(slowest) {
                return true;
            }
        }
    }

    /// Tells the other readers where this one is, or that it has nothing to read.
    pub fn report(&mut self, position: Option<i64>, has_read: bool) {
        if let Some(position) = position.filter(|_| has_read) {
            self.trail.push_back(position);
            self.trail.drain(..self.trail.len().saturating_sub(REMOTE_LEAD));
        }
        if self.alignment.set_position(self.index, position.unwrap_or(i64::MAX)) {
            self.alignment.notifier.share_status();
        }
    }
}
