//! `elements` and `generate` resume if their iterators give the same items again, and are refused otherwise.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;
use std::iter;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::{Receiver, Sender, unbounded};
use dataflow::Handle;
use dataflow::prelude::*;
use serde::Serialize;

use crate::common::{eventually, sorted, within_deadline};
use crate::ordeal::{Fuse, ordeal, saving_to};

const LEN: u64 = 1000;

type Items<T> = Box<dyn Iterator<Item = T> + Send>;

fn boxed<T>(items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Items<T> {
    Box::new(items.into_iter())
}

/// Starts a job that counts the records of `source`, and of another source, in `seen`.
fn start(source: impl SourceOf<u64> + Replay + 'static, folder: &Path, seen: &Arc<AtomicU64>) -> Handle {
    let (seen, is_resumed) = (Arc::clone(seen), folder.read_dir().unwrap().next().is_some());
    let job = dataflow! {
        #![checkpointed]
        let records = source;
        let others = generate(move |_, _| iter::repeat(u64::MAX));
        union(records, others -> filter(|_| is_resumed)) -> for_each(|_| _ = seen.fetch_add(1, SeqCst));
    };
    job.spawn_with(saving_to(folder, 1))
}

/// A folder with a checkpoint that was taken after at least `records` of `source`.
fn stopped_after(records: u64, source: impl SourceOf<u64> + Replay + 'static) -> tempfile::TempDir {
    let (folder, seen) = (tempfile::tempdir().unwrap(), Arc::default());
    let running = start(source, folder.path(), &seen);
    eventually("the records have been read", || seen.load(SeqCst) >= records);
    running.stop();
    within_deadline(|| running.join()).unwrap();
    folder
}

/// The error of a run that resumes, which must come before any record of any source.
fn refusal(source: impl SourceOf<u64> + Replay + 'static, folder: &Path) -> String {
    let seen = Arc::default();
    let running = start(source, folder, &seen);
    let error = within_deadline(|| running.join()).unwrap_err().to_string();
    assert_eq!(seen.load(SeqCst), 0, "{error}");
    error
}

fn channel(items: std::ops::Range<u64>) -> (Sender<u64>, Receiver<u64>) {
    let (sender, receiver) = unbounded();
    items.for_each(|item| sender.send(item).unwrap());
    (sender, receiver)
}

#[test]
fn a_channel_behind_an_adapter_is_refused_at_its_first_new_record() {
    let folder = stopped_after(100, elements(boxed(0..)));
    let adapters: [fn(Receiver<u64>) -> Items<u64>; 2] =
        [|rx| boxed(rx.into_iter().map(|n| n + 1)), |rx| boxed(iter::from_fn(move || rx.recv().ok()))];
    for adapt in adapters {
        let (_open, receiver) = channel(500..700);
        let error = refusal(elements(adapt(receiver.clone())), folder.path());
        assert!(error.contains("`source`") && error.contains("up to item 1 are not the same"), "{error}");
        assert_eq!(receiver.len(), 199);
    }
}

#[test]
fn generate_over_a_channel_is_refused() {
    let over = |receiver: Receiver<u64>| generate(move |_, _| boxed(receiver.clone()));
    let folder = stopped_after(100, generate(|_, _| boxed(0..)));
    let (_open, receiver) = channel(500..700);
    assert!(refusal(over(receiver.clone()), folder.path()).contains("are not the same"));
    assert!(refusal(over(receiver).blocking(), folder.path()).contains("are not the same"));
}

#[test]
fn a_resume_does_not_wait_for_ever_on_a_silent_channel() {
    let folder = stopped_after(100, elements(boxed(0..)));
    let (_open, receiver) = channel(0..7);
    let error = refusal(elements(boxed(receiver)), folder.path());
    assert!(error.contains("item 8 has not come"), "{error}");
}

#[test]
fn a_collection_that_has_changed_or_has_another_order_is_refused_and_the_checkpoint_stays() {
    let endless = |first: Vec<u64>| elements(boxed(first.into_iter().chain(iter::repeat(0))));
    let folder = stopped_after(LEN, endless((0..LEN).collect()));
    for changed in [0, 1, 333, LEN - 1] {
        let items = (0..LEN).map(|n| n + u64::from(n == changed)).collect();
        assert!(refusal(endless(items), folder.path()).contains("are not the same"), "item {changed}");
    }
    let shuffled = (0..LEN).collect::<HashSet<_>>().into_iter().collect();
    assert!(refusal(endless(shuffled), folder.path()).contains("`HashSet`"));
    assert!(refusal(elements(boxed(0..LEN - 1)), folder.path()).contains("there are fewer"));

    // The same items go on. Other items do too if they are `unchecked`, and are then the ones to compare with.
    let other = || endless((1..=LEN).collect());
    for source in [endless((0..LEN).collect()), other().unchecked(), other()] {
        let seen = Arc::default();
        let running = start(source, folder.path(), &seen);
        eventually("it has resumed", || seen.load(SeqCst) > 0 || running.is_finished());
        running.stop();
        within_deadline(|| running.join()).unwrap();
    }
}

#[test]
fn a_long_iterator_is_compared_by_a_sample() {
    const MANY: u64 = 2_500_000;
    let folder = stopped_after(MANY, elements(boxed(0..)));
    let shifted = (0..).filter(|&n| n != MANY - 100);
    assert!(refusal(elements(boxed(shifted)), folder.path()).contains("are not the same"));
    let seen = Arc::default();
    let running = start(elements(boxed(0..)), folder.path(), &seen);
    eventually("it has resumed", || seen.load(SeqCst) > 0 || running.is_finished());
    running.stop();
    within_deadline(|| running.join()).unwrap();
}

/// Each item writes its map in an order of its own.
fn tags(n: u64) -> HashMap<String, u64> {
    (0..5).map(|tag| (format!("tag {tag}"), n)).collect()
}

#[derive(Serialize)]
struct OnlySerialize {
    #[serde(flatten)]
    tags: HashMap<String, u64>,
}

#[derive(Debug)]
struct OnlyDebug(HashMap<String, u64>);

struct Opaque(u64);

#[test]
fn iterators_that_repeat_themselves_resume_whatever_their_items() {
    let out = ordeal(1, 6 * LEN as i64, |fuse: Fuse| {
        let text: String = (0..LEN).map(|n| format!("{n}\n")).collect();
        let counting = || iter::successors(Some(0), |&n| (n + 1 < LEN).then_some(n + 1));
        dataflow! {
            #![checkpointed]
            let lines = elements(std::io::Cursor::new(text).lines());
            let serialized = elements(counting().flat_map(|n| Some(OnlySerialize { tags: tags(n) })));
            let debugged = elements(counting().map(|n| OnlyDebug(tags(n))));
            let floats = elements(counting().map(|n| n as f64));
            let opaque = elements(counting().map(Opaque));
            let promised = elements((0..LEN).flat_map(|n| vec![Opaque(n)])).unchecked();
            let all = union(
                lines -> map(|line| (0, line.unwrap().parse::<u64>().unwrap())),
                serialized -> map(|it| (1, it.tags["tag 0"])),
                debugged -> map(|it| (2, it.0["tag 0"])),
                floats -> map(|it| (3, it as u64)),
                opaque -> map(|it| (4, it.0)),
                promised -> map(|it| (5, it.0)),
            ) -> try_map(|it| fuse.pass(it)) -> collect();
        }
    });
    assert!(sorted(out.all).into_iter().eq((0..6).flat_map(|source| (0..LEN).map(move |n| (source, n)))));
}

#[test]
fn items_without_hash_are_compared_by_serialize_or_debug() {
    let folder = tempfile::tempdir().unwrap();
    let run = |serialized_from: u64, debugged_from: u64| {
        let seen = Arc::new([0, 0].map(AtomicU64::new));
        let counts = Arc::clone(&seen);
        let running = dataflow! {
            #![checkpointed]
            let serialized = elements((serialized_from..).map(|n| OnlySerialize { tags: tags(n) }));
            let debugged = elements((debugged_from..).map(|n| OnlyDebug(tags(n))));
            union(serialized -> map(|_| 0), debugged -> map(|_| 1))
                -> for_each(|source: usize| _ = counts[source].fetch_add(1, SeqCst));
        }
        .spawn_with(saving_to(folder.path(), 1));
        eventually("both are read", || seen.iter().all(|count| count.load(SeqCst) > 0) || running.is_finished());
        running.stop();
        within_deadline(|| running.join()).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!([run(0, 0), run(0, 0)], [Ok(()), Ok(())]);
    for error in [run(1, 0), run(0, 1)] {
        assert!(error.unwrap_err().contains("are not the same"));
    }
}

#[test]
fn items_that_cannot_be_compared_are_refused_in_the_first_run_unless_their_number_is_known() {
    let (folder, (_open, receiver)) = (tempfile::tempdir().unwrap(), channel(0..9));
    let items = receiver.clone().into_iter().map(Opaque);
    let job = dataflow! { #![checkpointed] elements(items) -> discard(); };
    let error = job.run_with(saving_to(folder.path(), 1)).unwrap_err().to_string();
    assert!(error.contains("derive `Hash`, `Serialize` or `Debug`"), "{error}");
    assert_eq!(receiver.len(), 9);
}

#[test]
fn a_stop_takes_no_item_from_an_iterator_that_waits_for_a_first_input() {
    within_deadline(|| {
        let (folder, pairs, (made, is_made)) = (tempfile::tempdir().unwrap(), Collected::new(), unbounded());
        let (keys, out) = ((0..3_u64).inspect(move |_| _ = made.send(())), pairs.clone());
        let job = dataflow! {
            #![checkpointed]
            let endless_table = range(10_u64..) -> key_by(|key| 10 + key % 2);
            connect(elements(keys) -> key_by(|key| *key), #[first] endless_table) -> with_latest() -> out;
        };
        let running = job.spawn_with(saving_to(folder.path(), 1));
        is_made.recv().unwrap();
        running.stop();
        running.join().unwrap();
        assert_eq!(pairs.take(), []);
    });
}
