//! The thread that finds new partitions and topics, commits the group's offsets and notices that the brokers have gone.
//!
//! In a job without checkpoints, offsets are committed in these steps:
//!
//! 1. If a reader has moved, the enumerator asks the job for a barrier.
//! 2. Each reader notes its positions in the [`OffsetTracker`] as it sends the barrier.
//! 3. The job reports a barrier as published once the sinks have published all that came of the records before it. It
//!    never does if it holds records back or keeps state, as the next run would then need those records.
//! 4. The enumerator commits the positions of the latest published barrier.
//! 5. When the job has ended well, the enumerator commits the last positions, unless the job keeps state.
//!
//! In a job with checkpoints it commits the positions of the latest checkpoint, only for lag monitors to see.
//!
//! Brokers delete the offsets of a group without members some time after their last commit. So the enumerator also
//! commits the same offsets again from time to time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use dataflow_core::{Cause, Subtask};

use super::metadata::MetadataClient;
use super::offsets::OffsetTracker;
use super::partitions::Offsets;
use crate::kafka::client::Phase;
use crate::kafka::events::Events;
use crate::kafka::waiting::Watch;

/// How long a job that has failed waits for the thread. If the thread is in a request, it ends after that request.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(250);
/// How long a job that is ending waits for a commit that it does not need itself.
const OPTIONAL_COMMIT_WAIT: Duration = Duration::from_secs(5);
/// Keeps an interval of zero from spinning.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// Offsets are renewed after so many commit intervals.
const COMMITS_PER_RENEWAL: u32 = 20;
/// Well below the shortest `offsets.retention.minutes` that a broker can have, which is 1.
const LONGEST_RENEWAL: Duration = Duration::from_secs(20);

/// The source's handle on the thread.
pub(super) struct Enumerator {
    commands: Sender<Command>,
    outcome: Receiver<Result<(), Cause>>,
    events: Arc<Events>,
    watch: Watch,
}

enum Command {
    /// Commit the latest checkpoint's offsets now, and then drop the sender.
    CommitCheckpoint(Sender<()>),
    /// All that was read has been published.
    Finish,
    Abandon,
}

impl Enumerator {
    /// `stored` are the offsets that the group has for the partitions of this process.
    pub fn start(client: MetadataClient, tracker: Arc<OffsetTracker>, stored: Offsets) -> Result<Self, Cause> {
        let (commands, inbox) = unbounded();
        let (report, outcome) = bounded(1);
        let (events, watch) = (client.events(), tracker.watch.clone());
        thread::Builder::new().name("kafka-enumerator".into()).spawn(move || {
            let outcome = Worker { client, tracker: &tracker, stored }.run(&inbox);
            _ = report.send(outcome);
        })?;
        Ok(Self { commands, outcome, events, watch })
    }

    /// Commits the offsets of the latest checkpoint without waiting for the interval.
    pub fn commit_checkpoint(&self) {
        let (done, until_done) = bounded(0);
        _ = self.commands.try_send(Command::CommitCheckpoint(done));
        _ = self.watch.receive(&until_done, OPTIONAL_COMMIT_WAIT);
    }

    /// Makes the last commit. It comes from the thread too, so that no earlier commit can overtake it.
    pub fn finish(&self) -> Result<(), Cause> {
        _ = self.commands.try_send(Command::Finish);
        self.watch
            .receive(&self.outcome, Duration::MAX)
            .map_err(|_| "the last commit of Kafka offsets was cut short")?
    }
}

impl Drop for Enumerator {
    fn drop(&mut self) {
        self.events.is_abandoned.store(true, Ordering::Relaxed);
        _ = self.commands.try_send(Command::Abandon);
        _ = self.outcome.recv_timeout(SHUTDOWN_WAIT);
    }
}

struct Worker<'a> {
    client: MetadataClient,
    tracker: &'a OffsetTracker,
    /// The offsets that the group should have for the partitions of this process.
    stored: Offsets,
}

impl Worker<'_> {
    fn run(mut self, commands: &Receiver<Command>) -> Result<(), Cause> {
        self.serve(commands).inspect_err(|cause| self.tracker.fail(cause))
    }

    fn serve(&mut self, commands: &Receiver<Command>) -> Result<(), Cause> {
        let (request, tracker) = (self.client.request.clone(), self.tracker);
        // Only a survey shows an outage, so surveys cannot be further apart than the timeout.
        let mut survey = Interval::new(request.discovery_interval.min(request.settings.outage_timeout()));
        let mut commit = Interval::new(if request.group.is_some() { request.commit_interval } else { Duration::MAX });
        let mut renewal = Interval::new(commit.period.saturating_mul(COMMITS_PER_RENEWAL).min(LONGEST_RENEWAL));
        loop {
            match commands.recv_timeout(survey.wait().min(commit.wait()).min(renewal.wait()).max(SHORTEST_SLEEP)) {
                Ok(Command::CommitCheckpoint(_done)) => self.commit(tracker.take_acknowledged())?,
                Ok(Command::Finish) if tracker.watch.job().is_some_and(Subtask::keeps_state) => return Ok(()),
                Ok(Command::Finish) => return self.commit(tracker.last_positions()),
                Ok(Command::Abandon) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if survey.tick() {
                let held = self.client.survey(Phase::Running, &tracker.topics())?;
                if !request.until_end {
                    tracker.discover(held);
                }
                tracker.note_survey();
            }
            if commit.tick() {
                self.commit_progress()?;
            }
            if renewal.tick() {
                self.commit(self.stored.clone())?;
            }
        }
    }

    fn commit_progress(&mut self) -> Result<(), Cause> {
        let tracker = self.tracker;
        if self.client.request.takes_checkpoints {
            self.commit(tracker.take_acknowledged())?;
        } else if let Some(job) = tracker.watch.job() {
            self.commit(tracker.take_up_to(job.published_barrier()))?;
            if tracker.take_moved() {
                job.request_barrier();
            }
        }
        Ok(())
    }

    fn commit(&mut self, offsets: Offsets) -> Result<(), Cause> {
        let outcome = self.client.commit(&offsets, Phase::Running);
        self.stored.extend(offsets);
        match outcome {
            // A job with checkpoints never reads these offsets again, so it can go on without them.
            Err(cause) if self.client.request.takes_checkpoints => tracing::warn!(target: "dataflow", "{cause}"),
            outcome => outcome?,
        }
        Ok(())
    }
}

struct Interval {
    period: Duration,
    last: Instant,
}

impl Interval {
    fn new(period: Duration) -> Self {
        Self { period, last: Instant::now() }
    }

    fn wait(&self) -> Duration {
        self.period.saturating_sub(self.last.elapsed())
    }

    /// Whether the period has passed. If so, the next one begins.
    fn tick(&mut self) -> bool {
        let is_due = self.wait().is_zero();
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}
