//! Reading several runs as one, and choosing which to merge.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use dataflow_core::Cause;

use super::run::{Estimate, Run, RunWriter, take_entry};
use super::{Entry, HashRange, SameKey, View, WorkingFolder};

/// How much of each run is read at a time.
const READ_BYTES: u64 = 64 << 10;

/// More would mean fewer merges. But the folder has the runs from before a merge and from after it, and should stay within
/// 2.5 times the state.
const MOST_STALE_PERCENT: u64 = 46;

/// The newest entry of each key in some runs, in the order of the hashes.
pub(crate) struct Scan {
    /// The newest run first.
    cursors: Vec<Cursor>,
    same_key: SameKey,
}

struct Cursor {
    view: View,
    unread_blocks: Range<usize>,
    buffer: Vec<u8>,
    /// How many bytes of the buffer have been given out.
    taken: usize,
    /// The last hash in the buffer. It has whole blocks, so it has every entry up to that hash.
    last: u32,
}

impl Cursor {
    /// Reads on if the buffer is used up, and says whether any entries are left.
    fn fill(&mut self) -> Result<bool, Cause> {
        while self.taken == self.buffer.len() && !self.unread_blocks.is_empty() {
            let (run, Range { start, end }) = (&self.view.run, self.unread_blocks.clone());
            let until = (start + 1..end).find(|&block| run.offset(block) - run.offset(start) >= READ_BYTES);
            self.unread_blocks.start = until.unwrap_or(end);
            run.read(start..self.unread_blocks.start, &mut self.buffer)?;
            let mut bytes = &self.buffer[..];
            while let Some(entry) = take_entry(&mut bytes) {
                self.last = entry.hash;
            }
            self.buffer.truncate(self.buffer.len() - bytes.len());
            self.taken = 0;
        }
        Ok(self.taken < self.buffer.len())
    }
}

impl Scan {
    /// Reads what `views` have within `hashes`. The oldest view is the first.
    pub fn new(views: &[View], hashes: HashRange, same_key: SameKey) -> Self {
        let cursors = views.iter().rev().filter_map(|view| view.within(hashes)).map(|view| {
            let unread_blocks = view.run.block_with(view.hashes.first)..view.run.block_with(view.hashes.last) + 1;
            Cursor { view, unread_blocks, buffer: Vec::new(), taken: 0, last: 0 }
        });
        Self { cursors: cursors.collect(), same_key }
    }

    /// The next entries that are not tombstones. There may be none, and yet more to come.
    pub fn next_live(&mut self) -> Result<Option<Vec<Entry<'_>>>, Cause> {
        let mut entries = self.next_entries()?;
        if let Some(entries) = &mut entries {
            entries.retain(|entry| !entry.is_tombstone);
        }
        Ok(entries)
    }

    fn next_entries(&mut self) -> Result<Option<Vec<Entry<'_>>>, Cause> {
        let mut until: Option<u32> = None;
        for cursor in &mut self.cursors {
            if cursor.fill()? {
                until = Some(until.map_or(cursor.last, |until| until.min(cursor.last)));
            }
        }
        let Some(until) = until else { return Ok(None) };
        let mut entries = Vec::new();
        for Cursor { view, buffer, taken, .. } in &mut self.cursors {
            let buffer: &[u8] = buffer;
            let mut bytes = &buffer[*taken..];
            while let Some(entry) = take_entry(&mut bytes).filter(|entry| entry.hash <= until) {
                *taken = buffer.len() - bytes.len();
                if view.hashes.contains(entry.hash) {
                    entries.push(entry);
                }
            }
        }
        // A stable sort merges the stretches that are in order, and leaves the newest of equal hashes first.
        entries.sort_by_key(|entry| entry.hash);
        keep_newest(&mut entries, self.same_key)?;
        Ok(Some(entries))
    }
}

/// Keeps the first entry of each key, of `entries` that are sorted by hash.
pub(super) fn keep_newest(entries: &mut Vec<Entry<'_>>, same_key: SameKey) -> Result<(), Cause> {
    let mut kept = 0;
    'entries: for index in 0..entries.len() {
        let entry = entries[index];
        for newer in entries[..kept].iter().rev().take_while(|newer| newer.hash == entry.hash) {
            if same_key(newer.pairs, entry.pairs)? {
                continue 'entries;
            }
        }
        entries[kept] = entry;
        kept += 1;
    }
    entries.truncate(kept);
    Ok(())
}

/// Which neighbours of a tree's oldest `views` are worth merging, if the tree has so many `keys`.
///
/// All are merged once they are [too stale](is_too_stale). Otherwise `fan_in` runs of about one size are, so an entry is
/// rewritten once each time that the run around it grows by that factor.
pub(super) fn choose(views: &[View], keys: u64, fan_in: usize) -> Option<Range<usize>> {
    if views.len() > 1 && is_too_stale(views, keys) {
        return Some(0..views.len());
    }
    let (mut end, mut largest) = (views.len(), 0);
    for (index, view) in views.iter().enumerate().rev() {
        if view.bytes() > 2 * largest {
            if end - index > fan_in {
                return Some(index + 1..end);
            }
            end = index + 1;
        }
        largest = largest.max(view.bytes());
    }
    (end >= fan_in).then_some(0..end)
}

/// Whether old versions and tombstones are too many, or too large, beside the entries that count.
fn is_too_stale(views: &[View], keys: u64) -> bool {
    let (entries, bytes): (u64, u64) = (views.iter().map(View::entries).sum(), views.iter().map(View::bytes).sum());
    let stale_entries = entries.saturating_sub(keys);
    // An old version is taken to be as large as the newer entries, which hide it.
    let (mut left, mut stale_bytes) = (stale_entries, 0);
    for view in views.iter().rev() {
        let hiding = left.min(view.entries());
        (left, stale_bytes) = (left - hiding, stale_bytes + view.bytes() / view.entries().max(1) * hiding);
    }
    let is_over = |stale: u64, all: u64| 100 * stale > MOST_STALE_PERCENT * (all - stale);
    is_over(stale_entries, entries) || is_over(stale_bytes, bytes)
}

/// A merge that is still to be done.
pub(super) struct Merge {
    pub views: Vec<View>,
    /// With no older run, a tombstone has nothing left to hide.
    pub has_oldest: bool,
    /// No more keys than these have a value in the `views`, if they include the oldest.
    pub most_keys: u64,
    pub filter_bits: usize,
    pub same_key: SameKey,
}

impl Merge {
    pub fn run(self, folder: Arc<WorkingFolder>, is_cancelled: &AtomicBool) -> Result<Run, Cause> {
        let Self { views, has_oldest, most_keys, filter_bits, same_key } = self;
        let hashes = views.iter().map(|view| view.hashes).reduce(HashRange::hull).unwrap_or(HashRange::ALL);
        let (all, bytes): (u64, u64) = (views.iter().map(View::entries).sum(), views.iter().map(View::bytes).sum());
        let entries = if has_oldest { all.min(most_keys) } else { all };
        let bytes = bytes / all.max(1) * entries;
        let mut writer = RunWriter::new(folder, Estimate { hashes, entries, bytes, filter_bits })?;
        let mut scan = Scan::new(&views, hashes, same_key);
        while let Some(entries) = if has_oldest { scan.next_live()? } else { scan.next_entries()? } {
            if is_cancelled.load(Relaxed) {
                return Err("the merge was cancelled".into());
            }
            writer.add(&entries)?;
        }
        writer.finish()
    }
}
