//! `with_latest`, which looks each left record up in the table that the right ones make.

use serde::{Deserialize, Serialize};

use crate::aggregate::Kept;
use crate::process::StepCtx;

/// What `with_latest()` keeps for a key.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Latest<R> {
    right: Kept<R>,
}

/// The state of a key that has had no right record.
pub fn with_latest<R>() -> Latest<R> {
    Latest { right: Kept(None) }
}

impl<R> Latest<R> {
    /// Pairs a left record. One that finds nothing leaves nothing behind.
    #[inline]
    pub fn left<L>(&mut self, record: L, ctx: &impl StepCtx<(L, Option<R>)>)
    where
        R: Clone,
    {
        if self.right.0.is_none() {
            ctx.clear_state();
        }
        ctx.emit((record, self.right.0.clone()));
    }

    /// Replaces the key's right record.
    #[inline]
    pub fn right<Out>(&mut self, record: R, _: &impl StepCtx<Out>) {
        self.right = Kept(Some(record));
    }
}
