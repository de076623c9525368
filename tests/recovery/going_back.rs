//! Resuming from an older checkpoint, as the error for a damaged one advises.

use std::fs;

use dataflow::prelude::*;

use crate::common::sorted;
use crate::sinks::{shown, write};
use crate::support::*;

/// Damages the newest checkpoint, and deletes what the refusal of `resume` says to delete.
fn go_back(scratch: &Scratch, resume: impl FnOnce() -> dataflow::Result<bool>) {
    let folder = scratch.join("checkpoints");
    let newest = checkpoint_numbers(scratch).pop().unwrap();
    fs::write(folder.join(format!("checkpoint-{newest}/manifest")), "damaged").unwrap();
    let error = resume().unwrap_err().to_string();
    let advice = error.split_once("delete ").unwrap().1.split_once(" to resume").unwrap().0;
    for path in advice.split('`').skip(1).step_by(2).map(|name| folder.join(name)) {
        fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).ok();
    }
}

fn checkpoint_numbers(scratch: &Scratch) -> Vec<u64> {
    let names = fs::read_dir(scratch.join("checkpoints")).unwrap().map(|entry| entry.unwrap().file_name());
    sorted(names.filter_map(|name| name.to_str()?.strip_prefix("checkpoint-")?.parse().ok()).collect())
}

#[test]
fn a_rolling_sink_loses_no_row_whether_or_not_its_parts_were_taken_away() {
    for is_consumed in [false, true] {
        let scratch = Scratch::new();
        let (parts, taken) = (scratch.join("parts"), scratch.join("taken"));
        let write = |brake| write(2000, brake, write_lines(&parts).rolling(hours(1)), scratch.options(2));
        // The first run leaves open parts, which the second publishes.
        assert!(write(Brake::crash(300)).unwrap());
        let older = checkpoint_numbers(&scratch).pop().unwrap();
        let (kept, spare) = (scratch.join(format!("checkpoints/checkpoint-{older}")), scratch.join("spare"));
        copy_folder(&kept, &spare);
        assert!(write(Brake::stop(300)).unwrap());
        // The second run may have taken so many checkpoints that this one was pruned.
        copy_folder(&spare, &kept);
        assert!(!published(&parts).is_empty());
        if is_consumed {
            take_parts(&parts, &taken);
        }
        while checkpoint_numbers(&scratch).pop().unwrap() > older {
            go_back(&scratch, || write(Brake::never()));
        }
        write(Brake::never()).unwrap();
        take_parts(&parts, &taken);
        let mut rows = sorted(published(&taken));
        rows.dedup();
        assert_same("rows", &rows, &sorted(shown(2000)));
        assert!(files_in(&parts).is_empty());
    }
}

#[test]
fn a_single_file_is_exact_even_if_it_had_been_published() {
    let scratch = Scratch::new();
    let path = scratch.join("out.txt.gz");
    let write = |brake| write(2000, brake, write_lines(&path), scratch.options(2));
    assert!(write(Brake::crash(300)).unwrap());
    write(Brake::never()).unwrap();
    go_back(&scratch, || write(Brake::never()));
    write(Brake::never()).unwrap();
    assert_same("rows", &lines_in(&path), &shown(2000));
}
