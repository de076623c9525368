//! Adding the chains of a job: sources, generated loops, async calls and sinks.

use dataflow_core::connector::BlockOrder;
use dataflow_core::error::{Flow, Halt, refused};
use dataflow_core::subtask::SubtaskId;
use dataflow_core::sync::lock;
use dataflow_core::{Batch, Cause, Checkpoint, Opening, Replay, Result, Sink, Source, Writer};
use dataflow_state::snapshot::{OUTPUT, POSITION, StateError, StateVisitor};

use super::JobBuilder;
use crate::context::{TaskContext, TaskState};
use crate::exchange::{Gate, Outlet, Outlets};
use crate::task::{ChainFactory, EndedSourceFactory, ReplayFactory, SinkFactory, SourceFactory, Step};

impl<'a> JobBuilder<'a> {
    /// Opens a source and adds its chain.
    pub fn source<S: Source + 'a>(&mut self, chain: usize, mut source: S) -> Result<Outlet<'a, S::Batch>> {
        let outlet = Outlet::plain();
        if self.open_source(chain, &mut |opening| source.open(opening))? {
            self.add(chain, Box::new(SourceFactory { source, outlet: outlet.clone() }));
        }
        Ok(outlet)
    }

    /// Resumes the source of a checkpointed job, opens it and adds its chain.
    pub fn replayed<S: Replay + 'a>(&mut self, chain: usize, mut source: S) -> Result<Outlet<'a, S::Batch>> {
        let (node, outlet) = (self.head_of(chain), Outlet::plain());
        let has_ended = self.restored.as_ref().is_some_and(|restored| restored.has_ended(node));
        if self.had_finished || (has_ended && !source.remembers_its_end()) {
            // A source that a drain has ended has not read all of its input.
            let states = self.restored.iter().flat_map(|restored| restored.states(node)).filter(|state| !state.drained);
            if let Some(size) =
                states.filter_map(|state| state.input_size).next().filter(|_| self.job.member().process == 0)
            {
                self.job.gauges.meters[node].set_complete(size);
            }
            self.add(chain, Box::new(EndedSourceFactory(outlet.clone())));
            return Ok(outlet);
        }
        if let Some(checkpoint) = self.resumed_by(chain, POSITION)?.filter(|_| self.takes_part(chain)) {
            let positions = checkpoint.restore().map_err(|cause| self.job.plan.refusal(node, &cause))?;
            self.call(chain, || source.resume(positions).map_err(refused))?;
        }
        let may_open = !self.job.config.is_trial || source.opens_to_check();
        if may_open && self.open_source(chain, &mut |opening| source.open(opening))? {
            self.add(chain, Box::new(ReplayFactory(SourceFactory { source, outlet: outlet.clone() })));
        }
        Ok(outlet)
    }

    /// Opens a source if it has a subtask in this process, and says whether it has.
    fn open_source(&mut self, chain: usize, open: &mut dyn FnMut(&mut Opening) -> Result<(), Cause>) -> Result<bool> {
        let (job, node, member) = (&self.job, self.head_of(chain), self.job.member());
        let (index, parallelism) = (member.process, job.plan.chain_parallelism(chain));
        let subtask = job.subtask(SubtaskId { node, index, parallelism, worker: index });
        let meter = job.gauges.meters[node].clone();
        let mut opening = Opening::new(subtask, member.processes, job.plan.tracks_splits(chain), meter);
        if self.takes_part(chain) {
            self.call(chain, || open(&mut opening))?;
        }
        // Every process must plan the edges alike, even one that has not opened the source.
        let blocks = self.gather(opening.blocks())?[0];
        self.planner_inputs.ordered_sources.extend((blocks == Some(BlockOrder::Kept)).then_some(chain));
        if blocks.is_some() && opening.processes() > 1 {
            self.planner_inputs.shared_sources.push(chain);
            opening.meter().repeat();
        }
        Ok(self.takes_part(chain))
    }

    /// Adds a generated chain. `set_up` builds what a subtask keeps: the operators' state, and the user's `#[local]`s. It
    /// is given `tools`, the keys and aggregates that were typed outside the chain. `stores` shows a checkpoint what to
    /// save. In a trial, `set_up` builds no locals, as a user's expression for one may create a file. `answers`
    /// serves the chain's queryables.
    #[allow(clippy::too_many_arguments, reason = "closures in a tuple would not be typed in order")]
    pub fn chain<L, R, O, T, S, V, I, F>(
        &mut self,
        chain: usize,
        gates: (Gate<'a, L>, Gate<'a, R>),
        outlets: O,
        tools: T,
        set_up: I,
        body: F,
        stores: impl Fn(&mut S, &mut Option<V>, &mut StateVisitor<'_>) -> Result<(), StateError> + Sync + 'a,
        answers: impl Fn(&mut S, &TaskState) -> Flow + Sync + 'a,
    ) where
        L: Batch + 'a,
        R: Batch + 'a,
        O: Outlets + 'a,
        T: Sync + 'a,
        S: 'a,
        V: 'a,
        I: Fn(&T, &TaskState) -> Result<(S, Option<V>), Halt> + Sync + 'a,
        F: Fn(Step<'_, L, R>, &mut O::Outputs, &mut S, &mut V, &TaskContext<'_>) -> Flow + Sync + 'a,
    {
        let (stores, answers) = (Box::new(stores), Box::new(answers));
        self.add(chain, Box::new(ChainFactory { gates, outlets, tools, set_up, body, stores, answers }));
    }

    /// Opens a sink and adds its chain.
    pub fn sink<B, S, W>(&mut self, chain: usize, gate: Gate<'a, B>, mut sink: S) -> Result<()>
    where
        B: Batch + 'a,
        S: for<'r> Sink<B::Record<'r>, Writer = W> + 'a,
        W: for<'r> Writer<B::Record<'r>> + 'a,
    {
        lock(&self.job.output_paths).extend(Sink::<B::Record<'_>>::output_path(&sink));
        let is_timed = self.job.plan.spec().edges.iter().all(|edge| edge.to != chain || edge.clock.is_some());
        if !is_timed && Sink::<B::Record<'_>>::needs_watermarks(&sink) {
            let told = "`success_at` needs a timed stream; put an `event_time(..)` before the sink, and write the call of \
                        `.success_at(..)` inside the `dataflow!` block";
            return self.check(self.head_of(chain), Err(told.to_owned()));
        }
        if !self.takes_part(chain) {
            return Ok(());
        }
        if let Some(checkpoint) = self.resumed_by(chain, OUTPUT)? {
            self.call(chain, || Sink::<B::Record<'_>>::resume(&mut sink, &checkpoint))?;
        }
        let is_trial = self.job.config.is_trial;
        if !self.had_finished && (is_trial || self.restored.as_ref().is_some_and(|restored| restored.is_inherited)) {
            self.call(chain, || {
                let repeats = Sink::<B::Record<'_>>::check_resume(&mut sink)?;
                lock(&self.job.checkpoints.repeats).extend(repeats.map(|repeats| (self.head_of(chain), repeats)));
                Ok(())
            })?;
        }
        if !self.had_finished && !is_trial {
            self.call(chain, || Sink::<B::Record<'_>>::open(&mut sink))?;
        }
        self.add(chain, Box::new(SinkFactory::<B, S, W>::new(gate, sink, self.head_of(chain))));
        Ok(())
    }

    /// Whether `chain` has a subtask in this process. If not, its source or sink is never opened here.
    fn takes_part(&self, chain: usize) -> bool {
        self.job.member().takes_part(self.job.plan.chain_parallelism(chain))
    }

    /// What the source or sink of `chain` resumes from, which must be a part that `holds` this.
    fn resumed_by(&self, chain: usize, holds: &str) -> Result<Option<Checkpoint<'_>>> {
        let (Some(restored), node) = (&self.restored, self.head_of(chain)) else { return Ok(None) };
        match restored.states(node).iter().flat_map(|state| &state.parts).find(|part| part.holds != holds) {
            Some(part) => Err(self.job.plan.refusal(node, &format!("it was `{}`, and is now `{holds}`", part.holds))),
            None => Ok(Some(restored.checkpoint(node))),
        }
    }
}

#[cfg(feature = "async")]
mod asynchronous {
    use std::marker::PhantomData;

    use super::*;
    use crate::task::{AsyncFactory, AsyncSettings, Enter, Request};

    impl<'a> JobBuilder<'a> {
        /// Checks the limit of a `map_async`. The planner needs it, so this comes before any edge.
        pub fn async_limit(&mut self, chain: usize, limit: usize) -> Result<usize> {
            self.planner_inputs.async_limits.push((chain, limit));
            let refusal = || "its limit is 0, and must be at least 1 future".to_owned();
            self.check(self.head_of(chain), (limit > 0).then_some(limit).ok_or_else(refusal))
        }

        /// Adds the chain of a `map_async`. `start_runtime` is called once, before any record flows.
        pub fn map_async<B, L, F, U, R>(
            &mut self,
            chain: usize,
            gate: Gate<'a, B>,
            (limit, ordered): (usize, bool),
            start_runtime: fn() -> Result<Enter, Cause>,
            locals: impl Fn(&TaskState) -> Result<L, Halt> + Sync + 'a,
            function: F,
        ) -> Result<Outlet<'a, Vec<R>>>
        where
            B: Batch + 'a,
            F: Fn(Request<B::Owned, L>) -> U + Sync + 'a,
            U: Future<Output = R> + 'a,
            L: 'a,
            R: 'a,
        {
            let enter = start_runtime().map_err(|cause| format!("cannot start the async runtime: {cause}"));
            // On the way to an `event_time`, results out of their split's order could be taken for late.
            let ordered = ordered || self.job.plan.tracks_splits(chain);
            let settings = AsyncSettings { limit, ordered, enter: self.check(self.head_of(chain), enter)? };
            let (outlet, locals, future) = (Outlet::plain(), Box::new(locals), PhantomData);
            self.add(
                chain,
                Box::new(AsyncFactory { gate, outlet: outlet.clone(), settings, locals, function, future }),
            );
            Ok(outlet)
        }
    }
}
