//! `#[state]` on a stream that is not keyed.

use std::collections::VecDeque;
use std::mem;

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use tempfile::tempdir;

use crate::common::{at, sorted};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};

const RECORDS: i64 = 3000;

#[test]
fn buffered_records_are_neither_lost_nor_repeated_and_checkpoints_cut_no_batch_short() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let batches = range(0..RECORDS) -> try_map(|n| fuse.pass(n)) -> #[rebalance]
                #[state(batch = Vec::new(), delayed: VecDeque<i64> = VecDeque::new())] process {
                    record(n, ctx) => {
                        delayed.push_back(n);
                        batch.extend(delayed.drain(..delayed.len().saturating_sub(3)));
                        if batch.len() >= 50 { ctx.emit((true, mem::take(batch))) }
                    }
                    end(ctx) => ctx.emit((false, batch.iter().chain(&*delayed).copied().collect::<Vec<i64>>())),
                } -> collect();
        }
    };
    for seed in 0..4 {
        let batches = ordeal(seed, RECORDS, job).batches;
        assert!(batches.iter().all(|(is_full, batch)| !is_full || batch.len() >= 50));
        assert!(sorted(batches.into_iter().flat_map(|(_, batch)| batch).collect()) == Vec::from_iter(0..RECORDS));
    }
}

#[test]
fn a_stage_of_one_subtask_keeps_any_type_and_gets_the_records_in_order() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let totals = range(0..RECORDS) -> try_map(|n| fuse.pass(n)) -> #[parallelism(1)] #[state(total: i64 = 0)] map(|n| {
                *total += n;
                *total
            }) -> collect();
        }
    };
    let expected = Vec::from_iter((0..RECORDS).map(|n| n * (n + 1) / 2));
    assert!(job(Fuse::endless()).run_with(at(3)).unwrap().totals == expected);
    assert!(ordeal(0, RECORDS, job).totals == expected);
}

#[test]
fn two_inputs_share_the_state_of_their_subtask() {
    let job = dataflow! {
        let sizes = connect(range(0..40), range(0..60)) -> #[state(seen: Vec<i32> = Vec::new())] co_map {
            left(n) => { seen.push(n); seen.len() },
            right(n) => { seen.push(n); seen.len() },
        } -> collect();
    };
    assert_eq!(job.run_with(at(1)).unwrap().sizes, Vec::from_iter(1..=100));
}

#[test]
fn its_variables_can_be_converted_and_added_but_only_lists_are_merged() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let wide = |numbers: Scripted<u8>| {
        dataflow! {
            #![checkpointed]
            numbers -> #[rebalance] #[name("buffer")] #[state(numbers: Vec<u8> = vec![])] for_each(|n| numbers.push(n));
        }
    };
    let counting = |numbers: Scripted<u8>| {
        let out = out.clone();
        dataflow! {
            #![checkpointed]
            numbers -> #[name("buffer")] #[parallelism(1)] #[state(count: usize = 0, texts: Vec<String> = Vec::new())]
                #[migrate(texts = |numbers: Vec<u8>| numbers.iter().map(u8::to_string).collect())]
                map(|_| (*count, sorted(texts.clone()))) -> out;
        }
    };
    stop_after(1..=5, saving_to(folder.path(), 3).batch_size(1), wide).unwrap();
    let checked = counting(Script::new().source()).check_resume(&saving_to(folder.path(), 1)).unwrap_err();
    for error in [checked, stop_after([0], saving_to(folder.path(), 1), counting).unwrap_err()] {
        assert!(error.to_string().contains("3 subtasks saved it, and only lists can be merged"), "{error}");
    }
    stop_after([], saving_to(folder.path(), 1), wide).unwrap();
    stop_after([0], saving_to(folder.path(), 2), counting).unwrap();
    assert_eq!(out.take(), [(0, (1..=5).map(|n| n.to_string()).collect())]);
}
