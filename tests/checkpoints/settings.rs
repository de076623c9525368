//! Lists of sources and switched stages, across checkpoints.

use std::fs;
use std::path::Path;

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use tempfile::tempdir;

use crate::common::{eventually, sorted, within_deadline};
use crate::ordeal::{ordeal, saving_to, stop_after};

#[test]
fn a_list_of_boxed_sources_is_read_exactly_once() {
    for seed in 0..3 {
        let out = ordeal(seed, 3000, |fuse| {
            let inputs: Vec<BoxSource<u32>> =
                vec![range(0..40).boxed(), elements(40..1000).boxed(), range(1000..3000).boxed()];
            let alone = vec![range(3000..4000_u32).boxed()];
            dataflow! {
                #![checkpointed]
                let out = union(inputs, alone) -> try_map(|n| fuse.pass(n)) -> collect();
            }
        });
        assert_eq!(sorted(out.out), (0..4000).collect::<Vec<_>>());
    }
}

/// Runs a job that never ends over some files, until it has given so many `lines`.
fn read(folder: &Path, files: &[&str], lines: usize, options: Options) -> dataflow::Result<Vec<String>> {
    let (script, out) = (Script::<String>::new(), Collected::new());
    let inputs: Vec<_> = files.iter().map(|file| read_lines(folder.join(file))).collect();
    let (open, sink) = (script.left_open(), out.clone());
    let job = dataflow! { #![checkpointed] union(inputs -> map(|line| line.to_owned()), open) -> sink; };
    let running = job.spawn_with(options);
    let mut seen = Vec::new();
    eventually("the files are read", || {
        seen.extend(out.take());
        seen.len() >= lines || running.is_finished()
    });
    running.stop();
    within_deadline(|| running.join())?;
    seen.extend(out.take());
    Ok(sorted(seen))
}

#[test]
fn a_list_may_grow_and_change_its_order_but_loses_no_position_unasked() {
    let folder = tempdir().unwrap();
    let (folder, options) = (folder.path(), |parallelism| saving_to(&folder.path().join("state"), parallelism));
    ["a", "b", "c"].iter().for_each(|name| fs::write(folder.join(name), format!("{name}\n")).unwrap());
    assert_eq!(read(folder, &["a"], 1, options(2)).unwrap(), ["a"]);
    assert_eq!(read(folder, &["b", "a"], 1, options(3)).unwrap(), ["b"]);

    let (inputs, open) = (vec![read_lines(folder.join("b"))], Script::<String>::new().left_open());
    let shorter = dataflow! { #![checkpointed] union(inputs -> map(|line| line.to_owned()), open) -> discard(); };
    assert!(shorter.check_resume(&options(1)).unwrap_err().to_string().contains("no longer in this list"));

    let error = read(folder, &["c", "b"], 1, options(1)).unwrap_err().to_string();
    let gone = folder.join("a").display().to_string();
    assert!(error.contains("no longer in this list") && error.contains(&format!("--drop-state {gone:?}")), "{error}");
    assert_eq!(read(folder, &["c", "b"], 1, options(1).drop_state(gone)).unwrap(), ["c"]);
}

#[test]
fn sources_that_only_their_order_tells_apart_are_refused() {
    let refusal = |inputs: Vec<BoxSource<u32>>| {
        let (folder, job) = (tempdir().unwrap(), dataflow! { #![checkpointed] inputs -> discard(); });
        job.run_with(saving_to(folder.path(), 2)).unwrap_err().to_string()
    };
    let error = refusal(vec![range(0..5).boxed(), range(7..9).boxed(), range(0..3).boxed()]);
    assert!(error.contains("sources 1 and 3 of this list are both called `range from 0`"), "{error}");
    let error = refusal(vec![elements([1]).boxed(), elements([2]).boxed()]);
    assert!(error.contains("have no name") && error.contains(".named("), "{error}");
    let error = refusal(vec![range(0..5).named("a").boxed(), elements([2]).boxed().named("a").boxed()]);
    assert!(error.contains("both called `a`"), "{error}");

    let inputs = vec![range(0..2_u32), range(0..1)];
    assert_eq!(sorted(dataflow! { let out = inputs -> collect(); }.run().unwrap().out), [0, 0, 1]);
}

#[test]
fn named_sources_keep_their_positions_in_another_order() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let resume = |members: &[(&str, u32)], expected: &[u32]| {
        let inputs: Vec<_> = members.iter().map(|&(name, end)| range(0..end).named(name)).collect();
        let (open, sink, mut seen) = (Script::<u32>::new().left_open(), out.clone(), Vec::new());
        let job = dataflow! { #![checkpointed] union(inputs, open) -> sink; };
        let running = job.spawn_with(saving_to(folder.path(), 1).checkpoint_interval(millis(5)));
        eventually("the ranges are read", || {
            seen.extend(out.take());
            seen.len() >= expected.len() || running.is_finished()
        });
        running.stop();
        within_deadline(|| running.join()).unwrap();
        seen.extend(out.take());
        assert_eq!(sorted(seen), expected);
    };
    resume(&[("east", 2), ("west", 4)], &[0, 0, 1, 1, 2, 3]);
    resume(&[("north", 1), ("west", 4), ("east", 2)], &[0]);
}

#[test]
fn a_boxed_source_that_cannot_replay_is_refused() {
    let folder = tempdir().unwrap();
    let input = source(|out| Ok(out.emit(1)?)).boxed();
    let job = dataflow! { #![checkpointed] input -> discard(); };
    let error = job.run_with(saving_to(folder.path(), 2)).unwrap_err().to_string();
    assert!(error.contains("cannot read its records again"), "{error}");
}

#[test]
fn a_stage_may_be_switched_on_but_not_off_while_it_has_state() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let resume = |numbers: &[u32], dedups: bool, options: Options| {
        let sink = out.clone();
        let job = |numbers: Scripted<u32>| {
            dataflow! { #![checkpointed] numbers -> key_by(|n| *n) -> #[when(dedups)] dedup() -> sink; }
        };
        stop_after(numbers.to_vec(), options, job).map(|_| sorted(out.take()))
    };
    let options = |parallelism| saving_to(folder.path(), parallelism);
    assert_eq!(resume(&[1, 1], false, options(2)).unwrap(), [1, 1]);
    assert_eq!(resume(&[1, 1, 2], true, options(3)).unwrap(), [1, 2]);
    assert_eq!(resume(&[1, 2, 3], true, options(1)).unwrap(), [3]);
    let error = resume(&[1], false, options(2)).unwrap_err().to_string();
    assert!(error.contains("--drop-state \"dedup\""), "{error}");
    assert_eq!(resume(&[1], false, options(2).drop_state("dedup")).unwrap(), [1]);
    assert_eq!(resume(&[1, 1], true, options(2)).unwrap(), [1]);
}
