//! `iterate`, against sequential models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{at, eventually, sorted, tightest, within_deadline};
use crate::{run, run_anywhere, settings, try_run};

fn next(n: u64) -> u64 {
    if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 }
}

#[test]
fn records_go_round_until_they_leave() {
    let steps = |first: u64| std::iter::successors(Some(first), |&n| (n > 1).then(|| next(n))).count() as u32 - 1;
    for (options, end) in settings().into_iter().cycle().zip([300, 60, 300, 1, 1, 2_u64]) {
        let job = dataflow! {
            #![distributed]
            let collatz = range(1..end) -> map(|n| (n, n, 0_u32)) -> iterate {
                self -> split {
                    (first, 1, steps) => done((first, steps)),
                    (first, n, steps) => again((first, next(n), steps + 1)),
                }
            };
            let lengths = collatz.done -> collect();
        };
        assert_eq!(sorted(run_anywhere(job, options).lengths), (1..end).map(|n| (n, steps(n))).collect::<Vec<_>>());
    }
}

#[test]
fn far_more_records_go_round_than_the_queues_hold() {
    for options in [tightest(1), tightest(3), at(17).batch_size(4).queue_size(1)] {
        let job = dataflow! {
            #![distributed]
            let tree = elements([1_u32]) -> iterate {
                self -> #[shuffle] flat_map(|n| [2 * n, 2 * n + 1]) -> key_by(|n| *n) -> #[parallelism(2)] dedup()
                    -> split {
                        n if n < 1024 => again,
                        _ => leaf,
                    }
            };
            let leaves = tree.leaf -> collect();
        };
        assert_eq!(sorted(run_anywhere(job, options).leaves), (1024..2048).collect::<Vec<_>>());
    }
}

/// The edges and the seeds have one source, so each waits behind the other.
#[test]
fn keyed_state_and_a_stream_from_outside_find_the_components() {
    let edge = |index: u32| (index * 7 % 150, (index * index + 3) % 150);
    let mut expected: BTreeMap<u32, u32> = (0..110).map(edge).flat_map(|(a, b)| [(a, a), (b, b)]).collect();
    for (a, b) in (0..110).map(edge) {
        let (low, high) = (expected[&a].min(expected[&b]), expected[&a].max(expected[&b]));
        expected.values_mut().filter(|label| **label == high).for_each(|label| *label = low);
    }
    for options in settings() {
        let job = dataflow! {
            #![distributed]
            let edges = range(0..110_u32) -> map(edge) -> flat_map(|(a, b)| [(a, b), (b, a)]);
            let search = edges -> map(|(a, _)| (a, a)) -> iterate {
                connect(self -> key_by(|offer| offer.0), edges -> key_by(|edge| edge.0))
                    -> #[state(least: u32 = u32::MAX, neighbours: Vec<u32> = Vec::new())] co_process {
                        left((_, label), ctx) => if label < *least {
                            *least = label;
                            neighbours.iter().for_each(|&neighbour| ctx.emit(Err((neighbour, label))));
                        },
                        right((_, neighbour), ctx) => {
                            neighbours.push(neighbour);
                            ctx.emit(Err((neighbour, *least)));
                        },
                        end(ctx) => ctx.emit(Ok((*ctx.key(), *least))),
                    }
                    -> split {
                        Err(offer) => again(offer),
                        Ok(label) => done(label),
                    }
            };
            let labels = search.done -> collect();
        };
        assert_eq!(sorted(run_anywhere(job, options).labels), Vec::from_iter(expected.clone()));
    }
}

stages! {
    fn shortened(self) {
        self -> map(|text| &text[1..])
    }

    fn halved(self) {
        self -> iterate { self -> split { n if n % 2 == 0 => again(n / 2), _ => odd } }
    }
}

#[test]
fn loops_follow_each_other_and_hold_runs_text_and_side_outputs() {
    for options in settings() {
        let job = dataflow! {
            #![distributed]
            let suffixes = elements(["abc", "wxyz"]) -> iterate {
                self -> #[side(lengths)] inspect(|text| lengths.emit(text.len())) -> use shortened() -> split {
                    "" => [],
                    _ => [again, suffix],
                }
            };
            let texts = suffixes.suffix -> collect();
            let odd = suffixes.lengths -> use halved();
            let numbers = odd.odd -> event_time(|_| 0, secs(1)) -> #[drop_late] window_all(tumbling(secs(1))) -> sum(|n| *n)
                -> map(|window| window.value) -> collect();
        };
        let out = run_anywhere(job, options);
        assert_eq!(sorted(out.texts), ["bc", "c", "xyz", "yz", "z"]);
        assert_eq!(out.numbers, [(3 + 1 + 1) + (1 + 3 + 1 + 1)]);
    }
}

#[test]
fn what_a_flush_arm_holds_goes_round_before_the_loop_ends() {
    for options in settings() {
        let job = dataflow! {
            let counted = range(0..20_u32) -> iterate {
                self -> #[local(held = Vec::<u32>::new())] process {
                    record(n) => held.push(n),
                    flush(ctx) => held.drain(..).for_each(|n| ctx.emit(n + 100)),
                } -> split { n if n < 500 => again, _ => done }
            };
            let out = counted.done -> collect();
        };
        assert_eq!(sorted(run(job, options).out), (500..520).collect::<Vec<_>>());
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_loop_waits_for_its_futures() {
    for options in settings() {
        let job = dataflow! {
            let counted = range(0..20_u32) -> iterate {
                self -> map_async_unordered(4, |n| async move {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    n + 100
                }) -> split { n if n < 500 => again, _ => done }
            };
            let out = counted.done -> collect();
        };
        assert_eq!(sorted(run(job, options).out), (500..520).collect::<Vec<_>>());
    }
}

/// All records pile up in the subtask of one key, while the other heads have nothing to do.
#[test]
fn a_loop_takes_new_records_only_as_others_leave() {
    static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let [inside, most] = &COUNTS;
    let job = dataflow! {
        let counted = range(0..60_000_u32) -> map(|_| 0_u8) -> inspect(|_| _ = most.fetch_max(inside.fetch_add(1, SeqCst), SeqCst))
            -> iterate {
                self -> key_by(|_| 0_u8) -> split { 30 => done, rounds => again(rounds + 1) }
            };
        counted.done -> for_each(|_| _ = inside.fetch_sub(1, SeqCst));
    };
    run(job, at(3).batch_size(64).queue_size(2));
    assert!(inside.load(SeqCst) == 0 && most.load(SeqCst) < 6000, "{most:?} records were in the loop at once");
}

/// The input comes in one batch. Its first record goes round before the others enter, in case that one fills the loop.
#[test]
fn the_first_records_do_not_all_multiply_side_by_side() {
    let (entered, early) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(u64::MAX)));
    let seen = Arc::clone(&early);
    let job = dataflow! {
        let tree = elements([2000]) -> flat_map(|n| (0..n).map(|_| 0_u8)) -> iterate {
            self -> inspect(|depth| match depth {
                0 => _ = entered.fetch_add(1, SeqCst),
                _ => _ = seen.fetch_min(entered.load(SeqCst), SeqCst),
            }) -> flat_map(|depth| [depth + 1; 2]) -> split { 5 => leaf, _ => again }
        };
        let leaves = tree.leaf -> collect();
    };
    assert_eq!(run(job, at(1)).leaves.len(), 2000 << 5);
    assert!(early.load(SeqCst) < 2000, "all the input had entered before any record came round");
}

/// The loop is full at 512 records, and the time that it has spent on them must not earn it more.
#[test]
fn a_slow_loop_takes_no_more_for_being_slow() {
    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    let rounds = &ROUNDS;
    let job = dataflow! {
        let slow = range(0..u64::MAX) -> map(|_| 0_u8) -> iterate {
            self -> inspect(|_| {
                rounds.fetch_add(1, SeqCst);
                thread::sleep(Duration::from_millis(1));
            }) -> split { 200 => done, round => again(round + 1) }
        };
        slow.done -> discard();
    };
    let running = job.spawn_with(at(1).batch_size(256).queue_size(1));
    eventually("records go round", || rounds.load(SeqCst) > 3000);
    let admitted = running.report().operators().iter().find(|it| it.name == "iterate").unwrap().records_in;
    running.stop();
    within_deadline(|| running.join()).unwrap();
    // The limit, two batches on their way round, the batch that passed the limit, and one grant.
    assert!(admitted <= 512 + 4 * 256, "{admitted} records were admitted");
}

/// Counts the records that are alive, and the most that ever were.
struct Counted(&'static [AtomicU64; 2]);

impl Counted {
    fn new(counts: &'static [AtomicU64; 2]) -> Self {
        counts[1].fetch_max(counts[0].fetch_add(1, SeqCst), SeqCst);
        Self(counts)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0[0].fetch_sub(1, SeqCst);
    }
}

/// Stops an endless loop of [`Counted`] records, which must end without taking in all that is still to come.
fn stop_when_full(job: Job<'static>, [alive, most]: &[AtomicU64; 2]) {
    let running = job.spawn_with(at(2).batch_size(64).queue_size(2));
    eventually("the loop is full", || alive.load(SeqCst) > 1024);
    running.stop();
    within_deadline(|| running.join()).unwrap();
    assert!(most.load(SeqCst) < 20_000, "{most:?} records were alive at once");
}

#[test]
fn a_stop_drops_the_input_that_is_still_being_made() {
    static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let job = dataflow! {
        let endless = elements([200_000]) -> flat_map(|n| (0..n).map(|_| Counted::new(&COUNTS))) -> iterate {
            self -> split { _ if COUNTS[0].load(SeqCst) == 0 => done(()), record => again(record) }
        };
        endless.done -> discard();
    };
    stop_when_full(job, &COUNTS);
}

/// One stream is named before the loop. The other is written in the loop's braces, and has an exchange of its own.
#[test]
fn an_expansion_from_outside_enters_only_as_other_records_leave() {
    static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let expand = |n: u32| (0..n).map(|_| (Counted::new(&COUNTS), 0_u8));
    for parallelism in [1, 3] {
        let job = dataflow! {
            let named = elements([30_000]) -> flat_map(expand);
            let looped = elements([1]) -> flat_map(expand) -> iterate {
                union(self, named, elements([30_000]) -> #[shuffle] flat_map(expand))
                    -> split { (_, 20) => done(()), (record, round) => again((record, round + 1)) }
            };
            let out = looped.done -> collect();
        };
        assert_eq!(run(job, at(parallelism).batch_size(64).queue_size(2)).out.len(), 60_001);
        assert!(COUNTS[1].load(SeqCst) < 6000, "{:?} records were alive at once", COUNTS[1]);
    }
}

#[test]
fn a_stop_drops_what_a_stream_from_outside_is_still_making() {
    static COUNTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let job = dataflow! {
        let outside = elements([200_000]) -> flat_map(|n| (0..n).map(|_| Counted::new(&COUNTS)));
        let endless = elements([()]) -> map(|()| Counted::new(&COUNTS)) -> iterate {
            union(self, outside) -> split { _ if COUNTS[0].load(SeqCst) == 0 => done(()), record => again(record) }
        };
        endless.done -> discard();
    };
    stop_when_full(job, &COUNTS);
}

/// The records in the loop wait for one that is behind them in the stream from outside.
#[test]
fn a_full_loop_does_not_starve_a_stream_from_outside() {
    let is_open = AtomicU64::new(0);
    let job = dataflow! {
        let waited = elements([0_u32]) -> iterate {
            union(self, elements([600]) -> flat_map(|n| 1..n)) -> inspect(|n| _ = is_open.fetch_or((*n == 599).into(), SeqCst))
                -> split { _ if is_open.load(SeqCst) == 1 => done, _ => again }
        };
        let out = waited.done -> collect();
    };
    assert_eq!(sorted(run(job, at(1).batch_size(64)).out), (0..600).collect::<Vec<_>>());
}

/// Neither the table nor the stream from outside ever ends. Each event counts the results that came before it.
#[test]
fn a_first_input_catches_up_through_a_loop() {
    for options in settings() {
        let (table, outside, out) = (Script::new(), Script::new(), Collected::new());
        let (rows, more, sink) =
            (table.records(0..40_u32).left_open(), outside.records(40..50_u32).left_open(), out.clone());
        let job = dataflow! {
            let looped = rows -> iterate {
                union(self, more) -> key_by(|n| *n) -> split { n if n < 2000 => again(n + 100), _ => done }
            };
            connect(range(0..5_u32) -> key_by(|_| 0_u8), #[first] looped.done -> key_by(|_| 0_u8))
                -> #[state(seen: u32 = 0)] co_process { left(_, ctx) => ctx.emit(*seen), right(_) => *seen += 1 }
                -> sink;
        };
        let (running, mut seen) = (job.spawn_with(options), Vec::new());
        eventually("the events are released", || {
            seen.extend(out.take());
            seen.len() == 5
        });
        assert_eq!(seen, [50; 5]);
        table.end();
        outside.end();
        within_deadline(|| running.join()).unwrap();
    }
}

#[test]
fn a_stream_that_joins_a_loop_after_its_lookup_waits_for_the_table_too() {
    for options in settings() {
        let job = dataflow! {
            let table = elements([(7_u32, 70_u32)]) -> inspect(|_| thread::sleep(Duration::from_millis(30)));
            let looked_up = elements([(1_u32, None::<u32>)]) -> iterate {
                union(
                    connect(self -> key_by(|r| r.0), #[first] table -> key_by(|row| row.0)) -> with_latest()
                        -> map(|(r, row)| (r.0, Some(row.map_or(0, |row| row.1)))),
                    elements([(7_u32, None::<u32>)]),
                ) -> split { (key, None) => again((key, None)), (key, Some(value)) => done((key, value)) }
            };
            let out = looked_up.done -> collect();
        };
        assert_eq!(sorted(run(job, options).out), [(1, 0), (7, 70)]);
    }
}

#[test]
fn a_first_input_waits_for_the_end_arms_of_a_loop_that_ends() {
    for options in settings() {
        let job = dataflow! {
            #![distributed]
            let looped = range(0..40_u32) -> iterate {
                self -> key_by(|n| n % 4) -> #[state(count: u32 = 0)] process {
                    record(n, ctx) => { *count += 1; if n < 200 { ctx.emit(Err(n + 100)) } },
                    end(ctx) => ctx.emit(Ok(*count)),
                } -> split { Err(n) => again(n), Ok(count) => done(count) }
            };
            let out = connect(range(0..5_u32) -> key_by(|_| 0_u8), #[first] looped.done -> key_by(|_| 0_u8))
                -> #[state(sum: u32 = 0)] co_process { left(_, ctx) => ctx.emit(*sum), right(count) => *sum += count }
                -> collect();
        };
        assert_eq!(run_anywhere(job, options).out, [120; 5]);
    }
}

/// The records in the loop wait for one that is behind them in the input.
#[test]
fn a_full_loop_does_not_starve_its_input() {
    let is_open = AtomicU64::new(0);
    let job = dataflow! {
        let waited = range(0..600_u32) -> iterate {
            self -> inspect(|n| _ = is_open.fetch_or((*n == 599).into(), SeqCst))
                -> split { _ if is_open.load(SeqCst) == 1 => done, _ => again }
        };
        let out = waited.done -> collect();
    };
    assert_eq!(sorted(run(job, at(1).batch_size(64)).out), (0..600).collect::<Vec<_>>());
}

#[test]
fn a_stop_ends_an_endless_loop() {
    for (options, end) in settings().into_iter().zip([1, u64::MAX, 5]) {
        let rounds = Arc::new(AtomicU64::new(0));
        let counted = Arc::clone(&rounds);
        let job = dataflow! {
            let endless = range(0..end) -> iterate {
                self -> key_by(|n| *n) -> split { _ if counted.fetch_add(1, SeqCst) == u64::MAX => done, _ => again }
            };
            let out = endless.done -> collect();
        };
        let running = job.spawn_with(options);
        eventually("records go round", || rounds.load(SeqCst) > 200);
        running.stop();
        assert!(within_deadline(|| running.join()).unwrap_err().is_stopped());
    }
}

#[test]
fn a_record_that_comes_back_after_the_end_fails_the_job() {
    for options in settings() {
        let job = dataflow! {
            let looped = range(0..9_u32) -> iterate {
                self -> process { record(n, ctx) => ctx.emit(n), end(ctx) => ctx.emit(99) } -> split { 99 => again, _ => done }
            };
            looped.done -> discard();
        };
        let error = try_run(job, options).unwrap_err().to_string();
        assert!(error.contains("tagged `again` after the loop had ended"), "{error}");
    }
}

#[test]
fn the_plan_and_the_report_show_the_way_back() {
    let job = || {
        dataflow! {
            let looped = range(0..3_u32) -> #[parallelism(2)] iterate { self -> map(|n| n + 1) -> split { 5 => done, _ => again } };
            looped.done -> discard();
        }
    };
    let plan = job().plan_with(&at(4));
    assert!(plan.to_string().contains("<- 4. split.again, FEEDBACK, u32"), "{plan}");
    assert!(plan.to_dot().contains("n4 -> n2"), "{}", plan.to_dot());
    let report = run(job(), at(4));
    let rows: Vec<_> = report.operators().iter().map(|it| (&*it.name, it.parallelism, it.records_in)).collect();
    assert_eq!(rows, [("range", 4, 0), ("iterate", 2, 3), ("map", 2, 12), ("split", 2, 12), ("discard", 4, 3)]);
}
