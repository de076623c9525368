//! Windows of so many records. At the end of the input, one that has had records since it last fired fires once more.

use std::borrow::Borrow;
use std::collections::VecDeque;

use dataflow_core::batch::Duplicate;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::Flow;
use dataflow_core::key::{Key, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::Table;
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};

use super::KeyedRecord;
use crate::aggregate::{Add, Aggregate};

/// Checks the setting of `tumbling_count(size)`.
pub fn tumbling_count(size: usize) -> Result<usize, String> {
    at_least_one(size, "size")
}

/// Checks the settings of `sliding_count(size, slide)`.
pub fn sliding_count(size: usize, slide: usize) -> Result<(usize, usize), String> {
    Ok((at_least_one(size, "size")?, at_least_one(slide, "slide")?))
}

fn at_least_one(records: usize, what: &str) -> Result<usize, String> {
    if records > 0 { Ok(records) } else { Err(format!("the window's {what} is 0, and must be at least 1 record")) }
}

/// One subtask of `tumbling_count(size)`.
pub struct TumblingCount<K, A: Aggregate> {
    size: usize,
    aggregate: A,
    subtask: Subtask,
    /// A key whose window has fired stays, as its next record would only bring it back, until most keys are such.
    keys: Table<K, Option<(usize, A::Acc)>>,
    /// How many of them have no window.
    resting: usize,
}

impl<K: Clone, A: Aggregate> TumblingCount<K, A> {
    /// No windows yet.
    pub fn new(_: Kind<K>, size: usize, aggregate: A, subtask: Subtask) -> Self {
        Self { size, aggregate, subtask, keys: Table::default(), resting: 0 }
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.len() - self.resting
    }

    /// Adds a record, and fires its window if that fills it.
    #[inline(always)]
    pub fn add<const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'_, B, F>,
        mut emit: impl FnMut(K, A::Value) -> Flow,
    ) -> Flow
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        self.keys.prefetch(carried.ahead);
        let slot = self.keys.slot(carried.hash, selector.view(&record, &carried.key), || {
            self.resting += 1;
            None
        });
        let (key, window) = self.keys.at(slot);
        let (count, acc) = window.get_or_insert_with(|| {
            self.resting -= 1;
            (0, self.aggregate.start())
        });
        self.aggregate.add(acc, record, &self.subtask)?;
        *count += 1;
        let Some((_, acc)) = window.take_if(|(count, _)| *count >= self.size) else { return Ok(()) };
        let key = key.clone();
        self.resting += 1;
        if self.resting > self.keys.len() / 2 {
            self.keys.remove_all(Option::is_none);
            self.resting = 0;
        }
        A::finish(acc).map_or(Ok(()), |value| emit(key, value))
    }

    /// Fires the windows that are not full.
    pub fn end<B>(&mut self, _: Kind<B>, mut emit: impl FnMut(K, A::Value) -> Flow) -> Flow {
        self.resting = 0;
        let mut values = self.keys.drain().filter_map(|(_, key, window)| Some((key, A::finish(window?.1)?)));
        values.try_for_each(|(key, value)| emit(key, value))
    }
}

impl<K: SavedKey, A: Aggregate<Acc: Data>> Checkpointed for TumblingCount<K, A> {
    fn settings(&self) -> String {
        format!("{} in windows of {} records", self.aggregate.settings(), self.size)
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.keys.iter().filter_map(|(key, window)| Some((key, window.as_ref()?))).try_for_each(|entry| out.put(&entry))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, (count, acc)| {
            self.aggregate.resume(&acc);
            self.keys.insert(hash, key, Some((count, acc)));
        })
    }
}

/// One subtask of `sliding_count(size, slide)`.
pub struct SlidingCount<K, T, A> {
    size: usize,
    slide: usize,
    aggregate: A,
    subtask: Subtask,
    /// For each key, how many records have come since it last fired, and the latest `size` records.
    keys: Table<K, (usize, VecDeque<T>)>,
}

impl<K: Clone, T, A: Aggregate> SlidingCount<K, T, A> {
    /// No windows yet.
    pub fn new(_: Kind<K>, (size, slide): (usize, usize), aggregate: A, subtask: Subtask) -> Self {
        Self { size, slide, aggregate, subtask, keys: Table::default() }
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Adds a record, and fires if it completes a slide.
    #[inline(always)]
    pub fn add<const SIDE: usize, B: Duplicate<Owned = T>, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'_, B, F>,
        mut emit: impl FnMut(K, A::Value) -> Flow,
    ) -> Flow
    where
        A: Add<B>,
        K: Borrow<F::Key>,
    {
        self.keys.prefetch(carried.ahead);
        let slot = self.keys.slot(carried.hash, selector.view(&record, &carried.key), Default::default);
        let (key, (fresh, records)) = self.keys.at(slot);
        if records.len() == self.size {
            records.pop_front();
        }
        records.push_back(B::keep(record));
        *fresh = if *fresh + 1 < self.slide { *fresh + 1 } else { 0 };
        if *fresh > 0 {
            Ok(())
        } else {
            fire::<K, B, A>(key.clone(), records, &mut self.aggregate, &self.subtask, &mut emit)
        }
    }

    /// Fires for the keys that are part of the way through a slide.
    pub fn end<B: Duplicate<Owned = T>>(&mut self, _: Kind<B>, mut emit: impl FnMut(K, A::Value) -> Flow) -> Flow
    where
        A: Add<B>,
    {
        let mut unfired = self.keys.drain().filter(|(_, _, (fresh, _))| *fresh > 0);
        unfired.try_for_each(|(_, key, (_, records))| {
            fire::<K, B, A>(key, &records, &mut self.aggregate, &self.subtask, &mut emit)
        })
    }
}

impl<K: SavedKey, T: Data, A> Checkpointed for SlidingCount<K, T, A> {
    fn settings(&self) -> String {
        format!(" in windows of {} records every {}", self.size, self.slide)
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.keys.iter().try_for_each(|entry| out.put(entry))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, latest| _ = self.keys.insert(hash, key, latest))
    }
}

fn fire<K, B: Duplicate, A: Add<B>>(
    key: K,
    records: &VecDeque<B::Owned>,
    aggregate: &mut A,
    subtask: &Subtask,
    emit: &mut impl FnMut(K, A::Value) -> Flow,
) -> Flow {
    let mut acc = aggregate.start();
    records.iter().try_for_each(|record| aggregate.add(&mut acc, B::lend(record), subtask))?;
    A::finish(acc).map_or(Ok(()), |value| emit(key, value))
}
