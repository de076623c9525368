//! Followed files that are copied, truncated, compressed and replaced.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use dataflow::Handle;
use dataflow::prelude::*;

use crate::support::*;

/// Follows `path` in one subtask, which stands still while the test holds the lock. So the job sees nothing of what
/// happens meanwhile.
struct Follower {
    job: Handle,
    got: Collected<String>,
    brake: Arc<Mutex<()>>,
    arrivals: crossbeam_channel::Receiver<()>,
}

impl Follower {
    fn start(path: PathBuf) -> Self {
        let (got, brake, (arrive, arrivals)) =
            (Collected::new(), Arc::new(Mutex::new(())), crossbeam_channel::unbounded());
        let (out, braking) = (got.clone(), Arc::clone(&brake));
        let job = dataflow! {
            read_lines(path).follow() -> filter(|line| {
                let is_brake = *line == "brake";
                if is_brake {
                    arrive.send(()).unwrap();
                    drop(braking.lock());
                }
                !is_brake
            }) -> out;
        };
        Self { job: start(job, 1), got, brake, arrivals }
    }

    /// Adds a line and then `backlog` to the log, and calls `change` while the job stands at that line.
    fn unseen(&self, log: &Path, backlog: &[String], change: impl FnOnce()) {
        let _standing = self.brake.lock().unwrap();
        append(log, format!("brake\n{}", text_of(backlog)));
        wait_until(|| self.arrivals.try_recv().is_ok());
        change();
    }

    /// Drains the job, and compares all its lines.
    #[track_caller]
    fn ends_with(self, expected: &[String]) {
        self.job.drain();
        finish(self.job).unwrap();
        let got = self.got.take();
        let differs_at = got.iter().zip(expected).position(|(got, expected)| got != expected);
        assert_eq!((got.len(), differs_at.map(|at| &got[at])), (expected.len(), None));
    }
}

/// Gives a file a later time than any before, which the file system's coarse clock might not.
fn touch(path: &Path, order: u64) {
    let time = SystemTime::now() + Duration::from_secs(order);
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

fn compress(path: &Path) {
    let archive = path.with_added_extension("gz");
    fs::write(&archive, gzip(fs::read(path).unwrap())).unwrap();
    File::options()
        .write(true)
        .open(archive)
        .unwrap()
        .set_modified(path.metadata().unwrap().modified().unwrap())
        .unwrap();
    fs::remove_file(path).unwrap();
}

#[test]
fn lines_that_were_not_read_before_a_truncation_come_from_the_copy() {
    for pattern in ["app.log", "*.log", "", "app.log*"] {
        for (copy, compresses) in [("app.log.1", false), ("app.log.1", true), ("app-2024.txt", true), ("old", false)] {
            for (backlog, refill) in [(0, 1), (0, 900), (60_000, 1)] {
                let scratch = Scratch::new();
                let (log, copy) = (scratch.file("app.log", ""), scratch.path(copy));
                let follower = Follower::start(scratch.path(pattern));
                follower.unseen(&log, &numbered(0..backlog), || {
                    append(&log, text_of(&numbered(backlog..backlog + 3)));
                    fs::copy(&log, &copy).unwrap();
                    fs::write(&log, text_of(&numbered(backlog + 3..backlog + 3 + refill))).unwrap();
                    if compresses {
                        compress(&copy);
                    }
                });
                follower.ends_with(&numbered(0..backlog + 3 + refill));
            }
        }
    }
}

#[test]
fn generations_that_came_and_went_unseen_are_read_in_order() {
    for (copies, compresses) in [(true, false), (true, true), (false, false), (false, true)] {
        let scratch = Scratch::new();
        scratch.file("app.log.9", "from before the job\n");
        let log = scratch.file("app.log", "");
        let follower = Follower::start(log.clone());
        follower.unseen(&log, &[], || {
            for generation in 0..3 {
                append(&log, text_of(&numbered(generation * 10..generation * 10 + 10)));
                let rotated = scratch.path(&format!("app.log.{}", 3 - generation));
                if copies { fs::copy(&log, &rotated).map(drop) } else { fs::rename(&log, &rotated) }.unwrap();
                fs::write(&log, "").unwrap();
                touch(&rotated, 1 + generation as u64);
                if compresses {
                    compress(&rotated);
                }
            }
            append(&log, "line 30\n");
            scratch.file("app-2.log", "of another program\n");
        });
        follower.ends_with(&numbered(0..31));
    }
}

#[test]
fn a_log_that_was_empty_before_and_after_its_rotation_is_not_passed_over() {
    let scratch = Scratch::new();
    let (log, other) = (scratch.file("app.log", ""), scratch.file("other.log", ""));
    let follower = Follower::start(scratch.path("*.log"));
    follower.unseen(&other, &[], || {
        touch(&scratch.file("app.log.1", "line 0\n"), 1);
        append(&log, "line 1\n");
        touch(&log, 2);
    });
    follower.ends_with(&numbered(0..2));
}

#[test]
fn a_copy_in_a_followed_folder_is_not_read_again_nor_is_its_archive() {
    let scratch = Scratch::new();
    let (log, copy) = (scratch.file("app.log", "line 0\n"), scratch.path("app.log.1"));
    let follower = Follower::start(scratch.root());
    expect(&follower.got, &["line 0"]);
    follower.unseen(&log, &[], || _ = fs::copy(&log, &copy).unwrap());
    // The scan that finds this file has seen the copy too.
    scratch.file("b.txt", "b\n");
    expect(&follower.got, &["b"]);
    fs::write(&log, "line 1\n").unwrap();
    expect(&follower.got, &["line 1"]);
    compress(&copy);
    scratch.file("c.txt", "c\n");
    expect(&follower.got, &["c"]);
    follower.ends_with(&[]);
}

#[test]
fn a_new_file_that_starts_like_a_known_one_is_read_whole() {
    let scratch = Scratch::new();
    let first = scratch.file("order.csv", "tea\n");
    let follower = Follower::start(scratch.root());
    expect(&follower.got, &["tea"]);
    scratch.deliver("order-2.csv", "tea\njam\n");
    fs::remove_file(first).unwrap();
    expect(&follower.got, &["tea", "jam"]);
    scratch.deliver("order-2 (copy).csv", "tea\n");
    expect(&follower.got, &["tea"]);
    follower.ends_with(&[]);
}

#[test]
fn a_truncation_that_loses_unread_lines_fails_the_job() {
    let scratch = Scratch::new();
    let log = scratch.file("app.log", "");
    let follower = Follower::start(log.clone());
    follower.unseen(&log, &numbered(0..60_000), || fs::write(&log, "new\n").unwrap());
    assert_fails(finish(follower.job), &["app.log", "truncated before all of it had been read"]);
}

#[test]
fn a_truncation_in_the_middle_of_a_line_fails_the_job_and_gives_neither_half() {
    for copies in [false, true] {
        let scratch = Scratch::new();
        let log = scratch.file("app.log", "one\nfirst ha");
        let follower = Follower::start(log.clone());
        expect(&follower.got, &["one"]);
        if copies {
            fs::copy(&log, scratch.path("app.log.1")).unwrap();
        }
        fs::write(&log, "lf\n").unwrap();
        assert_fails(finish(follower.job), &["app.log", "truncated"]);
        assert_eq!(follower.got.take(), [""; 0]);
    }
}

#[test]
fn the_hole_that_a_writer_leaves_after_a_truncation_is_skipped() {
    let scratch = Scratch::new();
    let log = scratch.path("app.log");
    let mut writer = File::create(&log).unwrap();
    let follower = Follower::start(log.clone());
    for round in 0..3 {
        let lines = numbered(round * 9000..(round + 1) * 9000);
        writer.write_all(text_of(&lines).as_bytes()).unwrap();
        expect(&follower.got, &lines);
        fs::copy(&log, scratch.path("app.log.1")).unwrap();
        fs::write(&log, "").unwrap();
    }
    follower.ends_with(&[]);
}

#[test]
fn a_longer_copy_that_replaces_a_file_gives_only_its_new_lines() {
    for pattern in ["day.log", ""] {
        let scratch = Scratch::new();
        scratch.deliver("day.log", "a\nb");
        let follower = Follower::start(scratch.path(pattern));
        expect(&follower.got, &["a"]);
        scratch.deliver("day.log", "a\nbb\nc\n");
        expect(&follower.got, &["bb", "c"]);
        scratch.deliver("day.log", "a\nother\nlines\n");
        expect(&follower.got, &["a", "other", "lines"]);
        follower.ends_with(&[]);
    }
}

#[test]
fn a_successor_that_starts_like_the_renamed_file_is_read_whole() {
    let scratch = Scratch::new();
    let log = scratch.file("app.log", "");
    let follower = Follower::start(log.clone());
    follower.unseen(&log, &numbered(0..1), || {
        fs::rename(&log, scratch.path("app.log.1")).unwrap();
        append(&log, "brake\nline 0\nline 1\n");
    });
    follower.ends_with(&numbered([0, 0, 1]));
}

/// The writer does not wait for the job, so rotations meet scans and reads at any point.
#[test]
fn a_steady_writer_loses_no_line_to_any_rotation() {
    let mut random = fastrand::Rng::with_seed(13);
    let rounds = std::env::var("DATAFLOW_ROUNDS").map_or(8, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let (copies, compresses, pattern) = (round & 1 == 0, round & 2 == 0, ["app.log", ""][round >> 2 & 1]);
        let scratch = Scratch::new();
        let log = scratch.file("app.log", "line 0\n");
        let (job, got) = watch_lines(read_lines(scratch.path(pattern)).follow(), 2);
        expect(&got, &["line 0"]);
        let mut written = 1;
        for generation in 0..8 {
            for _ in 0..3 {
                let more = [1, 20, 3000][random.usize(..3)];
                append(&log, text_of(&numbered(written..written + more)));
                written += more;
                // Generations are told apart by their times, so each lasts longer than a tick of the clock.
                std::thread::sleep(Duration::from_millis(random.u64(10..40)));
            }
            let rotated = scratch.path(&format!("app.log.{generation}"));
            if copies { fs::copy(&log, &rotated).map(drop) } else { fs::rename(&log, &rotated) }.unwrap();
            fs::write(&log, "").unwrap();
            if compresses {
                compress(&rotated);
            }
        }
        job.drain();
        finish(job).unwrap();
        let (mut got, mut expected) = (got.take(), numbered(1..written));
        got.sort();
        expected.sort();
        assert!(got == expected, "round {round}: {} lines of {}", got.len(), expected.len());
    }
}

#[test]
fn more_logs_than_stay_open_are_all_rotated_without_loss() {
    let scratch = Scratch::new();
    let logs: Vec<_> = (0..150).map(|log| scratch.file(&format!("{log}.log"), format!("line {log}\n"))).collect();
    let follower = Follower::start(scratch.path("*.log"));
    let mut got = Vec::new();
    wait_until(|| {
        got.extend(follower.got.take());
        got.len() == 150
    });
    follower.unseen(&logs[0], &[], || {
        for (index, log) in logs.iter().enumerate() {
            append(log, format!("line {}\n", 150 + index));
            let rotated = log.with_added_extension("1");
            if index & 1 == 0 { fs::copy(log, &rotated).map(drop) } else { fs::rename(log, &rotated) }.unwrap();
            fs::write(log, format!("line {}\n", 300 + index)).unwrap();
            if index & 2 == 0 {
                compress(&rotated);
            }
        }
    });
    follower.job.drain();
    finish(follower.job).unwrap();
    got.extend(follower.got.take());
    got.sort_by_key(|line| line[5..].parse::<usize>().unwrap());
    assert_eq!(got, numbered(0..450));
}
