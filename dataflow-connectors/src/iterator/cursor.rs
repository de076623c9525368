//! How far an iterator has been read, so that a later run can go on from there.
//!
//! An iterator cannot seek, and its type does not say whether it gives the same items in every run. So:
//!
//! 1. The worker counts the items that it takes, and adds them to a [`SequenceHash`]. A checkpoint saves both.
//! 2. A run that resumes skips as many items, before any source of the job is read. It fails if they do not give the
//!    same fingerprint, if there are fewer, or if they take far longer to come than they did before.
//! 3. Items that cannot be hashed are only counted. The iterator must then promise by its `size_hint` that it has items.
//!    A channel does not, because its items have yet to be sent.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use dataflow_core::connector::RecordHasher;
use dataflow_core::error::permanent;
use dataflow_core::{Cause, Subtask};
use serde::{Deserialize, Serialize};

use super::fingerprint::SequenceHash;
use crate::lock;

/// While it skips, a run waits this many seconds for an item, and [`SLOWER`] times the longest wait of earlier runs.
const PATIENCE_SECS: u64 = 5;
const SLOWER: u64 = 4;

/// Stands for the longest wait in a position that has only a count.
const UNKNOWN_WAIT_SECS: u64 = 15;

/// How far an iterator of `elements` or `generate` has been read.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct IteratorPosition(Saved);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Saved {
    /// As version 0.2 saved it.
    Count(u64),
    Progress(IteratorProgress),
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct IteratorProgress {
    items: u64,
    /// It is `None` if the items were not hashed.
    fingerprint: Option<SequenceHash>,
    longest_wait_secs: u64,
}

/// What a source has been told about checkpoints. It is the same for all its iterators.
pub(super) struct Checks<T> {
    pub hasher: RecordHasher<T>,
    /// Whether the user has promised that the items are the same in every run.
    pub is_waived: bool,
}

impl<T> Default for Checks<T> {
    fn default() -> Self {
        Self { hasher: RecordHasher::default(), is_waived: false }
    }
}

/// The progress of one iterator.
#[derive(Default)]
pub(super) struct Cursor(Mutex<IteratorProgress>);

impl Cursor {
    /// Goes on from the furthest of `positions`. In a cluster, only the process that read the iterator has moved on.
    pub fn resume<'p>(positions: impl Iterator<Item = &'p IteratorPosition>) -> Self {
        let all = positions.map(|position| match &position.0 {
            &Saved::Count(items) => IteratorProgress { items, fingerprint: None, longest_wait_secs: UNKNOWN_WAIT_SECS },
            Saved::Progress(progress) => progress.clone(),
        });
        Self(all.max_by_key(|progress| (progress.items, progress.fingerprint.is_some())).unwrap_or_default().into())
    }

    pub fn position(&self) -> IteratorPosition {
        IteratorPosition(Saved::Progress(lock(&self.0).clone()))
    }

    /// Step 1: gives the function that notes each batch which the worker takes.
    pub fn recorder<'a, T>(&'a self, checks: &'a Checks<T>, subtask: &Subtask) -> impl FnMut(&[T]) + use<'a, T> {
        let mut last_batch = subtask.takes_checkpoints().then(Instant::now);
        move |batch| {
            let Some(last_batch) = &mut last_batch else { return };
            let IteratorProgress { items, fingerprint, longest_wait_secs } = &mut *lock(&self.0);
            *longest_wait_secs = last_batch.elapsed().as_secs().max(*longest_wait_secs);
            *last_batch = Instant::now();
            if let Some((hash, fingerprint)) = checks.hasher.get().zip(fingerprint.as_mut()) {
                while let Some(item) = batch.get((fingerprint.next - *items) as usize) {
                    fingerprint.add(hash(item));
                }
            }
            *items += batch.len() as u64;
        }
    }

    /// Steps 2 and 3: skips the items that earlier runs have read. Gives `false` if the job stopped meanwhile.
    pub fn skip<I: Iterator>(&self, items: &mut I, checks: &Checks<I::Item>, subtask: &Subtask) -> Result<bool, Cause> {
        let (saved, hash) = (lock(&self.0).clone(), checks.hasher.get());
        let promises_items = matches!(items.size_hint(), (1.., _) | (_, Some(0)));
        if subtask.takes_checkpoints() && hash.is_none() && !promises_items && !checks.is_waived {
            return Err(permanent(
                "a checkpointed job must know that this iterator gives the same items in every run, and has no \
                way to compare them: derive `Hash`, `Serialize` or `Debug` for their type, or add `.unchecked()` to \
                the source if you are sure",
            ));
        }
        let expected = saved.fingerprint.as_ref().filter(|_| hash.is_some() && !checks.is_waived);
        let (mut found, skipped) = (SequenceHash::default(), AtomicU64::new(0));
        let mut skip_all = || {
            while let done = skipped.load(Relaxed)
                && done < saved.items
            {
                if subtask.is_stopping() {
                    return Ok(false);
                }
                let index = found.next.min(saved.items - 1);
                let item =
                    items.nth(usize::try_from(index - done)?).ok_or_else(|| refusal(&saved, "there are fewer"))?;
                skipped.store(index + 1, Relaxed);
                if index == found.next {
                    found.add(hash.map_or(0, |hash| hash(&item)));
                }
                let is_last = index + 1 == saved.items;
                if expected.is_some_and(|whole| if is_last { found != *whole } else { !found.may_become(whole) }) {
                    return Err(refusal(&saved, &format!("those up to item {} are not the same", index + 1)));
                }
            }
            Ok(true)
        };
        let is_done = thread::scope(|scope| {
            let (_skipping, until_done) = mpsc::channel();
            if saved.items > 0 {
                let (saved, skipped) = (&saved, &skipped);
                let watch = move || watch(saved, skipped, &until_done, subtask);
                thread::Builder::new().name("dataflow-skip".into()).spawn_scoped(scope, watch)?;
            }
            skip_all()
        })?;
        if is_done {
            lock(&self.0).fingerprint = hash.map(|_| found);
        }
        Ok(is_done)
    }
}

/// Fails the job if the count of `skipped` items stands still, as when the iterator waits on a channel.
fn watch(saved: &IteratorProgress, skipped: &AtomicU64, until_done: &mpsc::Receiver<()>, subtask: &Subtask) {
    let (mut seen, mut silent_secs, mut has_warned) = (0, 0, false);
    while until_done.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
        let now = skipped.load(Relaxed);
        (seen, silent_secs) = (now, if now == seen { silent_secs + 1 } else { 0 });
        let stall = || refusal(saved, &format!("item {} has not come in {silent_secs} s", now + 1));
        // The wait may go on for long, and a job whose worker is inside the iterator cannot return its error.
        if silent_secs >= PATIENCE_SECS && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(target: "dataflow", "{}", stall());
            let _ = writeln!(io::stderr(), "waiting to resume: {}", stall());
        }
        if silent_secs >= PATIENCE_SECS + SLOWER * saved.longest_wait_secs {
            subtask.fail(stall());
            return;
        }
    }
}

fn refusal(saved: &IteratorProgress, difference: &str) -> Cause {
    permanent(format!(
        "an earlier run read {} items of this iterator, and now {difference}; they must be the same on every run, \
         which those of a channel or a `HashSet` are not. If only their type has changed, add `.unchecked()` to the source",
        saved.items
    ))
}
