//! A range of integers, read in parallel blocks.

use std::ops::{Bound, RangeBounds};
use std::sync::Mutex;

use dataflow_core::{BoxSource, Cause, Intake, Opening, Polled, Reader, Replay, Source, Subtask};
use serde::{Deserialize, Serialize};

use crate::{lock, require_alike};

/// Years of work at any speed.
const ENDLESS: u64 = 1 << 56;

/// The integers of `a..b` or `a..=b`, in parallel and in order. `a..` runs to the end of the type.
pub fn range<T: Integer>(bounds: impl RangeBounds<T>) -> RangeSource<T> {
    let first = match bounds.start_bound() {
        Bound::Included(&first) => Some(first),
        Bound::Excluded(&before) => (before < T::MAX).then(|| before.plus(1)),
        Bound::Unbounded => Some(T::MIN),
    };
    let last = match bounds.end_bound() {
        Bound::Included(&last) => Some(last),
        Bound::Excluded(&after) => (after > T::MIN).then(|| after.previous()),
        Bound::Unbounded => Some(T::MAX),
    };
    let left = first.zip(last).filter(|(first, last)| first <= last);
    RangeSource { whole: left, unclaimed: Mutex::new(Unclaimed { left, handed_out: 0, next_block: 0 }), ordered: true }
}

/// The source that [`range`] makes.
#[derive(Debug)]
pub struct RangeSource<T> {
    /// The first and the last number, unless it is empty.
    whole: Option<(T, T)>,
    unclaimed: Mutex<Unclaimed<T>>,
    ordered: bool,
}

impl<T> RangeSource<T> {
    /// Lets later stages take the blocks in any order.
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }
}

#[derive(Debug)]
struct Unclaimed<T> {
    /// The first and the last number, both included, so that a range of the type's full width fits.
    left: Option<(T, T)>,
    handed_out: usize,
    next_block: u64,
}

struct Block<T> {
    number: u64,
    first: T,
    len: usize,
}

impl<T: Integer> Unclaimed<T> {
    /// A short range has small blocks, so that it spreads over all subtasks and they finish together.
    fn claim(&mut self, wanted: usize, parallelism: usize) -> Option<Block<T>> {
        let (first, last) = self.left?;
        let after_first = first.steps_to(last);
        let share = self.handed_out.saturating_add(after_first) / (4 * parallelism);
        let len = wanted.min(share).min(after_first.saturating_add(1)).max(1);
        let number = self.next_block;
        self.left = (len <= after_first).then(|| (first.plus(len), last));
        self.handed_out = self.handed_out.saturating_add(len);
        self.next_block += 1;
        Some(Block { number, first, len })
    }
}

impl<T: Integer> Source for RangeSource<T> {
    type Batch = Vec<T>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        let whole = self.whole.map_or("empty".to_owned(), |(first, last)| format!("{first}..={last}"));
        require_alike(opening, "range", whole)?;
        // A range that is as good as endless has no progress to show.
        let len = |(first, last): (T, T)| (first.steps_to(last) as u64).saturating_add(1);
        if let Some(total) = self.whole.map(len).filter(|&total| total <= ENDLESS) {
            opening.meter().expect_records(total);
            opening.meter().set_earlier_records(total - lock(&self.unclaimed).left.map_or(0, len));
        }
        if self.ordered {
            opening.read_in_blocks()
        } else {
            opening.read_in_unordered_blocks()
        }
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        let parallelism = subtask.parallelism();
        Ok(Reader::polled(move |intake: &mut Intake<'_, Vec<T>>| {
            let claimed = lock(&self.unclaimed).claim(intake.wanted(), parallelism);
            let Some(Block { number, first, len }) = claimed else { return Ok(Polled::End) };
            intake.set_block(number);
            if !intake.skips_block() {
                intake.extend((0..len).map(move |steps| first.plus(steps)));
            }
            Ok(Polled::Records)
        }))
    }

    fn input_name(&self) -> Option<String> {
        self.whole.map(|(first, _)| format!("range from {first}"))
    }

    fn boxed(self) -> BoxSource<T>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

/// How far a range has been read.
#[derive(Serialize, Deserialize)]
pub struct RangePosition<T> {
    first: Option<T>,
    last_read: Option<T>,
}

/// The range's end may change between runs, but not its start.
impl<T: Integer> Replay for RangeSource<T> {
    type Position = RangePosition<T>;

    fn resume(&mut self, positions: Vec<Self::Position>) -> Result<(), Cause> {
        for RangePosition { first, last_read } in positions {
            let (Some(first), Some(read)) = (first, last_read) else { continue };
            let whole = self.whole.filter(|&(start, last)| start == first && read <= last);
            let (_, last) = whole.ok_or_else(|| {
                format!("an earlier run read {first}..={read}, and the range no longer begins with those numbers")
            })?;
            lock(&self.unclaimed).left = (read < last).then(|| (read.plus(1), last));
        }
        Ok(())
    }

    fn position(&self) -> Result<Self::Position, Cause> {
        let next = lock(&self.unclaimed).left.map(|(next, _)| next);
        let last_read = self
            .whole
            .and_then(|(first, last)| next.map_or(Some(last), |next| (next > first).then(|| next.previous())));
        Ok(RangePosition { first: self.whole.map(|(first, _)| first), last_read })
    }
}

/// A primitive integer type, which [`range`] can count in.
#[diagnostic::on_unimplemented(
    message = "`range` counts in integers, and `{Self}` is not one",
    note = "`elements(..)` takes anything that can be iterated"
)]
pub trait Integer: sealed::Steps {}

mod sealed {
    pub trait Steps:
        Copy + Ord + Send + Sync + std::fmt::Display + serde::Serialize + serde::de::DeserializeOwned
    {
        const MIN: Self;
        const MAX: Self;

        /// The result must fit the type, though `steps` need not.
        fn plus(self, steps: usize) -> Self;
        fn previous(self) -> Self;
        /// Saturates at `usize::MAX`.
        fn steps_to(self, later: Self) -> usize;
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {}

        impl sealed::Steps for $integer {
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            #[inline]
            fn plus(self, steps: usize) -> Self {
                self.wrapping_add(steps as Self)
            }

            fn previous(self) -> Self {
                self - 1
            }

            #[inline]
            fn steps_to(self, later: Self) -> usize {
                usize::try_from(later.abs_diff(self)).unwrap_or(usize::MAX)
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks<T: Integer>(bounds: impl RangeBounds<T>) -> impl Iterator<Item = Vec<T>> {
        let mut unclaimed = range(bounds).unclaimed.into_inner().unwrap();
        std::iter::from_fn(move || unclaimed.claim(1000, 2))
            .map(|block| (0..block.len).map(|steps| block.first.plus(steps)).collect())
    }

    #[test]
    fn full_width_and_empty_ranges_do_not_overflow() {
        assert!(blocks(i8::MIN..=i8::MAX).flatten().eq(i8::MIN..=i8::MAX));
        assert!(blocks(u64::MAX - 9..=u64::MAX).flatten().eq(u64::MAX - 9..=u64::MAX));
        assert!(blocks(i128::MIN..=i128::MAX).flatten().take(99).eq((i128::MIN..).take(99)));
        assert_eq!(blocks(0..0_u8).count() + blocks(i64::MIN..i64::MIN).count(), 0);
    }

    #[test]
    fn the_last_block_ends_where_the_range_does() {
        for end in (0..300).chain([100_001]) {
            assert!(blocks(0..end).flatten().eq(0..end), "0..{end}");
        }
    }
}
