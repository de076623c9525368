//! A process of an earlier run that was frozen, and wakes with its partial file still open and locked.

use std::fs::{self, File};
use std::io::Write;

use dataflow::prelude::*;

use crate::sinks::{shown, write};
use crate::support::*;

#[test]
fn a_writer_of_an_earlier_run_cannot_touch_what_a_later_run_published() {
    for (rolls, suffix) in [(false, ""), (false, ".gz"), (true, ""), (true, ".zst")] {
        let scratch = Scratch::new();
        let folder = scratch.join(format!("out{suffix}"));
        fs::create_dir(&folder).unwrap();
        let write = |brake| match rolls {
            true => write(2000, brake, write_lines(&folder).rolling(hours(1)), scratch.options(1)),
            false => write(2000, brake, write_lines(folder.join(format!("out.txt{suffix}"))), scratch.options(1)),
        };
        assert!(write(Brake::crash(200)).unwrap());
        let mut frozen = File::options().append(true).open(files_in(&folder).pop().unwrap()).unwrap();
        frozen.lock().unwrap();
        frozen.write_all(b"after the checkpoint\n").unwrap();
        write(Brake::never()).unwrap();
        frozen.write_all(b"after waking\n").unwrap();
        frozen.set_len(3).unwrap();
        assert_same("rows", &published(&folder), &shown(2000));
        assert!(!files_in(&folder).iter().any(|file| is_partial(file)));
    }
}

/// The test above plays a writer that holds the lock. This shows that real ones do.
#[test]
fn a_writer_holds_the_lock_on_its_partial_file() {
    let scratch = Scratch::new();
    let (lines, out) = (read_lines(scratch.file("log", "one\n")).follow(), scratch.join("out"));
    fs::create_dir(&out).unwrap();
    let (single, parts) = (write_lines(out.join("single.txt")), write_lines(&out).rolling(hours(1)));
    let job = dataflow! { #![checkpointed] let lines = lines; lines -> single; lines -> parts; };
    let job = job.spawn_with(scratch.options(1));
    let written = || files_in(&out).into_iter().filter(|file| fs::read(file).is_ok_and(|bytes| bytes == b"one\n"));
    crate::common::eventually("both files have the line", || written().count() == 2);
    assert!(written().all(|file| File::open(file).unwrap().try_lock().is_err()));
    job.drain();
    job.join().unwrap();
}
