//! A sink that follows the manual's two phases, and skips a number that it has seen.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};

use dataflow::prelude::*;
use dataflow::testing::Script;
use dataflow::{Cause, Checkpoint, Draft, Subtask, Writer};
use tempfile::tempdir;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::folder::latest;
use crate::ordeal::{saving_to, stop_after};

/// Rows by the number of their commit.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<BTreeMap<u64, Vec<u64>>>>);

struct Pending(Vec<u64>);

impl Sink<u64> for Table {
    type Writer = Pending;

    fn writer(&self, _: &Subtask) -> Result<Pending, Cause> {
        Ok(Pending(Vec::new()))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let rows = checkpoint.values::<Vec<u64>>().collect::<Result<Vec<_>, _>>()?.concat();
        self.0.lock().unwrap().entry(checkpoint.number()).or_insert(rows);
        Ok(())
    }
}

impl Writer<u64> for Pending {
    fn write(&mut self, record: u64) -> Result<(), Cause> {
        self.0.push(record);
        Ok(())
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        draft.put(&std::mem::take(&mut self.0))
    }
}

impl Table {
    fn rows(&self) -> Vec<u64> {
        sorted(self.0.lock().unwrap().values().flatten().copied().collect())
    }
}

#[test]
fn each_run_without_checkpoints_commits_all_its_rows() {
    let table = Table::default();
    for (parallelism, rows) in [(1, 0..1000), (3, 1000..2000)] {
        let sink = table.clone();
        within_deadline(move || dataflow! { range(rows) -> sink; }.run_with(at(parallelism)).unwrap());
        // Numbers follow the clock, in milliseconds.
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert_eq!(table.rows(), Vec::from_iter(0..2000));
}

#[test]
fn a_run_without_checkpoints_commits_while_its_input_goes_on() {
    let (table, (rows, receiver)) = (Table::default(), crossbeam_channel::unbounded());
    let sink = table.clone();
    let running = dataflow! { from_channel(receiver) -> sink; }.spawn_with(at(2).checkpoint_interval(millis(5)));
    for row in 0..3 {
        rows.send(row).unwrap();
        eventually("the row is committed", || table.rows().contains(&row));
    }
    drop(rows);
    within_deadline(|| running.join().unwrap());
    assert_eq!(table.rows(), [0, 1, 2]);
}

/// A source commits its position once a barrier has passed, so no row before one may still wait for its commit.
#[test]
fn a_run_without_checkpoints_commits_before_a_barrier_passes() {
    let (table, script) = (Table::default(), Script::new());
    let (source, sink) = (script.records([1, 2]).left_open(), table.clone());
    let running = dataflow! { source -> sink; }.spawn_with(at(2).checkpoint_interval(hours(1)));
    within_deadline(move || _ = script.settle());
    assert_eq!(table.rows(), [1, 2]);
    running.stop();
}

#[test]
fn going_back_to_an_older_checkpoint_uses_no_number_again() {
    // A folder that release 0.2 left has nothing in its lock file.
    for is_from_old_release in [false, true] {
        let (folder, table) = (tempdir().unwrap(), Table::default());
        let add = |row: u64| {
            let sink = table.clone();
            stop_after([row], saving_to(folder.path(), 2), |rows| dataflow! { #![checkpointed] rows -> sink; })
                .unwrap();
        };
        (1..=4).for_each(add);
        let newest: u64 = fs::read_to_string(folder.path().join("latest")).unwrap().trim().parse().unwrap();
        for number in [newest, newest - 1] {
            fs::remove_dir_all(folder.path().join(format!("checkpoint-{number}"))).unwrap();
        }
        fs::remove_file(folder.path().join("latest")).unwrap();
        if is_from_old_release {
            fs::write(folder.path().join("lock"), "").unwrap();
        }
        (5..=6).for_each(add);
        // And back once more, over the gap that this has left.
        fs::remove_dir_all(latest(folder.path())).unwrap();
        fs::remove_file(folder.path().join("latest")).unwrap();
        add(7);
        assert_eq!(table.rows(), [1, 2, 3, 4, 5, 6, 7]);
    }
}
