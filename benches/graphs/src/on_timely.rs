//! The algorithm on timely dataflow. Like a loop of `dataflow`, it answers each offer as it comes, and takes in more
//! seeds only when the earlier ones have settled.

use std::cell::RefCell;
use std::rc::Rc;

use timely::container::CapacityContainerBuilder;
use timely::dataflow::ProbeHandle;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::input::Handle;
use timely::dataflow::operators::{Concat, ConnectLoop, Enter, LoopVariable, Operator, Probe};

use crate::problem::{Digest, Edge, Offer, Problem, Vertices, mix};

/// How many edges each worker sends before it lets the dataflow run.
const BATCH: usize = 16_384;

pub fn run(problem: Problem, parallelism: usize) -> Digest {
    let workers = timely::execute(timely::Config::process(parallelism), move |worker| {
        let (index, vertices) = (worker.index(), Rc::new(RefCell::new(Vertices::default())));
        let (mut edges, mut seeds, probe) =
            (Handle::<u64, Edge>::new(), Handle::<u64, Offer>::new(), ProbeHandle::new());
        worker.dataflow::<u64, _, _>(|outer| {
            let (edges, seeds, vertices) = (edges.to_stream(outer), seeds.to_stream(outer), Rc::clone(&vertices));
            outer.iterative::<u64, _, _>(|inner| {
                let (handle, returned) = inner.loop_variable(1);
                let offers =
                    seeds.enter(inner).concat(returned).binary::<_, CapacityContainerBuilder<Vec<Offer>>, _, _, _, _>(
                        edges.enter(inner),
                        Exchange::new(|offer: &Offer| mix(offer.0.into())),
                        Exchange::new(|edge: &Edge| mix(edge.0.into())),
                        "Vertices",
                        |_, _| {
                            move |offers, edges, output| {
                                let mut vertices = vertices.borrow_mut();
                                edges.for_each(|_, edges: &mut Vec<Edge>| {
                                    edges.drain(..).for_each(|edge| vertices.add(edge));
                                });
                                offers.for_each(|time, offers: &mut Vec<Offer>| {
                                    let mut session = output.session(&time);
                                    for offer in offers.drain(..) {
                                        session.give_iterator(vertices.consider(offer));
                                    }
                                });
                            }
                        },
                    );
                offers.probe_with(&probe).connect_loop(handle);
            });
        });

        let has_offers_before = |batch: u64| probe.with_frontier(|times| times.iter().any(|time| time.outer < batch));
        let own_edges = (index as u64..problem.edges).step_by(parallelism).flat_map(|index| problem.edge(index));
        for (count, edge) in own_edges.enumerate() {
            edges.send(edge);
            if count.is_multiple_of(BATCH) {
                worker.step();
            }
        }
        drop(edges);
        seeds.advance_to(1);
        worker.step_while(|| has_offers_before(*seeds.time()));
        let mut batch = problem.seeds_from(0);
        while !batch.is_empty() {
            batch.clone().skip(index).step_by(parallelism).for_each(|vertex| seeds.send((vertex, vertex)));
            batch = problem.seeds_from(batch.end);
            seeds.advance_to(seeds.time() + 1);
            worker.step_while(|| has_offers_before(*seeds.time()));
        }
        vertices.take().digest()
    });
    workers.expect("the workers start").join().into_iter().map(|part| part.expect("a worker failed")).sum()
}
