//! The timers of `process` and `co_process`: one for each key and time.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::{Hash, Table};
use crate::Subtask;
use crate::error::{Flow, Halt};
use crate::exec::TaskContext;
use crate::glue::Kind;
use crate::time::TIME_IS_UP;

/// One subtask's timers of one kind, event-time or wall.
pub struct Timers<K> {
    /// By time, then in the order in which they were set.
    queue: BTreeMap<(i64, u64), (Hash, K)>,
    /// Finds a timer's place in `queue` from its key and time.
    index: Table<(K, i64), u64>,
    count: u64,
    requests: Requests,
    /// Once the input has ended, the `count` past which timers are taken to be setting one another for ever.
    last_allowed: Option<u64>,
}

/// At the end of the input every timer is due, those set by timers too. This many may be set then, and a hundred more
/// for each that was waiting.
const SET_AT_END: u64 = 1_000_000;

/// What a function has asked for, until it returns: a time, and whether to set or to delete its timer.
#[derive(Default)]
pub struct Requests(RefCell<Vec<(i64, bool)>>);

impl Requests {
    #[inline]
    pub(super) fn push(&self, time: i64, set: bool) {
        self.0.borrow_mut().push((time, set));
    }
}

impl<K> Timers<K> {
    /// No timers yet.
    pub fn new(_: Kind<K>) -> Self {
        Self {
            queue: BTreeMap::new(),
            index: Table::default(),
            count: 0,
            requests: Requests::default(),
            last_allowed: None,
        }
    }

    /// For the function's `ctx`.
    #[inline]
    pub fn requests(&self) -> &Requests {
        &self.requests
    }

    /// For wall timers, asks for a step when the next is due.
    pub fn set_alarm(&self, context: &TaskContext) {
        self.queue.first_key_value().into_iter().for_each(|(&(time, _), _)| context.wake_at(time));
    }
}

impl<K: Eq + Clone> Timers<K> {
    /// Carries out what a function asked for while it ran for `key`.
    #[inline]
    pub fn commit(&mut self, hash: Hash, key: &K) {
        for (time, set) in self.requests.0.get_mut().drain(..) {
            let timer = Hash::of(&(hash.get(), time));
            match (self.index.search(timer, |known, _| known.1 == time && known.0 == *key), set) {
                (None, true) => {
                    self.count += 1;
                    self.index.insert(timer, (key.clone(), time), self.count);
                    self.queue.insert((time, self.count), (hash, key.clone()));
                }
                (Some(slot), false) => {
                    self.queue.remove(&(time, self.index.remove(slot).1));
                }
                _ => {}
            }
        }
    }

    /// Takes the earliest timer, if it is due at `now`.
    #[inline]
    pub fn pop(&mut self, now: i64, subtask: &Subtask) -> Result<Option<(i64, Hash, K)>, Halt> {
        if now >= TIME_IS_UP {
            self.check_end(subtask)?;
        }
        let Some(first) = self.queue.first_entry().filter(|first| first.key().0 <= now) else { return Ok(None) };
        let ((time, number), (hash, key)) = first.remove_entry();
        if let Some(slot) = self.index.search(Hash::of(&(hash.get(), time)), |_, &known| known == number) {
            self.index.remove(slot);
        }
        Ok(Some((time, hash, key)))
    }

    fn check_end(&mut self, subtask: &Subtask) -> Flow {
        if self.count <= *self.last_allowed.get_or_insert(self.count + SET_AT_END + 100 * self.queue.len() as u64) {
            return Ok(());
        }
        Err(subtask.fail(
            "its timers go on setting timers after the end of the input, when every timer is due at once; set the next \
             one only if `ctx.watermark() < i64::MAX`",
        ))
    }
}
