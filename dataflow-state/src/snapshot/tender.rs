//! What a task does for its tables between steps: it keeps them within their shares of the [`Budget`], and writes the
//! rows that they owe to a checkpoint.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Subtask};

use super::budget::{Budget, Shares};
use super::tables::{AnyTable, Destination};
use super::visitor::Tour;
use super::{SpareBuffers, StateError, StateVisitor, WorkerSnapshot};

/// The least time for which owed rows are written at once.
const SHORTEST_SLICE: Duration = Duration::from_millis(1);

/// A slice is as long as the work since the last one, up to this. After much longer work it is a quarter as long.
const USUAL_SLICE: Duration = Duration::from_millis(3);

/// How often an idle task that holds [`MUCH`] looks whether others have come to need that memory.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
const MUCH: usize = 1 << 20;

/// Tends the tables of one task.
pub struct Tender {
    pub(super) budget: Arc<Budget>,
    account: usize,
    /// False once the task is known to have no keyed store.
    is_needed: Cell<bool>,
    measuring: Chore,
    fitting: Chore,
    requested: Cell<usize>,
    allowance: Cell<usize>,
    /// While rows are owed, the time when the latest slice ended.
    paid_at: Cell<Option<Instant>>,
}

/// Work that is done as often as it can be in a small share of the time.
struct Chore {
    next: Cell<Instant>,
    took: Cell<Duration>,
}

impl Chore {
    const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
    /// The time between two rounds is so many times what one takes.
    const INTERVAL_PER_ROUND: u32 = 400;

    fn new() -> Self {
        Self { next: Instant::now().into(), took: Cell::default() }
    }

    fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let (began, result) = (Instant::now(), work());
        // One slow round may only mean that the thread lost its core.
        let took = self.took.replace(began.elapsed()).min(began.elapsed());
        self.next.set(Instant::now() + Self::SHORTEST_INTERVAL.max(took * Self::INTERVAL_PER_ROUND));
        result
    }
}

impl Tender {
    /// Opens an account.
    pub fn new(budget: Arc<Budget>) -> Self {
        let (requested, allowance, paid_at) = Default::default();
        let (account, measuring, fitting) = (budget.open_account(), Chore::new(), Chore::new());
        Self { budget, account, is_needed: true.into(), measuring, fitting, requested, allowance, paid_at }
    }

    /// Whether it has anything to do.
    pub fn is_due(&self, now: Instant) -> bool {
        self.is_needed.get() && (self.paid_at.get().is_some() || self.fitting.next.get() <= now)
    }

    /// When its task must be woken, if no record comes.
    pub fn deadline(&self) -> Option<Instant> {
        let idle = (self.requested.get() >= MUCH).then(|| self.fitting.next.get() + IDLE_INTERVAL);
        self.paid_at.get().map(|paid_at| paid_at + SHORTEST_SLICE / 10).or(idle)
    }

    /// Does what is due.
    pub fn tend(&self, tour: Tour<'_>) -> Result<(), StateError> {
        if self.fitting.next.get() <= Instant::now() {
            self.fit(tour)?;
        }
        let Some(worked) = self.paid_at.get().map(|paid_at| paid_at.elapsed()) else { return Ok(()) };
        self.pay(worked.clamp(SHORTEST_SLICE, USUAL_SLICE).max(worked / 4), tour)
    }

    /// Holds each table to its share.
    fn fit(&self, tour: Tour<'_>) -> Result<(), StateError> {
        if self.measuring.next.get() <= Instant::now() {
            self.measuring.run(|| {
                each_table(tour, &mut |_, table| {
                    table.measure();
                    Ok(())
                })
            })?;
        }
        // A table needs room for its memtables and filters too, and to grow until the next round.
        let request_of = |table: &dyn AnyTable| table.demand() + table.demand() / 2;
        let shares = self.fitting.run(|| {
            let mut requests = Vec::new();
            self.is_needed.set(each_table(tour, &mut |_, table| {
                requests.push(request_of(table));
                Ok(())
            })?);
            self.requested.set(requests.iter().sum());
            self.allowance.set(self.budget.request(self.account, self.requested.get()));
            Ok(Shares::new(self.allowance.get(), requests))
        })?;
        each_table(tour, &mut |node, table| table.fit(shares.of(request_of(table)), &self.destination(node))).map(drop)
    }

    /// Adds every store to `snapshot`. A table that has a tier may still owe rows afterwards.
    pub fn save(
        &self,
        snapshot: &mut WorkerSnapshot,
        spares: &SpareBuffers,
        subtask: &Subtask,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        self.fit(tour)?;
        StateVisitor::save(snapshot, spares, subtask, self, tour)?;
        self.pay(SHORTEST_SLICE / 2, tour)
    }

    fn pay(&self, slice: Duration, tour: Tour<'_>) -> Result<(), StateError> {
        let (deadline, mut owes_more) = ((!self.budget.is_hurried()).then(|| Instant::now() + slice), false);
        each_table(tour, &mut |_, table| table.pay(deadline).map(|owes| owes_more |= owes))?;
        self.paid_at.set(owes_more.then(Instant::now));
        Ok(())
    }

    /// For a task that has finished and is about to be dropped. No checkpoint will read its values back, so this does.
    pub fn finish(&self, tour: Tour<'_>) -> Result<(), StateError> {
        self.budget.request(self.account, 0);
        each_table(tour, &mut |_, table| table.verify()).map(drop)
    }

    pub(super) fn destination(&self, node: usize) -> Destination<'_> {
        Destination { folder: &self.budget.folder, node, task_allowance: self.allowance.get() }
    }
}

/// Takes a table's node, and the table.
type VisitTable<'v> = &'v mut dyn FnMut(usize, &mut dyn AnyTable) -> Result<(), Cause>;

/// Calls `visit` with each table, and says whether there is any store that could have one.
fn each_table(tour: Tour<'_>, visit: VisitTable<'_>) -> Result<bool, StateError> {
    let mut has_keyed_store = false;
    StateVisitor::each(tour, &mut |node, _, store| {
        has_keyed_store |= store.types().is_some();
        store.tables(&mut |table| visit(node, table))
    })?;
    Ok(has_keyed_store)
}
