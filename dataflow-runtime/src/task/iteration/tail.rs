//! The sink of the records that are to go round a loop again.

use dataflow_core::batch::{Runs, Stamps};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::{Batch, Ending};
use dataflow_state::snapshot::WorkerSnapshot;

use super::Feedback;
use super::queue::Probing;
use crate::context::{TaskContext, TaskState};
use crate::exchange::{FlushReason, Gate, Probe, Provenance, Signal};
use crate::task::input::Input;
use crate::task::stream::{Body, StepReason, StreamTask};
use crate::task::{Environment, Task, TaskFactory};

pub(crate) struct TailFactory<'a, B: Batch> {
    pub gate: Gate<'a, B>,
    pub feedback: Feedback<B::Owned>,
}

impl<B: Batch<Owned: Send>> TaskFactory for TailFactory<'_, B> {
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        let body = TailBody { input: Input::new(&self.gate), feedback: &self.feedback, was_open: false };
        Ok(StreamTask::boxed(Box::new(body), task, environment))
    }
}

struct TailBody<'b, 'a, B: Batch> {
    input: Input<'b, 'a, B>,
    feedback: &'b Feedback<B::Owned>,
    /// Whether the previous probe found an input open. What that input gave before it ended may still be on its way.
    was_open: bool,
}

impl<B: Batch> Body for TailBody<'_, '_, B> {
    fn load(&mut self, from: Provenance, stamps: &mut Stamps, task: &TaskContext<'_>) -> Result<usize, Halt> {
        self.input.load(from, stamps, task)
    }

    fn step(&mut self, first: Option<usize>, _: Runs<'_>, _: StepReason, task: &TaskContext<'_>) -> Flow {
        // The head may have ended, while a stream from outside still has much to give.
        let drops = task.job.lifecycle.ending() == Some(Ending::Stopped) && !task.subtask.takes_checkpoints();
        self.input.lend(first, task, &mut |batch| {
            if !drops {
                self.feedback.queue(task.subtask.index()).push(batch.len(), batch.records().map(B::keep));
            }
            Ok(())
        })
    }

    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        let mut queue = self.feedback.queue(task.subtask.index());
        if let Some(Signal::Probe(probe)) = reason.signal() {
            queue.probing = match probe {
                Probe { is_busy: false, is_open: true, .. } => Probing::FoundCaughtUp,
                Probe { is_busy: false, .. } if !self.was_open => Probing::FoundEnd,
                _ => Probing::Due,
            };
            self.was_open = probe.is_open;
        }
        if queue.probing == Probing::FoundEnd && queue.has_grown {
            return Err(task.subtask.fail(
                "a record was tagged `again` after the loop had ended; what a stage gives at the end of its input, as \
                 in an `end` arm, must leave the loop by another tag",
            ));
        }
        Ok(())
    }

    /// The head saves the queue.
    fn save(&mut self, _: &mut WorkerSnapshot, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }
}
