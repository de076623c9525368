//! A topic read by several processes, for which threads stand here. `killing` has real ones.

use std::thread;

use dataflow::prelude::*;

use crate::broker::{Broker, fresh_name};
use crate::spread::hosts;
use crate::support::*;

#[test]
fn partitions_are_divided_among_the_processes_and_their_group_moves_on_for_all() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(5), fresh_name());
    let read = || {
        let hosts = hosts(3);
        let start = |process: usize| {
            let source = topic.source().group(&group).json::<i32>().until_end();
            let job = dataflow! { #![distributed] let all = source -> map(|n| (n, process)) -> collect(); };
            let options = at(3).hosts(&hosts).process(process);
            thread::spawn(move || job.run_with(options).unwrap().all)
        };
        let running = [0, 1, 2].map(start);
        sorted(within_deadline(|| running.map(|process| process.join().unwrap()).concat()))
    };
    for round in [0, 50] {
        let numbers = |partition: i32| (0..20).map(move |n| partition * 100 + round + n);
        (0..5).for_each(|partition| topic.write(partition, numbers(partition).map(|n| n.to_string())));
        let expected = (0..5).flat_map(|partition| numbers(partition).map(move |n| (n, partition as usize % 3)));
        assert_eq!(read(), sorted(expected));
    }
}
