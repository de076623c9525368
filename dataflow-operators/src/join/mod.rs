//! `join`, which gives every pair of records with one key. Its parts serve `interval_join` and `window_join` too.

pub(crate) mod expiring;
mod kind;
mod sides;

use dataflow_core::batch::Either;
use dataflow_core::codec::Data;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend};
use dataflow_state::snapshot::{Checkpointed, Stores};
use dataflow_state::{Key, KeyedState};

use self::expiring::{ExpiringJoin, Reach};
pub use self::kind::{FullOuter, Inner, JoinKind, LeftOuter, Mark, pairs};
use self::sides::Sides;
use crate::operator::{Context, Operator, Pair, Record};

/// One subtask of `join()`.
pub struct Join<K, L: Lend, R: Lend, J: JoinKind>(Waiting<K, L::Owned, R::Owned, J>);

#[expect(clippy::large_enum_variant, reason = "a subtask has only one")]
enum Waiting<K, L, R, J: JoinKind> {
    Lasting(KeyedState<K, Sides<L, R, J>>),
    /// Each record has a `#[ttl]` of its own. If a key's records shared one, a busy key would keep them all for ever.
    Expiring(ExpiringJoin<K, L, R, J>),
}

/// Makes the subtasks.
pub fn join<K, L: Lend, R: Lend, J: JoinKind>(
    _: Kind<Pair<L, R>>,
    _: J,
    ttl: Option<i64>,
) -> Result<impl Fn() -> Join<K, L, R, J> + Copy, String> {
    let reach = ttl.map(|ttl| Reach { first: 1 - ttl, last: ttl - 1, lifetime: ttl });
    Ok(move || {
        Join(match reach {
            Some(reach) => Waiting::Expiring(ExpiringJoin::new([reach; 2], " with a ttl".to_owned())),
            None => Waiting::Lasting(KeyedState::new()),
        })
    })
}

impl<K, L: Lend, R: Lend, J: JoinKind> Join<K, L, R, J> {
    /// When a record may next expire.
    pub fn next_expiry(&self) -> Option<i64> {
        if let Waiting::Expiring(join) = &self.0 { join.next_expiry() } else { None }
    }
}

impl<'r, K: Key, L: Lend<Owned: Clone>, R: Lend<Owned: Clone>, J: JoinKind>
    Operator<K, Either<L::Record<'r>, R::Record<'r>>> for Join<K, L, R, J>
{
    type Out = J::Out<L::Owned, R::Owned>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, Either<L::Record<'r>, R::Record<'r>>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        match &mut self.0 {
            Waiting::Expiring(join) => join.add::<L, R>(record, ctx),
            Waiting::Lasting(keys) => {
                let time = record.timestamp().unwrap_or_default();
                let sides = keys.get_or_insert_with(record.key(), Sides::default);
                let record = Pair::<L, R>::keep(record.into_value());
                sides.add(record, time, (i64::MIN, i64::MAX), |pair, time| ctx.emit_at(pair, time))
            }
        }
    }

    #[inline]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        if let Waiting::Expiring(join) = &mut self.0 { join.expire(watermark, ctx) } else { Ok(()) }
    }

    fn on_end(&mut self, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        match &mut self.0 {
            Waiting::Expiring(join) => join.expire(i64::MAX, ctx),
            Waiting::Lasting(keys) => {
                keys.drain().try_for_each(|(_, mut sides)| sides.release(|_, _| !J::IS_INNER, |lone| ctx.emit(lone)))
            }
        }
    }

    fn keys(&self) -> usize {
        match &self.0 {
            Waiting::Lasting(keys) => keys.len(),
            Waiting::Expiring(join) => join.keys(),
        }
    }
}

impl<K: Key + Data, L: Lend<Owned: Data>, R: Lend<Owned: Data>, J: JoinKind> Checkpointed for Join<K, L, R, J> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        match &mut self.0 {
            Waiting::Lasting(keys) => stores.add_as(&format!("join{}", J::SETTINGS), keys),
            Waiting::Expiring(join) => stores.add_by_word(join),
        }
    }
}
