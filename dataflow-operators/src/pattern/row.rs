//! A key's partial matches as they lie in the table of keys.
//!
//! Most keys have none, or one that has taken one record. Those are packed into the key's row, so they own no memory and
//! are fetched with it. To advance them, they are unpacked into a free [`Partials`] of the [`Pool`], which is in the
//! processor's cache.

use std::mem;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact, ExactRef};
use dataflow_state::snapshot::RowFormat;
use dataflow_state::{Key, TimeRange};
use serde::{Deserialize, Serialize};

use super::partial::{Lone, Partials};

/// It has a tag of its own, for the reason that [`Whole`](crate::time_queue::Whole) gives.
#[derive(Serialize, Deserialize)]
#[repr(u8)]
pub(super) enum Row<R, P = Box<Partials<R>>> {
    Idle,
    Lone(Lone, R),
    Many(P),
}

pub(super) type SavedRow<R> = Row<Exact<R>, Box<Partials<R>>>;

impl<R> From<SavedRow<R>> for Row<R> {
    fn from(saved: SavedRow<R>) -> Self {
        match saved {
            Row::Idle => Row::Idle,
            Row::Lone(lone, Exact(record)) => Row::Lone(lone, record),
            Row::Many(partials) => Row::Many(partials),
        }
    }
}

/// Saves what a [`SavedRow`] reads.
pub(super) struct AsSaved;

impl<K: Key + Data, R: Data> RowFormat<K, Row<R>> for AsSaved {
    type Saved = SavedRow<R>;

    fn put(key: &K, row: &Row<R>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        let saved = match row {
            Row::Idle => Row::Idle,
            Row::Lone(lone, record) => Row::Lone(*lone, ExactRef(record)),
            Row::Many(partials) => Row::Many(partials),
        };
        out.put_pair(key, &saved)
    }

    fn take(_: Option<Row<R>>, saved: SavedRow<R>) -> Row<R> {
        saved.into()
    }
}

/// Empty [`Partials`] that no row has.
#[allow(clippy::vec_box, reason = "the boxes move in and out of rows")]
pub(super) struct Pool<R>(Vec<Box<Partials<R>>>);

/// The pool keeps up to so many.
const KEPT: usize = 1024;

impl<R> Default for Pool<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R> Pool<R> {
    /// Gives the partial matches of `row`, to change. The row must then be [packed](Self::pack).
    #[inline(always)]
    pub fn unpack<'r>(&mut self, row: &'r mut Row<R>) -> &'r mut Partials<R> {
        if !matches!(row, Row::Many(_)) {
            let mut partials = self.0.pop().unwrap_or_else(Self::allocate);
            if let Row::Lone(lone, record) = mem::replace(row, Row::Idle) {
                partials.put_lone(lone, record);
            }
            *row = Row::Many(partials);
        }
        let Row::Many(partials) = row else { unreachable!("it has just been unpacked") };
        partials
    }

    /// Packs the partial matches into their row, if they are so few.
    #[inline(always)]
    pub fn pack(&mut self, row: &mut Row<R>) {
        let Row::Many(partials) = row else { return };
        let packed = match partials.lone() {
            Some(lone) => Row::Lone(lone, partials.take_lone_record()),
            None if partials.len() > 0 => return,
            None => Row::Idle,
        };
        if let Row::Many(partials) = mem::replace(row, packed)
            && self.0.len() < KEPT
            && partials.is_small()
        {
            self.0.push(partials);
        }
    }

    #[inline(never)]
    fn allocate() -> Box<Partials<R>> {
        Box::default()
    }
}
