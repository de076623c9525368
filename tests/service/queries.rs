//! Asking a running job for a key's state.

use std::collections::HashMap;

use dataflow::prelude::*;
use dataflow::{QueryError, Queryable, spawn_supervised};

use crate::common::{at, eventually, within_deadline};
use crate::on_one_thread;

#[test]
fn every_key_has_the_value_of_a_plain_loop() {
    for parallelism in [1, 4] {
        let (sums, several, states) = (Queryable::<String, u64>::new(), Queryable::new(), Queryable::new());
        assert_eq!(sums.get("early").wait(), Err(QueryError::NotRunning));
        let (sender, receiver) = crossbeam_channel::unbounded::<(String, u64)>();
        let job = dataflow! {
            let keyed = from_channel(receiver) -> key_by(|r| r.0);
            keyed -> #[queryable(sums)] sum(|r| r.1) -> discard();
            keyed -> filter(|_| true) -> #[queryable(&several)] (count(), mean(|r| r.1)) -> discard();
            keyed -> #[queryable(states)] #[state(all: Vec<u64> = Vec::new(), last: u64 = 0)] for_each(|r| {
                all.push(r.1);
                *last = r.1;
            });
        };
        let job = job.spawn_with(at(parallelism));
        assert_eq!(sums.get("absent").wait(), Ok(None));

        let mut model = HashMap::<String, Vec<u64>>::new();
        for n in 0..2000 {
            let key = format!("key {}", n % 50);
            model.entry(key.clone()).or_default().push(n);
            sender.send((key, n)).unwrap();
        }
        for (key, all) in model {
            let (count, sum, last) = (all.len() as u64, all.iter().sum::<u64>(), all[all.len() - 1]);
            eventually("the sum is whole", || sums.get(&key).wait() == Ok(Some(sum)));
            eventually("both are whole", || several.get(&key).wait() == Ok(Some((count, sum as f64 / count as f64))));
            eventually("the state is whole", || states.get(&key).wait() == Ok(Some((all.clone(), last))));
        }
        job.stop();
        within_deadline(|| job.join()).unwrap();
        assert_eq!(sums.get("key 1").wait(), Err(QueryError::NotRunning));
    }
}

#[test]
fn aggregates_with_settings_and_functions_give_what_they_last_emitted() {
    let (folded, topmost, latest) = (Queryable::new(), Queryable::new(), Queryable::<String, String>::new());
    let ((sender, receiver), factor) = (crossbeam_channel::unbounded::<(u8, u32)>(), 10);
    let job = dataflow! {
        let all = from_channel(receiver) -> wall_time();
        all -> key_by(|r| r.0) -> #[queryable(folded)] #[ttl(hours(1))] fold(0, |sum, r| sum + factor * r.1) -> discard();
        all -> key_by(|r| r.0) -> #[queryable(topmost)] top(2, |r| r.1) -> discard();
        all -> map(|r| r.1.to_string()) -> key_by(|_| "all") -> #[queryable(latest)] last() -> discard();
    };
    let job = job.spawn_with(at(2));
    [3, 9, 5].into_iter().for_each(|number| sender.send((1, number)).unwrap());
    eventually("the fold", || folded.get(&1).wait() == Ok(Some(170)));
    eventually("the top", || topmost.get(&1).wait() == Ok(Some(vec![(1, 9), (1, 5)])));
    eventually("the last", || latest.get("all").wait() == Ok(Some("5".to_owned())));
    job.stop();
    within_deadline(|| job.join()).unwrap();
}

#[test]
fn a_busy_job_answers_between_records_and_through_checkpoints() {
    let (folder, pairs) = (tempfile::tempdir().unwrap(), Queryable::<u64, (u64, u64)>::new());
    let job = dataflow! {
        #![checkpointed]
        range(0_u64..) -> key_by(|n| n % 8) -> #[queryable(pairs)] #[state(a: u64 = 0, b: u64 = 0)] for_each(|_| {
            *a += 1;
            *b += 1;
        });
    };
    let job = job.spawn_with(at(2).checkpoint_dir(folder.path()).checkpoint_interval(millis(10)).batch_size(256));
    on_one_thread(async move {
        let (mut last, mut changes) = (0, 0);
        while changes < 100 {
            let (a, b) = pairs.get(&3).await.unwrap().unwrap_or_default();
            assert!(a == b && a >= last);
            (changes, last) = (changes + u32::from(a > last), a);
        }
        job.stop();
        job.await.unwrap();
    });
}

#[test]
fn the_first_answer_after_a_restart_has_the_saved_state() {
    let (folder, counts) = (tempfile::tempdir().unwrap(), Queryable::<u32, u64>::new());
    for (parallelism, before) in [(1, None), (3, Some(1)), (2, Some(2))] {
        let ((sender, receiver), served) = (crossbeam_channel::unbounded::<u32>(), counts.clone());
        let job = spawn_supervised(at(parallelism).checkpoint_dir(folder.path()), move || {
            let receiver = receiver.clone();
            dataflow! {
                #![checkpointed]
                from_channel(receiver).at_most_once() -> key_by(|n| *n) -> #[queryable(served)] #[ttl(hours(1))] count()
                    -> discard();
            }
        });
        assert_eq!(counts.get(&7).wait(), Ok(before));
        sender.send(7_u32).unwrap();
        drop(sender);
        within_deadline(|| job.join()).unwrap();
    }
}

#[test]
fn no_question_is_left_waiting() {
    let counts = Queryable::<usize, u64>::new();
    let missing = dataflow! { read_lines("no/such/file") -> key_by(|line| line.len()) -> #[queryable(counts)] count() -> discard(); };
    let (job, asking) = (missing.spawn(), counts.clone());
    assert_eq!(within_deadline(move || asking.get(&1).wait()), Err(QueryError::NotRunning));
    within_deadline(|| job.join()).unwrap_err();

    let (_sender, endless) = crossbeam_channel::unbounded::<()>();
    let job = dataflow! {
        from_channel(endless) -> discard();
        elements([1]) -> key_by(|n| *n) -> #[queryable(counts)] count() -> discard();
    };
    let job = job.spawn_with(at(2));
    eventually("the stage has ended", || counts.get(&1).wait() == Err(QueryError::NotRunning));
    let second = dataflow! { elements([1]) -> key_by(|n| *n) -> #[queryable(counts)] count() -> discard(); };
    assert!(second.run().unwrap_err().to_string().contains("one stage at a time"));
    job.stop();
    within_deadline(|| job.join()).unwrap();

    let job = dataflow! {
        elements([1]) -> key_by(|n| *n) -> #[queryable(counts)] count() -> try_for_each(|_| counts.get(&1).wait().map(drop));
    };
    let error = within_deadline(|| job.run_with(at(1))).unwrap_err();
    assert_eq!(error.cause().downcast_ref(), Some(&QueryError::FromWorker));
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn a_key_of_another_process_names_that_process() {
    let (hosts, counts) = (crate::processes::hosts(2), [(); 2].map(|()| Queryable::<u64, u64>::new()));
    let jobs = [0, 1].map(|process| {
        let counts = counts[process].clone();
        spawn_supervised(at(3).hosts(&hosts).process(process).batch_size(64), move || {
            dataflow! { #![distributed] range(0_u64..) -> key_by(|n| n % 20) -> #[queryable(counts)] count() -> discard(); }
        })
    });
    let owners = (0..20).map(|key| {
        let owner = counts[0].get(&key).wait().map_or(1, |_| 0);
        assert_eq!(counts[1 - owner].get(&key).wait(), Err(QueryError::InProcess(owner)));
        eventually("its owner has it", || counts[owner].get(&key).wait().unwrap().is_some());
        owner
    });
    assert!((1..20).contains(&owners.sum::<usize>()));
    jobs[0].stop();
    jobs.into_iter().for_each(|job| _ = within_deadline(|| job.join()).unwrap());
}

#[test]
fn state_that_lies_on_disk_is_found() {
    const KEYS: u64 = 30_000;
    let (folder, sums) = (tempfile::tempdir().unwrap(), Queryable::<u64, u64>::new());
    for run in 1..=2 {
        let (sender, receiver) = crossbeam_channel::unbounded::<u64>();
        let job = dataflow! {
            #![checkpointed]
            from_channel(receiver).at_most_once() -> key_by(|n| *n) -> #[queryable(sums)] sum(|n| *n) -> discard();
        };
        let job = job.spawn_with(at(2).checkpoint_dir(folder.path()).state_memory(128 << 10));
        (0..KEYS).for_each(|key| sender.send(key).unwrap());
        eventually("all are summed", || job.report().operator("sum").is_some_and(|sum| sum.records_out == KEYS));
        for key in (0..KEYS + 500).step_by(97) {
            assert_eq!(sums.get(&key).wait(), Ok((key < KEYS).then_some(run * key)));
        }
        drop(sender);
        within_deadline(|| job.join()).unwrap();
    }
}
