//! The records of one key that wait in a join.

use dataflow_core::Cause;
use dataflow_core::batch::Either;
use dataflow_core::codec::Data;
use serde::{Deserialize, Serialize};

use super::kind::{JoinKind, Mark, Marked};
use crate::time_map::TimeMap;

/// The left and the right records, by time. It is saved as a pair.
pub struct Sides<L, R, J: JoinKind> {
    left: TimeMap<Marked<L, J::LeftMark>>,
    right: TimeMap<Marked<R, J::RightMark>>,
}

impl<L, R, J: JoinKind> Default for Sides<L, R, J> {
    #[inline]
    fn default() -> Self {
        Self { left: TimeMap::default(), right: TimeMap::default() }
    }
}

impl<L, R, J: JoinKind> Sides<L, R, J> {
    /// Pairs a record with those of the other side from the time `first` to the time `last`, and keeps it for those to
    /// come. A pair has the later of its two times.
    #[inline(always)]
    pub fn add(
        &mut self,
        record: Either<L, R>,
        time: i64,
        (first, last): (i64, i64),
        mut emit: impl FnMut(J::Out<L, R>, i64) -> Result<(), Cause>,
    ) -> Result<(), Cause>
    where
        L: Clone,
        R: Clone,
    {
        let mut meet = |left: &Marked<L, J::LeftMark>, right: &Marked<R, J::RightMark>, other: i64| {
            left.mark.meet();
            right.mark.meet();
            emit(J::pair(left.record.clone(), right.record.clone()), time.max(other))
        };
        match record {
            Either::Left(left) => {
                let left = Marked::new(left);
                self.right.try_for_each(first, last, |other, right| meet(&left, right, other))?;
                self.left.insert(time, left);
            }
            Either::Right(right) => {
                let right = Marked::new(right);
                self.left.try_for_each(first, last, |other, left| meet(left, &right, other))?;
                self.right.insert(time, right);
            }
        }
        Ok(())
    }

    /// The time of the first record of each side.
    #[inline]
    pub fn first_times(&self) -> [Option<i64>; 2] {
        [self.left.first_time(), self.right.first_time()]
    }

    /// Drops each side's first records for as long as `is_over` holds of the side and their time. Gives those that the
    /// join gives alone.
    #[inline(always)]
    pub fn release(
        &mut self,
        is_over: impl Fn(usize, i64) -> bool,
        mut emit: impl FnMut(J::Out<L, R>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        while let Some(left) = self.left.pop_first_if(|time| is_over(0, time)) {
            left.into_lone().and_then(J::lone_left).map_or(Ok(()), &mut emit)?;
        }
        while let Some(right) = self.right.pop_first_if(|time| is_over(1, time)) {
            right.into_lone().and_then(J::lone_right).map_or(Ok(()), &mut emit)?;
        }
        Ok(())
    }
}

impl<L: Data, R: Data, J: JoinKind> Serialize for Sides<L, R, J> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.left, &self.right).serialize(serializer)
    }
}

impl<'de, L: Data, R: Data, J: JoinKind> Deserialize<'de> for Sides<L, R, J> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(|(left, right)| Self { left, right })
    }
}
