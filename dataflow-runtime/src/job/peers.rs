//! What a process's threads leave for the other processes of a cluster, and find from them. On one machine there are no
//! others, and every method here returns at once.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use dataflow_core::error::Halt;
use dataflow_core::sync::lock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{BlockCursor, Lifecycle, Notifier};
use crate::network::{Cluster, Network};
use crate::plan::{Member, Plan};

pub(crate) struct Peers {
    pub member: Member,
    pub network: Option<Box<dyn Network>>,
    /// In a cluster, one for each chain. Only those of sources in blocks ever move.
    pub cursors: Vec<BlockCursor>,
    /// How many processes, this one included, have frozen their cursors because the job is ending.
    pub halted: AtomicUsize,
    /// For the control plane to send to all other processes.
    pub outgoing: Mutex<Vec<Notice>>,
    /// For each other process, how many bytes it last said that it had sent.
    pub bytes_sent: Vec<AtomicU64>,
    /// By topic and sender.
    mail: Mutex<HashMap<(Topic, usize), VecDeque<Letter>>>,
    notifier: Arc<Notifier>,
    lifecycle: Arc<Lifecycle>,
}

/// An encoded value.
type Letter = Vec<u8>;

/// An event that the other processes must hear of.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// See [`SourceGates::release`](super::SourceGates::release).
    Release(Vec<usize>),
    /// The sender has begun this checkpoint.
    Checkpoint(u64),
    /// All the tasks of one of its workers have ended, in a job that takes checkpoints.
    WorkerFinished,
    Mail(Topic, Letter),
}

/// Mail of one topic is read in the order in which it was sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    /// The steps that the processes take together, by [`Peers::gather`].
    Steps,
    /// What the source at this node shares as it opens.
    Opening(usize),
}

impl Peers {
    pub fn new(
        cluster: Option<(Member, Cluster)>,
        plan: &Plan,
        notifier: Arc<Notifier>,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        let (member, network) = cluster.map_or((Member::ALONE, None), |(member, all)| (member, Some(all.network)));
        let chains = 0..if network.is_some() { plan.spec().chains.len() } else { 0 };
        Self {
            member,
            network,
            cursors: chains.map(|chain| BlockCursor::new(member, plan.chain_parallelism(chain))).collect(),
            halted: 0.into(),
            outgoing: Mutex::default(),
            bytes_sent: (0..member.processes).map(|_| 0.into()).collect(),
            mail: Mutex::default(),
            notifier,
            lifecycle,
        }
    }

    /// The bytes that all processes together have sent.
    pub fn total_bytes_sent(&self) -> u64 {
        self.own_bytes_sent() + self.bytes_sent.iter().map(|bytes| bytes.load(Relaxed)).sum::<u64>()
    }

    pub fn own_bytes_sent(&self) -> u64 {
        self.network.as_ref().map_or(0, |it| it.bytes_sent())
    }

    /// Whether every process has said where it stops reading.
    pub fn have_all_halted(&self) -> bool {
        self.halted.load(SeqCst) == self.member.processes
    }

    /// Sends a notice to every other process. This process's status, as it is now, arrives before it.
    pub fn send(&self, notice: impl FnOnce() -> Notice) {
        if self.network.is_some() {
            lock(&self.outgoing).push(notice());
            self.notifier.control_plane.unpark();
        }
    }

    pub fn deliver(&self, topic: Topic, sender: usize, letter: Letter) {
        lock(&self.mail).entry((topic, sender)).or_default().push_back(letter);
        self.notifier.coordinator.unpark();
    }

    /// Waits for the next mail from `sender`. Only the thread that runs the job may call this.
    pub fn receive(&self, topic: Topic, sender: usize) -> Result<Letter, Halt> {
        loop {
            if let Some(letter) = lock(&self.mail).get_mut(&(topic, sender)).and_then(VecDeque::pop_front) {
                return Ok(letter);
            }
            self.lifecycle.check()?;
            self.notifier.coordinator.park(None);
        }
    }

    /// Waits for every process to get here, and gives the value of each, in their order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>, Halt> {
        self.send(|| Notice::Mail(Topic::Steps, rmp_serde::to_vec_named(&own).expect("steps share plain data")));
        let mut all = Vec::new();
        for process in self.member.others() {
            let value = rmp_serde::from_slice(&self.receive(Topic::Steps, process)?);
            all.push(value.map_err(|error| self.lifecycle.fail(error.to_string().into()))?);
        }
        all.insert(self.member.process, own);
        Ok(all)
    }
}
