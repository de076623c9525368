//! A single object of several parts, whose upload outlives checkpoints. `DATAFLOW_KILLS` says how often the job is killed.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::testing::Script;

use super::faults::{forward, refusal, serve};
use super::support::{Remote, endpoint};
use crate::common::{at, within_deadline};
use crate::kills::{self, Killer, Process};
use crate::support::*;

/// About 84 lines fill a part.
const LINES: usize = 200;
const LINE_BYTES: usize = 100_000;

fn line(number: usize) -> String {
    format!("{number:5}").repeat(LINE_BYTES / 5)
}

fn assert_is_whole(remote: &Remote) {
    assert!(remote.get("out.txt") == text_of(&Vec::from_iter((0..LINES).map(line))).as_bytes());
    assert_eq!(remote.pieces(), [""; 0]);
}

fn write_all(name: &str, interval: Duration) -> dataflow::Result<()> {
    let out = write_lines(Remote::named(name).url("out.txt"));
    let job = dataflow! {
        #![checkpointed]
        range(0..LINES) -> inspect(|_| kills::flowing()) -> map(line) -> #[name("out")] out;
    };
    job.run_with(at(1).batch_size(4).checkpoint_dir("checkpoints").checkpoint_interval(interval)).map(drop)
}

/// Runs the calling test's child against `endpoint`. Gives its errors if it fails.
pub fn run_child(remote: &Remote, scratch: &Scratch, endpoint: &str) -> Result<(), String> {
    let mut command = kills::child(remote.name());
    command.current_dir(&**scratch).env("AWS_ENDPOINT", endpoint);
    let (status, errors) = Process::start(command).finish();
    if status.success() { Ok(()) } else { Err(errors) }
}

pub fn is_completion(head: &str) -> bool {
    head.starts_with("POST") && head.contains("?uploadId=")
}

#[test]
#[ignore = "needs a server"]
fn it_is_uploaded_once_and_a_lost_answer_to_its_completion_does_no_harm() {
    kills::if_child(|name| write_all(name, Duration::MAX));
    let (remote, sent, has_lost) = (Remote::new(), Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
    let counted = Arc::clone(&sent);
    let store = serve(move |head, body| {
        counted.fetch_add(body.len(), SeqCst);
        let answer = forward(head, body);
        if is_completion(head) && !has_lost.swap(true, SeqCst) {
            refusal("500 Internal Server Error", "")
        } else {
            answer
        }
    });
    run_child(&remote, &Scratch::new(), &store).unwrap();
    assert_is_whole(&remote);
    assert!(sent.load(SeqCst) < LINES * LINE_BYTES + (1 << 20), "{sent:?}");
}

#[test]
#[ignore = "needs a server"]
fn an_object_that_is_written_at_the_last_moment_is_not_replaced() {
    kills::if_child(|name| write_all(name, Duration::MAX));
    for replaces in [false, true] {
        let remote = Remote::new();
        if replaces {
            remote.put("out.txt", "old");
        }
        let rival = remote.clone();
        let store = serve(move |head, body| {
            if is_completion(head) {
                rival.put("out.txt", "another job's");
            }
            forward(head, body)
        });
        let errors = run_child(&remote, &Scratch::new(), &store).unwrap_err();
        assert!(errors.contains("something else has written it"), "{errors}");
        assert!(remote.get("out.txt") == b"another job's");
    }
}

#[test]
#[ignore = "needs a server"]
fn a_run_that_fails_just_after_publishing_it_is_resumed() {
    kills::if_child(|name| write_all(name, Duration::MAX));
    let (remote, scratch, has_completed) = (Remote::new(), Scratch::new(), AtomicBool::new(false));
    let store = serve(move |head, body| match has_completed.fetch_or(is_completion(head), SeqCst) {
        true => refusal("403 Forbidden", ""),
        false => forward(head, body),
    });
    run_child(&remote, &scratch, &store).unwrap_err();
    assert_eq!(remote.pieces().len(), 1);
    run_child(&remote, &scratch, &serve(forward)).unwrap();
    assert_is_whole(&remote);
}

/// An object that only its bytes tell from the job's.
fn put_lookalike(remote: &Remote) -> Vec<u8> {
    let old = vec![b'x'; LINES * (LINE_BYTES + 1)];
    remote.put("out.txt", &old);
    old
}

#[test]
#[ignore = "needs a server"]
fn an_older_object_of_the_same_length_does_not_pass_for_a_file_that_was_lost_before_it_was_published() {
    kills::if_child(|name| write_all(name, Duration::MAX));
    for loses_upload in [true, false] {
        let (remote, scratch) = (Remote::new(), Scratch::new());
        let old = put_lookalike(&remote);
        let store =
            serve(|head, body| if is_completion(head) { refusal("403 Forbidden", "") } else { forward(head, body) });
        run_child(&remote, &scratch, &store).unwrap_err();
        if loses_upload {
            assert_eq!(remote.abort_uploads("out.txt"), 1);
        } else {
            remote.pieces().iter().for_each(|piece| remote.delete(piece));
        }
        let errors = run_child(&remote, &scratch, &endpoint()).unwrap_err();
        assert!(errors.contains(if loses_upload { "upload is gone" } else { "a piece of it is gone" }), "{errors}");
        assert!(remote.get("out.txt") == old);
    }
}

#[test]
#[ignore = "needs a server"]
fn an_older_object_of_the_same_length_does_not_hide_a_completion_that_has_failed() {
    kills::if_child(|name| write_all(name, Duration::MAX));
    let remote = Remote::new();
    let (old, rule) = (put_lookalike(&remote), remote.clone());
    let store = serve(move |head, body| {
        if is_completion(head) {
            rule.abort_uploads("out.txt");
        }
        forward(head, body)
    });
    let errors = run_child(&remote, &Scratch::new(), &store).unwrap_err();
    assert!(errors.contains("NoSuchUpload"), "{errors}");
    assert!(remote.get("out.txt") == old);
}

fn start(remote: &Remote, options: Options) -> (Script<String>, dataflow::Handle) {
    let (script, out) = (Script::new(), write_lines(remote.url("out.txt")));
    let lines = script.left_open();
    (script, dataflow! { #![checkpointed] lines -> #[name("out")] out; }.spawn_with(options))
}

/// Stops a job whose savepoint has one part, and two pieces after it.
fn stop_after_100(remote: &Remote, scratch: &Scratch) {
    let (script, running) = start(remote, scratch.options(1));
    for (numbers, savepoint) in [(0..10, "first"), (10..90, "second"), (90..100, "saved")] {
        script.records(numbers.map(line)).settle();
        running.savepoint(scratch.join(savepoint)).unwrap();
    }
    running.stop();
    assert!(running.join().unwrap_err().is_stopped());
}

#[test]
#[ignore = "needs a server"]
fn a_new_job_goes_on_with_the_upload_in_its_savepoint() {
    within_deadline(|| {
        let (remote, [old, new]) = (Remote::new(), [(); 2].map(|()| Scratch::new()));
        stop_after_100(&remote, &old);
        let (script, running) = start(&remote, new.options(1).start_from(old.join("saved")));
        script.records((100..LINES).map(line)).end();
        running.join().unwrap();
        assert!(remote.get("out.txt") == text_of(&Vec::from_iter((0..LINES).map(line))).as_bytes());
    });
}

#[test]
#[ignore = "needs a server"]
fn a_job_refuses_to_resume_once_its_upload_has_been_aborted() {
    within_deadline(|| {
        let (remote, scratch) = (Remote::new(), Scratch::new());
        stop_after_100(&remote, &scratch);
        assert_eq!(remote.abort_uploads("out.txt"), 1);
        let (_script, running) = start(&remote, scratch.options(1));
        assert_fails(running.join(), &["out.txt", "its multipart upload is gone", "100 records"]);
    });
}

#[test]
#[ignore = "needs a server"]
fn the_parts_that_a_replaced_run_goes_on_sending_do_no_harm() {
    within_deadline(|| {
        let (remote, [old, new]) = (Remote::new(), [(); 2].map(|()| Scratch::new()));
        let (late, replaced) = start(&remote, old.options(1).checkpoint_interval(Duration::MAX));
        late.records((0..100).map(line)).settle();
        replaced.savepoint(old.join("saved")).unwrap();
        // The new run gets a copy of the folder, so no lock keeps the two apart.
        copy_folder(&old, &new);
        let (script, running) = start(&remote, new.options(1));
        script.records((100..LINES).map(line)).settle();
        running.savepoint(new.join("later")).unwrap();

        late.records((500..700).map(line)).end();
        assert_fails(replaced.join(), &["a later run of this job has taken over"]);
        script.end();
        running.join().unwrap();
        assert_is_whole(&remote);
    });
}

#[test]
#[ignore = "needs a server"]
fn a_killed_job_writes_it_exactly() {
    kills::if_child(|name| write_all(name, Duration::from_millis(20)));
    kill_and_check(Killer::new(11, Duration::from_millis(500)), assert_is_whole);
}

/// Kills the test's child jobs until enough kills have hit running ones, and checks the output of each.
pub fn kill_and_check(mut killer: Killer, check: impl Fn(&Remote)) {
    while killer.tally.flowing < kills::wanted(4) {
        assert!(killer.tally.jobs < 10 * kills::wanted(4), "too few kills hit running jobs: {}", killer.tally);
        let (remote, scratch) = (Remote::new(), Scratch::new());
        killer.until_done(|_| {
            let mut command = kills::child(remote.name());
            command.current_dir(&*scratch);
            [command]
        });
        check(&remote);
    }
    println!("{}", killer.tally);
}
