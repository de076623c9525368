//! `count_distinct` and `approx_distinct`.
//!
//! Their function does not return its value, but shows it to the accumulator. So a value that is a part of its record
//! is copied only if it is new, and never for an estimate.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::mem;

use dataflow_core::codec::{Data, ExactRef};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use datasketches::hll::{HllSketch, HllType, HllUnion};
use foldhash::fast::RandomState;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Add, Aggregator, Look, Merge, Typed, typed};

/// What knows how many different values it has seen.
pub trait Tally: Default {
    /// How many there were.
    fn count(&self) -> u64;

    /// Takes in the values of another.
    fn unite(&mut self, other: Self);
}

aggregate_type! {
    /// `count_distinct(f)` and `approx_distinct(f)`.
    Distinct<T> {}
}

/// Makes a [`Distinct`] that is exact.
pub fn count_distinct<B: Lend, V, F>(_: Kind<B>, function: F) -> Distinct<ValueSet<V>, F>
where
    F: FnMut(&B::Record<'_>, &Subtask, &mut ValueSet<V>),
{
    Distinct { function: typed(function) }
}

/// Makes a [`Distinct`] that estimates.
pub fn approx_distinct<B: Lend, F>(_: Kind<B>, function: F) -> Distinct<HyperLogLog, F>
where
    F: FnMut(&B::Record<'_>, &Subtask, &mut HyperLogLog),
{
    Distinct { function: typed(function) }
}

impl<T: Tally, F> Aggregator for Distinct<T, F> {
    type Acc = T;
    type Value = u64;

    #[inline]
    fn start(&mut self) -> T {
        T::default()
    }

    fn finish(&self, seen: T) -> Result<Option<u64>, Cause> {
        Ok(Some(seen.count()))
    }

    #[inline]
    fn current(&self, seen: &mut T) -> Result<Option<u64>, Cause> {
        Ok(Some(seen.count()))
    }
}

impl<B: Lend, T: Tally, F: FnMut(&B::Record<'_>, &Subtask, &mut T)> Look<B> for Distinct<T, F> {
    #[inline(always)]
    fn look(&mut self, seen: &mut T, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        (self.function.0)(record, subtask, seen);
        Ok(())
    }
}

adds_by_looking!([T, F] Distinct<T, F>);

impl<T: Tally, F> Merge for Distinct<T, F> {
    fn merge(&mut self, seen: &mut T, later: T, _: &Subtask) -> Result<(), Cause> {
        seen.unite(later);
        Ok(())
    }
}

/// Every different value.
#[derive(Clone, Deserialize)]
#[serde(transparent, bound = "V: Data + Hash + Eq")]
pub struct ValueSet<V>(HashSet<V, RandomState>);

impl<V> Default for ValueSet<V> {
    fn default() -> Self {
        Self(HashSet::default())
    }
}

impl<V: Hash + Eq> ValueSet<V> {
    /// Takes a value.
    #[inline(always)]
    pub fn see<Q: Hash + Eq + ToOwned<Owned = V> + ?Sized>(&mut self, value: &Q)
    where
        V: Borrow<Q>,
    {
        // A plain value costs nothing to copy, and is then looked up only once.
        if !mem::needs_drop::<V>() || !self.0.contains(value) {
            self.0.insert(value.to_owned());
        }
    }
}

impl<V: Hash + Eq> Tally for ValueSet<V> {
    #[inline]
    fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Moves the smaller set into the larger, or a growing session would move all its values for each record.
    fn unite(&mut self, mut other: Self) {
        if other.0.len() > self.0.len() {
            mem::swap(self, &mut other);
        }
        self.0.extend(other.0);
    }
}

impl<V: Data> Serialize for ValueSet<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(ExactRef))
    }
}

/// A sketch has at most 2 to this power of registers, each of a byte. Its standard error is then 0.4%.
const PRECISION: u8 = 16;

/// A sketch of the values. Up to some thousands it keeps their short hashes, and so is small and all but exact.
#[derive(Clone)]
pub struct HyperLogLog(HllUnion);

impl Default for HyperLogLog {
    fn default() -> Self {
        Self(HllUnion::new(PRECISION).expect("the library takes this precision"))
    }
}

impl HyperLogLog {
    /// Takes a value.
    #[inline(always)]
    pub fn see<Q: Hash + ?Sized>(&mut self, value: &Q) {
        self.0.update_value(value);
    }
}

impl Tally for HyperLogLog {
    /// The library's default estimate depends on the order of the values, and so would on the parallelism.
    #[inline]
    fn count(&self) -> u64 {
        self.0.composite_estimate().round() as u64
    }

    fn unite(&mut self, mut other: Self) {
        if other.0.estimated_size() > self.0.estimated_size() {
            mem::swap(self, &mut other);
        }
        self.0.update(&other.0.to_sketch(HllType::Hll8));
    }
}

/// It is saved as the 32-bit words of Apache DataSketches' format, which all that project's languages share.
impl Serialize for HyperLogLog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.0.serialize(HllType::Hll8);
        serializer.collect_seq(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)))
    }
}

impl<'de> Deserialize<'de> for HyperLogLog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = Vec::deserialize(deserializer)?.into_iter().flat_map(u32::to_le_bytes).collect();
        let mut seen = Self::default();
        seen.0.update(&HllSketch::deserialize(&bytes).map_err(D::Error::custom)?);
        Ok(seen)
    }
}
