//! The thread that commits offsets, finds new partitions and notices that the brokers have gone.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use dataflow_core::Cause;

use super::catalog::Catalog;
use super::ledger::Ledger;
use crate::kafka::client::Phase;
use crate::kafka::events::Events;
use crate::kafka::waiting::Watch;

/// How long a job that has failed waits for the thread. One that is in a request ends by itself, after that request.
const PARTING: Duration = Duration::from_millis(250);
/// How long a job that is ending waits for a commit that it does not need itself.
const COURTESY: Duration = Duration::from_secs(5);
/// Keeps an interval of zero from spinning.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

/// The source's handle on the thread.
pub(super) struct Steward {
    orders: Sender<Order>,
    outcome: Receiver<Result<(), Cause>>,
    events: Arc<Events>,
    watch: Watch,
}

enum Order {
    /// Commit the latest checkpoint's offsets now, and then drop this.
    ShowProgress(Sender<()>),
    /// All that was read has been published.
    Finish,
    Abandon,
}

impl Steward {
    pub fn start(catalog: Catalog, ledger: Arc<Ledger>) -> Result<Self, Cause> {
        let (orders, inbox) = unbounded();
        let (report, outcome) = bounded(1);
        let (events, watch) = (catalog.events(), ledger.watch.clone());
        thread::Builder::new().name("kafka-steward".into()).spawn(move || {
            let outcome = tend(&catalog, &ledger, &inbox).inspect_err(|cause| ledger.fail(cause));
            drop(catalog);
            _ = report.send(outcome);
        })?;
        Ok(Self { orders, outcome, events, watch })
    }

    /// Commits the offsets of the latest checkpoint without waiting for the interval.
    pub fn show_progress(&self) {
        let (done, until_done) = bounded(0);
        _ = self.orders.try_send(Order::ShowProgress(done));
        _ = self.watch.receive(&until_done, COURTESY);
    }

    /// Makes the last commit. It comes from the thread too, so that no earlier one can overtake it.
    pub fn finish(&self) -> Result<(), Cause> {
        _ = self.orders.try_send(Order::Finish);
        self.watch
            .receive(&self.outcome, Duration::MAX)
            .map_err(|_| "the last commit of Kafka offsets was cut short")?
    }
}

impl Drop for Steward {
    fn drop(&mut self) {
        self.events.is_abandoned.store(true, Ordering::Relaxed);
        _ = self.orders.try_send(Order::Abandon);
        _ = self.outcome.recv_timeout(PARTING);
    }
}

fn tend(catalog: &Catalog, ledger: &Ledger, orders: &Receiver<Order>) -> Result<(), Cause> {
    let request = &catalog.request;
    // Only a survey shows an outage, so they cannot be further apart than the timeout.
    let mut survey = Chore::every(request.discovery_interval.min(request.settings.outage_timeout()));
    let mut commit = Chore::every(if request.group.is_some() { request.commit_interval } else { Duration::MAX });
    loop {
        match orders.recv_timeout(survey.wait().min(commit.wait()).max(SHORTEST_SLEEP)) {
            Ok(Order::ShowProgress(_done)) => show_progress(catalog, ledger),
            Ok(Order::Finish) => return catalog.commit(&ledger.last_positions(), Phase::Running),
            Ok(Order::Abandon) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if survey.take_turn() {
            let held = catalog.survey(Phase::Running)?;
            if !request.until_end {
                ledger.discover(held);
            }
        }
        if !commit.take_turn() {
            continue;
        }
        if request.takes_checkpoints {
            show_progress(catalog, ledger);
        } else if let Some(job) = ledger.watch.job() {
            catalog.commit(&ledger.take_up_to(job.published_barrier()), Phase::Running)?;
            if ledger.take_moved() {
                job.request_barrier();
            }
        }
    }
}

/// Commits the offsets of the latest checkpoint. The job never reads them again, so a failure is no reason to end it.
fn show_progress(catalog: &Catalog, ledger: &Ledger) {
    if let Err(cause) = catalog.commit(&ledger.take_acknowledged(), Phase::Running) {
        tracing::warn!(target: "dataflow", "{cause}");
    }
}

struct Chore {
    interval: Duration,
    last: Instant,
}

impl Chore {
    fn every(interval: Duration) -> Self {
        Self { interval, last: Instant::now() }
    }

    fn wait(&self) -> Duration {
        self.interval.saturating_sub(self.last.elapsed())
    }

    fn take_turn(&mut self) -> bool {
        let is_due = self.wait().is_zero();
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}
