//! Where a stream from outside joins a loop, in a `connect` or a `union`.

use dataflow_core::Ending;
use dataflow_core::error::Halt;

use super::throttle::Bypass;
use super::{Throttle, note_reached};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{Inbox, Load, Received};
use crate::task::Environment;

/// Holds back the records from outside while the loop is full, as the head holds back the loop's input. The task reads
/// the loop's own records all the while.
pub(in crate::task) struct Entrance(Option<Guard>);

struct Guard {
    throttle: Throttle,
    bypass: Bypass,
    /// How many records have come from outside.
    admitted: u64,
    /// The latest checkpoint whose barrier has come from outside, or `u64::MAX` once those streams have ended.
    reached: u64,
}

impl Entrance {
    /// It does nothing in a task that no stream enters a loop by.
    pub fn new(task: &TaskState, environment: &Environment<'_>) -> Self {
        let job = environment.job;
        let ends = job.plan.loops().find(|&ends| job.plan.entrances(ends).contains(&task.chain));
        Self(ends.map(|ends| Guard {
            throttle: Throttle::new(job, ends),
            bypass: Bypass::new(job, environment.exchanges, task.chain),
            admitted: 0,
            reached: task.checkpoint.get(),
        }))
    }

    /// As [`Inbox::receive`].
    pub fn receive(
        &mut self,
        inbox: &mut Inbox<'_>,
        task: &TaskContext<'_>,
        load: Load<'_>,
    ) -> Result<Option<Received>, Halt> {
        let Some(guard) = self.0.as_mut().filter(|guard| guard.reached < u64::MAX) else {
            return inbox.receive(task, load);
        };
        let is_stopped = task.job.lifecycle.ending() == Some(Ending::Stopped);
        // After such a stop, the tail drops whatever reaches it.
        let drops = is_stopped && !task.subtask.takes_checkpoints();
        let is_urgent = is_stopped || task.job.barriers.requested().checkpoint > guard.reached;
        let is_full = !drops && guard.throttle.holds_back(guard.admitted, task);
        inbox.holds_outside = is_full && !(is_urgent && guard.bypass.is_open());

        let received = inbox.receive(task, &mut |from, stamps| {
            let is_from_outside = !task.job.graph().edges[from.edge].in_loop;
            let len = load(from, stamps)?;
            if is_from_outside {
                guard.admitted += len as u64;
                guard.bypass.spend(if is_full { len } else { 0 });
            }
            Ok(len)
        })?;
        if received.as_ref().is_some_and(|message| message.has_signal) {
            let reached = inbox.checkpoint_from_outside();
            if reached > guard.reached {
                guard.reached = reached;
                guard.bypass.renew();
                note_reached(reached, task);
            }
        }
        Ok(received)
    }
}
