//! Session windows: a key's records belong together until there is a gap between them.

use std::borrow::Borrow;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::Flow;
use dataflow_core::key::{Key, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span, Subtask};
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};
use dataflow_state::{Table, TimerWheel};

use super::few::Few;
use super::{KeyedRecord, Late, Retain, Windowed, fire, out_of_range};
use crate::aggregate::{Add, Aggregate, Merge};

/// The settings of `session(gap)`.
#[derive(Clone, Copy)]
pub struct Gap {
    gap: i64,
    lateness: i64,
}

impl Gap {
    /// Checks them.
    pub fn new(gap: Span, lateness: Span) -> Result<Self, String> {
        Ok(Self { gap: gap.positive("the session's gap")?, lateness: lateness.not_negative("the allowed lateness")? })
    }
}

/// One subtask of a session window.
pub struct Sessions<K, A: Aggregate> {
    settings: Gap,
    aggregate: A,
    retain: Retain<A::Acc>,
    subtask: Subtask,
    watermark: i64,
    /// Each key's sessions, in order and apart.
    keys: Table<K, Few<Session<A::Acc>>>,
    due: TimerWheel<K>,
}

struct Session<Acc> {
    start: i64,
    end: i64,
    acc: Acc,
    has_fired: bool,
    /// When it is next looked at, which is no later than [`Session::due`].
    reminder: Option<i64>,
}

impl<Acc> Session<Acc> {
    /// The watermark at which it fires or, after that, is dropped.
    fn due(&self, settings: Gap) -> i64 {
        (self.end - 1).saturating_add(if self.has_fired { settings.lateness } else { 0 })
    }
}

impl<K: Clone + Eq, A: Merge> Sessions<K, A> {
    /// No sessions yet.
    pub fn new(_: Kind<K>, settings: Gap, aggregate: A, retain: Retain<A::Acc>, subtask: Subtask) -> Self {
        Self {
            settings,
            aggregate,
            retain,
            subtask,
            watermark: i64::MIN,
            keys: Table::default(),
            due: TimerWheel::default(),
        }
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Adds a record to the session that it opens, extends or makes of several.
    #[inline(always)]
    pub fn add<'r, const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Late<'r, B>
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        let end = time.checked_add(self.settings.gap).ok_or_else(|| out_of_range(time, &self.subtask))?;
        self.keys.prefetch(carried.ahead);
        let slot = self.keys.slot(carried.hash, selector.view(&record, &carried.key), Few::default);
        let (key, sessions) = self.keys.at(slot);
        let first = sessions.partition_point(|session| session.end < time);
        if sessions.get(first).is_none_or(|session| session.start > end) {
            if (end - 1).saturating_add(self.settings.lateness) <= self.watermark {
                if sessions.is_empty() {
                    self.keys.remove(slot);
                }
                return Ok(Some(record));
            }
            let acc = self.aggregate.start();
            sessions.insert(first, Session { start: time, end, acc, has_fired: false, reminder: None });
        }
        // Sessions are at least a gap long, so a record can bridge no more than two.
        if sessions.get(first + 1).is_some_and(|next| next.start <= end) {
            let next = sessions.remove(first + 1);
            sessions.at(first).end = next.end;
            self.aggregate.merge(&mut sessions.at(first).acc, next.acc, &self.subtask)?;
        }
        let session = sessions.at(first);
        (session.start, session.end) = (session.start.min(time), session.end.max(end));
        self.aggregate.add(&mut session.acc, record, &self.subtask)?;
        session.has_fired = session.end - 1 <= self.watermark;
        let due = session.due(self.settings);
        if session.reminder.is_none_or(|reminder| reminder > due) {
            session.reminder = Some(due);
            self.due.push(due, carried.hash, key.clone());
        }
        if let Some(copy) = self.retain.filter(|_| session.has_fired) {
            fire::<K, A>(key.clone(), (session.start, session.end), copy(&session.acc), &mut emit)?;
        }
        Ok(None)
    }

    /// Fires the sessions that `watermark` has reached, and drops those that can take no more records.
    #[inline]
    pub fn advance(&mut self, watermark: i64, mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow) -> Flow {
        self.watermark = watermark;
        while let Some(reminder) = self.due.pop(watermark) {
            self.due.ahead().into_iter().for_each(|ahead| self.keys.prefetch(ahead));
            let Some(slot) = self.keys.find::<K>(reminder.hash, &reminder.key) else { continue };
            let sessions = self.keys.at(slot).1;
            let has_begun = |session: &&Session<_>| session.start <= reminder.time;
            let is_meant = |session: &Session<_>| session.reminder == Some(reminder.time);
            let Some(index) = sessions.iter_from(0).take_while(has_begun).position(is_meant) else { continue };
            let session = sessions.at(index);
            let bounds = (session.start, session.end);
            if let Some(copy) = self.retain.filter(|_| !session.has_fired && session.end - 1 <= reminder.time) {
                session.has_fired = true;
                fire::<K, A>(reminder.key.clone(), bounds, copy(&session.acc), &mut emit)?;
            }
            let due = session.due(self.settings);
            if due > reminder.time {
                session.reminder = Some(due);
                self.due.push(due, reminder.hash, reminder.key);
                continue;
            }
            let unfired = Some(sessions.remove(index)).filter(|session| !session.has_fired);
            if sessions.is_empty() {
                self.keys.remove(slot);
            }
            unfired.map_or(Ok(()), |session| fire::<K, A>(reminder.key, bounds, session.acc, &mut emit))?;
        }
        Ok(())
    }
}

impl<K: SavedKey, A: Merge<Acc: Data>> Checkpointed for Sessions<K, A> {
    fn settings(&self) -> String {
        let Gap { gap, lateness } = self.settings;
        format!("{} in sessions with a gap of {gap} ms and {lateness} ms of lateness", self.aggregate.settings())
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        let mut sessions = self.keys.iter().flat_map(|(key, sessions)| sessions.iter_from(0).map(move |it| (key, it)));
        sessions.try_for_each(|(key, it)| out.put(&(key, (it.start, it.end, it.has_fired, &it.acc))))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key: K, (start, end, has_fired, acc)| {
            self.aggregate.resume(&acc);
            let mut session = Session { start, end, acc, has_fired, reminder: None };
            let due = session.due(self.settings);
            session.reminder = Some(due);
            let sessions = self.keys.value(hash, &key, Few::default);
            sessions.insert(sessions.partition_point(|earlier| earlier.start < start), session);
            self.due.push(due, hash, key);
        })
    }
}
