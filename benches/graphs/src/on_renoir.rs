//! The algorithm on Renoir, whose loops go in rounds and take all their input in the first. That round stores the
//! edges. The state is in a table of our own, which is faster than Renoir's keyed `rich_map`.

use std::sync::{Arc, Mutex};

use renoir::{BatchMode, Replication, RuntimeConfig, StreamContext};

use crate::problem::{Digest, Problem, Vertices, mix};

const BATCH: usize = 16_384;

/// A loop has one record type, which here is that of an edge. These lengths mark the records that are no edges.
const SEED: u32 = u32::MAX;
const OFFER: u32 = u32::MAX - 1;

/// One replica's vertices, which it adds to the total when it ends.
#[derive(Clone)]
struct Table {
    vertices: Vertices,
    total: Arc<Mutex<Digest>>,
}

impl Table {
    fn take(&mut self, record @ (vertex, value, kind): (u32, u32, u32)) -> Vec<(u32, u32, u32)> {
        match kind {
            SEED => vec![(vertex, value, OFFER)],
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
    let mut table = Table { vertices: Vertices::default(), total: Arc::clone(&total) };
    let input = context.stream_par_iter(move |index: u64, replicas: u64| {
        let edges = (index..problem.edges).step_by(replicas as usize).flat_map(move |index| problem.edge(index));
        let seeds = problem.seeds().skip(index as usize).step_by(replicas as usize);
        edges.chain(seeds.map(|vertex| (vertex, vertex, SEED)))
    });
    let (rounds, rest) = input.batch_mode(BatchMode::fixed(BATCH)).iterate(
        usize::MAX,
        false,
        move |records, _| {
            let routed = records.repartition_by(Replication::Unlimited, |record| mix(record.0.into()));
            routed.rich_flat_map(move |record| table.take(record))
        },
        |any: &mut bool, _| *any = true,
        |any, part| *any |= part,
        std::mem::take,
    );
    rounds.for_each(drop);
    rest.for_each(drop);
    context.execute_blocking();
    *total.lock().expect("no replica panics")
}
