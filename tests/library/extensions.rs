//! Operators, an aggregate, window assigners and triggers, written as a user's own crate would.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use dataflow::Cause;
use dataflow::operator::{
    Action, Aggregate, Checkpointed, Context, Data, Either, Key, KeyedState, Operator, Record, Stores, TimeRange,
    Timer, Trigger, TriggerContext, WindowAssigner,
};

/// Gives each key's records in the order of their times.
pub struct Sorted<K, T>(KeyedState<K, BTreeMap<i64, Vec<T>>>);

/// Makes a [`Sorted`].
pub fn sorted_by_time<K, T>() -> Sorted<K, T> {
    Sorted(KeyedState::new())
}

impl<K: Key, T> Operator<K, T> for Sorted<K, T> {
    type Out = T;

    fn on_record(&mut self, record: impl Record<K, T>, ctx: &mut impl Context<K, T>) -> Result<(), Cause> {
        ctx.set_timer(record.key(), record.time());
        let waiting = self.0.get_or_insert_with(record.key(), BTreeMap::new);
        waiting.entry(record.time()).or_default().push(record.into_value());
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer<K>, ctx: &mut impl Context<K, T>) -> Result<(), Cause> {
        let waiting = self.0.get_mut(timer.key()).ok_or("a timer has no key")?;
        let due = waiting.remove(&timer.time()).ok_or("a timer has no records")?;
        if waiting.is_empty() {
            self.0.remove(timer.key());
        }
        due.into_iter().try_for_each(|record| ctx.emit(record))
    }

    fn is_late(&mut self, record: &impl Record<K, T>, watermark: i64) -> bool {
        record.time() <= watermark
    }

    fn keys(&self) -> usize {
        self.0.len()
    }
}

impl<K: Key + Data, T: Data> Checkpointed for Sorted<K, T> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add("waiting", &mut self.0)
    }
}

/// Pairs each key's n-th left record with its n-th right one. At the end it gives those that have no partner.
pub struct Zip<K, L, R> {
    left: KeyedState<K, VecDeque<L>>,
    right: KeyedState<K, VecDeque<R>>,
}

/// Makes a [`Zip`].
pub fn zip<K, L, R>() -> Zip<K, L, R> {
    Zip { left: KeyedState::new(), right: KeyedState::new() }
}

impl<K: Key, L, R> Operator<K, Either<L, R>> for Zip<K, L, R> {
    type Out = (Option<L>, Option<R>);

    fn on_record(
        &mut self,
        record: impl Record<K, Either<L, R>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let left = self.left.get_or_insert_with(record.key(), VecDeque::new);
        let right = self.right.get_or_insert_with(record.key(), VecDeque::new);
        match record.into_value() {
            Either::Left(record) => left.push_back(record),
            Either::Right(record) => right.push_back(record),
        }
        if left.is_empty() || right.is_empty() { Ok(()) } else { ctx.emit((left.pop_front(), right.pop_front())) }
    }

    fn on_end(&mut self, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        self.left.drain().flat_map(|(_, all)| all).try_for_each(|left| ctx.emit((Some(left), None)))?;
        self.right.drain().flat_map(|(_, all)| all).try_for_each(|right| ctx.emit((None, Some(right))))
    }
}

impl<K: Key + Data, L: Data, R: Data> Checkpointed for Zip<K, L, R> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add("left", &mut self.left)?;
        stores.add("right", &mut self.right)
    }
}

/// Counts the different values that a function finds in the records.
pub struct Distinct<T>(pub fn(&T) -> i64);

impl<T> Aggregate<T> for Distinct<T> {
    type Acc = BTreeSet<i64>;
    type Value = usize;

    fn start(&self) -> Self::Acc {
        BTreeSet::new()
    }

    fn add(&self, values: &mut Self::Acc, record: T) -> Result<(), Cause> {
        values.insert(self.0(&record));
        Ok(())
    }

    fn merge(&self, values: &mut Self::Acc, later: Self::Acc) -> Result<(), Cause> {
        values.extend(later);
        Ok(())
    }

    fn finish(&self, values: Self::Acc) -> Result<usize, Cause> {
        Ok(values.len())
    }
}

/// Windows that start together and grow by `step` up to `size`, like `CUMULATE` in SQL.
pub struct Growing {
    /// The length of the longest.
    pub size: i64,
    /// The length of the shortest.
    pub step: i64,
}

impl<T> WindowAssigner<T> for Growing {
    fn assign(&self, _: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        let start = time - time.rem_euclid(self.size);
        let all = (1..=self.size / self.step).map(|steps| TimeRange::new(start, start + steps * self.step));
        windows.extend(all.filter(|window| window.contains(time)));
        Ok(())
    }

    fn settings(&self) -> String {
        format!("that grow by {} ms to {} ms", self.step, self.size)
    }
}

/// Windows from each square number to the next. A time before 0 is in none.
pub struct Squares;

impl<T> WindowAssigner<T> for Squares {
    const DISJOINT: bool = true;

    fn assign(&self, _: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        windows.extend(time.checked_isqrt().map(|root| TimeRange::new(root * root, (root + 1) * (root + 1))));
        Ok(())
    }
}

/// Also fires a window early, at each multiple of so many milliseconds after its start.
pub struct Early(pub i64);

impl Early {
    fn set_next(&self, time: i64, ctx: &mut TriggerContext) {
        let next = time + self.0 - (time - ctx.window().start).rem_euclid(self.0);
        if next < ctx.window().end - 1 && ctx.timer().is_none_or(|timer| next < timer) {
            ctx.set_timer(next);
        }
    }
}

impl<T> Trigger<T> for Early {
    type State = ();

    fn on_record(&self, _: &T, (): &mut (), ctx: &mut TriggerContext) -> Action {
        self.set_next(ctx.time(), ctx);
        Action::Continue
    }

    fn on_timer(&self, (): &mut (), ctx: &mut TriggerContext) -> Action {
        self.set_next(ctx.time(), ctx);
        Action::Fire
    }
}

/// Fires and empties a window once the weights that a function finds in its records reach a limit.
pub struct Full<T>(pub i64, pub fn(&T) -> i64);

impl<T> Trigger<T> for Full<T> {
    type State = i64;

    fn on_record(&self, record: &T, weight: &mut i64, _: &mut TriggerContext) -> Action {
        *weight += self.1(record);
        if *weight >= self.0 { Action::FireAndPurge } else { Action::Continue }
    }

    fn merge(&self, weight: &mut i64, later: i64) {
        *weight += later;
    }
}
