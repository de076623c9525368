//! The channels of one edge: one for each pair of subtasks that it joins.

use crossbeam_channel::{Receiver, Sender, bounded};

use super::Header;
use crate::error::Flow;
use crate::exec::{Route, Turn};

pub(crate) struct Wires {
    pub route: Route,
    channels: Vec<(Sender<Header>, Receiver<Header>)>,
    /// Where each sender's channels start in `channels`.
    starts: Vec<usize>,
}

impl Wires {
    pub fn new(route: Route, queue_size: usize) -> Self {
        let (mut channels, mut starts) = (Vec::new(), Vec::new());
        for sender in 0..route.senders {
            starts.push(channels.len());
            channels.extend(route.targets(sender).map(|_| bounded(queue_size)));
        }
        Self { route, channels, starts }
    }

    pub fn len(&self) -> usize {
        self.channels.len()
    }

    /// The wire from `sender` to `receiver`, if there is one.
    pub fn between(&self, sender: usize, receiver: usize) -> Option<usize> {
        let targets = self.route.targets(sender);
        targets.contains(&receiver).then(|| self.first_of(sender) + receiver - targets.start)
    }

    /// The wire to the first of `sender`'s targets. The others follow it.
    pub fn first_of(&self, sender: usize) -> usize {
        self.starts[sender]
    }

    pub fn receiver(&self, wire: usize) -> Receiver<Header> {
        self.channels[wire].1.clone()
    }

    /// Sends `header`, running later tasks while the channel is full.
    pub fn send(&self, wire: usize, receiver: usize, header: Header, turn: &Turn<'_>) -> Flow {
        let channel = &self.channels[wire].0;
        if channel.try_send(header).is_err() {
            turn.worker.work_until(turn.level, &mut || channel.try_send(header).is_ok())?;
        }
        if self.route.direct {
            return turn.worker.run_now(self.route.to);
        }
        turn.subtask.job.wake(receiver);
        turn.subtask.job.check()
    }
}
