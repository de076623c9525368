//! A chain whose loop the macro wrote.

use std::mem::{self, ManuallyDrop};

use dataflow_core::Batch;
use dataflow_core::batch::{Runs, Stamps};
use dataflow_core::error::{Flow, Halt};
use dataflow_state::snapshot::{StateError, StatePart, StateVisitor, SubtaskState, WorkerSnapshot};

use super::input::Input;
use super::stream::{Body, StepReason, StreamTask};
use super::{Environment, Task, TaskFactory};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{FlushReason, Gate, Outlets, Outputs, Provenance};
use crate::plan::Side;
use crate::restored::Restored;

/// One call of a chain's loop. At most one side has records.
pub struct Step<'s, L, R> {
    /// The records of the first or only input.
    pub left: &'s mut L,
    /// The records of a `connect`'s second input.
    pub right: &'s mut R,
    /// On a timed stream, their times and the watermarks between them.
    pub runs: Runs<'s>,
    /// Whether the input is complete after this step.
    pub ends: bool,
    /// Whether the user's locals are to be flushed in this step, which has no records.
    pub flushes: bool,
}

/// Leads a visitor to each store of a subtask.
type VisitStores<'a, S, V> =
    dyn Fn(&mut S, &mut Option<V>, &mut StateVisitor<'_>) -> Result<(), StateError> + Sync + 'a;

/// Answers the questions that wait for a subtask's state.
type Answers<'a, S> = dyn Fn(&mut S, &TaskState) -> Flow + Sync + 'a;

/// See [`JobBuilder::chain`](crate::builder::JobBuilder::chain).
pub(crate) struct ChainFactory<'a, L, R, O, T, S, V, I, F> {
    pub gates: (Gate<'a, L>, Gate<'a, R>),
    pub outlets: O,
    pub tools: T,
    pub set_up: I,
    pub body: F,
    pub stores: Box<VisitStores<'a, S, V>>,
    pub answers: Box<Answers<'a, S>>,
}

impl<L, R, O, T, S, V, I, F> TaskFactory for ChainFactory<'_, L, R, O, T, S, V, I, F>
where
    L: Batch,
    R: Batch,
    O: Outlets,
    T: Sync,
    I: Fn(&T, &TaskState) -> Result<(S, Option<V>), Halt> + Sync,
    F: Fn(Step<'_, L, R>, &mut O::Outputs, &mut S, &mut V, &TaskContext<'_>) -> Flow + Sync,
{
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        let (state, locals) = (self.set_up)(&self.tools, task)?;
        let body = ChainBody {
            left: Input::new(&self.gates.0),
            right: Input::new(&self.gates.1),
            outputs: self.outlets.open(&task.subtask),
            state,
            locals,
            body: &self.body,
            stores: &*self.stores,
            answers: &*self.answers,
        };
        Ok(StreamTask::boxed(Box::new(body), task, environment))
    }

    fn try_loading(&self, restored: &Restored, task: &TaskState) -> Flow {
        let (mut own, mut locals) = (self.set_up)(&self.tools, task)?;
        restore_all(restored, task, &mut |visitor| (self.stores)(&mut own, &mut locals, visitor))
    }
}

struct ChainBody<'b, 'a, L, R, O, S, V, F> {
    left: Input<'b, 'a, L>,
    right: Input<'b, 'a, R>,
    outputs: O,
    state: S,
    /// They are on the stack during a step, where the compiler can keep them in registers.
    locals: Option<V>,
    body: &'b F,
    stores: &'b VisitStores<'a, S, V>,
    answers: &'b Answers<'a, S>,
}

impl<L, R, O, S, V, F> Body for ChainBody<'_, '_, L, R, O, S, V, F>
where
    L: Batch,
    R: Batch,
    O: Outputs,
    F: Fn(Step<'_, L, R>, &mut O, &mut S, &mut V, &TaskContext<'_>) -> Flow,
{
    fn load(&mut self, from: Provenance, stamps: &mut Stamps, task: &TaskContext<'_>) -> Result<usize, Halt> {
        match from.side {
            Side::Left => self.left.load(from, stamps, task),
            Side::Right => self.right.load(from, stamps, task),
        }
    }

    fn step(&mut self, first: Option<usize>, runs: Runs<'_>, reason: StepReason, task: &TaskContext<'_>) -> Flow {
        let (ends, flushes) = (reason == StepReason::End, reason == StepReason::Flush);
        self.left.lend(first, task, &mut |left| {
            self.right.lend(first, task, &mut |right| {
                let step = Step { left, right, runs: runs.clone(), ends, flushes };
                let (body, outputs, state, locals) = (self.body, &mut self.outputs, &mut self.state, &mut self.locals);
                // This is a constant, so other loops are not compiled three times.
                if const { L::IS_NUMERIC && !cfg!(debug_assertions) } {
                    run_widest(body, step, outputs, state, locals, task)
                } else {
                    run(body, step, outputs, state, locals, task)
                }
            })
        })?;
        self.outputs.take_staged(task)
    }

    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        self.outputs.flush(reason, task)
    }

    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow {
        save(snapshot, task, &mut |visitor| self.visit_stores(visitor))
    }

    fn answer(&mut self, task: &TaskState) -> Flow {
        (self.answers)(&mut self.state, task)
    }

    fn visit_stores(&mut self, visitor: &mut StateVisitor<'_>) -> Result<(), StateError> {
        (self.stores)(&mut self.state, &mut self.locals, visitor)
    }

    fn restore(&mut self, node: usize, state: &SubtaskState, part: &StatePart, task: &TaskContext<'_>) -> Flow {
        restore(node, state, part, task, &mut |visitor| self.visit_stores(visitor))
    }
}

type VisitAll<'t> = &'t mut dyn FnMut(&mut StateVisitor<'_>) -> Result<(), StateError>;

pub(super) fn save(snapshot: &mut WorkerSnapshot, task: &TaskState, visit_all: VisitAll<'_>) -> Flow {
    let saved =
        task.tender.as_ref().ok_or(Halt)?.save(snapshot, &task.job.checkpoints.spares, &task.subtask, visit_all);
    saved.map_err(|StateError { node, cause }| task.subtask_of(node).fail(format!("cannot save its state: {cause}")))
}

pub(super) fn restore(
    node: usize,
    state: &SubtaskState,
    part: &StatePart,
    task: &TaskState,
    visit_all: VisitAll<'_>,
) -> Flow {
    let loaded = task.tender.as_ref().ok_or(Halt)?.load(node, state, part, &task.subtask, visit_all);
    loaded.map_err(|StateError { node, cause }| task.job.lifecycle.fail(task.job.plan.refusal(node, &cause)))
}

fn restore_all(restored: &Restored, task: &TaskState, visit_all: VisitAll<'_>) -> Flow {
    for (node, _) in task.job.plan.saving_nodes(task.chain) {
        for state in restored.states(node) {
            state.parts.iter().try_for_each(|part| restore(node, state, part, task, visit_all))?;
        }
    }
    Ok(())
}

/// [`run`], with the widest vector instructions that this processor has. Users build with default flags, which allow few.
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512dq+avx512vl+avx512bw+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
fn run_widest<L, R, O, S, V, F: Fn(Step<'_, L, R>, &mut O, &mut S, &mut V, &TaskContext<'_>) -> Flow>(
    body: &F,
    step: Step<'_, L, R>,
    outputs: &mut O,
    state: &mut S,
    kept: &mut Option<V>,
    task: &TaskContext<'_>,
) -> Flow {
    run(body, step, outputs, state, kept, task)
}

#[inline(always)]
fn run<L, R, O, S, V>(
    body: &impl Fn(Step<'_, L, R>, &mut O, &mut S, &mut V, &TaskContext<'_>) -> Flow,
    step: Step<'_, L, R>,
    outputs: &mut O,
    state: &mut S,
    kept: &mut Option<V>,
    task: &TaskContext<'_>,
) -> Flow {
    let mut borrowed = BorrowedLocals { locals: ManuallyDrop::new(kept.take()), kept };
    body(step, outputs, state, borrowed.locals.as_mut().ok_or(Halt)?, task)
}

/// The locals during a step. Even a panic only moves them back: a call to drop them would take their address, and so
/// keep them out of registers.
struct BorrowedLocals<'k, V> {
    locals: ManuallyDrop<Option<V>>,
    kept: &'k mut Option<V>,
}

impl<V> Drop for BorrowedLocals<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        mem::forget(mem::replace(self.kept, self.locals.take()));
    }
}
