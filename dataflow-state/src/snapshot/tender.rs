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

/// The least and the most time for which owed rows are written at once. Between these, they get half of the time.
const SLICE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(3));

/// The least time between two measurements.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// The time between two measurements is so many times what one takes.
const INTERVAL_PER_MEASUREMENT: u32 = 300;

/// How often an idle task that holds [`MUCH`] looks whether others have come to need that memory.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);
const MUCH: usize = 1 << 20;

/// Tends the tables of one task.
pub struct Tender {
    budget: Arc<Budget>,
    account: usize,
    /// When the tables are next to be measured. `None` for a task that has no keyed store.
    next: Cell<Option<Instant>>,
    last_measurement: Cell<Duration>,
    requested: Cell<usize>,
    /// While rows are owed, the time when the latest slice ended.
    paid_at: Cell<Option<Instant>>,
}

impl Tender {
    /// Opens an account.
    pub fn new(budget: Arc<Budget>) -> Self {
        let (last_measurement, requested, paid_at) = Default::default();
        let (account, next) = (budget.open_account(), Cell::new(Some(Instant::now())));
        Self { budget, account, next, last_measurement, requested, paid_at }
    }

    /// Whether it has anything to do.
    pub fn is_due(&self, now: Instant) -> bool {
        self.paid_at.get().is_some() || self.next.get().is_some_and(|next| next <= now)
    }

    /// When its task must be woken, if no record comes.
    pub fn deadline(&self) -> Option<Instant> {
        let idle = self.next.get().filter(|_| self.requested.get() >= MUCH).map(|next| next + IDLE_INTERVAL);
        self.paid_at.get().map(|paid_at| paid_at + SLICE.0 / 10).or(idle)
    }

    /// Does what is due.
    pub fn tend(&self, tour: Tour<'_>) -> Result<(), StateError> {
        if self.next.get().is_some_and(|next| next <= Instant::now()) {
            self.fit(tour)?;
        }
        self.paid_at.get().map_or(Ok(()), |paid_at| self.pay(paid_at.elapsed().clamp(SLICE.0, SLICE.1), tour))
    }

    /// Measures the tables, and holds each to its share.
    fn fit(&self, tour: Tour<'_>) -> Result<(), StateError> {
        // A table needs room for its memtables and filters too, and to grow until the next measurement.
        let request_of = |table: &dyn AnyTable| table.demand() + table.demand() / 2;
        let (began, mut requests) = (Instant::now(), Vec::new());
        let has_keyed_store = each_table(tour, &mut |_, table| {
            table.measure();
            requests.push(request_of(table));
            Ok(())
        })?;
        self.requested.set(requests.iter().sum());
        let shares = Shares::new(self.budget.request(self.account, self.requested.get()), requests);
        // One slow measurement may only mean that the thread lost its core.
        let measurement = self.last_measurement.replace(began.elapsed()).min(began.elapsed());
        each_table(tour, &mut |node, table| table.fit(shares.of(request_of(table)), &self.destination(node)))?;
        let interval = SHORTEST_INTERVAL.max(measurement * INTERVAL_PER_MEASUREMENT);
        self.next.set(has_keyed_store.then(|| Instant::now() + interval));
        Ok(())
    }

    /// Adds every store to `snapshot`. A table that has a tier may still owe rows afterwards.
    pub fn save(
        &self,
        snapshot: &mut WorkerSnapshot,
        spares: &SpareBuffers,
        subtask: &Subtask,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        self.tend(tour)?;
        StateVisitor::save(snapshot, spares, subtask, tour)?;
        self.pay(SLICE.0 / 2, tour)
    }

    fn pay(&self, slice: Duration, tour: Tour<'_>) -> Result<(), StateError> {
        let (deadline, mut owes_more) = (Instant::now() + slice, false);
        each_table(tour, &mut |_, table| table.pay(deadline).map(|owes| owes_more |= owes))?;
        self.paid_at.set(owes_more.then(Instant::now));
        Ok(())
    }

    /// For a task that has finished and is about to be dropped. No checkpoint will read its values back, so this does.
    pub fn finish(&self, tour: Tour<'_>) -> Result<(), StateError> {
        self.next.set(None);
        self.budget.request(self.account, 0);
        each_table(tour, &mut |_, table| table.verify()).map(drop)
    }

    pub(super) fn destination(&self, node: usize) -> Destination<'_> {
        Destination { folder: &self.budget.folder, node, takes_checkpoints: self.budget.takes_checkpoints }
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
