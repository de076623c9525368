//! The progress of a job that resumes counts the sources that had ended before its checkpoint.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use dataflow::prelude::*;

use crate::common::{DEADLINE, at, eventually, within_deadline};

/// Runs the job until `is_far_enough` holds of what each source has done of its total, and gives that.
fn run_until(job: Job<'static>, options: Options, is_far_enough: impl Fn(&[(u64, u64)]) -> bool) -> Vec<(u64, u64)> {
    let (sender, monitors) = mpsc::channel();
    let handle = job.spawn_with(options.observe(move |monitor| Ok(sender.send(monitor).map(|()| || ())?)));
    let monitor = monitors.recv_timeout(DEADLINE).unwrap();
    let look = || -> Vec<(u64, u64)> {
        let sources = monitor.snapshot().operators.into_iter().filter_map(|operator| operator.source);
        sources.map(|source| source.progress.map_or((0, 0), |it| (it.done, it.total))).collect()
    };
    eventually("the job has got far enough", || is_far_enough(&look()));
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
    look()
}

fn dawdle() {
    sleep(Duration::from_micros(500));
}

#[test]
fn a_member_of_a_list_that_had_ended_stays_in_the_total() {
    let folder = tempfile::tempdir().unwrap();
    let mut done = 200;
    for _ in 0..3 {
        let list = vec![range(0..100_u64), range(100..1_000_000)];
        let job = dataflow! { #![checkpointed] list -> inspect(|_| dawdle()) -> discard(); };
        let sources = run_until(job, at(2).checkpoint_dir(folder.path()), |sources| sources[0].0 > done + 100);
        assert_eq!(sources[0].1, 1_000_000);
        done = sources[0].0;
    }
}

#[test]
fn a_source_that_had_ended_shows_as_read_in_every_later_run() {
    let folder = tempfile::tempdir().unwrap();
    let (file, checkpoints) = (folder.path().join("lines"), folder.path().join("checkpoints"));
    std::fs::write(&file, "one\ntwo\n").unwrap();
    let mut done = 0;
    for _ in 0..3 {
        let file = file.clone();
        let job = dataflow! {
            #![checkpointed]
            #[name("short")] range(0..100_u64) -> discard();
            read_lines(file) -> discard();
            range(0..1_000_000_u64) -> inspect(|_| dawdle()) -> discard();
        };
        let is_far_enough = |sources: &[(u64, u64)]| sources[..2] == [(100, 100), (8, 8)] && sources[2].0 > done + 200;
        done = run_until(job, at(2).checkpoint_dir(&checkpoints), is_far_enough)[2].0;
    }
}
