//! Sources that cannot read again, in a checkpointed job.

use std::path::Path;

use dataflow::Handle;
use dataflow::prelude::*;

use crate::common::{at, eventually, within_deadline};

fn totals(numbers: impl SourceOf<u64> + Replay + 'static, folder: &Path) -> (Handle, Collected<(u64, u64)>) {
    let totals = Collected::new();
    let out = totals.clone();
    let job = dataflow! { #![checkpointed] #[name("numbers")] numbers -> key_by(|_| 0_u64) -> sum(|n| *n) -> out; };
    (job.spawn_with(at(2).checkpoint_dir(folder).checkpoint_interval(millis(20))), totals)
}

#[test]
fn state_survives_the_close_of_the_input_until_a_drain() {
    let folder = tempfile::tempdir().unwrap();
    for (numbers, total) in [(1..=1000, 500_500), (1001..=2000, 2_001_000)] {
        let (sender, receiver) = crossbeam_channel::bounded(8);
        let (job, totals) = totals(from_channel(receiver).at_most_once(), folder.path());
        numbers.for_each(|number| sender.send(number).unwrap());
        drop(sender);
        assert!(!within_deadline(|| job.join()).unwrap().had_finished());
        assert_eq!(totals.take().last(), Some(&(0, total)));
    }

    let (sender, receiver) = crossbeam_channel::bounded(8);
    let (job, sums) = totals(from_channel(receiver.clone()).at_most_once(), folder.path());
    sender.send(7).unwrap();
    eventually("the total goes on", || sums.take() == [(0, 2_001_007)]);
    job.drain();
    within_deadline(|| job.join()).unwrap();
    let (job, _) = totals(from_channel(receiver).at_most_once(), folder.path());
    assert!(within_deadline(|| job.join()).unwrap().had_finished());
}

#[test]
fn a_function_that_returns_leaves_its_state_for_the_next_run() {
    let folder = tempfile::tempdir().unwrap();
    for total in [5, 10] {
        let (job, totals) = totals(source(|out| Ok(out.emit(5)?)).at_most_once(), folder.path());
        within_deadline(|| job.join()).unwrap();
        assert_eq!(totals.take(), [(0, total)]);
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_stop_saves_every_record_that_a_tokio_channel_accepted() {
    let (folder, mut accepted) = (tempfile::tempdir().unwrap(), 0);
    for _ in 0..3 {
        let (sender, receiver) = tokio::sync::mpsc::channel(64);
        let (job, totals) = totals(from_channel(receiver).at_most_once(), folder.path());
        let sending = std::thread::spawn(move || (0..).take_while(|_| sender.blocking_send(1).is_ok()).count() as u64);
        eventually("records flow", || job.report().operator("sum").is_some_and(|sum| sum.records_in > 5000));
        job.stop();
        within_deadline(|| job.join()).unwrap();
        accepted += sending.join().unwrap();
        assert_eq!(totals.take().last(), Some(&(0, accepted)));
    }
}
