//! The algorithm as a `dataflow!` job.

use dataflow::prelude::*;

use crate::problem::{Digest, Problem, accepts, offers};

pub fn run(problem: Problem, parallelism: usize) -> Digest {
    let job = dataflow! {
        let edges = range(0..problem.edges) -> flat_map(|index| problem.edge(index)) -> key_by(|edge| edge.0);
        let search = range(problem.seeds()) -> map(|vertex| (vertex, vertex)) -> iterate {
            connect(
                self -> key_by(|offer| offer.0) -> #[side(done)] #[state(least: u32 = u32::MAX)] process {
                    record(offer, ctx) => if accepts(least, offer.1) { ctx.emit(offer) },
                    end(ctx) => done.emit(Digest::of(*ctx.key(), *least)),
                } -> key_by(|offer| offer.0),
                #[first] edges,
            ) -> #[state(edges: Vec<(u32, u32)> = Vec::new())] co_process {
                left((_, value), ctx) => offers(edges, value).for_each(|offer| ctx.emit(offer)),
                right((_, to, length)) => edges.push((to, length)),
            } -> split { _ => again }
        };
        let digest = search.done -> window_all(until_end()) -> reduce(|all, one| all.and(one)) -> collect();
    };
    job.run_with(Options::default().parallelism(parallelism)).expect("the job runs").digest.into_iter().sum()
}
