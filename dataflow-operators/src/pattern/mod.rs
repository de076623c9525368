//! `pattern`, which finds sequences among the records of each key.
//!
//! Records wait in one queue until the watermark reaches them, and then go through the partial matches of their keys
//! in the order of their times. The ends of spans are taken in turn with them, so the results do not depend on how
//! often the watermark moves.
//!
//! | file | has |
//! |---|---|
//! | `machine.rs` | the arms, and the tables that are made of them |
//! | `partial.rs` | the partial matches of one key, and the rules by which they advance |
//! | `taken.rs` | the records that they have taken |
//! | `row.rs` | how they lie in the table of keys |
//! | `visits.rs` | the timers for the ends of their spans |

mod machine;
mod partial;
mod row;
mod taken;
mod visits;

use std::hint;
use std::sync::Arc;

use dataflow_core::batch::Either;
use dataflow_core::codec::Data;
use dataflow_core::key::KeyHash;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, SavedEntries, Stores, Tables};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, TimeRange};

use self::machine::Machine;
pub use self::machine::{Arm, Gap, Outline, Skip};
use self::partial::{Partial, Results};
use self::row::{AsSaved, Pool, Row, SavedRow};
pub use self::taken::Taken;
use self::visits::Visits;
use crate::operator::{Context, Operator, Record, is_passed};
use crate::time_queue::{Queued, TimeQueue};

/// The most partial matches that one key may have. Each of the key's records visits them all.
const MOST_FOR_A_KEY: usize = 100_000;

/// The most that the [surpluses](partial::Partials::surplus) of a subtask's keys may add up to, which is some hundreds of
/// megabytes. Many keys could otherwise fill the memory together before any one had too many.
const MOST_SURPLUS: usize = 10_000_000;

/// The Rust code of a pattern, over records of type `R`.
pub trait Code<R> {
    /// What `found` gives.
    type Found;
    /// What `timeout` gives.
    type TimedOut;

    /// The set of the arms that `record` fits, among those that are not [dependent](Outline::dependent).
    fn fits(&self, record: &R) -> u32;

    /// Whether `record` fits a dependent arm.
    fn fits_given(&self, arm: usize, record: &R, taken: &Taken<'_, R>) -> bool;

    /// The `found` arm.
    fn found(&self, taken: &Taken<'_, R>) -> Self::Found;

    /// The `timeout` arm.
    fn timed_out(&self, taken: &Taken<'_, R>) -> Self::TimedOut;
}

/// The [`Code`] that these closures are, in the order of its methods.
pub fn code<B: Lend, F, T, Fits, FitsGiven, Found, TimedOut>(
    _: Kind<B>,
    fits: Fits,
    fits_given: FitsGiven,
    found: Found,
    timed_out: TimedOut,
) -> (Fits, FitsGiven, Found, TimedOut)
where
    Fits: Fn(&B::Owned) -> u32,
    FitsGiven: Fn(usize, &B::Owned, &Taken<'_, B::Owned>) -> bool,
    Found: Fn(&Taken<'_, B::Owned>) -> F,
    TimedOut: Fn(&Taken<'_, B::Owned>) -> T,
{
    (fits, fits_given, found, timed_out)
}

impl<R, F, T, Fits, FitsGiven, Found, TimedOut> Code<R> for (Fits, FitsGiven, Found, TimedOut)
where
    Fits: Fn(&R) -> u32,
    FitsGiven: Fn(usize, &R, &Taken<'_, R>) -> bool,
    Found: Fn(&Taken<'_, R>) -> F,
    TimedOut: Fn(&Taken<'_, R>) -> T,
{
    type Found = F;
    type TimedOut = T;

    #[inline(always)]
    fn fits(&self, record: &R) -> u32 {
        self.0(record)
    }

    #[inline(always)]
    fn fits_given(&self, arm: usize, record: &R, taken: &Taken<'_, R>) -> bool {
        self.1(arm, record, taken)
    }

    #[inline(always)]
    fn found(&self, taken: &Taken<'_, R>) -> F {
        self.2(taken)
    }

    #[inline(always)]
    fn timed_out(&self, taken: &Taken<'_, R>) -> T {
        self.3(taken)
    }
}

/// One subtask of `pattern(span) { .. }`. It gives matches on the left, and timeouts on the right.
pub struct Pattern<K, B: Lend, C> {
    /// The records that the watermark has not reached.
    waiting: TimeQueue<K, B::Owned>,
    keys: Keys<K, B::Owned>,
    code: C,
}

struct Keys<K, R> {
    machine: Machine,
    /// The span, the skip and the arms, in words.
    settings: Arc<str>,
    /// A key stays until its timer finds that nothing is open, so that a busy key does not set one for each match.
    rows: KeyedState<K, Row<R>>,
    /// One for each key. Where the machine acts on time, it is due no later than the key's first deadline.
    timers: Visits<K>,
    pool: Pool<R>,
    surplus: usize,
    spill: Vec<Partial>,
}

/// Checks the span, and makes the subtasks.
pub fn pattern<K, B: Lend, C: Clone>(
    _: Kind<B>,
    span: Span,
    outline: Outline<'_>,
    code: C,
) -> Result<impl Fn() -> Pattern<K, B, C> + Clone + use<K, B, C>, String> {
    let span = span.positive("its span")?;
    let machine = Arc::new(Machine::new(outline, span));
    let settings: Arc<str> = format!(" within {span} ms {}", outline.text).into();
    Ok(move || {
        let (machine, settings) = (Machine::clone(&machine), Arc::clone(&settings));
        let (rows, timers, pool, surplus, spill) = Default::default();
        let keys = Keys { machine, settings, rows, timers, pool, surplus, spill };
        Pattern { waiting: TimeQueue::default(), keys, code: code.clone() }
    })
}

/// Turns what the partial matches come to into the operator's results.
struct Giving<'g, K, C, X>(&'g C, &'g mut X, Kind<K>);

impl<K, R, C: Code<R>, X: Context<K, Either<C::Found, C::TimedOut>>> Results<R> for Giving<'_, K, C, X> {
    #[inline]
    fn found(&mut self, taken: Taken<'_, R>, time: i64) -> Result<(), Cause> {
        self.1.emit_at(Either::Left(self.0.found(&taken)), time)
    }

    #[inline]
    fn timed_out(&mut self, taken: Taken<'_, R>, time: i64) -> Result<(), Cause> {
        self.1.emit_at(Either::Right(self.0.timed_out(&taken)), time)
    }
}

impl<'r, K: Key, B: Lend, C: Code<B::Owned>> Operator<K, B::Record<'r>> for Pattern<K, B, C> {
    type Out = Either<C::Found, C::TimedOut>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        _: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (time, hash, key) = (record.time(), record.key().key_hash(), record.key().to_key());
        self.waiting.push(Queued::new(time, hash, key, B::keep(record.into_value())));
        Ok(())
    }

    #[inline]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        let Self { waiting, keys, code } = self;
        let results = &mut Giving(&*code, ctx, Kind::new());
        while let Some(Queued { time, hash, key, record, .. }) = waiting.pop(watermark) {
            keys.expire(time, results)?;
            keys.take(HashedKey(&key, hash, waiting.ahead()), record, time, code, results)?;
        }
        keys.expire(watermark, results)
    }

    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        is_passed(record.time(), watermark)
    }

    fn keys(&self) -> usize {
        self.keys.rows.len()
    }
}

impl<K: Key, R> Keys<K, R> {
    /// Takes the next record in the order of time.
    #[inline(always)]
    fn take(
        &mut self,
        key: HashedKey<'_, K>,
        record: R,
        time: i64,
        code: &impl Code<R>,
        results: &mut impl Results<R>,
    ) -> Result<(), Cause> {
        // If the compiler saw the guards read its fields, it would move the record in pieces, which is far slower.
        let (machine, fits) = (&self.machine, code.fits(hint::black_box(&record)));
        let row = if (fits | machine.dependent) & machine.first != 0 {
            self.rows.get_or_insert_with(key, || {
                self.timers.set(time.saturating_add(machine.span), key.key_hash(), key.to_key());
                Row::Idle
            })
        } else {
            let Some(row @ (Row::Lone(..) | Row::Many(_))) = self.rows.get_mut(key) else { return Ok(()) };
            row
        };
        let partials = self.pool.unpack(row);
        self.surplus -= partials.surplus();
        let fits_given = |arm, record: &R, taken: &Taken<'_, R>| code.fits_given(arm, record, taken);
        partials.take(machine, (record, time, fits), &fits_given, &mut self.spill, results)?;
        self.surplus += partials.surplus();
        if partials.len() > MOST_FOR_A_KEY || self.surplus > MOST_SURPLUS {
            return Err(too_many(partials.len(), time));
        }
        self.pool.pack(row);
        Ok(())
    }

    /// Fires the timers that are due at `now`.
    #[inline(always)]
    fn expire(&mut self, now: i64, results: &mut impl Results<R>) -> Result<(), Cause> {
        while let Some((time, hash, key)) = self.timers.pop(now) {
            self.fire(key, hash, time, results)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn fire(&mut self, key: K, hash: KeyHash, time: i64, results: &mut impl Results<R>) -> Result<(), Cause> {
        let Some(place) = self.rows.find(HashedKey(&key, hash, self.timers.ahead())) else { return Ok(()) };
        let row @ (Row::Lone(..) | Row::Many(_)) = self.rows.at(place).1 else {
            self.rows.remove_row(place);
            return Ok(());
        };
        let partials = self.pool.unpack(row);
        self.surplus -= partials.surplus();
        partials.expire(&self.machine, time, results)?;
        self.surplus += partials.surplus();
        let deadline = partials.deadline();
        partials.shrink();
        self.pool.pack(row);
        match deadline {
            Some(deadline) if self.machine.acts_on_time => self.timers.set(deadline, hash, key),
            Some(_) => self.timers.set(time.saturating_add(self.machine.span), hash, key),
            None => _ = self.rows.remove_row(place),
        }
        Ok(())
    }
}

#[cold]
fn too_many(of_key: usize, time: i64) -> Cause {
    let limit = if of_key > MOST_FOR_A_KEY {
        format!("one key has more than {MOST_FOR_A_KEY} partial matches")
    } else {
        format!("the partial matches of a subtask's keys have forked more than {MOST_SURPLUS} times")
    };
    format!(
        "at time {time}, {limit}, which is the limit; shorten the span, key the stream more finely, or let fewer \
         sequences fit: bound a repeat, make it `next` or `greedy`, or remove an `any`"
    )
    .into()
}

impl<K: Key + Data, B: Lend<Owned: Data>, C> Checkpointed for Pattern<K, B, C> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_as("pattern", &mut self.keys)?;
        stores.add_as("waiting records", &mut self.waiting)
    }
}

impl<K: Key + Data, R: Data> KeyedStore for Keys<K, R> {
    type Key = K;
    type Saved = SavedRow<R>;

    /// A partial match of another pattern might not be one of this.
    fn settings(&self) -> String {
        self.settings.to_string()
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, SavedRow<R>>) -> Result<(), Cause> {
        tables.add(AsSaved, TimeRange::ALL, &mut self.rows)?;
        tables.add_timers(&mut self.timers)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, SavedRow<R>>) -> Result<(), Cause> {
        entries.for_each(|hash, key, saved| {
            let mut row = Row::from(saved);
            let partials = self.pool.unpack(&mut row);
            let Some(deadline) = partials.deadline() else { return Ok(()) };
            self.surplus += partials.surplus();
            self.pool.pack(&mut row);
            self.timers.set(deadline, hash, key.clone());
            self.rows.load_new(hash, key, row).map(drop)
        })
    }
}
