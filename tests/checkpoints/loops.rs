//! Loops, through stops, failures and changes of parallelism.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use dataflow::prelude::*;
use tempfile::tempdir;

use crate::common::{eventually, sorted, within_deadline};
use crate::ordeal::{Fuse, ordeal, saving_to};

#[test]
fn the_records_in_a_loop_are_neither_lost_nor_repeated() {
    for seed in 0..4 {
        let out = ordeal(seed, 4000, |fuse| {
            dataflow! {
                #![checkpointed]
                let looped = range(0..200_u32) -> map(|n| (n, 0_u32)) -> iterate {
                    self -> try_map(|record| fuse.pass(record)) -> split {
                        (n, 19) => done(n),
                        (n, round) => [again((n, round + 1)), seen((n, round))],
                    }
                };
                let done = looped.done -> collect();
                let seen = looped.seen -> collect();
            }
        });
        assert_eq!(sorted(out.done), (0..200).collect::<Vec<_>>());
        assert_eq!(sorted(out.seen), (0..200).flat_map(|n| (0..19).map(move |round| (n, round))).collect::<Vec<_>>());
    }
}

/// Each key counts the records that have reached it by either input, and gives the count once, at the end.
#[test]
fn keyed_state_in_a_loop_stays_in_step_with_its_records() {
    let mut expected = [0_u64; 13];
    for mut n in (0..60_u32).map(|n| n + 20).chain((0..40).map(|n| n + 1)) {
        while n > 0 {
            expected[n as usize % 13] += 1;
            n -= 1;
        }
    }
    for seed in 0..6 {
        let out = ordeal(seed, 3500, |fuse| {
            dataflow! {
                #![checkpointed]
                let outside = range(1..=40_u32) -> key_by(|n| n % 13);
                let looped = range(20..80_u32) -> iterate {
                    connect(self -> try_map(|n| fuse.pass(n)) -> key_by(|n| n % 13), outside)
                        -> #[state(count: u64 = 0)] co_process {
                            left(n, ctx) => { *count += 1; ctx.emit(Err(n - 1)) },
                            right(n, ctx) => { *count += 1; ctx.emit(Err(n - 1)) },
                            end(ctx) => ctx.emit(Ok((*ctx.key(), *count))),
                        }
                        -> split {
                            Err(0) => [],
                            Err(n) => again(n),
                            Ok(count) => done(count),
                        }
                };
                let counts = looped.done -> collect();
            }
        });
        assert_eq!(sorted(out.counts), (0..).zip(expected).collect::<Vec<_>>());
    }
}

/// One subtask makes all the records, and they wait in the queues of all, so every head must go on sending. They come
/// by the loop's input, or by a stream from outside.
#[test]
fn a_checkpoint_or_a_stop_does_not_pour_an_expansion_into_the_loop() {
    static COUNTS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
    let [made, left, most] = &COUNTS;
    let cases = [(1, false), (3, false), (1, true), (3, true)].into_iter();
    for ((parallelism, stops), is_outside) in cases.flat_map(|case| [(case, false), (case, true)]) {
        COUNTS.iter().for_each(|count| count.store(0, SeqCst));
        let folder = tempdir().unwrap();
        let job = || {
            let input = elements([60_000_u32]).boxed();
            dataflow! {
                #![checkpointed]
                let made = input -> flat_map(|n| (0..n).map(|n| (n, 0_u8)))
                    -> inspect(|_| _ = most.fetch_max(made.fetch_add(1, SeqCst).saturating_sub(left.load(SeqCst)), SeqCst));
                let looped = made -> filter(move |_| !is_outside) -> iterate {
                    union(self, made -> filter(move |_| is_outside)) -> key_by(|(n, _)| *n)
                        -> split { (_, 5) => done, (n, round) => again((n, round + 1)) }
                };
                looped.done -> for_each(|_| _ = left.fetch_add(1, SeqCst));
            }
        };
        let options = saving_to(folder.path(), parallelism).batch_size(64).queue_size(2);
        let interval = if stops { hours(1) } else { millis(1) };
        let running = job().spawn_with(options.clone().checkpoint_interval(interval));
        if stops {
            eventually("the expansion has begun", || made.load(SeqCst) > 0);
            running.stop();
        }
        within_deadline(|| running.join()).unwrap();
        if stops {
            let resumed = job().spawn_with(options);
            within_deadline(|| resumed.join()).unwrap();
        }
        assert_eq!((made.load(SeqCst), left.load(SeqCst)), (60_000, 60_000));
        assert!(most.load(SeqCst) < 20_000, "{most:?} records were in the loop at once");
    }
}

#[test]
fn a_loop_that_has_records_cannot_be_taken_out() {
    let (folder, fuse) = (tempdir().unwrap(), Fuse::after(50));
    let own = fuse.clone();
    let job = dataflow! {
        #![checkpointed]
        let looped = range(0..5_u32) -> iterate { self -> try_map(|n| own.pass(n)) -> split { 9 => done, _ => again } };
        looped.done -> discard();
    };
    let running = job.spawn_with(saving_to(folder.path(), 2));
    eventually("records go round", || fuse.is_spent());
    running.stop();
    fuse.release();
    within_deadline(|| running.join()).unwrap();

    let job = dataflow! { #![checkpointed] let looped = range(0..5_u32); looped -> discard(); };
    let error = job.run_with(saving_to(folder.path(), 2)).unwrap_err().to_string();
    assert!(error.contains("--drop-state \"looped.iterate\""), "{error}");
}
