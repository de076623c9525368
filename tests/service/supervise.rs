//! `supervise`, in one process.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use dataflow::metrics::Status;
use dataflow::prelude::*;
use dataflow::{Cause, spawn_supervised, supervise};

use crate::common::{at, eventually, within_deadline};

fn failing(cause: fn() -> Cause) -> Job<'static> {
    dataflow! { range(0..10) -> try_for_each(|_| Err(cause())); }
}

/// The error that `make`'s job ends with, and how many attempts there were.
fn attempts(options: Options, make: impl Fn() -> Job<'static> + Send + 'static) -> (dataflow::Error, u32) {
    within_deadline(move || {
        let mut attempts = 0;
        let result = supervise(options, || {
            attempts += 1;
            make()
        });
        (result.unwrap_err(), attempts)
    })
}

#[test]
fn a_job_that_fails_and_panics_resumes_and_writes_each_record_once() {
    let folder = tempfile::tempdir().unwrap();
    let (out, checkpoints) = (folder.path().join("sums.txt"), folder.path().join("checkpoints"));
    let (path, options) = (out.clone(), at(2).checkpoint_dir(&checkpoints).checkpoint_interval(millis(5)));
    let report = within_deadline(move || {
        let (path, failures) = (&path, &AtomicU32::new(0));
        let check = move |n: u64| {
            std::thread::sleep(Duration::from_micros(100));
            match n {
                1000 if failures.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() => Err("planted"),
                2000 if failures.compare_exchange(1, 2, SeqCst, SeqCst).is_ok() => panic!("planted"),
                _ => Ok(n),
            }
        };
        supervise(options, || {
            dataflow! {
                #![checkpointed]
                range(0..3000_u64) -> try_map(check) -> key_by(|_| 0) -> sum(|n| *n) -> map(|r| r.1) -> write_lines(path);
            }
        })
    });
    assert_eq!(report.unwrap().restarts(), 2);
    assert_eq!(
        fs::read_to_string(out).unwrap(),
        (0..3000_u64).map(|n| format!("{}\n", n * (n + 1) / 2)).collect::<String>()
    );
}

#[test]
fn it_gives_up_after_the_last_restart_and_tells_observers_which_end_is_the_last() {
    let ends = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&ends);
    let options = at(1).restarts(2).observe(move |job| {
        let seen = Arc::clone(&seen);
        Ok(move || seen.lock().unwrap().push((job.snapshot().restarts, job.status().word())))
    });
    let (error, count) = attempts(options, || failing(|| "planted".into()));
    assert!(error.to_string().ends_with("planted") && !error.is_permanent(), "{error}");
    assert_eq!((count, &ends.lock().unwrap()[..]), (3, &[(0, "restarting"), (1, "restarting"), (2, "failed")][..]));
}

#[test]
fn a_permanent_error_of_the_users_is_not_retried_and_keeps_its_type() {
    let (error, count) = attempts(at(1), || failing(|| dataflow::permanent(std::fmt::Error)));
    assert!(count == 1 && error.is_permanent() && error.cause().is::<std::fmt::Error>());
}

fn saved_by(job: Job<'static>, folder: &Path) -> Options {
    let options = at(1).checkpoint_dir(folder).checkpoint_interval(millis(1));
    let handle = job.spawn_with(options.clone());
    eventually("records flow", || handle.report().operators()[0].records_out > 0);
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
    options
}

#[test]
fn what_no_retry_can_cure_is_not_retried() {
    let counting = |first: u64, name: &'static str| {
        dataflow! { #![checkpointed] range(first..) -> key_by(|n| n % 2) -> #[name(name)] count() -> discard(); }
    };
    let folder = tempfile::tempdir().unwrap();
    let options = saved_by(counting(0, "old"), folder.path());
    let refuses = |options: &Options, make: Box<dyn Fn() -> Job<'static> + Send>, told: &str| {
        let (error, count) = attempts(options.clone(), make);
        assert!(count == 1 && error.is_permanent() && error.to_string().contains(told), "{count} times: {error}");
    };
    refuses(&options, Box::new(move || counting(0, "new")), "no operator of this job claims");
    refuses(&options, Box::new(move || counting(5, "old")), "no longer begins");
    let summing = || dataflow! { #![checkpointed] range(0_u64..) -> key_by(|n| n % 2) -> #[name("old")] sum(|n| *n) -> discard(); };
    refuses(&options, Box::new(summing), "cannot resume the state");
    refuses(&options, Box::new(|| failing(|| "unreached".into())), "has no `#![checkpointed]`");
    let no_window = || dataflow! { range(0..9) -> window_all(tumbling_count(0)) -> count() -> discard(); };
    refuses(&at(1), Box::new(no_window), "size is 0");
    fs::write(folder.path().join("latest"), "torn").unwrap();
    refuses(&options, Box::new(move || counting(0, "old")), "damaged");
}

#[test]
fn an_input_that_is_not_there_yet_is_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut attempts) = (folder.path().join("late.txt"), 0);
    let lines = within_deadline(move || {
        let path = &path;
        let make = || {
            attempts += 1;
            if attempts == 2 {
                fs::write(path, "here\n").unwrap();
            }
            dataflow! { let lines = read_lines(path) -> collect(); }
        };
        supervise(at(1), make).unwrap().lines
    });
    assert_eq!(lines, ["here"]);
}

#[test]
fn a_source_that_never_returns_does_not_hold_up_the_next_attempt() {
    let ((release, stuck), is_first) = (crossbeam_channel::bounded::<()>(0), Arc::new(AtomicBool::new(true)));
    let handle = spawn_supervised(at(1), move || {
        let (stuck, is_first) = (stuck.clone(), is_first.swap(false, SeqCst));
        dataflow! {
            source(move |out| {
                out.emit(())?;
                if is_first {
                    let _ = stuck.recv();
                }
                Ok(())
            }) -> try_for_each(|()| if is_first { Err("planted") } else { Ok(()) });
        }
    });
    assert_eq!(within_deadline(|| handle.join()).unwrap().restarts(), 1);
    drop(release);
}

#[test]
fn a_stop_ends_the_restarts() {
    let (ended, ends) = mpsc::channel();
    let options = at(1).restarts(u32::MAX).observe(move |job| {
        let ended = ended.clone();
        Ok(move || _ = ended.send(job.status()))
    });
    let handle = spawn_supervised(options, || failing(|| "planted".into()));
    assert!(matches!(within_deadline(move || ends.recv()), Ok(Status::Restarting(_))));
    handle.stop();
    let result = within_deadline(|| handle.join());
    // The stop may come so late that it meets the next attempt, before that has read anything.
    assert!(
        result.as_ref().map_or_else(|error| error.to_string().ends_with("planted"), |report| report.restarts() > 0)
    );
}

#[test]
fn restarts_are_refused_for_a_job_that_cannot_be_made_again() {
    let error = failing(|| "unreached".into()).run_with(at(1).restarts(3)).unwrap_err();
    assert!(error.to_string().contains("`dataflow::supervise`"), "{error}");
}

#[test]
fn a_handle_can_be_awaited_while_other_tasks_run() {
    let (sender, receiver) = crossbeam_channel::unbounded::<u32>();
    let mut job = dataflow! { let all = from_channel(receiver) -> collect(); }.spawn_with(at(1));
    let all = crate::on_one_thread(async move {
        assert!(tokio::time::timeout(Duration::from_millis(10), &mut job).await.is_err());
        tokio::spawn(async move { sender.send(7).unwrap() });
        job.await.unwrap().all
    });
    assert_eq!(all, [7]);
}
