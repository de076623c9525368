//! State that does not fit in memory. The other files' [`ordeal`]s take the built-in operators through it too.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use dataflow::operator::{Checkpointed, Context, KeyedState, Operator, Record, Stores};
use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use dataflow::{Cause, Saved};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};

/// Holds a few dozen small rows.
pub const TINY: u64 = 16 << 10;

pub fn scramble(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

fn runs_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    sorted(files.filter(|path| path.extension().is_some_and(|extension| extension == "run")).collect())
}

pub fn latest_in(folder: &Path) -> PathBuf {
    folder.join(format!("checkpoint-{}", Saved::open(folder).unwrap().number()))
}

/// Equal names may differ in their case, and so in their bytes. Every ten names share a hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Name(String);

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0[..self.0.len() - 1].to_ascii_lowercase().hash(state);
    }
}

fn name_of(n: u64) -> Name {
    Name(format!("{}{:03}", if n.is_multiple_of(3) { 'K' } else { 'k' }, scramble(n) % 700))
}

/// A list for each name, which every fifth record removes. Each record gives the length that it found.
struct Lists(KeyedState<Name, Vec<u64>>);

impl Operator<Name, u64> for Lists {
    type Out = (u64, usize);

    fn on_record(
        &mut self,
        record: impl Record<Name, u64>,
        ctx: &mut impl Context<Name, Self::Out>,
    ) -> Result<(), Cause> {
        let n = *record.value();
        if n.is_multiple_of(5) {
            return ctx.emit((n, self.0.remove(record.key()).map_or(0, |list| list.len())));
        }
        let list = self.0.get_or_insert_with(record.key(), Vec::new);
        list.push(n);
        ctx.emit((n, list.len() - 1))
    }

    fn on_end(&mut self, ctx: &mut impl Context<Name, Self::Out>) -> Result<(), Cause> {
        let (len, mut seen) = (self.0.len(), 0);
        self.0.retain(|_, list| {
            seen += 1;
            list.len() > 1
        });
        assert_eq!(len, seen);
        self.0.try_for_each(|_, list| list.pop().map(drop).ok_or("an empty list was kept"))?;
        self.0.drain().try_for_each(|(_, list)| ctx.emit((list.iter().sum(), usize::MAX)))
    }
}

impl Checkpointed for Lists {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add("lists", &mut self.0)
    }
}

#[test]
fn a_table_on_disk_agrees_with_a_map() {
    const RECORDS: u64 = 7000;
    let (mut lists, mut expected) = (HashMap::<Name, Vec<u64>>::new(), Vec::new());
    for n in 0..RECORDS {
        expected.push((n, lists.get(&name_of(n)).map_or(0, Vec::len)));
        if n.is_multiple_of(5) { drop(lists.remove(&name_of(n))) } else { lists.entry(name_of(n)).or_default().push(n) }
    }
    let kept = lists.values().filter(|list| list.len() > 1);
    expected.extend(kept.map(|list| (list[..list.len() - 1].iter().sum(), usize::MAX)));
    let expected = sorted(expected);

    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let found = range(0..RECORDS) -> try_map(|n| fuse.pass(n)) -> key_by(|n| name_of(*n))
                -> transform(Lists(KeyedState::new())) -> collect();
        }
    };
    for seed in 0..2 {
        assert!(sorted(ordeal(seed, RECORDS as i64, job).found) == expected);
    }
    let folder = tempdir().unwrap();
    let options = at(2).state_memory(TINY).state_dir(folder.path().join("state"));
    assert!(sorted(within_deadline(move || job(Fuse::endless()).run_with(options)).unwrap().found) == expected);
    // The folder was made, so the state did spill, and nothing is left of it.
    assert_eq!(fs::read_dir(folder.path().join("state")).unwrap().count(), 0);
}

/// One run that adds each of `keys` to its own sum, and gives the sums.
fn add(keys: impl IntoIterator<Item = u64>, options: Options) -> dataflow::Result<Vec<(u64, u64)>> {
    let out = Collected::new();
    let sink = out.clone();
    stop_after(keys, options, |keys| adding(keys, sink))?;
    Ok(sorted(out.take()))
}

fn adding(keys: Scripted<u64>, sink: Collected<(u64, u64)>) -> Job<'static> {
    dataflow! { #![checkpointed] keys -> key_by(|key| *key) -> sum(|key| *key) -> sink; }
}

#[test]
fn a_checkpoint_writes_only_what_has_changed_at_any_parallelism() {
    let folder = tempdir().unwrap();
    let options = |parallelism| saving_to(folder.path(), parallelism).state_memory(256 << 10);
    let sizes = || -> BTreeMap<_, _> {
        let runs = runs_in(&latest_in(folder.path())).into_iter();
        runs.map(|run| (run.file_name().unwrap().to_owned(), run.metadata().unwrap().len())).collect()
    };
    add(0..30_000, options(2)).unwrap();
    let mut shared = 0;
    for (round, parallelism) in [(2, 3), (3, 1), (4, 4), (5, 4), (6, 4)] {
        let (before, keys) = (sizes(), (0..30_000).step_by(100));
        assert!(add(keys.clone(), options(parallelism)).unwrap().into_iter().eq(keys.map(|key| (key, round * key))));
        let new: u64 = sizes().iter().filter(|(name, _)| !before.contains_key(*name)).map(|(_, len)| len).sum();
        // A merge may have finished in the meantime.
        shared += usize::from(new < before.values().sum::<u64>() * 3 / 100);
        assert_eq!(Saved::open(folder.path()).unwrap().operators().iter().filter_map(|it| it.keys).max(), Some(30_000));
    }
    assert!(shared > 0, "every checkpoint wrote much of the state again");
}

#[test]
fn a_new_job_starts_from_a_copy_of_a_checkpoint_with_its_state_elsewhere() {
    let (first, second, state) = (tempdir().unwrap(), tempdir().unwrap(), tempdir().unwrap());
    add(0..5000, saving_to(first.path(), 2).state_memory(TINY).state_dir(state.path())).unwrap();
    assert!(!runs_in(&latest_in(first.path())).is_empty());
    add([], saving_to(second.path(), 3).start_from(latest_in(first.path()))).unwrap();
    drop((first, state));
    assert!(add(0..5000, saving_to(second.path(), 1)).unwrap().into_iter().eq((0..5000).map(|key| (key, 2 * key))));
}

#[test]
fn keys_that_hash_in_another_way_keep_their_state() {
    static SEED: AtomicU64 = AtomicU64::new(0);

    #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
    struct Id(u64);

    impl Hash for Id {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.0, SEED.load(SeqCst)).hash(state);
        }
    }

    let folder = tempdir().unwrap();
    for (round, parallelism) in [(1, 2), (2, 3), (3, 1)] {
        SEED.store(round, SeqCst);
        let out = Collected::new();
        let sink = out.clone();
        stop_after(0..3000, saving_to(folder.path(), parallelism).state_memory(TINY), |keys| {
            dataflow! { #![checkpointed] keys -> key_by(|key| Id(*key)) -> count() -> map(|(_, count)| count) -> sink; }
        })
        .unwrap();
        assert_eq!(out.take(), [round; 3000]);
        assert!(!runs_in(&latest_in(folder.path())).is_empty());
    }
}

#[test]
fn a_changed_type_is_checked_before_any_record_flows() {
    macro_rules! visit {
        ($folder:expr, $type:ident { $($(#[$attribute:meta])* $field:ident),* }, $counted:ident) => {{
            #[derive(Default, Serialize, Deserialize)]
            struct $type { $($(#[$attribute])* $field: u32),* }
            let out = Collected::new();
            let sink = out.clone();
            let outcome = stop_after(0..3000_u64, saving_to($folder, 2).state_memory(TINY), |keys| dataflow! {
                #![checkpointed]
                keys -> key_by(|key| *key) -> #[state(user: $type = $type::default())] map(|_| {
                    user.$counted += 1;
                    user.$counted
                }) -> sink;
            });
            outcome.map(|_| out.take()).map_err(|error| (error.to_string(), out.take()))
        }};
    }
    let folder = tempdir().unwrap();
    assert_eq!(visit!(folder.path(), First { visits }, visits).unwrap(), [1; 3000]);
    let (error, records) = visit!(
        folder.path(),
        Renamed {
            #[serde(default)]
            calls
        },
        calls
    )
    .unwrap_err();
    assert!(error.contains("the saved field `visits` is gone while `calls` is new") && records.is_empty(), "{error}");
    assert_eq!(
        visit!(
            folder.path(),
            Wider {
                visits,
                #[serde(default)]
                orders
            },
            visits
        )
        .unwrap(),
        [2; 3000]
    );
}

/// Makes the latest checkpoint look as if another build of the program had written it.
fn as_of_another_build(folder: &Path) {
    let path = latest_in(folder).join("manifest");
    let text = fs::read_to_string(&path).unwrap();
    let mut manifest: serde_json::Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    let parts =
        manifest["shares"].as_array_mut().unwrap().iter_mut().flat_map(|it| it["parts"].as_array_mut().unwrap());
    let tables = parts.filter_map(|part| part.get_mut("tables")?.as_array_mut()).flatten();
    assert!(tables.map(|table| table["program"] = 0.into()).count() > 0);
    let json = manifest.to_string();
    fs::write(path, format!("dataflow checkpoint 2 {:08x}\n{json}", crc32fast::hash(json.as_bytes()))).unwrap();
}

#[test]
fn a_rebuilt_program_goes_on_with_the_runs_of_plain_types() {
    let folder = tempdir().unwrap();
    let names =
        || Vec::from_iter(runs_in(&latest_in(folder.path())).iter().map(|run| run.file_name().unwrap().to_owned()));
    add(0..400_000, saving_to(folder.path(), 1)).unwrap();
    let before = names();
    as_of_another_build(folder.path());
    assert_eq!(add([7], saving_to(folder.path(), 1)).unwrap(), [(7, 14)]);
    assert!(!before.is_empty() && before.iter().all(|name| names().contains(name)), "{before:?}");
}

#[test]
fn a_rebuilt_program_checks_every_value_of_a_users_type_first() {
    const KEYS: u64 = 3000;

    // The types of these blocks have the same names, as those of two builds do. Only key 7 has the rare variant.
    macro_rules! visit {
        ($folder:expr, $keys:expr, $field:ident) => {{
            #[derive(Serialize, Deserialize)]
            enum Plan {
                Usual,
                Rare {
                    #[serde(default)]
                    $field: u64,
                },
            }
            #[derive(Serialize, Deserialize)]
            struct User {
                visits: u64,
                plan: Plan,
            }
            let new = || User { visits: 0, plan: Plan::Usual };
            let out = Collected::new();
            let sink = out.clone();
            stop_after($keys, saving_to($folder, 2).state_memory(TINY), |keys| {
                dataflow! {
                    #![checkpointed]
                    keys -> key_by(|key: &u64| key.to_string()) -> #[state(user: User = new())] map(|key| {
                        user.plan = if key == 7 { Plan::Rare { $field: 1 } } else { Plan::Usual };
                        user.visits += 1;
                        user.visits
                    }) -> sink;
                }
            })
            .map(|_| out.take())
        }};
    }
    let folder = tempdir().unwrap();
    visit!(folder.path(), 0..KEYS, discount).unwrap();
    as_of_another_build(folder.path());
    assert_eq!(visit!(folder.path(), 0..10, discount).unwrap(), [2; 10]);

    as_of_another_build(folder.path());
    let error = visit!(folder.path(), 0..0, rebate).unwrap_err().to_string();
    assert!(error.contains("the saved field `discount` is gone while `rebate` is new"), "{error}");
}

#[test]
fn a_rebuilt_program_finds_one_key_that_hashes_in_another_way() {
    static SEED: AtomicU64 = AtomicU64::new(0);

    #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
    struct Id(u64);

    impl Hash for Id {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.0, if self.0 == 7 { SEED.load(SeqCst) } else { 0 }).hash(state);
        }
    }

    let folder = tempdir().unwrap();
    for round in 1..=3 {
        SEED.store(round, SeqCst);
        let out = Collected::new();
        let sink = out.clone();
        stop_after(0..3000, saving_to(folder.path(), 2).state_memory(TINY), |keys| {
            dataflow! { #![checkpointed] keys -> key_by(|key| Id(*key)) -> count() -> map(|(_, count)| count) -> sink; }
        })
        .unwrap();
        assert_eq!(out.take(), [round; 3000]);
        as_of_another_build(folder.path());
    }
}

#[test]
fn a_field_can_be_removed_beside_one_that_is_seldom_saved() {
    macro_rules! visit {
        ($folder:expr, $keys:expr, $type:ident { $($field:ident)? }) => {{
            #[derive(Default, Serialize, Deserialize)]
            struct $type {
                #[serde(skip_serializing_if = "Option::is_none")]
                note: Option<u64>,
                text: String,
                $($field: u32)?
            }
            let out = Collected::new();
            let sink = out.clone();
            stop_after($keys, saving_to($folder, 1).state_memory(16 * TINY), |keys| dataflow! {
                #![checkpointed]
                keys -> key_by(|key: &u64| *key) -> #[state(user: $type = $type::default())] filter_map(|key| {
                    user.text = "x".repeat(500);
                    if key == 7 { user.note.replace(key) } else { None }
                }) -> sink;
            }).map(|_| out.take())
        }};
    }
    let folder = tempdir().unwrap();
    assert!(visit!(folder.path(), 0..2000, First { visits }).unwrap().is_empty());
    assert_eq!(visit!(folder.path(), 0..10, Narrower {}).unwrap(), [7]);
}

#[test]
fn many_timers_in_memory_are_saved_as_runs_and_keep_their_order() {
    const KEYS: u64 = 100_000;
    let (folder, out, script) = (tempdir().unwrap(), Collected::new(), Script::new());
    let job = |keys: Scripted<u64>, sink: Collected<u64>| {
        let job = dataflow! {
            #![checkpointed]
            keys -> event_time(|_: &u64| 0, millis(0)) -> key_by(|n| n % KEYS) -> process {
                record(n, ctx) => {
                    ctx.delete_timer(10 + (n % KEYS % 3) as i64);
                    ctx.set_timer(10 + (n % 3) as i64);
                },
                timer(_, ctx) => ctx.emit(*ctx.key()),
            } -> sink;
        };
        job.spawn_with(saving_to(&folder.path().join("checkpoints"), 1))
    };
    let (running, savepoint) = (job(script.left_open(), out.clone()), folder.path().join("savepoint"));
    let (moved, copy) = (KEYS..KEYS + 500, savepoint.clone());
    within_deadline(move || {
        script.records(0..KEYS).settle();
        running.savepoint(copy).unwrap();
        script.records(KEYS..KEYS + 500).settle();
        running.stop();
        running.join().unwrap();
    });
    // The second checkpoint shares the first one's run, and adds only the changes.
    let sizes = |folder: &Path| runs_in(folder).iter().map(|run| run.metadata().unwrap().len()).sum::<u64>();
    let (first, second) = (sizes(&savepoint), sizes(&latest_in(&folder.path().join("checkpoints"))));
    assert!(first > KEYS && (first + 1..first + first / 20).contains(&second), "{first} and {second} bytes");

    let running = job(Script::new().end().source(), out.clone());
    within_deadline(move || running.join()).unwrap();
    let timers = sorted((500..KEYS).chain(moved).map(|n| (n % 3, n)).collect());
    assert!(out.take().into_iter().eq(timers.into_iter().map(|(_, n)| n % KEYS)));
}

#[test]
fn a_value_that_would_come_back_from_disk_as_another_fails_a_run_without_checkpoints() {
    #[derive(Default, Serialize, Deserialize)]
    struct Forgetful {
        #[serde(skip_deserializing)]
        count: u64,
    }

    let job = dataflow! {
        #![checkpointed]
        range(0..200_000_u64) -> key_by(|n| n % 5000) -> #[name("seen")] #[state(seen: Forgetful = Forgetful::default())]
            map(|_| seen.count += 1) -> discard();
    };
    let error = within_deadline(move || job.run_with(at(1).state_memory(TINY))).unwrap_err().to_string();
    assert!(error.contains("seen") && error.contains("would come back as another"), "{error}");
}

#[test]
fn a_damaged_run_is_named_and_the_checkpoint_before_stays_good() {
    for (place, cause) in [(Some(10), "is damaged: its checksum is wrong"), (None, "the state of `sum` is damaged")] {
        let folder = tempdir().unwrap();
        add(0..5000, saving_to(folder.path(), 1).state_memory(TINY)).unwrap();
        let run =
            runs_in(&latest_in(folder.path())).into_iter().max_by_key(|run| run.metadata().unwrap().len()).unwrap();
        let whole = fs::read(&run).unwrap();
        let mut damaged = whole.clone();
        damaged[place.unwrap_or(whole.len() - 60)] ^= 1;
        fs::write(&run, damaged).unwrap();

        let error = add(0..5000, saving_to(folder.path(), 1)).unwrap_err().to_string();
        assert!(error.contains(run.to_str().unwrap()) && error.contains(cause) && !error.contains("panic"), "{error}");
        let check = adding(Script::new().source(), Collected::new()).check_resume(&saving_to(folder.path(), 1));
        assert!(check.unwrap_err().to_string().contains(cause));
        fs::write(&run, whole).unwrap();
        assert!(add(0..5000, saving_to(folder.path(), 2)).unwrap().into_iter().eq((0..5000).map(|key| (key, 2 * key))));
    }
}

#[test]
fn a_damaged_run_does_not_get_into_a_savepoint() {
    let folder = tempdir().unwrap();
    let (checkpoints, savepoint) = (folder.path().join("checkpoints"), folder.path().join("savepoint"));
    let script = Script::new();
    let running =
        adding(script.left_open(), Collected::new()).spawn_with(saving_to(&checkpoints, 1).state_memory(TINY));
    within_deadline(move || {
        script.records(0..5000).settle();
        running.stop();
        eventually("the job has stopped", || running.is_finished());
        for run in runs_in(&latest_in(&checkpoints)) {
            let mut bytes = fs::read(&run).unwrap();
            bytes[10] ^= 1;
            fs::write(run, bytes).unwrap();
        }
        assert!(running.savepoint(&savepoint).unwrap_err().to_string().contains("is damaged"));
        assert!(!savepoint.exists());
    });
}

#[test]
fn old_versions_of_a_few_large_values_do_not_fill_the_folder() {
    let (folder, script) = (tempdir().unwrap(), Script::new());
    let keys: Scripted<u64> = script.left_open();
    let job = dataflow! {
        #![checkpointed]
        keys -> key_by(|key: &u64| *key) -> #[state(text: String = String::new())] for_each(|key| {
            *text = "x".repeat(if key < 10 { 200_000 } else { 1 });
        });
    };
    let running = job.spawn_with(saving_to(folder.path(), 1));
    within_deadline(move || {
        let saved_bytes = || {
            let savepoint = tempdir().unwrap();
            running.savepoint(savepoint.path()).unwrap();
            runs_in(savepoint.path()).iter().map(|run| run.metadata().unwrap().len()).sum::<u64>()
        };
        script.records(0..120_000).settle();
        let state = saved_bytes();
        assert!(state > 2_000_000);
        for _ in 0..5 {
            script.records(0..10).settle();
            saved_bytes();
        }
        eventually("the old versions are merged away", || saved_bytes() < 2 * state);
        running.stop();
        running.join().unwrap();
    });
}

#[test]
fn a_full_sink_lets_the_tasks_before_it_write_what_they_owe() {
    const KEYS: u64 = 40_000;
    let (folder, written) = (tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let total = Arc::clone(&written);
    let sink = dataflow::transactional(move |_, counts: &[u64]| Ok(_ = total.fetch_add(counts.iter().sum(), SeqCst)));
    let sink = sink.batch_size(10_000);
    let job = dataflow! {
        #![checkpointed]
        range(0..3 * KEYS) -> key_by(|n| n % KEYS) -> #[state(count: u64 = 0, text: String = "x".repeat(200))] map(|_| {
            *count += 1;
            *count + text.len() as u64
        }) -> sink;
    };
    let options = saving_to(folder.path(), 1).batch_size(500);
    within_deadline(move || job.run_with(options)).unwrap();
    assert_eq!(written.load(SeqCst), KEYS * (201 + 202 + 203));
    assert!(!runs_in(&latest_in(folder.path())).is_empty());
}

/// As with those in `released.rs`, never change or remake this checkpoint.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/checkpoints/fixtures/version-2");

#[test]
fn the_runs_of_version_2_open_whole() {
    for parallelism in [1, 3] {
        let folder = tempdir().unwrap();
        let sums = add(0..600, saving_to(folder.path(), parallelism).start_from(FIXTURE)).unwrap();
        assert!(sums.into_iter().eq((0..600).map(|key| (key, key * if key % 50 == 0 { 3 } else { 2 }))));
    }
    assert!(runs_in(FIXTURE.as_ref()).len() > 2);
}

#[test]
#[ignore = "writes the fixture of a new format version to the folder named by FIXTURE"]
fn write_a_fixture() {
    let folder = PathBuf::from(std::env::var_os("FIXTURE").unwrap());
    add(0..600, saving_to(&folder, 2).state_memory(TINY)).unwrap();
    add((0..600).step_by(50), saving_to(&folder, 3)).unwrap();
}

#[test]
fn a_state_folder_that_cannot_be_used_is_named() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("file");
    fs::write(&file, "").unwrap();
    let options = saving_to(&folder.path().join("checkpoints"), 1).state_memory(TINY).state_dir(&file);
    let error = add(0..5000, options).unwrap_err().to_string();
    assert!(error.contains("sum") && error.contains(&format!("cannot make `{}", file.display())), "{error}");
}

#[test]
fn timers_that_wait_on_disk_fire_as_those_in_memory_do() {
    let job = |memory: u64| {
        let job = dataflow! {
            #![checkpointed]
            let events = range(0..12_000_u64) -> event_time(|n| (n + scramble(*n) % 200) as i64, millis(200))
                -> key_by(|n| scramble(*n) % 4000);
            let sessions = events -> #[drop_late] window(session(millis(3000))) -> count() -> collect();
            let recent = events -> #[ttl(millis(3000))] count() -> collect();
            let pairs = connect(events, events -> filter(|n| n % 7 == 0) -> key_by(|n| scramble(n + 1) % 4000))
                -> #[drop_late] interval_join(millis(-2000)..=millis(2000)).outer() -> collect();
        };
        let out = within_deadline(move || job.run_with(at(2).state_memory(memory))).unwrap();
        (sorted(out.sessions), sorted(out.recent), sorted(out.pairs))
    };
    assert!(job(4 * TINY) == job(u64::MAX));
}
