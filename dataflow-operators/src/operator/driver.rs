//! Calls an [`Operator`] for a chain's loop, and keeps its timers and its watermark.

use std::fmt;

use dataflow_core::codec::Data;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{BorrowedKey, Carried, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::time::TIME_IS_UP;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::snapshot::{Checkpointed, Stores};
use dataflow_state::{Key, KeyCopy, KeyRef, Timers};

use super::input::{Incoming, Side};
use super::{Context, NOT_TIMED, Operator, Record, Timer};

/// One subtask of the operator `O`, whose records are those of `I`.
pub struct Driver<K, I, O> {
    /// The operator.
    pub operator: O,
    timers: Timers<K>,
    watermark: i64,
    subtask: Subtask,
    key_copy: KeyCopy<K>,
    _input: Kind<I>,
}

/// A record of `B`, with what its selector `F` sent along.
type KeyedRecord<'r, B, F> = (<B as Lend>::Record<'r>, Carried<<<F as KeySelector<B>>::Column as Lend>::Record<'r>>);

impl<K: Key, I: Lend, O: Operator<K, I::Record<'static>>> Driver<K, I, O> {
    /// Before any record.
    pub fn new(_: Kind<K>, _input: Kind<I>, operator: O, subtask: Subtask) -> Self {
        Self { operator, timers: Timers::default(), watermark: i64::MIN, subtask, key_copy: KeyCopy::default(), _input }
    }

    /// See [`Operator::keys`].
    pub fn keys(&self) -> usize {
        self.operator.keys()
    }

    /// Fires the timers that `watermark` has reached, and then tells the operator of it. `present` gives the time for
    /// what the operator emits if the watermark is the end of time.
    #[inline(always)]
    pub fn watermark(
        &mut self,
        watermark: i64,
        present: impl Fn() -> i64,
        emit: impl FnMut(O::Out, i64) -> Flow,
    ) -> Flow {
        let (watermark, time) = if watermark < TIME_IS_UP { (watermark, watermark) } else { (i64::MAX, present()) };
        if watermark <= self.watermark {
            return Ok(());
        }
        self.watermark = watermark;
        self.call(
            Some(time),
            emit,
            #[inline(always)]
            |operator, ctx| {
                while let Some((due, hash, key)) = ctx.timers.pop(watermark)? {
                    ctx.time = Some(due);
                    operator.on_timer(Timer { time: due, key, hash, ahead: ctx.timers.ahead() }, ctx)?;
                }
                ctx.time = Some(time);
                operator.on_watermark(watermark, ctx)
            },
        )
    }

    /// Tells the operator that its input is complete.
    pub fn end(&mut self, time: Option<i64>, emit: impl FnMut(O::Out, i64) -> Flow) -> Flow {
        self.call(time, emit, |operator, ctx| operator.on_end(ctx))
    }

    /// Calls the operator with a context. Its error fails the job.
    #[inline(always)]
    pub(crate) fn call<R, E>(
        &mut self,
        time: Option<i64>,
        emit: E,
        call: impl FnOnce(&mut O, &mut DriverContext<'_, K, E>) -> Result<R, Cause>,
    ) -> Result<R, Halt> {
        let Self { operator, timers, watermark, subtask, .. } = self;
        call(operator, &mut DriverContext { timers, watermark: *watermark, subtask, time, emit })
            .map_err(|cause| subtask.fail(cause))
    }

    /// Fails the job for a late record that has nowhere to go. `side` is how the stage would name its side outputs.
    #[cold]
    pub fn refuse_late(&self, time: i64, side: &str) -> Flow {
        Err(self.subtask.fail(format!(
            "a record came too late: its time is {time}, and the watermark is {}; put `{side}` before this stage to \
             read late records, or `#[drop_late]` to count and drop them",
            self.watermark
        )))
    }
}

impl<K: Key, I: Lend, O> Driver<K, I, O> {
    /// Gives the operator a record as it is lent, and hands the record back if it is late.
    #[inline(always)]
    pub fn record<'r, B: Lend, F, S>(
        &mut self,
        (side, selector): (S, &F),
        (record, carried): KeyedRecord<'r, B, F>,
        time: Option<i64>,
        emit: impl FnMut(O::Out, i64) -> Flow,
    ) -> Result<Option<I::Record<'r>>, Halt>
    where
        F: KeySelector<B, Key: BorrowedKey<Owned = K>>,
        S: Side<B::Record<'r>, I::Record<'r>>,
        O: Operator<K, I::Record<'r>>,
    {
        let Self { operator, timers, watermark, subtask, .. } = self;
        let record = Incoming::new(
            side,
            record,
            carried,
            time,
            #[inline(always)]
            |record, key| selector.view(record, key),
        );
        take(operator, record, DriverContext { timers, watermark: *watermark, subtask, time, emit })
    }
}

impl<K: Key, T, O: Operator<K, T>> Driver<K, Vec<T>, O> {
    /// As [`record`](Self::record), for an operator that takes owned records.
    #[inline(always)]
    pub fn owned_record<B: Lend, F: KeySelector<B, Key: BorrowedKey<Owned = K>>, S: Side<B::Owned, T>>(
        &mut self,
        (side, selector): (S, &F),
        (record, Carried { hash, ahead, key }): KeyedRecord<'_, B, F>,
        time: Option<i64>,
        emit: impl FnMut(O::Out, i64) -> Flow,
    ) -> Result<Option<T>, Halt> {
        let Self { operator, timers, watermark, subtask, key_copy, .. } = self;
        // The selector can find a key only in the record as it was lent.
        let key = key_copy.of(selector.view(&record, &key));
        let record = Incoming::new(side, B::keep(record), Carried { hash, ahead, key }, time, |_, key| *key);
        take(operator, record, DriverContext { timers, watermark: *watermark, subtask, time, emit })
    }
}

#[inline(always)]
fn take<K: Key, T, O: Operator<K, T>>(
    operator: &mut O,
    record: impl Record<K, T>,
    mut ctx: DriverContext<'_, K, impl FnMut(O::Out, i64) -> Flow>,
) -> Result<Option<T>, Halt> {
    if operator.is_late(&record, ctx.watermark) {
        return Ok(Some(record.into_value()));
    }
    match operator.on_record(record, &mut ctx) {
        Ok(()) => Ok(None),
        Err(cause) => Err(ctx.subtask.fail(cause)),
    }
}

impl<K: Key + Data, I, O: Checkpointed> Checkpointed for Driver<K, I, O> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        self.operator.stores(stores)?;
        stores.add_as("timers", &mut self.timers)
    }
}

/// The one [`Context`].
pub(crate) struct DriverContext<'c, K, E> {
    timers: &'c mut Timers<K>,
    watermark: i64,
    subtask: &'c Subtask,
    /// The time of what is at hand, unless the stream is not timed.
    time: Option<i64>,
    emit: E,
}

impl<K: Key, Out, E: FnMut(Out, i64) -> Flow> Context<K, Out> for DriverContext<'_, K, E> {
    #[inline(always)]
    fn emit(&mut self, record: Out) -> Result<(), Cause> {
        self.emit_at(record, self.time.unwrap_or(0))
    }

    #[inline(always)]
    fn emit_at(&mut self, record: Out, time: i64) -> Result<(), Cause> {
        match (self.emit)(record, time) {
            Ok(()) => Ok(()),
            Err(Halt) => Err(Box::new(JobHasFailed)),
        }
    }

    #[inline]
    #[track_caller]
    fn set_timer(&mut self, key: impl KeyRef<K>, time: i64) {
        assert!(self.time.is_some(), "{NOT_TIMED}");
        self.timers.set(key, time);
    }

    #[inline]
    fn delete_timer(&mut self, key: impl KeyRef<K>, time: i64) {
        self.timers.delete(key, time);
    }

    #[inline(always)]
    fn watermark(&self) -> i64 {
        self.watermark
    }

    #[inline(always)]
    fn subtask(&self) -> &Subtask {
        self.subtask
    }
}

/// A [`Halt`] on its way through an operator. Only a job's first failure is reported, so this never is.
#[derive(Debug)]
struct JobHasFailed;

impl fmt::Display for JobHasFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the job has failed")
    }
}

impl std::error::Error for JobHasFailed {}
