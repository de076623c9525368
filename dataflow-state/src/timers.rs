//! The timers of `process` and `co_process`: one for each key and time.

use std::cell::RefCell;

use dataflow_core::codec::Encoder;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_core::kind::Kind;
use dataflow_core::time::TIME_IS_UP;
use dataflow_core::{Cause, Subtask};

use crate::snapshot::{Checkpointed, Loading, SavedKey};
use crate::table::Table;
use crate::wheel::{TimerEntry, TimerWheel};

/// One subtask's timers of one kind, event-time or wall.
pub struct Timers<K> {
    /// Each timer's key and time, and the number of its reminder.
    live: Live<K>,
    /// A deleted timer's reminder stays until it is due, or until such ones are most of them. Each has its timer's
    /// hash, and the hash of its key in place of the key.
    due: TimerWheel<KeyHash>,
    requests: Requests,
    /// Once the input has ended, the count of reminders past which timers are taken to be setting one another for ever.
    last_allowed: Option<u64>,
}

type Live<K> = Table<(K, i64), u64>;

/// How many reminders of deleted timers are never worth sweeping away.
const FEW: usize = 1024;

/// At the end of the input every timer is due, those set by timers too. This many may be set then, and a hundred more
/// for each that was waiting.
const SET_AT_END: u64 = 1_000_000;

/// What a function has asked for, until it returns: a time, and whether to set or to delete its timer.
#[derive(Default)]
pub struct Requests(RefCell<Vec<(i64, bool)>>);

impl Requests {
    /// Notes a request.
    #[inline]
    pub fn push(&self, time: i64, set: bool) {
        self.0.borrow_mut().push((time, set));
    }
}

impl<K> Timers<K> {
    /// No timers yet.
    pub fn new(_: Kind<K>) -> Self {
        Self { live: Table::default(), due: TimerWheel::default(), requests: Requests::default(), last_allowed: None }
    }

    /// For the function's `ctx`.
    #[inline]
    pub fn requests(&self) -> &Requests {
        &self.requests
    }

    /// Drops those that still wait at the end of the input. A checkpoint would otherwise keep them for a later run.
    pub fn clear(&mut self) {
        (self.live, self.due) = Default::default();
    }

    /// The keys of timers that are soon to be due, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        self.due.ahead_by(|reminder| reminder.key)
    }

    /// When the next timer may be due.
    pub fn next_time(&self) -> Option<i64> {
        self.due.next_time()
    }
}

impl<K: Eq + Clone> Timers<K> {
    /// Carries out what a function asked for while it ran for `key`.
    #[inline]
    pub fn commit(&mut self, hash: KeyHash, key: &K) {
        for (time, set) in self.requests.0.get_mut().drain(..) {
            let timer = KeyHash::of(&(hash.get(), time));
            match (self.live.search(timer, |known, _| known.1 == time && known.0 == *key), set) {
                (None, true) => {
                    self.due.push(time, timer, hash);
                    self.live.insert(timer, (key.clone(), time), self.due.count());
                }
                (Some(row), false) => {
                    self.live.remove(row);
                    if self.due.len() > 4 * self.live.len() + FEW {
                        self.due.retain(|reminder| row_of(&self.live, reminder).is_some());
                    }
                }
                _ => {}
            }
        }
    }

    /// Takes the earliest timer, if it is due at `now`.
    #[inline]
    pub fn pop(&mut self, now: i64, subtask: &Subtask) -> Result<Option<(i64, KeyHash, K)>, Halt> {
        if now >= TIME_IS_UP {
            self.check_end(subtask)?;
        }
        while let Some(reminder) = self.due.pop(now) {
            self.due.ahead().into_iter().for_each(|ahead| self.live.prefetch_to_remove(ahead));
            if let Some(row) = row_of(&self.live, &reminder) {
                let ((key, time), _) = self.live.remove(row);
                return Ok(Some((time, reminder.key, key)));
            }
        }
        Ok(None)
    }

    fn check_end(&mut self, subtask: &Subtask) -> Flow {
        let count = self.due.count();
        if count <= *self.last_allowed.get_or_insert(count + SET_AT_END + 100 * self.live.len() as u64) {
            return Ok(());
        }
        Err(subtask.fail(
            "its timers go on setting timers after the end of the input, when every timer is due at once; set the next \
             one only if `ctx.watermark() < i64::MAX`",
        ))
    }
}

impl<K: SavedKey> Checkpointed for Timers<K> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.live.iter().try_for_each(|((key, time), number)| out.put(&(key, (time, number))))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        let mut timers = Vec::new();
        part.own_keys(|hash, key: K, order: (i64, u64)| timers.push((order, hash, key)))?;
        // Timers of one time fire in the order in which they were set.
        timers.sort_unstable_by_key(|&(order, ..)| order);
        for ((time, _), hash, key) in timers {
            self.requests.push(time, true);
            self.commit(hash, &key);
        }
        Ok(())
    }
}

/// The row of a reminder's timer, unless that has been deleted.
#[inline]
fn row_of<K>(live: &Live<K>, reminder: &TimerEntry<KeyHash>) -> Option<usize> {
    live.search(reminder.hash, |_, &number| number == reminder.number)
}
