//! A loop: the connected components of a graph, each named after its least vertex.
//!
//! `cargo run --example components`

use dataflow::prelude::*;

const EDGES: [(u32, u32); 7] = [(1, 2), (3, 4), (2, 5), (6, 7), (5, 3), (8, 6), (9, 9)];

enum Step {
    /// A label for a vertex to consider.
    Offer(u32, u32),
    /// A vertex, and the label that it has in the end.
    Final(u32, u32),
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        let edges = elements(EDGES) -> flat_map(|(a, b)| [(a, b), (b, a)]) -> key_by(|(from, _)| *from);

        let search = range(1..=9_u32) -> map(|vertex| (vertex, vertex)) -> iterate {
            connect(self -> key_by(|(vertex, _)| *vertex), #[first] edges)
                -> #[state(least: u32 = u32::MAX, neighbours: Vec<u32> = Vec::new())] co_process {
                    left((_, label), ctx) => if label < *least {
                        *least = label;
                        neighbours.iter().for_each(|&neighbour| ctx.emit(Step::Offer(neighbour, label)));
                    },
                    right((_, to)) => neighbours.push(to),
                    end(ctx) => ctx.emit(Step::Final(*ctx.key(), *least)),
                }
                -> split {
                    Step::Offer(vertex, label) => again((vertex, label)),
                    Step::Final(vertex, label) => done((vertex, label)),
                }
        };

        search.done -> sort_by_key(|(vertex, _)| *vertex) -> for_each(|(vertex, label)| println!("{vertex} is with {label}"));
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
