//! What a `#[local]` buffers is let out before a checkpoint counts.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use tempfile::tempdir;

use crate::common::{at, eventually, sorted, within_deadline};

/// Runs a job over three records that it leaves open, and gives what `look` finds once a checkpoint is past them.
fn after_a_checkpoint<T>(
    folder: &Path,
    job: impl FnOnce(Scripted<u64>) -> Job<'static>,
    look: impl FnOnce() -> T,
) -> T {
    let (script, checkpoints, latest) = (Script::new(), folder.join("checkpoints"), folder.join("checkpoints/latest"));
    let options = at(1).checkpoint_dir(checkpoints).checkpoint_interval(millis(1));
    let running = job(script.records([1, 2, 3]).left_open()).spawn_with(options);
    // This does not settle the script, since that sends a barrier of its own.
    eventually("the records are read", || running.report().operators().iter().any(|it| it.records_in == 3));
    let number = || fs::read_to_string(&latest).map_or(0, |text| text.trim().parse::<u64>().unwrap());
    let seen = number();
    eventually("a later checkpoint", || number() > seen + 1);
    let found = look();
    running.stop();
    within_deadline(|| running.join().unwrap());
    found
}

#[test]
fn a_local_writer_is_flushed() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out.txt");
    let target = path.clone();
    let job = |numbers: Scripted<u64>| {
        dataflow! {
            #![checkpointed]
            numbers -> #[local(out = BufWriter::new(File::create(&target)?))] try_for_each(|n| writeln!(out, "{n}"));
        }
    };
    assert_eq!(after_a_checkpoint(folder.path(), job, || fs::read_to_string(&path).unwrap()), "1\n2\n3\n");
}

#[test]
fn the_flush_arm_lets_out_any_other_buffer_and_may_emit() {
    let (folder, written, emitted) = (tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())), Collected::new());
    let (store, out) = (Arc::clone(&written), emitted.clone());
    let job = |numbers: Scripted<u64>| {
        dataflow! {
            #![checkpointed]
            numbers -> #[local(batch = Vec::new())] process {
                record(n) => batch.push(n),
                flush(ctx) => {
                    store.lock().unwrap().extend_from_slice(batch);
                    batch.drain(..).for_each(|n| ctx.emit(n));
                }
            } -> out;
        }
    };
    let found = after_a_checkpoint(folder.path(), job, || (written.lock().unwrap().clone(), emitted.take()));
    assert_eq!(found, (vec![1, 2, 3], vec![1, 2, 3]));
}

#[test]
fn the_flush_arm_runs_at_the_end_of_a_job_without_checkpoints() {
    let job = dataflow! {
        let all = range(0..1000) -> key_by(|n| n % 7) -> #[local(batch = Vec::new())] process {
            record(n) => batch.push(n),
            flush(ctx) => batch.drain(..).for_each(|n| ctx.emit(n)),
        } -> collect();
    };
    assert_eq!(sorted(within_deadline(|| job.run_with(at(3)).unwrap().all)), Vec::from_iter(0..1000));
}

#[test]
fn a_flush_that_fails_fails_the_job() {
    struct FullDisk;

    impl Write for FullDisk {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let job =
        dataflow! { range(0..3) -> #[local(out = BufWriter::new(FullDisk))] try_for_each(|n| writeln!(out, "{n}")); };
    let error = within_deadline(|| job.run_with(at(1)).unwrap_err());
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(
        (error.operator(), source.map(io::Error::kind)),
        (Some("try_for_each"), Some(io::ErrorKind::StorageFull))
    );
}
