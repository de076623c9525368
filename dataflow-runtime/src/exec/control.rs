//! What all the threads of a running job share.

use std::fmt::Display;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use serde::{Deserialize, Serialize};

use super::bell::Bell;
use super::lock;
use crate::checkpoint::{Event, Switches};
use crate::cluster::{Member, Note, Peers};
use crate::error::{Flow, Halt};
use crate::metrics::Metrics;
use crate::network::Meeting;
use crate::{Cause, Ending, Error, Options, Plan};

/// A running job's switches, counters and alarm bells.
pub struct Control {
    pub(crate) plan: Plan,
    pub(crate) options: Options,
    pub(crate) started: Instant,
    pub(crate) metrics: Metrics,
    pub(crate) checkpoints: Switches,
    pub(crate) member: Member,
    /// The other processes, which mirror `stats`, `holds` and the [`Flags`].
    pub(crate) peers: Option<Peers>,
    bells: Vec<CachePadded<Bell>>,
    /// For each chain, for each subtask.
    pub(crate) stats: Vec<Vec<Arc<Stats>>>,
    /// For each chain, how many events a source there waits for: workers to be ready, and `#[first]` inputs.
    holds: Vec<AtomicUsize>,
    /// For each chain, whether it is a source in blocks whose last block has been claimed.
    exhausted: Vec<AtomicBool>,
    barrier: AtomicU64,
    draining: AtomicBool,
    stopping: AtomicBool,
    cancelled: AtomicBool,
    /// Whether a stop kept any source from reading to its end.
    pub(crate) cut_short: AtomicBool,
    /// Whether Ctrl-C or SIGTERM stopped the job.
    pub(crate) interrupted: AtomicBool,
    failure: Mutex<Option<Error>>,
    /// Those of all the job's sinks, in every process.
    pub(crate) output_paths: Mutex<Vec<std::path::PathBuf>>,
}

/// The switches that hold in every process of a cluster once they are on in any.
#[derive(Serialize, Deserialize)]
pub(crate) struct Flags {
    switches: Vec<bool>,
    barrier: u64,
}

/// What one task has done so far. Only that task writes it.
pub(crate) struct Stats {
    pub counters: Vec<AtomicU64>,
    /// The latest barrier that it has passed on.
    pub passed: AtomicU64,
    /// The latest barrier before which all that it wrote is published.
    pub published: AtomicU64,
}

impl Stats {
    pub fn new(counters: usize) -> Self {
        Self { counters: (0..counters).map(|_| 0.into()).collect(), passed: 0.into(), published: 0.into() }
    }

    pub fn all(&self) -> impl Iterator<Item = &AtomicU64> {
        [&self.passed, &self.published].into_iter().chain(&self.counters)
    }

    /// Whether the task has had all its input.
    pub fn is_complete(&self) -> bool {
        self.passed.load(SeqCst) == u64::MAX
    }
}

impl Control {
    pub(crate) fn new(plan: Plan, options: Options, meeting: Option<(Member, Meeting)>) -> Arc<Self> {
        let chains = plan.spec().chains;
        let member = meeting.as_ref().map_or(Member::ALONE, |(member, _)| *member);
        let stats = chains
            .iter()
            .map(|chain| (0..plan.parallelism(chain.head)).map(|_| Arc::new(Stats::new(chain.counters))).collect());
        let mut holds = vec![plan.slots(); chains.len()];
        for chain in chains {
            let held = chain.first.iter().flat_map(|(_, sources)| *sources);
            held.for_each(|&source| holds[source] += plan.parallelism(chain.head));
        }
        let control = Arc::new(Self {
            started: Instant::now(),
            metrics: Metrics::new(&plan, !options.observers.is_empty()),
            checkpoints: Switches::default(),
            member,
            peers: meeting.map(|(_, meeting)| Peers::new(member, meeting, &options.hosts, &plan)),
            bells: (0..plan.slots()).map(|_| CachePadded::default()).collect(),
            stats: stats.collect(),
            holds: holds.into_iter().map(AtomicUsize::new).collect(),
            exhausted: chains.iter().map(|_| false.into()).collect(),
            barrier: 0.into(),
            draining: false.into(),
            stopping: false.into(),
            cancelled: false.into(),
            cut_short: false.into(),
            interrupted: false.into(),
            failure: Mutex::default(),
            output_paths: Mutex::default(),
            plan,
            options,
        });
        control.options.clock.iter().for_each(|clock| clock.attach(&control));
        control
    }

    /// One counter of a chain, over all its subtasks.
    pub(crate) fn total(&self, chain: usize, counter: usize) -> u64 {
        self.stats[chain].iter().map(|stats| stats.counters[counter].load(Relaxed)).sum()
    }

    // Waking workers.

    /// On the thread of `worker`.
    pub(super) fn sleep(&self, worker: usize, deadline: Option<Instant>) {
        self.bells[worker].sleep(deadline);
    }

    pub(crate) fn wake(&self, worker: usize) {
        self.bells[worker].ring();
    }

    pub(crate) fn wake_all(&self) {
        self.bells.iter().for_each(|bell| bell.ring());
    }

    /// Runs `wait`, during which [`made_room`](Self::made_room) wakes `worker`.
    pub(super) fn while_sending<R>(&self, worker: usize, wait: impl FnOnce() -> R) -> R {
        let waiting = &self.bells[worker].senders_waiting;
        waiting.fetch_add(1, SeqCst);
        // Pairs with the fence in `made_room`: either the sender sees the room, or the receiver sees the sender.
        fence(SeqCst);
        let result = wait();
        waiting.fetch_sub(1, SeqCst);
        result
    }

    /// A message from `sender` has been taken out of its channel.
    pub(crate) fn made_room(&self, sender: usize) {
        fence(SeqCst);
        if self.bells[sender].senders_waiting.load(SeqCst) > 0 {
            self.wake(sender);
        }
    }

    // Flags.

    /// One of the [`Flags`] has changed.
    fn announce(&self) {
        self.wake_all();
        self.share_status();
    }

    fn switches(&self) -> impl Iterator<Item = &AtomicBool> {
        [&self.stopping, &self.draining, &self.interrupted, &self.cut_short].into_iter().chain(&self.exhausted)
    }

    pub(crate) fn flags(&self) -> Flags {
        Flags { switches: self.switches().map(|it| it.load(SeqCst)).collect(), barrier: self.requested_barrier() }
    }

    pub(crate) fn raise_flags(&self, Flags { switches, barrier }: Flags) {
        let raised = self.switches().zip(switches).filter(|(own, is_on)| *is_on && !own.swap(true, SeqCst)).count();
        if self.barrier.fetch_max(barrier, SeqCst) < barrier || raised > 0 {
            self.wake_all();
        }
    }

    // Holding sources.

    pub(crate) fn is_held(&self, chain: usize) -> bool {
        self.holds[chain].load(SeqCst) > 0
    }

    /// One of the events that each of these chains waits for has happened.
    pub(super) fn release(&self, chains: impl Iterator<Item = usize> + Clone) {
        self.tell_peers(|| Note::Release(chains.clone().collect()));
        self.release_here(chains);
    }

    pub(crate) fn release_here(&self, chains: impl Iterator<Item = usize>) {
        if chains.filter(|&chain| self.holds[chain].fetch_sub(1, SeqCst) == 1).count() > 0 {
            self.wake_all();
        }
    }

    /// One subtask of a source in blocks has ended. Its last records wait for the others, so nothing may delay those.
    pub(super) fn exhaust(&self, chain: usize) {
        if !self.exhausted[chain].swap(true, SeqCst) {
            self.announce();
        }
    }

    /// Whether other subtasks may be waiting for what this source has yet to read, so that nothing may delay it.
    pub(super) fn is_awaited(&self, chain: usize) -> bool {
        self.is_exhausted(chain) || self.walks().get(chain).is_some_and(|walk| walk.owes_blocks())
    }

    fn is_exhausted(&self, chain: usize) -> bool {
        self.exhausted[chain].load(SeqCst)
    }

    // Barriers.

    pub(crate) fn request_barrier(&self) -> u64 {
        let number = self.barrier.fetch_add(1, SeqCst) + 1;
        self.announce();
        number
    }

    pub(super) fn requested_barrier(&self) -> u64 {
        self.barrier.load(SeqCst)
    }

    pub(crate) fn passed_barrier(&self) -> u64 {
        self.stats.iter().flatten().map(|stats| stats.passed.load(SeqCst)).fold(self.requested_barrier(), u64::min)
    }

    pub(crate) fn published_barrier(&self) -> u64 {
        if self.holds_records() {
            return 0;
        }
        self.stats.iter().flatten().map(|stats| stats.published.load(SeqCst)).fold(self.requested_barrier(), u64::min)
    }

    pub(super) fn holds_records(&self) -> bool {
        self.plan.spec().chains.iter().any(|chain| chain.holds_records)
    }

    // Ending.

    pub(crate) fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.announce();
    }

    pub(crate) fn drain(&self) {
        self.draining.store(true, SeqCst);
        self.announce();
    }

    /// How the sources are to end, if they are to end now.
    pub(crate) fn ending(&self) -> Option<Ending> {
        let drained = || self.draining.load(SeqCst).then_some(Ending::Finished);
        self.stopping.load(SeqCst).then_some(Ending::Stopped).or_else(drained)
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst) || self.draining.load(SeqCst) || self.cancelled.load(SeqCst)
    }

    pub(crate) fn was_cut_short(&self) -> bool {
        self.cut_short.load(SeqCst)
    }

    /// Whether tasks may go on.
    pub(crate) fn check(&self) -> Flow {
        if self.cancelled.load(SeqCst) { Err(Halt) } else { Ok(()) }
    }

    /// Cancels every task because `node` failed.
    pub(crate) fn fail(&self, node: usize, subtask: Option<usize>, cause: Cause) -> Halt {
        self.cancel(self.plan.error(node, subtask, cause))
    }

    /// Cancels every task because `node` cannot take what it saved in an earlier run.
    pub(crate) fn refuse_state(&self, node: usize, reason: &dyn Display) -> Halt {
        self.cancel(self.plan.refusal(node, reason))
    }

    /// Cancels every task. The first failure is the one reported.
    #[cold]
    pub(crate) fn cancel(&self, error: Error) -> Halt {
        let mut failure = lock(&self.failure);
        let first = failure.get_or_insert(error);
        if !self.cancelled.swap(true, SeqCst) {
            self.peers.iter().for_each(|peers| peers.fail(first));
            self.checkpoints.tell(Event::Look);
        }
        self.wake_all();
        Halt
    }

    /// The error that a [`Halt`] stands for.
    pub(crate) fn explain(&self, _: Halt) -> Error {
        self.take_failure().expect("a halt follows a failure")
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }
}
