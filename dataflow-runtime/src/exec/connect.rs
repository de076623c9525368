//! Joins a chain's outlet to the gate of the next chain, through the router that the edge needs.

use std::sync::Arc;

use super::chain::Step;
use super::launch::Launch;
use super::{Route, panics};
use crate::batch::Duplicate;
use crate::edge::{BatchLimit, Broadcast, Dealer, Depot, Gate, Out, Outbox, Outlet, Packet, Router, Scatter, Spread};
use crate::glue::{Kind, Portable};
use crate::operator::{KeyRouter, Keyed, Keyer};
use crate::plan::Partitioner;
use crate::{Batch, Subtask};

impl<'a> Launch<'a> {
    /// An edge whose partitioner needs nothing of its records.
    pub fn connect<B: Portable + 'a>(&mut self, edge: usize, outlet: &Outlet<'a, B>) -> Gate<'a, B> {
        let gate = self.link(edge, outlet, |outbox, route, subtask| match route.partitioner {
            // The subtasks that get no records still hear of the watermark and the end.
            Partitioner::Global if route.receivers > 1 => {
                let choose = |batch: &mut B, _, targets: &mut Vec<u32>| {
                    targets.resize(batch.len(), 0);
                    Ok(())
                };
                Box::new(Scatter { spread: Spread::new(outbox), choose })
            }
            Partitioner::Shuffle => {
                let mut random = fastrand::Rng::new();
                let choose = move |batch: &mut B, width: usize, targets: &mut Vec<u32>| {
                    targets.extend((0..batch.len()).map(|_| random.u32(..width as u32)));
                    Ok(())
                };
                Box::new(Scatter { spread: Spread::new(outbox), choose })
            }
            _ => Box::new(Dealer::new(outbox, subtask.index, subtask.job.options.batch_size, route.numbers_blocks)),
        });
        let route = self.site().layout.routes[edge];
        match route.relayed_by {
            Some(onward) => self.relay(route, gate, onward),
            None => gate,
        }
    }

    /// Adds the chain between the route that `gathers` blocks and the one that deals them `onward`.
    fn relay<B: Portable + 'a>(&mut self, gathers: Route, gate: Gate<'a, B>, onward: usize) -> Gate<'a, B> {
        let outlet = Outlet::default();
        self.chain(
            gathers.to,
            (gate, Gate::none()),
            outlet.clone(),
            (),
            |(), _| Ok(((), ())),
            |step, out, (), (), turn| {
                let Step { left, runs, .. } = step;
                let (mut records, clock) = (left.records(), turn.clock(0));
                for (times, watermark) in runs {
                    for (&time, record) in times.iter().zip(&mut records) {
                        out.stamp(time, clock.watermark());
                        out.push(Kind::new(), record, turn)?;
                    }
                    watermark.into_iter().for_each(|watermark| clock.raise(watermark));
                }
                records.try_for_each(|record| out.push(Kind::new(), record, turn))
            },
        );
        self.connect(onward, &outlet)
    }

    /// A `#[broadcast]` edge.
    pub fn broadcast<B: Portable + Duplicate + 'a>(&mut self, edge: usize, outlet: &Outlet<'a, B>) -> Gate<'a, B> {
        self.link(edge, outlet, |outbox, _, _| Box::new(Broadcast { outbox, copy: Packet::default() }))
    }

    /// A `#[partition_custom]` edge into `node`.
    pub fn partition<B, F>(&mut self, edge: usize, outlet: &Outlet<'a, B>, node: usize, function: F) -> Gate<'a, B>
    where
        B: Portable + 'a,
        F: Fn(&B::Record<'_>, usize, &Subtask) -> usize + Copy + Send + Sync + 'a,
    {
        self.link(edge, outlet, move |outbox, _, subtask| {
            let subtask = Subtask { node, ..subtask.clone() };
            let choose = move |batch: &mut B, width: usize, targets: &mut Vec<u32>| {
                let mut stray = None;
                batch.inspect(|record| match panics::call(node, record, |record| function(record, width, &subtask)) {
                    target if target < width => targets.push(target as u32),
                    target => stray = stray.or(Some(target)),
                });
                stray.map_or(Ok(()), |target| {
                    let last = width - 1;
                    Err(subtask.fail(format!(
                        "its `partition_custom` chose subtask {target}, out of range: the subtasks are 0 to {last}"
                    )))
                })
            };
            Box::new(Scatter { spread: Spread::new(outbox), choose })
        })
    }

    /// A `key_by` edge.
    pub fn key_by<B, K>(&mut self, edge: usize, outlet: &Outlet<'a, B>, keyer: K) -> Gate<'a, Keyed<B, K::Column>>
    where
        B: Portable + 'a,
        K: Keyer<B> + 'a,
    {
        self.link(edge, outlet, move |outbox, _, _| Box::new(KeyRouter::new(keyer, Spread::new(outbox))))
    }

    /// An edge for records that already have their keys.
    pub fn keep_keys<B, C>(&mut self, edge: usize, outlet: &Outlet<'a, Keyed<B, C>>) -> Gate<'a, Keyed<B, C>>
    where
        B: Portable + 'a,
        C: Batch + Send + 'a,
    {
        self.link(edge, outlet, |outbox, _, _| {
            let choose = |batch: &mut Keyed<B, C>, width: usize, targets: &mut Vec<u32>| {
                batch.list_owners(width, targets);
                Ok(())
            };
            Box::new(Scatter { spread: Spread::new(outbox), choose })
        })
    }

    /// Makes an edge that takes batches of `B` and delivers batches of `P`.
    pub(crate) fn link<B: Batch + 'a, P: Batch + Send + 'a>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B>,
        router: impl Fn(Outbox<P>, &Route, &Subtask) -> Box<dyn Router<B> + 'a> + Send + Sync + 'a,
    ) -> Gate<'a, P> {
        let depot = Arc::new(Depot::new(Arc::clone(&self.site().wires[edge])));
        let gate = Gate::new(Arc::clone(&depot));
        outlet.connect(Box::new(move |subtask| {
            let route = depot.wires.route;
            // A batch that is cut up by record starts larger, so that its parts are still worth sending.
            let is_cut = matches!(route.partitioner, Partitioner::Hash | Partitioner::Shuffle | Partitioner::Custom);
            let limit = BatchLimit::of::<B>(subtask.job.options.batch_size);
            let limit = limit.times(if is_cut { route.receivers.min(4) } else { 1 });
            Out::new(route, limit, router(Outbox::new(Arc::clone(&depot), subtask.index), &route, subtask))
        }));
        gate
    }
}
