//! `with_latest`, which looks each left record up in the table that the right ones make.

use dataflow_core::batch::Either;
use dataflow_core::codec::Data;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend};
use dataflow_state::snapshot::{Checkpointed, Stores};
use dataflow_state::{ExpiringState, Key, KeyedState};

use crate::aggregate::Kept;
use crate::operator::{Context, Operator, Pair, Record};

/// One subtask of `with_latest()`.
pub struct WithLatest<K, L, R: Lend>(Latest<K, R::Owned>, Kind<L>);

/// Each key's last right record. It is saved as the only member of a tuple.
enum Latest<K, R> {
    Lasting(KeyedState<K, (Kept<R>,)>),
    Expiring(ExpiringState<K, (Kept<R>,)>),
}

/// Makes the subtasks.
pub fn with_latest<K: Key, L, R: Lend>(
    _: Kind<Pair<L, R>>,
    ttl: Option<i64>,
) -> Result<impl Fn() -> WithLatest<K, L, R> + Copy, String> {
    Ok(move || {
        let expiring = ttl.map(|ttl| Latest::Expiring(ExpiringState::new(ttl)));
        WithLatest(expiring.unwrap_or(Latest::Lasting(KeyedState::new())), Kind::new())
    })
}

impl<K: Key, L, R: Lend> WithLatest<K, L, R> {
    /// When a key may next be forgotten.
    pub fn next_expiry(&self) -> Option<i64> {
        if let Latest::Expiring(latest) = &self.0 { latest.next_expiry() } else { None }
    }
}

impl<'r, K: Key, L: Lend, R: Lend<Owned: Clone>> Operator<K, Either<L::Record<'r>, R::Record<'r>>>
    for WithLatest<K, L, R>
{
    type Out = (L::Owned, Option<R::Owned>);

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, Either<L::Record<'r>, R::Record<'r>>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        // A left record that finds nothing leaves nothing behind.
        let is_left = matches!(record.value(), Either::Left(_));
        let latest = match &mut self.0 {
            Latest::Lasting(latest) if is_left => latest.get_mut(record.key()),
            Latest::Lasting(latest) => Some(latest.get_or_insert_with(record.key(), || (Kept(None),))),
            Latest::Expiring(latest) if is_left => latest.renew(record.key(), record.time()),
            Latest::Expiring(latest) => Some(latest.entry(record.key(), record.time(), || (Kept(None),)).2),
        };
        match (record.into_value(), latest) {
            (Either::Left(left), latest) => ctx.emit((L::keep(left), latest.and_then(|(right,)| right.0.clone()))),
            (Either::Right(right), latest) => {
                latest.expect("a right record has an entry").0 = Kept(Some(R::keep(right)));
                Ok(())
            }
        }
    }

    #[inline]
    fn on_watermark(&mut self, watermark: i64, _: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        if let Latest::Expiring(latest) = &mut self.0 {
            latest.expire(watermark);
        }
        Ok(())
    }

    fn keys(&self) -> usize {
        match &self.0 {
            Latest::Lasting(latest) => latest.len(),
            Latest::Expiring(latest) => latest.len(),
        }
    }
}

impl<K: Key + Data, L, R: Lend<Owned: Data>> Checkpointed for WithLatest<K, L, R> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        match &mut self.0 {
            Latest::Lasting(latest) => stores.add("with_latest", latest),
            Latest::Expiring(latest) => stores.add("with_latest", latest),
        }
    }
}
