//! The task of a `map_async`. It polls its futures on the worker, so they may borrow and need not be `Send`.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::kind::Kind;
use dataflow_core::splits::{SplitBatch, SplitUpdate};
use dataflow_core::time::Idleness;
use dataflow_core::{Batch, Subtask};
use futures_buffered::FuturesUnordered;
use futures_util::Stream;
use futures_util::future::{Join, Ready, join, ready};

use super::input::Input;
use super::iteration::Entrance;
use super::{Environment, Task, TaskFactory, note_passed};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{ByBatch, FlushReason, Gate, Inbox, Outlet, Outlets, Output, Outputs, Received, Signal};

/// How many results may wait behind a slow future before no more futures are started.
const BACKLOG: usize = 1024;

/// How often one turn starts futures and takes their results, when those are ready at once.
const ROUNDS: usize = 32;

/// Runs a closure in the context of an async runtime, which drives the timers and sockets that futures wait for.
pub type Enter = fn(&mut dyn FnMut());

/// What a future is made from.
pub struct Request<T, L> {
    record: T,
    locals: Rc<L>,
    subtask: Rc<Subtask>,
    time: i64,
    watermark: i64,
}

impl<T, L> Request<T, L> {
    /// The record, the subtask's `#[local]`s, and for its `ctx` the subtask, its time and the watermark before it.
    pub fn open(self) -> (T, Rc<L>, Rc<Subtask>, i64, i64) {
        (self.record, self.locals, self.subtask, self.time, self.watermark)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct AsyncSettings {
    /// The most futures in flight.
    pub limit: usize,
    /// Whether results keep the order of their records.
    pub ordered: bool,
    pub enter: Enter,
}

type MakeLocals<'a, L> = Box<dyn Fn(&TaskState) -> Result<L, Halt> + Sync + 'a>;

pub(crate) struct AsyncFactory<'a, B, L, F, U: Future> {
    pub gate: Gate<'a, B>,
    pub outlet: Outlet<'a, Vec<U::Output>>,
    pub settings: AsyncSettings,
    pub locals: MakeLocals<'a, L>,
    pub function: F,
    pub future: PhantomData<fn() -> U>,
}

impl<B: Batch, L, F: Fn(Request<B::Owned, L>) -> U + Sync, U: Future> TaskFactory for AsyncFactory<'_, B, L, F, U> {
    fn build<'b>(&'b self, state: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        // A client may need its runtime as soon as it is made.
        let mut locals = None;
        (self.settings.enter)(&mut || locals = Some((self.locals)(state)));
        let task = AsyncTask {
            locals: locals.transpose()?.map(Rc::new),
            settings: self.settings,
            function: &self.function,
            subtask: Rc::new(state.subtask.clone()),
            waker: Arc::new(WakeWorker(state.subtask.clone())).into(),
            inbox: environment.inbox(state),
            entrance: Entrance::new(state, environment),
            input: Input::new(&self.gate),
            watermark: i64::MIN,
            has_ended: false,
            arrivals: VecDeque::new(),
            admitted: 0,
            running: FuturesUnordered::new(),
            line: BTreeMap::new(),
            results: VecDeque::new(),
            released: 0,
            output: self.outlet.open(&state.subtask),
        };
        Ok(Box::new(task))
    }
}

struct WakeWorker(Subtask);

impl Wake for WakeWorker {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

/// What must not overtake the records before it.
enum Event {
    Watermark {
        watermark: i64,
        idle: Option<Idleness>,
    },
    /// These two enclose the records of a message that names a block or a split.
    MessageBegins {
        block: Option<u64>,
        split: Option<SplitBatch>,
    },
    MessageEnds {
        block_ends: bool,
        splits: SplitUpdate,
    },
    Signal(Signal),
}

enum Arrival<T> {
    /// With its time on a timed stream, and the watermark before it.
    Record(T, Option<i64>, i64),
    Event(Event),
}

/// A slot in the line for the output.
enum Slot {
    /// So many records in a row, whose results have not left.
    Records(usize),
    Event(Event),
}

/// Goes with a future: the number of its result if results keep their order, else of its slot; and its record's time.
type Ticket = (u64, Option<i64>);

struct AsyncTask<'b, 'a, B: Batch, L, F, U: Future> {
    settings: AsyncSettings,
    function: &'b F,
    /// Missing only while the task is dropped.
    locals: Option<Rc<L>>,
    subtask: Rc<Subtask>,
    waker: Waker,
    inbox: Inbox<'b>,
    entrance: Entrance,
    input: Input<'b, 'a, B>,
    /// That of the input. The task's clock has that of the output.
    watermark: i64,
    has_ended: bool,
    /// What is left of the latest message.
    arrivals: VecDeque<Arrival<B::Owned>>,
    /// How many arrivals have been put in `line`. A slot has the number of its first.
    admitted: u64,
    running: FuturesUnordered<Join<Ready<Ticket>, U>>,
    line: BTreeMap<u64, Slot>,
    /// If results keep their order: for each record in `line`, its result and time once it has one.
    results: VecDeque<Option<(U::Output, Option<i64>)>>,
    /// How many have left `results`.
    released: u64,
    output: Output<Vec<U::Output>, ByBatch<'a, Vec<U::Output>>>,
}

impl<B: Batch, L, F: Fn(Request<B::Owned, L>) -> U, U: Future> AsyncTask<'_, '_, B, L, F, U> {
    /// Turns a message into arrivals.
    fn unpack(&mut self, message: Received, task: &TaskContext<'_>) -> Flow {
        let Received { len, block, splits, watermark_goes_back, idle, .. } = message;
        let Self { input, inbox, arrivals, watermark, .. } = self;
        let has_context = block.is_some() || splits.current.is_some() || splits.is_news();
        let begins = Event::MessageBegins { block: block.map(|block| block.number), split: splits.current };
        arrivals.extend(has_context.then_some(Arrival::Event(begins)));
        if let Some(lower) = watermark_goes_back {
            *watermark = lower;
            arrivals.push_back(Arrival::Event(Event::Watermark { watermark: lower, idle: None }));
        }
        input.lend(None, task, &mut |batch| {
            let mut records = batch.records().map(B::keep);
            for (times, next) in inbox.stamps.runs(0..len) {
                let timed = times.iter().zip(&mut records);
                arrivals.extend(timed.map(|(&time, record)| Arrival::Record(record, Some(time), *watermark)));
                *watermark = next.unwrap_or(*watermark);
                arrivals.push_back(Arrival::Event(Event::Watermark { watermark: *watermark, idle: None }));
            }
            arrivals.extend(records.map(|record| Arrival::Record(record, None, *watermark)));
            Ok(())
        })?;
        arrivals.push_back(Arrival::Event(Event::Watermark { watermark: *watermark, idle }));
        let ends = Event::MessageEnds { block_ends: block.is_some_and(|block| block.ends), splits };
        arrivals.extend(has_context.then_some(Arrival::Event(ends)));
        Ok(())
    }

    fn next_arrival(&mut self, task: &TaskContext<'_>) -> Result<Option<Arrival<B::Owned>>, Halt> {
        if self.arrivals.is_empty() && !self.has_ended {
            if let Some(signal) = self.inbox.take_signal() {
                self.has_ended = matches!(signal, Signal::End(_));
                return Ok(Some(Arrival::Event(Event::Signal(signal))));
            }
            let received =
                self.entrance.receive(&mut self.inbox, task, &mut |from, stamps| self.input.load(from, stamps, task));
            if let Some(message) = received? {
                self.unpack(message, task)?;
            }
        }
        let is_full = self.running.len() >= self.settings.limit;
        Ok(self.arrivals.pop_front_if(|arrival| !is_full || matches!(arrival, Arrival::Event(_))))
    }

    /// Puts arrivals in line and starts their futures, while there is room. Says whether there were any.
    fn admit(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let before = self.admitted;
        // Each record may have a watermark behind it.
        let waiting = self.line.len() + self.results.len();
        let room = self.settings.limit.saturating_add(BACKLOG).saturating_mul(2).saturating_sub(waiting);
        for _ in 0..room.min(BACKLOG) {
            match self.next_arrival(task)? {
                None => break,
                Some(Arrival::Event(event)) => {
                    self.line.insert(self.admitted, Slot::Event(event));
                    self.merge_watermarks(self.admitted);
                }
                Some(Arrival::Record(record, time, watermark)) => {
                    let subtask = Rc::clone(&self.subtask);
                    let locals = self.locals.clone().expect("the task is running");
                    let future =
                        (self.function)(Request { record, locals, subtask, time: time.unwrap_or(0), watermark });
                    let number = self.line_up_record();
                    self.running.push(join(ready((number, time)), future));
                }
            }
            self.admitted += 1;
        }
        Ok(self.admitted > before)
    }

    /// Gives a record its slot, and returns the number for its [`Ticket`].
    fn line_up_record(&mut self) -> u64 {
        let slot = if let Some(mut last) = self.line.last_entry()
            && let Slot::Records(count) = last.get_mut()
        {
            *count += 1;
            *last.key()
        } else {
            self.line.insert(self.admitted, Slot::Records(1));
            self.admitted
        };
        if !self.settings.ordered {
            return slot;
        }
        self.results.push_back(None);
        self.released + self.results.len() as u64 - 1
    }

    /// Drops the watermark before slot `number` if the next from there is one too, so that they do not pile up behind
    /// a slow future.
    fn merge_watermarks(&mut self, number: u64) {
        let watermark =
            |(&number, slot): (&u64, &Slot)| matches!(slot, Slot::Event(Event::Watermark { .. })).then_some(number);
        if self.line.range(number..).next().and_then(watermark).is_some()
            && let Some(earlier) = self.line.range(..number).next_back().and_then(watermark)
        {
            self.line.remove(&earlier);
        }
    }

    /// Polls the futures that have been woken, and says whether any was ready.
    fn poll(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let mut results = Vec::new();
        if !self.running.is_empty() {
            let mut context = Context::from_waker(&self.waker);
            (self.settings.enter)(&mut || {
                while let Poll::Ready(Some(result)) = Pin::new(&mut self.running).poll_next(&mut context) {
                    results.push(result);
                }
            });
        }
        let any = !results.is_empty();
        for ((number, time), result) in results {
            if self.settings.ordered {
                self.results[(number - self.released) as usize] = Some((result, time));
                continue;
            }
            if let Some(Slot::Records(count @ 2..)) = self.line.get_mut(&number) {
                *count -= 1;
            } else {
                self.line.remove(&number);
                self.merge_watermarks(number);
            }
            self.emit(result, time, task)?;
        }
        Ok(any)
    }

    /// Passes on all that is before the first future that is still running.
    fn release(&mut self, task: &TaskContext<'_>) -> Flow {
        while let Some(mut first) = self.line.first_entry() {
            if let Slot::Records(count) = first.get_mut()
                && *count > 0
            {
                let Some(Some((result, time))) = self.results.pop_front_if(|result| result.is_some()) else { break };
                *count -= 1;
                self.released += 1;
                self.emit(result, time, task)?;
                continue;
            }
            match first.remove() {
                Slot::Records(_) => {}
                Slot::Event(Event::Watermark { watermark, idle }) => {
                    task.clock(0).lower(watermark);
                    task.clock(0).raise(watermark);
                    task.clock(0).set_idle(idle);
                }
                Slot::Event(Event::MessageBegins { block, split }) => {
                    task.block.set(block);
                    task.splits.borrow_mut().current = split;
                }
                Slot::Event(Event::MessageEnds { block_ends, splits }) => {
                    task.splits.replace(splits);
                    self.output.flush(FlushReason::after_step(block_ends), task)?;
                    task.splits.take();
                    task.block.set(task.block.get().filter(|_| !block_ends));
                }
                Slot::Event(Event::Signal(signal)) => {
                    self.output.flush(FlushReason::Signal(signal), task)?;
                    note_passed(task, signal, true);
                }
            }
        }
        Ok(())
    }

    fn emit(&mut self, result: U::Output, time: Option<i64>, task: &TaskContext<'_>) -> Flow {
        task.count(&[1]);
        self.output.push(Kind::new(), result, time.map(|time| (time, task.clock(0).watermark())), task)
    }
}

impl<B: Batch, L, F: Fn(Request<B::Owned, L>) -> U, U: Future> Task for AsyncTask<'_, '_, B, L, F, U> {
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        task.clear_wake_ups();
        let mut rounds = 0;
        while rounds < ROUNDS && (self.admit(task)? | self.poll(task)?) {
            self.release(task)?;
            rounds += 1;
        }
        if rounds > 0 && !task.is_finished.get() {
            task.show_clocks();
            self.output.flush(FlushReason::StepEnds, task)?;
        }
        Ok(rounds > 0)
    }

    fn flush(&mut self, task: &TaskContext<'_>) -> Flow {
        self.output.flush(FlushReason::Overdue, task)
    }
}

/// A client may use its runtime when it is dropped, or when a request is abandoned, as when another stage has failed.
impl<B: Batch, L, F, U: Future> Drop for AsyncTask<'_, '_, B, L, F, U> {
    fn drop(&mut self) {
        (self.settings.enter)(&mut || {
            self.running = FuturesUnordered::new();
            self.locals = None;
        });
    }
}
