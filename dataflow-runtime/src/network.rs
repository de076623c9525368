//! What the runtime needs of a network. `dataflow-cluster` provides it, and none of it is for users.

use std::io;
use std::ops::Deref;
use std::time::Duration;

use dataflow_core::Cause;
use serde::{Deserialize, Serialize};

/// Waits until all the processes of a job have met.
pub type Bootstrap = fn(&Invitation<'_>) -> Result<Connections, Cause>;

/// What one process brings to the meeting.
pub struct Invitation<'a> {
    /// `HOST:PORT` for each process.
    pub hosts: &'a [String],
    /// Its own place in `hosts`.
    pub process: usize,
    /// How long to wait for the others.
    pub timeout: Duration,
    /// What must be the same in every process, each under the name that a refusal gives it.
    pub terms: Vec<(String, String)>,
    /// What may differ between them.
    pub card: Card,
    /// Whether it may tell the standard error whom it is waiting for.
    pub owns_terminal: bool,
}

/// What the others must know of a process before they plan the job.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Card {
    /// How many cores it has.
    pub cores: usize,
    /// Whether anything there watches the job's metrics.
    pub is_observed: bool,
}

/// The connections to all other processes.
pub struct Connections {
    /// For what processes tell each other, which must not queue behind records.
    pub control: Box<dyn Mesh>,
    /// For the edges.
    pub data: Box<dyn Mesh>,
    /// One for each process.
    pub cards: Vec<Card>,
}

/// One connection to each other process, shared by several threads.
pub trait Mesh: Send + Sync {
    /// Makes the ends for so many threads. Every process must do so at about the same time, once, and with one number.
    fn open(&self, ends: usize) -> io::Result<Vec<Box<dyn Plug>>>;

    /// The first process whose connection broke or fell silent, and what was seen of that. Whatever it sent before has
    /// been delivered.
    fn loss(&self) -> Option<(usize, String)>;

    /// How many bytes this process has sent through it.
    fn bytes_sent(&self) -> u64;

    /// Gives the others this long to receive what was sent and to close too. All ends must have been dropped.
    fn close(&self, patience: Duration);
}

/// An end of a mesh on its way to its thread. Plugging it in waits until the others are plugged in or dropped.
pub trait Plug: Send {
    /// From now on, a message for this end unparks the calling thread.
    fn plug_in(self: Box<Self>) -> Box<dyn Link>;
}

/// One thread's end of a mesh. Messages keep their order from one end to another, and nothing limits how many wait.
pub trait Link {
    /// Sends `message` to an end in another process. It leaves the buffer's contents unspecified.
    fn send(&mut self, process: usize, end: usize, message: &mut Vec<u8>);

    /// Hands over the messages that have arrived.
    fn receive(&mut self, take: &mut dyn FnMut(Frame));
}

/// A message, where the network left it.
pub type Frame = Box<dyn Deref<Target = [u8]> + Send>;
