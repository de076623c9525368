//! Joins a chain's outlet to the gate of the next chain, through the partitioner that the edge needs.

use std::sync::Arc;

use dataflow_core::batch::Duplicate;
use dataflow_core::combine::{Combine, CombineEdge};
use dataflow_core::key::{KeySelector, Keyed};
use dataflow_core::kind::Kind;
use dataflow_core::{Batch, Subtask, panics};

use super::JobBuilder;
use crate::exchange::{BatchQueues, Broadcast, ByBatch, Combined, Combining, Gate, KeyBy, Outbox, Outlet, Output};
use crate::exchange::{Narrow, Narrowing, Outlets, Packet, RecordWriter, Returning, RoundRobin, Router, Scatter};
use crate::plan;
use crate::task::Step;

impl<'a> JobBuilder<'a> {
    /// An edge whose partitioner needs nothing of its records.
    pub fn connect<B: Batch + Send + 'a>(&mut self, edge: usize, outlet: &Outlet<'a, B>) -> Gate<'a, B> {
        let gate = self.route(edge, outlet, |outbox, subtask| match outbox.edge().partitioner {
            // The subtasks that get no records still hear of the watermark and the end.
            plan::Partitioner::Global if outbox.targets() > 1 => {
                let choose = |batch: &mut B, _, targets: &mut Vec<u32>| {
                    targets.resize(batch.len(), 0);
                    Ok(())
                };
                Box::new(Scatter::new(outbox, choose))
            }
            plan::Partitioner::Feedback if outbox.edge().senders == outbox.targets() => Box::new(Returning(outbox)),
            plan::Partitioner::Shuffle => {
                let mut random = fastrand::Rng::new();
                let choose = move |batch: &mut B, width: usize, targets: &mut Vec<u32>| {
                    targets.extend((0..batch.len()).map(|_| random.u32(..width as u32)));
                    Ok(())
                };
                Box::new(Scatter::new(outbox, choose))
            }
            _ => Box::new(RoundRobin::new(outbox, subtask.index())),
        });
        let planned = self.job.graph().edges[edge];
        match planned.relayed_by {
            Some(onward) => self.relay(planned.to, gate, onward),
            None => gate,
        }
    }

    /// Adds the chain of a relay, which takes the records of `gate` and deals them out on the edge `onward`.
    fn relay<B: Batch + Send + 'a>(&mut self, chain: usize, gate: Gate<'a, B>, onward: usize) -> Gate<'a, B> {
        let outlet = Outlet::plain();
        self.chain(
            chain,
            (gate.clone(), Gate::none()),
            outlet.clone(),
            (),
            |(), _| Ok(((), Some(()))),
            |step, output, (), (), task| {
                let Step { left, runs, .. } = step;
                let (mut records, clock) = (left.records(), task.clock(0));
                for (times, watermark) in runs {
                    for (&time, record) in times.iter().zip(&mut records) {
                        output.push(Kind::new(), record, Some((time, clock.watermark())), task)?;
                    }
                    if let Some(watermark) = watermark {
                        clock.raise(watermark);
                    }
                }
                records.try_for_each(|record| output.push(Kind::new(), record, None, task))
            },
            |(), _, _| Ok(()),
            crate::query::no_answers,
        );
        // The receiver gets no message through the first edge, but that too must learn how to cross between processes.
        self.connect(onward, &outlet).and(gate)
    }

    /// A `#[broadcast]` edge.
    pub fn broadcast<B: Batch + Duplicate + Send + 'a>(&mut self, edge: usize, outlet: &Outlet<'a, B>) -> Gate<'a, B> {
        self.route(edge, outlet, |outbox, _| Box::new(Broadcast { outbox, copy: Packet::default() }))
    }

    /// A `#[partition_custom]` edge into `node`.
    pub fn partition<B, F>(&mut self, edge: usize, outlet: &Outlet<'a, B>, node: usize, function: F) -> Gate<'a, B>
    where
        B: Batch + Send + 'a,
        F: Fn(&B::Record<'_>, usize, &Subtask) -> usize + Copy + Send + Sync + 'a,
    {
        self.route(edge, outlet, move |outbox, subtask| {
            let subtask = subtask.of_node(node);
            let choose = move |batch: &mut B, width: usize, targets: &mut Vec<u32>| {
                let mut stray = None;
                batch.inspect(|record| {
                    match panics::on_edge("partition_custom", || function(record, width, &subtask)) {
                        target if target < width => targets.push(target as u32),
                        target => stray = stray.or(Some(target)),
                    }
                });
                let (Some(target), last) = (stray, width - 1) else { return Ok(()) };
                Err(subtask.fail(format!(
                    "its `partition_custom` chose subtask {target}, out of range: the subtasks are 0 to {last}"
                )))
            };
            Box::new(Scatter::new(outbox, choose))
        })
    }

    /// Has `narrow` turn each record of `outlet` into one of `onward`, which it gives back for the edge to be made from.
    pub fn narrow<B, N, P, F>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B, Narrowing<N, P, F>>,
        onward: Outlet<'a, N, P>,
        narrow: F,
    ) -> Outlet<'a, N, P>
    where
        B: Batch,
        N: Batch + 'a,
        P: RecordWriter<N> + 'a,
        F: Narrow<B, Narrowed = N> + 'a,
    {
        let (limit, inner) = (self.exchanges().edges[edge].edge.batch_limit::<B>(), onward.clone());
        outlet.connect(Box::new(move |subtask| Output::new(limit, Narrowing { narrow, output: inner.open(subtask) })));
        onward
    }

    /// A `key_by` edge.
    pub fn key_by<B: Batch + Send + 'a, F: KeySelector<B> + 'a>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B, KeyBy<B, F>>,
        selector: F,
    ) -> Gate<'a, Keyed<B, F::Column>> {
        self.link(edge, outlet, move |outbox, _| KeyBy::new(selector, outbox))
    }

    /// A `key_by` edge into `node`, on which each sender has a combiner that `make` makes.
    pub fn combine<B, F, C>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B, Combining<B, F, C>>,
        (node, selector): (usize, F),
        make: impl Fn(Subtask, CombineEdge) -> C + Send + Sync + 'a,
    ) -> Gate<'a, Combined<B, F, C::Partial>>
    where
        B: Batch + Send + 'a,
        F: KeySelector<B> + 'a,
        C: Combine<B, Partial: Send + 'a> + 'a,
    {
        let resumed_watermark = self.restored.as_ref().map_or(i64::MIN, |restored| restored.watermark(node));
        self.link(edge, outlet, move |outbox, subtask| {
            let edge = CombineEdge { is_ordered: outbox.edge().delivery.is_merged(), resumed_watermark };
            Combining::new(make(subtask.of_node(node), edge), selector, subtask.of_node(node), outbox)
        })
    }

    /// An edge for records that already have their keys.
    pub fn keep_keys<B, C>(&mut self, edge: usize, outlet: &Outlet<'a, Keyed<B, C>>) -> Gate<'a, Keyed<B, C>>
    where
        B: Batch + Send + 'a,
        C: Batch + Send + 'a,
    {
        // If every stage that uses the keys is off, the planner may deal the records out like any others.
        if !self.exchanges().edges[edge].edge.is_keyed {
            return self.connect(edge, outlet);
        }
        self.route(edge, outlet, |outbox, _| {
            let choose = |batch: &mut Keyed<B, C>, width: usize, targets: &mut Vec<u32>| {
                batch.list_owners(width, targets);
                Ok(())
            };
            Box::new(Scatter::new(outbox, choose))
        })
    }

    /// An edge whose senders hand whole batches to a router.
    fn route<B: Batch + Send + 'a>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B>,
        router: impl Fn(Outbox<B>, &Subtask) -> Box<dyn Router<B> + 'a> + Send + Sync + 'a,
    ) -> Gate<'a, B> {
        self.link(edge, outlet, move |outbox, subtask| ByBatch::new(*outbox.edge(), router(outbox, subtask)))
    }

    /// Makes an edge that takes records of `B` and delivers batches of `D`. `open` makes each sender's partitioner.
    fn link<B: Batch, P: RecordWriter<B>, D: Batch + Send + 'a>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B, P>,
        open: impl Fn(Outbox<D>, &Subtask) -> P + Send + Sync + 'a,
    ) -> Gate<'a, D> {
        let channels = Arc::clone(&self.exchanges().edges[edge]);
        let (limit, queues) =
            (channels.edge.batch_limit::<B>(), Arc::new(BatchQueues::new(channels, self.job.plan.slots())));
        let gate = Gate::new(Arc::clone(&queues));
        outlet.connect(Box::new(move |subtask| {
            Output::new(limit, open(Outbox::new(Arc::clone(&queues), subtask.index()), subtask))
        }));
        gate
    }
}
