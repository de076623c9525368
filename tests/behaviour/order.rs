//! Parallel work keeps the input's order. `tests/random` tries many more shapes, on short inputs.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use dataflow::prelude::*;

use crate::common::{at, eventually, sorted, tightest, within_deadline};
use crate::{by_key, run, run_anywhere};

#[test]
fn long_inputs_keep_their_order_through_unequal_parallelisms_to_every_output() {
    const LEN: u64 = 60_000;
    for options in [at(4), at(3).batch_size(64).queue_size(1)] {
        let folder = tempfile::tempdir().unwrap();
        let (input, output) = (folder.path().join("in.txt"), folder.path().join("out.txt"));
        let text: String = (0..LEN).map(|n| format!("{n}\n")).collect();
        fs::write(&input, &text).unwrap();
        let sink = write_lines(output.clone());
        let job = dataflow! {
            #![distributed]
            let numbers = read_lines(input) -> #[parallelism(5)] try_map(|line| line.parse::<u64>()) -> map(|n| n);
            numbers -> sink;
            let ascending = numbers -> key_by(|n| n % 2) -> window(until_end()) -> to_vec() -> collect();
            let single = elements(0..LEN) -> map(|n| n) -> #[parallelism(2)] filter(|n| n % 1000 > 900) -> collect();
        };
        let out = run_anywhere(job, options);
        assert!(fs::read_to_string(output).unwrap() == text);
        assert!(by_key(out.ascending) == [0, 1].map(|key| (key, (key..LEN).step_by(2).collect())));
        assert!(out.single.into_iter().eq((0..LEN).filter(|n| n % 1000 > 900)));
    }
}

#[test]
fn each_input_of_a_merge_reaches_a_keyed_or_a_serial_stage_in_its_order() {
    const LEN: u64 = 30_000;
    for options in [at(2), at(5), at(3).batch_size(64).queue_size(1)] {
        let job = dataflow! {
            #![distributed]
            let numbers = range(0..LEN) -> map(|n| n);
            let listed = elements(LEN..2 * LEN) -> map(|n| n);
            let connected = connect(numbers -> key_by(|n| n % 3), listed -> key_by(|n| n % 3))
                -> #[state(left: u64 = 0, right: u64 = 0)] co_flat_map {
                    left(n) => (std::mem::replace(left, n) > n).then_some(n),
                    right(n) => (std::mem::replace(right, n) > n).then_some(n),
                } -> collect();
            let rules = connect(numbers -> key_by(|n| n % 3), #[broadcast] listed)
                -> #[broadcast_state(rule: u64 = 0)] co_flat_map {
                    left(_) => None,
                    right(n) => (std::mem::replace(rule, n) > n).then_some(n),
                } -> collect();
            let keyed = union(numbers, listed) -> key_by(|n| n % 3) -> window(until_end()) -> to_vec() -> collect();
            let serial = union(numbers, listed) -> collect();
        };
        let out = run_anywhere(job, options);
        assert_eq!((out.connected.len(), out.rules.len()), (0, 0), "so many records came after a later one");
        for merged in out.keyed.into_iter().map(|(_, merged)| merged).chain([out.serial]) {
            let (numbers, listed): (Vec<u64>, Vec<u64>) = merged.into_iter().partition(|&n| n < LEN);
            assert!(numbers.is_sorted() && listed.is_sorted() && numbers.len() == listed.len());
            assert!([LEN / 3, LEN].contains(&(numbers.len() as u64)));
        }
    }
}

/// Checks that `merged` has the `expected` records of two inputs, each in its order. Those of the first are below `split`.
fn assert_interleaves(merged: &[u64], split: u64, expected: impl Iterator<Item = u64>) {
    let (first, second): (Vec<u64>, Vec<u64>) = merged.iter().partition(|&&n| n < split);
    assert!(first.into_iter().chain(second).eq(expected), "an input has lost its order");
}

#[test]
fn each_input_of_a_merge_keeps_its_order_through_the_stages_after_it() {
    for (options, len) in
        [(at(2), 20_000), (at(3).batch_size(64).queue_size(1), 6000), (tightest(4), 200), (at(17), 6000)]
    {
        let job = dataflow! {
            #![distributed]
            let numbers = range(0..len) -> map(|n| n);
            let listed = elements(len..2 * len);
            let mapped = union(numbers, listed) -> map(|n| n) -> filter(|n| n % 5 > 0);
            let keyed = mapped -> key_by(|n| n % 3) -> window(until_end()) -> to_vec() -> collect();
            let resized = mapped -> #[parallelism(5)] map(|n| n) -> collect();
            let nested = union(mapped, range(2 * len..3 * len)) -> filter(|n| *n < 2 * len) -> collect();
            let connected = connect(#[parallelism(6)] range(0..len), #[parallelism(5)] range(len..2 * len))
                -> co_map { left(n) => n, right(n) => n } -> collect();
            let ruled = connect(numbers, #[broadcast] listed) -> co_flat_map { left(n) => Some(n), right(_) => None } -> collect();
            let passed_by = union(numbers, listed) -> key_by(|n| n % 3) -> #[when(false)] dedup() -> collect();
        };
        let (out, kept) = (run_anywhere(job, options), (0..2 * len).filter(|n| n % 5 > 0));
        assert_eq!(out.keyed.len(), 3);
        for (key, merged) in &out.keyed {
            assert_interleaves(merged, len, kept.clone().filter(|n| n % 3 == *key));
        }
        [&out.resized, &out.nested].into_iter().for_each(|merged| assert_interleaves(merged, len, kept.clone()));
        [&out.connected, &out.passed_by].into_iter().for_each(|merged| assert_interleaves(merged, len, 0..2 * len));
        assert!(out.ruled.into_iter().eq(0..len));
    }
}

#[test]
fn timed_inputs_keep_their_order_after_a_merge_and_none_is_late() {
    const LEN: u64 = 10_000;
    for options in [at(2), at(3).batch_size(16).queue_size(1)] {
        let job = dataflow! {
            #![distributed]
            let windows = union(range(0..LEN), range(LEN..2 * LEN)) -> map(|n| n) -> event_time(|n| (n % LEN) as i64, secs(0))
                -> key_by(|n| n % 2) -> #[drop_late] window(tumbling(secs(1))) -> to_vec() -> collect();
            let idling = range(0..LEN) -> #[parallelism(5)] map(|n| n) -> #[idle_after(secs(600))] event_time(|n| *n as i64, secs(0))
                -> collect();
        };
        let out = run_anywhere(job, options);
        assert_eq!(out.windows.len(), 20);
        for window in out.windows {
            let times = window.start as u64..window.end as u64;
            let expected = (0..2 * LEN).filter(|n| n % 2 == window.key && times.contains(&(n % LEN)));
            assert_interleaves(&window.value, LEN, expected);
        }
        assert!(out.idling.into_iter().eq(0..LEN));
    }
}

#[test]
fn a_stream_from_outside_keeps_its_order_into_a_loop() {
    const LEN: u64 = 10_000;
    for options in [at(2), at(3).batch_size(16).queue_size(1)] {
        let job = dataflow! {
            #![distributed]
            let outside = range(0..LEN) -> map(|n| n);
            let keyed = elements([LEN]) -> iterate {
                connect(self -> key_by(|n| n % 3), outside -> key_by(|n| n % 3))
                    -> #[state(seen: u64 = 0)] co_flat_map { left(_) => None, right(n) => { *seen += 1; Some((n, *seen)) } }
                    -> split { (n, 1) => [again(n), ranked((n, 1))], rank => ranked(rank) }
            };
            let mapped = elements([LEN]) -> iterate {
                union(self, outside) -> filter(|n| *n < LEN) -> key_by(|n| n % 3)
                    -> #[state(seen: u64 = 0)] map(|n| { *seen += 1; (n, *seen) })
                    -> split { (n, 1) => [again(n + LEN), ranked((n, 1))], rank => ranked(rank) }
            };
            let by_key = keyed.ranked -> collect();
            let by_union = mapped.ranked -> collect();
        };
        let out = run_anywhere(job, options);
        for ranks in [out.by_key, out.by_union] {
            assert!(sorted(ranks).into_iter().eq((0..LEN).map(|n| (n, n / 3 + 1))));
        }
    }
}

#[test]
fn a_connected_input_has_the_watermarks_of_its_own_order() {
    for parallelism in 1..=4 {
        let job = dataflow! {
            let times = range(0..40_000_i64) -> map(|n| if n % 1000 == 999 { n - 500 } else { n }) -> event_time(|t| *t, secs(0));
            // This input has ended before the other begins, so it holds no watermark back.
            let none = range(0..10_i64) -> event_time(|t| *t, secs(0)) -> filter(|_| false);
            let late = connect(times -> key_by(|t| t % 7), #[first] none -> key_by(|t| t % 7))
                -> co_flat_map { left(t, ctx) => (t <= ctx.watermark()).then_some(t), right(_) => None } -> collect();
        };
        assert_eq!(sorted(run(job, at(parallelism)).late), Vec::from_iter((499..40_000).step_by(1000)));
    }
}

#[test]
fn a_channel_gets_records_in_the_order_of_the_input() {
    let ((listed, from_list), (ranged, from_range)) = (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
    let job = dataflow! {
        elements(0..20_000) -> to_channel(listed);
        range(0..20_000) -> map(|n| n) -> to_channel(ranged);
    };
    run(job, at(3));
    assert!(from_list.into_iter().eq(0..20_000) && from_range.into_iter().eq(0..20_000));
}

#[test]
fn records_keep_their_order_from_one_subtask_to_another() {
    let job = dataflow! {
        #![distributed]
        let got = generate(|sender, _| (0..300).map(move |n| (sender, n)))
            -> #[shuffle] map(|(sender, n), ctx| ((sender, ctx.subtask()), n))
            -> collect();
    };
    let got = by_key(run_anywhere(job, tightest(4)).got);
    assert!(got.len() == 1200 && got.is_sorted());
}

/// Holds up the record 1, so that the subtasks without it reach their end first.
fn slowly(n: &u32) {
    std::thread::sleep(std::time::Duration::from_millis(u64::from(*n == 1) * 30));
}

#[test]
fn what_end_emits_follows_the_records_before_a_merge_and_after_it() {
    for options in [at(2), tightest(3)] {
        let job = dataflow! {
            #![distributed]
            let ended = elements(0..2_u32) -> inspect(slowly) -> process { record(n, ctx) => ctx.emit(n), end(ctx) => ctx.emit(8) };
            let before = union(ended, range(0..0_u32)) -> map(|n| n) -> collect();
            let after = union(elements(0..2_u32), range(0..0_u32)) -> inspect(slowly)
                -> process { record(n, ctx) => ctx.emit(n), end(ctx) => ctx.emit(8) } -> collect();
        };
        let out = run_anywhere(job, options);
        for all in [out.before, out.after] {
            assert!(all.len() > 3 && all[..2] == [0, 1] && all[2..].iter().all(|&n| n == 8), "{all:?}");
        }
    }
}

#[test]
fn a_checkpoint_passes_a_subtask_of_a_merge_that_waits_for_the_others_to_end() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.txt");
    let sink = write_lines(output.clone());
    let job = dataflow! {
        #![checkpointed]
        union(range(0..2_u32) -> inspect(slowly), #[name("none")] range(0..0_u32))
            -> process { record(n, ctx) => ctx.emit(n), end(ctx) => ctx.emit(8) } -> sink;
    };
    run(job, tightest(3).checkpoint_dir(folder.path().join("state")).checkpoint_interval(millis(5)));
    assert_eq!(fs::read_to_string(output).unwrap(), "0\n1\n8\n8\n8\n");
}

#[test]
fn a_subtask_of_a_merge_ends_while_another_still_has_unordered_input() {
    within_deadline(|| {
        let ended = &AtomicBool::new(false);
        let uneven = generate(|subtask, _| (2..).take_while(move |_| subtask == 1 && !ended.load(SeqCst)));
        let job = dataflow! {
            let merged = union(range(0..2_u64), uneven) -> map(|n| n);
            let all = union(merged, range(0..0_u64)) -> process {
                record(n, ctx) => if n < 2 { ctx.emit(n) },
                end(_ctx) => ended.store(true, SeqCst),
            } -> collect();
        };
        assert_eq!(job.run_with(at(2)).unwrap().all, [0, 1]);
    });
}

/// The subtask with the last record is kept waiting until the other has ended.
#[test]
fn what_end_emits_follows_the_records_of_all_subtasks() {
    within_deadline(|| {
        let ended = &AtomicBool::new(false);
        let job = dataflow! {
            let all = elements(0..2) -> process {
                record(n, ctx) => {
                    if n == 1 {
                        eventually("the other subtask ends", || ended.load(SeqCst));
                        std::thread::sleep(std::time::Duration::from_millis(20));
                    }
                    ctx.emit(n);
                },
                end(ctx) => {
                    ctx.emit(99);
                    ended.store(true, SeqCst);
                },
            } -> collect();
        };
        assert_eq!(job.run_with(at(2)).unwrap().all, [0, 1, 99, 99]);
    });
}

#[test]
fn an_unordered_range_still_gives_each_number_once() {
    let job = dataflow! { #![distributed] let all = range(0..5000).unordered() -> #[parallelism(3)] map(|n| n) -> collect(); };
    assert!(sorted(run_anywhere(job, at(4)).all).into_iter().eq(0..5000));
}

#[test]
fn rebalance_stays_even_when_it_deals_runs() {
    let job = dataflow! {
        #![distributed]
        let shares = #[parallelism(1)] range(0..100_000) -> #[rebalance] map(|_, ctx| ctx.subtask())
            -> key_by(|subtask| subtask) -> window(until_end()) -> count() -> collect();
    };
    let shares = run_anywhere(job, at(4)).shares;
    assert!(shares.len() == 4 && shares.iter().all(|(_, share)| share.abs_diff(25_000) <= 2500), "{shares:?}");
}

/// Each worker ends one range first and waits there with its last records, while the other range still needs it.
#[test]
fn the_last_records_of_two_inputs_never_wait_for_each_other() {
    for len in 0..40 {
        let job = dataflow! {
            #![distributed]
            let first = range(0..len) -> process {
                record(n, ctx) => ctx.emit(n),
                end(ctx) => (0..9).for_each(|_| ctx.emit(-1)),
            } -> collect();
            let second = range(0..len) -> process {
                record(n, ctx) => ctx.emit(n),
                end(ctx) => (0..9).for_each(|_| ctx.emit(-1)),
            } -> collect();
        };
        let run = if len % 13 == 3 { run_anywhere } else { run };
        let (out, expected) = (run(job, tightest(4)), (0..len).chain([-1; 36]).collect::<Vec<_>>());
        assert_eq!([&out.first, &out.second], [&expected; 2]);
    }
}
