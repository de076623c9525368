//! Session windows: a key's records belong together until there is a gap between them.

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::key::KeyHash;
use dataflow_core::{Cause, Lend, Span};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables, keys_collide};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, Row, TimeRange, TimerEntry, TimerId, TimerWheel};

use super::assigner::Lateness;
use super::firing::{Firing, WindowState, Windowed};
use super::trigger::{Action, Trigger, TriggerContext, TriggerState};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Operator, Record, out_of_range};
use crate::time_map::TimeMap;

/// Checks the setting of `session(gap)`.
pub fn session_gap(gap: Span) -> Result<i64, String> {
    gap.positive("the session's gap")
}

/// One subtask of a session window.
pub struct SessionWindows<K, B, A: Aggregator, T, S> {
    gap: i64,
    lateness: Lateness,
    firing: Firing<K, B, A, T, S>,
    /// Each key's sessions by their starts. They never touch, and they only grow.
    keys: KeyedState<K, Sessions<A::Acc, S>>,
    /// A timer for each session, with its key and a time in it.
    timers: TimerWheel<(K, i64)>,
}

type Sessions<Acc, S> = TimeMap<Session<WindowState<Acc, S>>>;

struct Session<State> {
    end: i64,
    has_ended: bool,
    /// It is due no later than [`due`]. Setting it again when it fires costs less than moving it for every record.
    timer: TimerId,
    state: State,
}

/// The watermark at which a session ends or, after that, is dropped.
#[inline]
fn due(end: i64, has_ended: bool, lateness: Lateness) -> i64 {
    (end - 1).saturating_add(if has_ended { lateness.0 } else { 0 })
}

impl<K: Key, B: Lend, A: Add<B> + Merge, T: for<'r> Trigger<B::Record<'r>, State = S>, S: TriggerState>
    SessionWindows<K, B, A, T, S>
{
    /// No sessions yet.
    pub fn new(firing: Firing<K, B, A, T, S>, gap: i64, lateness: Lateness) -> Self {
        Self { gap, lateness, firing, keys: KeyedState::new(), timers: TimerWheel::default() }
    }

    /// Sees to it that one session starts at or before the window of a record, and takes in any other that the window
    /// touches. Sessions are at least a gap long, so the window touches at most one on each side.
    fn make_room(
        &mut self,
        row: Row,
        hash: KeyHash,
        window: TimeRange,
        ctx: &impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let (key, sessions) = self.keys.at(row);
        let has_later = sessions.last_until(window.end).is_some_and(|(start, _)| start > window.start);
        let later = if has_later { sessions.remove_last_until(window.end) } else { None };
        match (sessions.last_until(window.start).filter(|(_, earlier)| earlier.end >= window.start), later) {
            (Some((start, earlier)), Some(later)) => {
                self.timers.cancel(later.timer);
                earlier.end = later.end;
                self.firing.merge(
                    (key, &mut earlier.state),
                    TimeRange::new(start, later.end),
                    later.state,
                    ctx.subtask(),
                )?;
            }
            (Some(_), None) => {}
            (None, Some(later)) => sessions.insert(window.start, later),
            (None, None) => {
                let has_ended = window.end - 1 <= ctx.watermark();
                let timer =
                    self.timers.set(due(window.end, has_ended, self.lateness), hash, (key.clone(), window.start));
                sessions
                    .insert(window.start, Session { end: window.end, has_ended, timer, state: self.firing.start() });
            }
        }
        Ok(())
    }

    /// Does what the trigger has said of the session at `time` in `row`.
    #[inline(always)]
    fn act(
        &mut self,
        row: Row,
        time: i64,
        action: Action,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        if action == Action::Continue {
            return Ok(());
        }
        let (key, sessions) = self.keys.at(row);
        let (start, session) = sessions.last_until(time).expect(HOLDS_TIME);
        let window = TimeRange::new(start, session.end);
        if !action.purges() {
            return self.firing.fire((key, &mut session.state), window, ctx);
        }
        self.timers.cancel(session.timer);
        let key = key.clone();
        self.close(row, key, window, action, ctx)
    }

    /// Drops a session that has no timer any more.
    #[inline]
    fn close(
        &mut self,
        row: Row,
        key: K,
        window: TimeRange,
        action: Action,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let sessions = self.keys.at(row).1;
        let session = sessions.remove_last_until(window.start).expect(HOLDS_TIME);
        if sessions.is_empty() {
            self.keys.remove_row(row);
        }
        self.firing.close((key, session.state), window, action, ctx)
    }

    /// Fires a timer of the trigger.
    fn on_trigger_timer(
        &mut self,
        TimerEntry { time, hash, payload: (key, window), .. }: TimerEntry<(K, TimeRange)>,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let Some(row) = self.keys.find(HashedKey(&key, hash, None)) else { return Ok(()) };
        let Some((start, session)) = self.keys.at(row).1.last_until(window.start) else { return Ok(()) };
        if !session.state.has_timer_at(time) {
            return Ok(());
        }
        let at = TriggerContext::new(TimeRange::new(start, session.end), session.has_ended, Some(time));
        let action = self.firing.on_timer((&key, &mut session.state), at)?;
        self.act(row, start, action, ctx)
    }

    /// Ends a session, drops it, or sets its timer again if it has grown.
    #[inline]
    fn on_session_timer(
        &mut self,
        timer: TimerEntry<(K, i64)>,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let Some(row) = self.keys.find(HashedKey(&timer.payload.0, timer.hash, self.timers.ahead())) else {
            return Ok(());
        };
        let (sessions, within) = (self.keys.at(row).1, timer.payload.1);
        let own = sessions.last_until(within).filter(|(_, it)| within < it.end && !timer.is_replaced_by(it.timer));
        let Some((start, session)) = own else { return Ok(()) };
        let TimerEntry { time, hash, payload: (key, _), .. } = timer;
        let (window, mut action) = (TimeRange::new(start, session.end), Action::Continue);
        if !session.has_ended && session.end - 1 <= time {
            session.has_ended = true;
            action = self.firing.on_end((&key, &mut session.state), window)?;
        }
        let due = due(session.end, session.has_ended, self.lateness);
        if due <= time || action.purges() {
            return self.close(row, key, window, action, ctx);
        }
        if action.fires() {
            self.firing.fire((&key, &mut session.state), window, ctx)?;
        }
        session.timer = self.timers.set(due, hash, (key, start));
        Ok(())
    }
}

const HOLDS_TIME: &str = "a session holds this time";

impl<'r, K: Key, B: Lend, A: Add<B> + Merge, T: for<'any> Trigger<B::Record<'any>, State = S>, S: TriggerState>
    Operator<K, B::Record<'r>> for SessionWindows<K, B, A, T, S>
{
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (time, hash) = (record.time(), record.key().key_hash());
        let end = time.checked_add(self.gap).ok_or_else(|| out_of_range(time))?;
        let (row, _, sessions) = self.keys.entry(record.key(), TimeMap::default);
        if !sessions.last_until(end).is_some_and(|(start, session)| start <= time && time <= session.end) {
            self.make_room(row, hash, TimeRange::new(time, end), ctx)?;
        }
        let (key, sessions) = self.keys.at(row);
        let (start, session) = sessions.last_until(time).expect(HOLDS_TIME);
        session.end = session.end.max(end);
        if session.has_ended && session.end - 1 > ctx.watermark() {
            self.timers.cancel(session.timer);
            (session.has_ended, session.timer) = (false, self.timers.set(session.end - 1, hash, (key.clone(), start)));
        }
        let at = TriggerContext::new(TimeRange::new(start, session.end), session.has_ended, Some(time));
        let action = self.firing.on_record((key, &mut session.state), record.into_value(), at, ctx.subtask())?;
        self.act(row, start, action, ctx)
    }

    /// Fires the sessions' timers and the trigger's in the order of their times. The trigger's come first in a tie.
    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        loop {
            let of_trigger = self.firing.next_timer().filter(|&next| next <= watermark);
            let before_that = of_trigger.map_or(Some(watermark), |next| next.checked_sub(1));
            if let Some(timer) = before_that.and_then(|now| self.timers.pop(now)) {
                self.on_session_timer(timer, ctx)?;
            } else if let Some(now) = of_trigger {
                self.firing.pop_timer(now).map_or(Ok(()), |timer| self.on_trigger_timer(timer, ctx))?;
            } else {
                return Ok(());
            }
        }
    }

    /// A record is late if a session of its own would be gone already, and it touches no other.
    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        let time = record.time();
        time <= watermark
            && time.checked_add(self.gap).is_some_and(|end| {
                self.lateness.is_gone(end, watermark)
                    && self
                        .keys
                        .get_mut(record.key())
                        .and_then(|it| it.last_until(end))
                        .is_none_or(|(_, last)| last.end < time)
            })
    }

    fn keys(&self) -> usize {
        self.keys.len()
    }
}

impl<K, B, A: Aggregator, T, S> Checkpointed for SessionWindows<K, B, A, T, S>
where
    Self: KeyedStore,
{
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

/// Saves a pair for each of a key's sessions.
struct BySession;

impl<K: Key + Data, State: Data> RowFormat<K, TimeMap<Session<State>>> for BySession {
    type Saved = (i64, i64, bool, State);

    fn put(key: &K, sessions: &TimeMap<Session<State>>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        sessions
            .try_for_all(|start, session| out.put_pair(key, &(start, session.end, session.has_ended, &session.state)))
    }

    fn take(
        sessions: Option<TimeMap<Session<State>>>,
        (start, end, has_ended, state): Self::Saved,
    ) -> TimeMap<Session<State>> {
        let mut sessions = sessions.unwrap_or_default();
        sessions.insert(start, Session { end, has_ended, timer: TimerId::UNKNOWN, state });
        sessions
    }
}

impl<K: Key + Data, B, A: Aggregator<Acc: Data>, T, S: TriggerState + Data> KeyedStore
    for SessionWindows<K, B, A, T, S>
{
    type Key = K;
    /// A session's start and end, whether it has ended, and its state.
    type Saved = (i64, i64, bool, WindowState<A::Acc, S>);

    fn settings(&self) -> String {
        self.firing
            .settings(&format!(" in sessions with a gap of {} ms and {} ms of lateness", self.gap, self.lateness.0))
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(BySession, TimeRange::ALL, &mut self.keys)?;
        tables.add_timers(&mut self.timers)?;
        self.firing.list_timers(tables)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (start, end, has_ended, mut state)| {
            self.firing.resume(&key, TimeRange::new(start, end), &mut state);
            let sessions = self.keys.get_or_insert_with(HashedKey(&key, hash, None), TimeMap::default);
            if sessions.last_until(end).is_some_and(|(_, other)| other.end >= start) {
                return Err(keys_collide());
            }
            let timer = self.timers.set(due(end, has_ended, self.lateness), hash, (key, start));
            sessions.insert(start, Session { end, has_ended, timer, state });
            Ok(())
        })
    }
}
