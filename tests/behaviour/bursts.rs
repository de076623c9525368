//! Input that comes as fast as it can, where batches fill and a source's thread hands them over in bulk.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use dataflow::prelude::*;

use crate::common::{at, eventually, within_deadline};
use crate::run;

#[test]
fn the_end_of_a_burst_leaves_while_the_source_waits() {
    let arrived = Arc::new(AtomicU64::new(0));
    let seen = Arc::clone(&arrived);
    let job = dataflow! {
        source(|out| {
            let (mut random, mut sent) = (fastrand::Rng::with_seed(1), 0);
            for _ in 0..60 {
                let end = sent + random.u64(1..30_000);
                (sent..end).try_for_each(|n| out.emit(n))?;
                sent = end;
                eventually("the burst has arrived", || seen.load(SeqCst) == sent);
            }
            Ok(())
        }) -> for_each(|n| assert_eq!(n, arrived.fetch_add(1, SeqCst)));
    };
    run(job, at(1));
}

#[test]
fn an_iterator_that_blocks_hides_none_of_its_earlier_items() {
    for knows_its_length in [false, true] {
        let arrived = Arc::new(AtomicU64::new(0));
        let (seen, mut random, mut end) = (Arc::clone(&arrived), fastrand::Rng::with_seed(1), 1);
        let bursts = (0..300_000).inspect(move |&n| {
            if n == end {
                eventually("the burst has arrived", || seen.load(SeqCst) == n);
                end += 1 << random.u32(..15);
            }
        });
        let items: Box<dyn Iterator<Item = u64> + Send> =
            if knows_its_length { Box::new(bursts) } else { Box::new(bursts.filter(|_| true)) };
        run(dataflow! { elements(items) -> for_each(|n| assert_eq!(n, arrived.fetch_add(1, SeqCst))); }, at(1));
    }
}

#[test]
fn a_slow_job_takes_few_items_from_an_iterator_before_it_needs_them() {
    let (taken, most) = (&AtomicU64::new(0), &AtomicU64::new(0));
    let job = dataflow! {
        elements((0..20).inspect(|_| _ = taken.fetch_add(1, SeqCst))) -> for_each(|n| {
            thread::sleep(std::time::Duration::from_millis(20));
            most.fetch_max(taken.load(SeqCst) - n, SeqCst);
        });
    };
    job.run_with(at(1)).unwrap();
    assert!(most.load(SeqCst) <= 4, "{most:?}");
}

#[test]
fn a_drain_reads_exactly_what_each_of_a_sources_threads_has_emitted() {
    for round in 0..20 {
        let (emitted, arrived) = (Arc::new([0, 0].map(AtomicU64::new)), Arc::new([0, 0].map(AtomicU64::new)));
        let (sent, seen) = (Arc::clone(&emitted), Arc::clone(&arrived));
        let running = dataflow! {
            source(|out| {
                let send = |from: usize| {
                    let accepted = (0..).take_while(|&n| {
                        if from == 1 && n % 100 == 0 {
                            thread::yield_now();
                        }
                        out.emit((from, n)).is_ok()
                    });
                    sent[from].store(accepted.count() as u64, SeqCst);
                };
                thread::scope(|scope| {
                    if round % 2 == 1 {
                        scope.spawn(|| send(1));
                    }
                    send(0);
                });
                Ok(())
            }) -> for_each(|(from, n): (usize, u64)| assert_eq!(n, seen[from].fetch_add(1, SeqCst)));
        }
        .spawn_with(at(1));
        eventually("many have arrived", || arrived[0].load(SeqCst) > 30_000);
        running.drain();
        within_deadline(|| running.join()).unwrap();
        assert_eq!(format!("{arrived:?}"), format!("{emitted:?}"));
    }
}

#[test]
fn small_records_that_become_large_ones_leave_in_small_batches() {
    let (waiting, most) = (&AtomicU64::new(0), &AtomicU64::new(0));
    let job = dataflow! {
        range(0..50_000) -> map(|_| { most.fetch_max(waiting.fetch_add(1, SeqCst), SeqCst); [0_u8; 1024] })
            -> #[rebalance] for_each(|_| _ = waiting.fetch_sub(1, SeqCst));
    };
    job.run_with(at(1)).unwrap();
    assert!(most.load(SeqCst) < 1024, "{most:?} KiB were waiting");
}
