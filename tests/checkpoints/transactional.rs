//! `transactional`, on a store in memory. `tests/postgres/killing.rs` kills a job that has one on a real store.

use std::sync::{Arc, Mutex};

use dataflow::prelude::*;
use dataflow::{Cause, transactional};
use tempfile::tempdir;

use crate::common::{at, within_deadline};

/// Its id and its records.
type Batch = (String, Vec<u32>);

#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<Batch>>>);

impl Store {
    fn write(&self, id: &str, records: &[u32]) {
        let mut batches = self.0.lock().unwrap();
        match batches.iter().find(|(other, _)| other == id) {
            Some((_, stored)) => assert_eq!(stored, records),
            None => batches.push((id.to_owned(), records.to_vec())),
        }
    }

    fn records(&self) -> Vec<u32> {
        self.0.lock().unwrap().iter().flat_map(|(_, records)| records.clone()).collect()
    }
}

#[test]
fn two_sinks_on_one_store_lose_nothing_when_it_fails_before_or_after_its_commit() {
    let (folder, store) = (tempdir().unwrap(), Store::default());
    let shared = store.clone();
    let runs = within_deadline(move || {
        (0..).find(|run| {
            let sink = || {
                let (store, mut calls) = (shared.clone(), 0);
                let write = move |id: &str, records: &[u32]| -> Result<(), Cause> {
                    calls += 1;
                    if calls < 3 || run % 2 == 0 {
                        store.write(id, records);
                    }
                    if calls < 3 { Ok(()) } else { Err("the store has gone".into()) }
                };
                transactional(write).batch_size(50)
            };
            let (even, odd) = (sink(), sink());
            let job = dataflow! {
                #![checkpointed]
                let numbers = range(0..1000_u32);
                numbers -> map(|n| 2 * n) -> #[name("even")] even;
                numbers -> map(|n| 2 * n + 1) -> #[name("odd")] odd;
            };
            let outcome = job.run_with(at(1 + run % 3).batch_size(16).queue_size(1).checkpoint_dir(folder.path()));
            outcome.inspect_err(|error| assert!(error.to_string().contains("the store has gone"), "{error}")).is_ok()
        })
    });
    assert!(runs >= Some(2), "{runs:?}");
    let (even, odd): (Vec<u32>, Vec<u32>) = store.records().iter().partition(|n| n.is_multiple_of(2));
    assert_eq!(even, Vec::from_iter((0..2000).step_by(2)));
    assert_eq!(odd, Vec::from_iter((1..2000).step_by(2)));
}

#[test]
fn a_run_without_checkpoints_writes_batches_of_a_bounded_size() {
    let store = Store::default();
    let shared = store.clone();
    let job = dataflow! {
        range(0..1000_u32) -> transactional(|id, records| {
            assert!((1..=300).contains(&records.len()) && records[0].pow(2) < 1_000_000);
            shared.write(id, records);
            Ok(())
        }).batch_size(300);
    };
    within_deadline(|| job.run_with(at(3)).unwrap());
    assert_eq!(store.records(), Vec::from_iter(0..1000));
}
