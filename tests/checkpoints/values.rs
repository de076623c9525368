//! A published checkpoint gives back every value that was saved, and resuming loses none of them to a changed type.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use dataflow::operator::Data;
use dataflow::prelude::*;
use dataflow::testing::Scripted;
use dataflow::{Cause, Draft, Reader, Subtask, Writer};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::within_deadline;
use crate::ordeal::{saving_to, stop_after};

/// Resumes from `folder`, gives key `n` the `n`-th of `values` as its state, and stops.
fn keep<T: Data + Send + 'static>(folder: &Path, values: Vec<T>, init: fn() -> T) -> Result<(), String> {
    let job = |values: Scripted<(usize, T)>| {
        dataflow! {
            #![checkpointed]
            values -> key_by(|it| it.0) -> #[state(kept: T = init())] for_each(|(_, value)| *kept = value);
        }
    };
    stop_after(values.into_iter().enumerate(), saving_to(folder, 2), job).map(drop).map_err(|error| error.to_string())
}

/// A sink that saves its records, and has them verified.
struct Saving<T>(Vec<T>);

impl<T: Data + Send + Sync> Sink<T> for Saving<T> {
    type Writer = Self;

    fn writer(&self, _: &Subtask) -> Result<Self, Cause> {
        Ok(Self(Vec::new()))
    }
}

impl<T: Data> Writer<T> for Saving<T> {
    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.0.push(record);
        Ok(())
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        self.0.iter().try_for_each(|record| draft.put(record))?;
        draft.verify::<T>()
    }
}

/// A source with no records, whose position is the given value.
struct Positioned<T>(T);

impl<T: Send + Sync> Source for Positioned<T> {
    type Batch = Vec<u8>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<u8>>, Cause> {
        Ok(Reader::blocking(subtask, |_| Ok(())))
    }
}

impl<T: Data + Clone + Send + Sync> Replay for Positioned<T> {
    type Position = T;

    fn resume(&mut self, _: Vec<T>) -> Result<(), Cause> {
        Ok(())
    }

    fn position(&self) -> Result<T, Cause> {
        Ok(self.0.clone())
    }
}

/// The outcomes of saving `odd` behind many of `usual()`: in state, an aggregate, a window, `collect()`, a position and
/// a sink.
fn outcomes<T: Data + Clone + Send + Sync + 'static>(usual: fn() -> T, odd: T) -> [Result<(), String>; 6] {
    let values: Vec<T> = std::iter::repeat_with(usual).take(3000).chain([odd.clone()]).collect();
    let folders = [(); 6].map(|()| tempdir().unwrap());
    let stop = |at: usize, job: fn(Scripted<T>) -> Job<'static>| {
        stop_after(values.clone(), saving_to(folders[at].path(), 1), job).map(drop).map_err(|error| error.to_string())
    };
    let all = values.clone();
    let collecting = dataflow! { #![checkpointed] let _all = elements(all) -> collect(); };
    let positioned = dataflow! { #![checkpointed] Positioned(odd) -> discard(); };
    [
        keep(folders[0].path(), values.clone(), usual),
        stop(1, |all| dataflow! { #![checkpointed] all -> key_by(|_| 0) -> reduce(|_, last| last) -> discard(); }),
        stop(2, |all| dataflow! { #![checkpointed] all -> window_all(until_end()) -> to_vec() -> discard(); }),
        collecting.run_with(saving_to(folders[3].path(), 1)).map(drop).map_err(|error| error.to_string()),
        positioned.run_with(saving_to(folders[4].path(), 1)).map(drop).map_err(|error| error.to_string()),
        stop(5, |all| dataflow! { #![checkpointed] all -> Saving(Vec::new()); }),
    ]
}

#[track_caller]
fn assert_refused(outcomes: &[Result<(), String>], cause: &str) {
    outcomes.iter().for_each(|it| assert!(it.as_ref().is_err_and(|error| error.contains(cause)), "{outcomes:#?}"));
}

#[test]
fn a_field_that_is_left_out_and_has_no_default_is_refused_in_any_value() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Cart {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        items: Vec<u8>,
    }
    assert_refused(&outcomes(|| Cart { items: vec![1] }, Cart { items: vec![] }), "missing field `items`");
}

#[test]
fn an_untagged_enum_that_would_come_back_as_another_variant_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Id {
        Short(u32),
        Long(u64),
    }
    assert_refused(&outcomes(|| vec![Id::Short(1)], vec![Id::Long(1)]), "an untagged enum");
    assert_eq!(outcomes(|| Id::Short(1), Id::Long(1 << 40)), [const { Ok(()) }; 6]);

    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Degrees {
        Celsius(f64),
        Fahrenheit(f64),
    }
    // Only a sink's values are of no type that the library knows when they are written.
    assert_refused(&outcomes(|| Degrees::Celsius(1.0), Degrees::Fahrenheit(1.0))[..5], "an untagged enum");
}

#[test]
fn values_that_come_back_equal_in_another_form_are_saved() {
    assert_eq!(outcomes(|| Cow::Borrowed("lent"), Cow::Owned("own".into())), [const { Ok(()) }; 6]);
    let sets = HashMap::from([(1, HashSet::from_iter(0..99)), (2, HashSet::new()), (3, HashSet::from([7]))]);
    assert_eq!(outcomes(HashMap::<u8, HashSet<u8>>::new, sets), [const { Ok(()) }; 6]);
    assert_eq!(outcomes(|| serde_json::json!(1), serde_json::json!({"a": [-1, 2.5, null]})), [const { Ok(()) }; 6]);
}

#[test]
fn a_refused_checkpoint_leaves_the_last_good_one() {
    #[derive(Serialize, Deserialize)]
    struct Tags(#[serde(deserialize_with = "first")] Vec<u8>);
    fn first<'de, D: serde::Deserializer<'de>>(tags: D) -> Result<Vec<u8>, D::Error> {
        Vec::<u8>::deserialize(tags).map(|tags| tags.into_iter().take(1).collect())
    }
    let folder = tempdir().unwrap();
    let run = |tags| keep(folder.path(), vec![Tags(tags)], || Tags(vec![]));
    run(vec![1]).unwrap();
    assert_refused(&[run(vec![1, 2])], "would come back as another");
    run(vec![3]).unwrap();
}

/// A chain of so many links, each a struct and a list.
#[derive(Default, Serialize, Deserialize)]
struct Chain {
    padding: [[u64; 8]; 4],
    next: Vec<Chain>,
}

impl Chain {
    fn of(links: usize) -> Self {
        (1..links).fold(Self::default(), |next, _| Self { padding: Default::default(), next: vec![next] })
    }

    fn links(&self) -> usize {
        std::iter::successors(Some(self), |link| link.next.first()).count()
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        while let Some(mut next) = self.next.pop() {
            self.next.append(&mut next.next);
        }
    }
}

#[test]
fn a_value_may_be_ten_thousand_levels_deep_and_a_deeper_one_is_refused() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let run = |links: usize| {
        let out = out.clone();
        let job = |links: Scripted<usize>| {
            dataflow! {
                #![checkpointed]
                links -> key_by(|_| 0) -> #[state(chain: Chain = Chain::default())]
                    map(|links| std::mem::replace(chain, Chain::of(links)).links()) -> out;
            }
        };
        stop_after([links], saving_to(folder.path(), 2), job).map(drop).map_err(|error| error.to_string())
    };
    run(5000).unwrap();
    assert_refused(&[run(200_000)], "nested more than 10000 levels deep");
    run(1).unwrap();
    assert_eq!(out.take(), [1, 5000, 5000]);

    // These are read on the thread that runs the job, whose stack is small.
    let folder = tempdir().unwrap();
    for _ in 0..2 {
        let job = dataflow! { #![checkpointed] let chains = elements([5000]) -> map(Chain::of) -> collect(); };
        let options = saving_to(folder.path(), 1);
        assert_eq!(within_deadline(|| job.run_with(options)).unwrap().chains[0].links(), 5000);
    }
}

/// Resumes from `folder`, and gives each key a record in every kind of keyed store that `which` names.
fn keep_keys<K: Data + Hash + Eq + Clone + Send + Sync + 'static>(
    folder: &Path,
    which: usize,
    keys: Vec<K>,
) -> Result<(), String> {
    macro_rules! jobs {
        ($(|$keyed:ident| { $($stages:tt)* })*) => {
            [$(|keys| dataflow! {
                #![checkpointed]
                let $keyed = keys -> event_time(|_| 5, secs(1)) -> key_by(|key| key);
                $($stages)* -> discard();
            }),*]
        };
    }
    let jobs: [fn(Scripted<K>) -> Job<'static>; KINDS_OF_STORE] = jobs! {
        |keyed| { keyed -> count() }
        |keyed| { keyed -> #[ttl(days(1))] dedup() }
        |keyed| { keyed -> process { record(_, ctx) => ctx.set_timer(9), timer(time, ctx) => ctx.emit(time) } }
        |keyed| { keyed -> #[drop_late] window(tumbling(secs(1))) -> count() }
        |keyed| { keyed -> #[drop_late] window(sliding(secs(2), secs(1))) -> count() }
        |keyed| { keyed -> #[drop_late] window(session(secs(1))) -> count() }
        |keyed| { keyed -> window(until_end()) -> count() }
        |keyed| { keyed -> window(sliding_count(3, 2)) -> count() }
        |keyed| { connect(keyed, keyed) -> #[drop_late] interval_join(secs(0)..=secs(1)) }
    };
    stop_after(keys, saving_to(folder, 3), jobs[which]).map(drop).map_err(|error| error.to_string())
}

const KINDS_OF_STORE: usize = 9;

#[test]
fn keys_that_would_collide_are_refused_when_they_are_saved_or_resumed() {
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Forgetful(u8, #[serde(skip)] u8);
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Seat {
        row: u8,
        number: u8,
    }
    #[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
    struct Row {
        row: u8,
    }
    for which in 0..KINDS_OF_STORE {
        let folder = tempdir().unwrap();
        let saved = keep_keys(tempdir().unwrap().path(), which, vec![Forgetful(1, 0), Forgetful(1, 2)]);
        assert_refused(&[saved], "a key would come back as another");
        keep_keys(folder.path(), which, vec![Seat { row: 1, number: 1 }, Seat { row: 1, number: 2 }]).unwrap();
        assert_refused(&[keep_keys::<Row>(folder.path(), which, vec![])], "two saved keys are now equal");
    }
}

/// The outcome of resuming with `After` as the type of state that was saved as `before`.
fn change<Before: Data + Default + Send + 'static, After: Data + Default + Send + 'static>(
    before: Before,
) -> Result<(), String> {
    let folder = tempdir().unwrap();
    keep(folder.path(), vec![before], Before::default).unwrap();
    keep(folder.path(), Vec::new(), After::default)
}

macro_rules! saved_types {
    ($($item:item)*) => {$(
        #[derive(Clone, Default, Serialize, Deserialize)]
        $item
    )*};
}

saved_types! {
    struct Bids { count: u8, highest: Option<u64> }
    struct Renamed { count: u8, highest_bid: Option<u64> }
    struct RenamedAndSparse { count: u8, #[serde(skip_serializing_if = "Option::is_none")] highest_bid: Option<u64> }
    struct RenamedAndRandom { count: u8, #[serde(default = "random")] highest_bid: u64 }
    struct Aliased { count: u8, #[serde(alias = "highest")] highest_bid: Option<u64> }
    struct AliasedAndRemoved { #[serde(alias = "highest")] highest_bid: Option<u64> }
    struct AliasedAndAdded { count: u8, #[serde(alias = "highest")] highest_bid: Option<u64>, lowest: Option<u64> }
    struct Removed { count: u8 }
    struct Added { count: u8, highest: Option<u64>, lowest: Option<u64> }
    struct Flattened<T> { id: u8, #[serde(flatten)] rest: T }
    #[serde(tag = "type")]
    enum Tagged<T> { #[default] Nothing, Something { inner: T } }
    struct Outer<T> { inner: T }
    struct AliasedOuter<T> { #[serde(alias = "inner")] within: T }
    struct MovedOut { inner: Removed, highest: Option<u64> }
}

fn random() -> u64 {
    fastrand::u64(..)
}

const BIDS: Bids = Bids { count: 1, highest: Some(100) };

/// As [`change`], with the changed struct in each place where one can be.
fn changes<After: Data + Default + Send + 'static>() -> [Result<(), String>; 7] {
    [
        change::<_, After>(BIDS),
        change::<_, Vec<Option<After>>>(vec![None, Some(BIDS)]),
        change::<_, HashMap<String, Outer<After>>>(
            (0..9).map(|n| (n.to_string(), Outer { inner: BIDS })).collect::<BTreeMap<_, _>>(),
        ),
        change::<_, Vec<Result<After, ()>>>(vec![Ok::<_, ()>(BIDS)]),
        change::<_, Flattened<After>>(Flattened { id: 1, rest: BIDS }),
        change::<_, Tagged<After>>(Tagged::Something { inner: BIDS }),
        change::<_, AliasedOuter<After>>(Outer { inner: BIDS }),
    ]
}

#[test]
fn a_field_that_vanishes_while_another_appears_is_refused_at_any_depth() {
    let cause = "the saved field `highest` is gone while `highest_bid` is new";
    assert_refused(&changes::<Renamed>(), cause);
    assert_refused(&[change::<_, RenamedAndSparse>(BIDS), change::<_, RenamedAndRandom>(BIDS)], cause);
    assert_refused(&[change::<_, MovedOut>(Outer { inner: BIDS })], "the saved field `highest` is gone");
}

#[test]
fn an_alias_a_plain_removal_and_a_plain_addition_go_on() {
    let all = [
        changes::<Aliased>,
        changes::<AliasedAndRemoved>,
        changes::<AliasedAndAdded>,
        changes::<Removed>,
        changes::<Added>,
    ];
    for outcomes in all {
        assert_eq!(outcomes(), [const { Ok(()) }; 7]);
    }
    assert_eq!(change::<_, Aliased>(Bids::default()), Ok(()));
}

#[test]
fn a_renamed_field_is_refused_in_collected_records_and_in_a_position() {
    fn collect<T: Data + Clone + Send + 'static>(folder: &Path, record: T) -> Result<(), String> {
        let job = dataflow! { #![checkpointed] let _all = elements([record]) -> collect(); };
        job.run_with(saving_to(folder, 1)).map(drop).map_err(|error| error.to_string())
    }
    fn fail_at<T: Data + Clone + Send + Sync + 'static>(folder: &Path, position: T) -> Result<(), String> {
        let job = dataflow! {
            #![checkpointed]
            Positioned(position) -> discard();
            range(0..1) -> try_for_each(|_| Err("on purpose"));
        };
        job.run_with(saving_to(folder, 1)).map(drop).map_err(|error| error.to_string())
    }
    let [collected, positions] = [(); 2].map(|()| tempdir().unwrap());
    collect(collected.path(), BIDS).unwrap();
    assert_refused(&[fail_at(positions.path(), BIDS)], "on purpose");
    let resumed = [collect(collected.path(), Renamed::default()), fail_at(positions.path(), Renamed::default())];
    assert_refused(&resumed, "the saved field `highest` is gone");
}

#[test]
fn resuming_reads_each_value_once_at_any_parallelism() {
    static READS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Default, Serialize, Deserialize)]
    struct Watched(#[serde(deserialize_with = "counted")] u8);
    fn counted<'de, D: serde::Deserializer<'de>>(value: D) -> Result<u8, D::Error> {
        READS.fetch_add(1, SeqCst);
        u8::deserialize(value)
    }
    let folder = tempdir().unwrap();
    for (parallelism, keys) in [(2, 100), (16, 1), (1, 1)] {
        let reads_at_first_record = Arc::new(Mutex::new(None));
        let first = Arc::clone(&reads_at_first_record);
        let job = |keys: Scripted<u8>| {
            dataflow! {
                #![checkpointed]
                keys -> key_by(|key| *key) -> #[state(_value: Watched = Watched(0))]
                    for_each(|_| _ = first.lock().unwrap().get_or_insert(READS.load(SeqCst)));
            }
        };
        READS.store(0, SeqCst);
        stop_after(0..keys, saving_to(folder.path(), parallelism), job).unwrap();
        assert_eq!(*reads_at_first_record.lock().unwrap(), Some(if keys == 1 { 100 } else { 0 }));
    }
}

#[test]
fn a_sum_that_is_out_of_range_is_saved_and_can_come_back_into_range_or_be_widened() {
    macro_rules! total {
        ($folder:expr, $type:ty, $values:expr) => {{
            let out = Collected::<$type>::new();
            let sink = out.clone();
            let job = |values: Scripted<$type>| {
                dataflow! { #![checkpointed] values -> window_all(tumbling_count(3)) -> sum(|n| *n) -> sink; }
            };
            stop_after($values, saving_to($folder.path(), 1), job).unwrap();
            out.take()
        }};
    }
    let [narrow, widest] = [(); 2].map(|()| tempdir().unwrap());
    total!(narrow, i64, [i64::MAX; 2]);
    assert_eq!(total!(narrow, i128, [1]), [2 * i128::from(i64::MAX) + 1]);
    total!(widest, i128, [i128::MIN, -5]);
    assert_eq!(total!(widest, i128, [i128::MAX]), [-6]);
}
