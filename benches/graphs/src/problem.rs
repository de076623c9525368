//! The graph, and the one algorithm that every engine runs on it.
//!
//! A vertex keeps the least value that it has been offered. When that falls, it makes each neighbour an offer. For
//! components the value is a vertex's number, and for paths it is the distance from vertex 0. Most offers are refused, so the
//! values have a small table of their own, apart from the edges.

use std::iter::Sum;
use std::ops::Range;

use foldhash::HashMap;

const MOST_SEEDS: u32 = 32_768;

/// A vertex, and the value that it is offered.
pub type Offer = (u32, u32);
/// The vertex that it leaves, the one that it enters, and its length.
pub type Edge = (u32, u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Components,
    Paths,
}

#[derive(Clone, Copy)]
pub struct Problem {
    pub task: Task,
    pub edges: u64,
    pub vertices: u32,
}

impl Problem {
    /// Edge number `index`. For components it has no length, and is given in both directions.
    pub fn edge(self, index: u64) -> impl Iterator<Item = Edge> {
        let [from, to] = [3 * index, 3 * index + 1].map(|seed| (mix(seed) % u64::from(self.vertices)) as u32);
        let is_path = self.task == Task::Paths;
        let length = if is_path { 1 + (mix(3 * index + 2) % 100) as u32 } else { 0 };
        [(from, to, length), (to, from, length)].into_iter().take(if is_path { 1 } else { 2 })
    }

    /// The vertices that are first offered their own number.
    pub fn seeds(self) -> Range<u32> {
        if self.task == Task::Paths { 0..1 } else { 0..self.vertices }
    }

    /// The seeds from `first` on that enter together, once the earlier ones have settled. This is for the engines that
    /// leave that choice to their users. The batches start small, since early seeds compete for the whole graph.
    pub fn seeds_from(self, first: u32) -> Range<u32> {
        first..self.seeds().end.min(first + (16 * first).clamp(1, MOST_SEEDS))
    }
}

/// Takes an offer if it is less than `least`, and says whether it was.
#[inline]
pub fn accepts(least: &mut u32, value: u32) -> bool {
    let is_less = value < *least;
    if is_less {
        *least = value;
    }
    is_less
}

/// The offers of a vertex with these `edges` that has taken `value`.
#[inline]
pub fn offers(edges: &[(u32, u32)], value: u32) -> impl Iterator<Item = Offer> {
    edges.iter().map(move |&(to, length)| (to, value + length))
}

/// One worker's vertices, for the engines that leave state to their users.
#[derive(Clone, Default)]
pub struct Vertices {
    least: HashMap<u32, u32>,
    edges: HashMap<u32, Vec<(u32, u32)>>,
}

impl Vertices {
    #[inline]
    pub fn add(&mut self, (from, to, length): Edge) {
        self.edges.entry(from).or_default().push((to, length));
    }

    /// The offers that follow from one.
    #[inline]
    pub fn consider(&mut self, (vertex, value): Offer) -> impl Iterator<Item = Offer> {
        let is_taken = accepts(self.least.entry(vertex).or_insert(u32::MAX), value);
        let edges = if is_taken { self.edges.get(&vertex) } else { None };
        offers(edges.map_or(&[], Vec::as_slice), value)
    }

    pub fn digest(&self) -> Digest {
        self.least.iter().map(|(&vertex, &value)| Digest::of(vertex, value)).sum()
    }
}

/// How many vertices have a value, and a checksum of those values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub reached: u64,
    pub sum: u64,
}

impl Digest {
    pub fn of(vertex: u32, value: u32) -> Self {
        let sum = mix(u64::from(vertex) << 32 | u64::from(value));
        if value == u32::MAX { Self::default() } else { Self { reached: 1, sum } }
    }

    pub fn and(self, other: Self) -> Self {
        Self { reached: self.reached + other.reached, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::and)
    }
}

/// The SplitMix64 finaliser.
#[inline]
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}
