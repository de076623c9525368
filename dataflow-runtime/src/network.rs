//! What the runtime needs of a network. `dataflow-cluster` provides it, and none of it is for users.

use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use dataflow_core::Cause;
use serde::{Deserialize, Serialize};

/// Waits until all the processes of a job are connected to each other.
pub type Bootstrap = fn(&ClusterConfig<'_>) -> Result<Cluster, Cause>;

/// What one process needs to join its cluster.
pub struct ClusterConfig<'a> {
    /// `HOST:PORT` for each process.
    pub hosts: &'a [String],
    /// This process's index in `hosts`.
    pub process: usize,
    /// How long to wait for the other processes.
    pub timeout: Duration,
    /// The names and values of the settings that must be the same in every process.
    pub settings: Vec<(String, String)>,
    /// What the other processes must know of this one.
    pub info: ProcessInfo,
    /// Set once the job has been stopped, which ends the wait.
    pub is_stopped: &'a AtomicBool,
    /// Whether this process may say on the standard error which processes it is waiting for.
    pub owns_terminal: bool,
}

/// The facts that may differ between processes, and that all need in order to plan the job alike.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProcessInfo {
    /// How many cores the process has.
    pub cores: usize,
    /// Whether anything in the process watches the job's metrics.
    pub is_observed: bool,
}

/// A cluster whose processes have all connected.
pub struct Cluster {
    /// The connections to the other processes.
    pub network: Box<dyn Network>,
    /// One for each process, this one included.
    pub processes: Vec<ProcessInfo>,
}

/// Carries messages between the *endpoints* of different processes. An endpoint is a numbered inbox that one thread reads.
///
/// Messages from one thread to one endpoint keep their order. Nothing limits how many are on their way.
pub trait Network: Send + Sync {
    /// Starts to carry messages, with an endpoint for each of `wakers`. Call this once, before the other methods.
    ///
    /// From then on, send something to every other process at least once a second. A silent process is taken for lost.
    fn open(&self, wakers: Vec<Waker>) -> io::Result<()>;

    /// Sends `message` to an endpoint of another process, without waiting. It is dropped if the network is closed.
    fn send(&self, process: usize, endpoint: usize, message: &[u8]);

    /// Hands over the messages that have arrived for an endpoint of this process.
    fn receive(&self, endpoint: usize, take: &mut dyn FnMut(Frame));

    /// The first process whose connection broke or fell silent, and which of these happened. Every whole message that
    /// came from that process can already be received.
    fn lost_process(&self) -> Option<(usize, String)>;

    /// How many bytes this process has sent.
    fn bytes_sent(&self) -> u64;

    /// Ends the connections, once the other processes have received everything and closed too, or after `timeout`.
    fn close(&self, timeout: Duration);
}

/// Wakes the thread that reads an endpoint, because a message has arrived or a connection has ended.
pub type Waker = Box<dyn Fn() + Send + Sync>;

/// A message that has been received. It is still in the network's buffer.
pub type Frame = Box<dyn Deref<Target = [u8]> + Send>;

/// The endpoint of the control plane.
pub(crate) const CONTROL_ENDPOINT: usize = 0;

/// The endpoint of the worker that has this rank among those of its process.
pub(crate) fn worker_endpoint(rank: usize) -> usize {
    CONTROL_ENDPOINT + 1 + rank
}
