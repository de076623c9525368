//! The algorithm on Renoir, whose loops go in rounds and take all their input in the first. That round stores the
//! edges. If it also took all the seeds, every vertex would change its value several times in each round. So one record
//! goes round in their place, and gives the next batch of them when the earlier ones have settled.
//!
//! The state is in a table of our own, which is faster than Renoir's keyed `rich_map`.

use std::sync::{Arc, Mutex};

use renoir::{BatchMode, Replication, RuntimeConfig, StreamContext};

use crate::problem::{Digest, Problem, Vertices, mix};

const BATCH: usize = 16_384;

/// A loop has one record type, which here is that of an edge. These lengths mark the records that are no edges.
const NEXT_SEEDS: u32 = u32::MAX;
const OFFER: u32 = u32::MAX - 1;

type Record = (u32, u32, u32);

/// How many offers and how many records of any kind a round has given.
type Counts = (u64, u64);

/// One replica's vertices, which it adds to the total when it ends.
#[derive(Clone)]
struct Table {
    problem: Problem,
    vertices: Vertices,
    total: Arc<Mutex<Digest>>,
}

impl Table {
    fn take(&mut self, record @ (vertex, value, kind): Record, has_offers: bool) -> Vec<Record> {
        match kind {
            NEXT_SEEDS if has_offers => vec![record],
            NEXT_SEEDS => {
                let seeds = self.problem.seeds_from(vertex);
                let next = (!seeds.is_empty()).then_some((seeds.end, 0, NEXT_SEEDS));
                seeds.map(|vertex| (vertex, vertex, OFFER)).chain(next).collect()
            }
            OFFER => self.vertices.consider((vertex, value)).map(|(vertex, value)| (vertex, value, OFFER)).collect(),
            _ => {
                self.vertices.add(record);
                Vec::new()
            }
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let own = self.vertices.digest();
        let mut total = self.total.lock().expect("no replica panics");
        *total = total.and(own);
    }
}

pub fn run(problem: Problem, parallelism: usize) -> Digest {
    let context = StreamContext::new(RuntimeConfig::local(parallelism as u64).expect("a local configuration"));
    let total = Arc::new(Mutex::default());
    let mut table = Table { problem, vertices: Vertices::default(), total: Arc::clone(&total) };
    let input = context.stream_par_iter(move |index: u64, replicas: u64| {
        let edges = (index..problem.edges).step_by(replicas as usize).flat_map(move |index| problem.edge(index));
        edges.chain((index == 0).then_some((0, 0, NEXT_SEEDS)))
    });
    let (rounds, rest) = input.batch_mode(BatchMode::fixed(BATCH)).iterate(
        usize::MAX,
        // The counts of this round, and whether the last one gave any offers.
        (Counts::default(), false),
        move |records, state| {
            let routed = records.repartition_by(Replication::Unlimited, |record| mix(record.0.into()));
            routed.rich_flat_map(move |record| table.take(record, state.get().1))
        },
        |(offers, all): &mut Counts, record| (*offers, *all) = (*offers + u64::from(record.2 == OFFER), *all + 1),
        |((offers, all), _), part| (*offers, *all) = (*offers + part.0, *all + part.1),
        |(counts, has_offers)| {
            let (offers, all) = std::mem::take(counts);
            *has_offers = offers > 0;
            all > 0
        },
    );
    rounds.for_each(drop);
    rest.for_each(drop);
    context.execute_blocking();
    *total.lock().expect("no replica panics")
}
