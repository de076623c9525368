//! `sliding_count(size, slide)`: the last so many records of a key. At the end of the input, a key that has had records
//! since it last fired fires once more.

use std::collections::VecDeque;

use dataflow_core::batch::Duplicate;
use dataflow_core::codec::{Data, Encoder, Exact};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables};
use dataflow_state::{Key, KeyedState, TimeRange};

use super::firing::{Windowed, emit};
use super::trigger::at_least_one;
use super::two_stacks::{Merger, Merging, TwoStacks};
use crate::aggregate::{Add, Aggregator};
use crate::operator::{Context, Operator, Record};

/// Windows of up to so many slides are quicker to add up anew each time.
const FEW_SLIDES: usize = 8;

/// Checks the settings of `sliding_count(size, slide)`.
pub fn sliding_count(size: usize, slide: usize) -> Result<(usize, usize), String> {
    Ok((at_least_one(size, "size")?, at_least_one(slide, "slide")?))
}

/// One subtask of such windows.
pub struct SlidingCountWindows<K, B: Lend, A: Aggregator> {
    size: usize,
    slide: usize,
    aggregate: A,
    /// This is `Some` if windows are merged from panes, each of which is a slide long.
    merging: Option<Merging<A>>,
    keys: KeyedState<K, Latest<B::Owned, A::Acc>>,
}

struct Latest<T, Acc> {
    /// How many records have come since the key last fired.
    fresh: usize,
    /// The last `size` records.
    records: VecDeque<Exact<T>>,
    /// The number of the latest window, and stacks in which a pane has the number of the window that starts with it.
    panes: Option<Box<(i64, TwoStacks<Acc>)>>,
}

impl<K, B: Lend, A: Aggregator> SlidingCountWindows<K, B, A> {
    /// No windows yet. Without `merging`, each window adds all its records.
    pub fn new(_: Kind<B>, aggregate: A, (size, slide): (usize, usize), merging: Option<Merging<A>>) -> Self {
        let merging = merging.filter(|_| size / slide > FEW_SLIDES);
        Self { size, slide, aggregate, merging, keys: KeyedState::new() }
    }
}

/// The accumulator of some records.
#[inline]
fn add_up<'a, B: Duplicate<Owned: 'a>, A: Add<B>>(
    mut records: impl Iterator<Item = &'a Exact<B::Owned>>,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Result<A::Acc, Cause> {
    let mut acc = aggregate.start();
    records.try_for_each(|record| aggregate.add(&mut acc, B::lend(&record.0), subtask))?;
    Ok(acc)
}

/// The accumulator of a key's next window, from its panes.
fn merge_panes<B: Duplicate, A: Add<B>>(
    Latest { records, panes, .. }: &mut Latest<B::Owned, A::Acc>,
    (size, slide): (usize, usize),
    merger: &mut Merger<'_, A>,
) -> Result<Option<A::Acc>, Cause> {
    let ((window, stacks), subtask) = (&mut **panes.get_or_insert_default(), merger.subtask);
    *window += 1;
    if stacks.slide_to(*window) {
        let newest = add_up::<B, A>(records.range(records.len().saturating_sub(slide)..), merger.aggregate, subtask)?;
        stacks.push(newest, merger)?;
    }
    stacks.total(*window, merger, |list, aggregate| {
        // A key's first windows start before its first record.
        let missing = size - records.len();
        let (mut start, mut len) = (0, slide - missing % slide);
        let mut number = window.saturating_add_unsigned((missing / slide) as u64);
        while start < records.len() {
            list.push((number, add_up::<B, A>(records.range(start..).take(len), aggregate, subtask)?));
            (start, len, number) = (start + len, slide, number.saturating_add(1));
        }
        Ok(())
    })
}

impl<'r, K: Key, B: Duplicate, A: Add<B>> Operator<K, B::Record<'r>> for SlidingCountWindows<K, B, A> {
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (_, key, latest) =
            self.keys.entry(record.key(), || Latest { fresh: 0, records: VecDeque::new(), panes: None });
        if latest.records.len() == self.size {
            latest.records.pop_front();
        }
        latest.records.push_back(Exact(B::keep(record.into_value())));
        latest.fresh += 1;
        if latest.fresh < self.slide {
            return Ok(());
        }
        latest.fresh = 0;
        let (aggregate, subtask) = (&mut self.aggregate, ctx.subtask());
        let acc = match &self.merging {
            Some(merging) => {
                merge_panes::<B, A>(latest, (self.size, self.slide), &mut Merger { aggregate, merging, subtask })?
            }
            None => Some(add_up::<B, A>(latest.records.iter(), aggregate, subtask)?),
        };
        acc.map_or(Ok(()), |acc| emit(&self.aggregate, key.clone(), TimeRange::ALL, acc, ctx))
    }

    fn on_end(&mut self, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        for (key, latest) in self.keys.drain().filter(|(_, latest)| latest.fresh > 0) {
            let acc = add_up::<B, A>(latest.records.iter(), &mut self.aggregate, ctx.subtask())?;
            emit(&self.aggregate, key, TimeRange::ALL, acc, ctx)?;
        }
        Ok(())
    }

    fn keys(&self) -> usize {
        self.keys.len()
    }
}

impl<K: Key + Data, B: Lend<Owned: Data>, A: Aggregator> Checkpointed for SlidingCountWindows<K, B, A> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

/// The panes are made again from the records.
struct WithoutPanes;

impl<K: Key + Data, T: Data, Acc> RowFormat<K, Latest<T, Acc>> for WithoutPanes {
    type Saved = (usize, VecDeque<Exact<T>>);

    fn put(key: &K, latest: &Latest<T, Acc>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(latest.fresh, &latest.records))
    }

    fn take(_: Option<Latest<T, Acc>>, (fresh, records): Self::Saved) -> Latest<T, Acc> {
        Latest { fresh, records, panes: None }
    }
}

impl<K: Key + Data, B: Lend<Owned: Data>, A: Aggregator> KeyedStore for SlidingCountWindows<K, B, A> {
    type Key = K;
    type Saved = (usize, VecDeque<Exact<B::Owned>>);

    fn settings(&self) -> String {
        format!(" in windows of {} records every {}", self.size, self.slide)
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(WithoutPanes, TimeRange::ALL, &mut self.keys)
    }

    fn adopts(&mut self, _: TimeRange) -> bool {
        true
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (fresh, records)| {
            self.keys.load_new(hash, key, Latest { fresh, records, panes: None }).map(drop)
        })
    }
}
