//! Resuming a job that has been edited, or with options that do not suit it.

use std::collections::HashMap;
use std::path::PathBuf;

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{TempDir, tempdir};

use crate::common::{at, sorted};
use crate::ordeal::{saving_to, stop_after};

type Words = Scripted<&'static str>;

/// A folder in which `counts.count` has seen `a` twice and `b` once.
fn counted() -> TempDir {
    let folder = tempdir().unwrap();
    let job = |words: Words| {
        dataflow! {
            #![checkpointed]
            let counts = words -> key_by(|word| word.to_string()) -> count();
            counts -> discard();
        }
    };
    stop_after(["a", "b", "a"], saving_to(folder.path(), 2), job).unwrap();
    folder
}

/// The error of a job that must give no output, and leave the checkpoint as it was.
fn refusal(folder: &TempDir, job: impl FnOnce(Words, Collected<String>) -> Job<'static>) -> dataflow::Error {
    let (out, latest) = (Collected::new(), || std::fs::read(folder.path().join("latest")).unwrap());
    let before = latest();
    let error = stop_after(["a"], saving_to(folder.path(), 3), |words| job(words, out.clone())).unwrap_err();
    assert_eq!((out.take(), latest()), (vec![], before), "{error}");
    error
}

#[test]
fn counts_survive_new_stateless_stages_and_another_parallelism() {
    let (folder, out) = (counted(), Collected::new());
    let sink = out.clone();
    let job = |words: Words| {
        dataflow! {
            #![checkpointed]
            let counts = words -> map(str::to_lowercase) -> #[rebalance] filter(|word| word != "c")
                -> key_by(|word| word.clone()) -> count();
            counts -> sink;
        }
    };
    stop_after(["A", "B", "C"], saving_to(folder.path(), 5), job).unwrap();
    assert_eq!(sorted(out.take()), [("a".to_owned(), 3), ("b".to_owned(), 2)]);
}

#[test]
fn a_field_with_a_default_can_be_added_and_a_number_widened() {
    #[derive(Default, Serialize, Deserialize)]
    struct Before {
        visits: u8,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct After {
        #[serde(default)]
        letters: usize,
        visits: u64,
    }
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let before = |words: Words| {
        dataflow! {
            #![checkpointed]
            words -> key_by(|word| word.len()) -> #[state(seen: Before = Before::default())] map(|_| seen.visits += 1)
                -> discard();
        }
    };
    stop_after(["ab", "cd"], saving_to(folder.path(), 1), before).unwrap();
    let sink = out.clone();
    let after = |words: Words| {
        dataflow! {
            #![checkpointed]
            words -> key_by(|word| word.len()) -> #[state(seen: After = After::default())] map(|word| {
                (seen.visits, seen.letters) = (seen.visits + 1, seen.letters + word.len());
                (seen.visits, seen.letters)
            }) -> sink;
        }
    };
    stop_after(["ef"], saving_to(folder.path(), 2), after).unwrap();
    assert_eq!(out.take(), [(3, 2)]);
}

#[test]
fn types_that_need_a_self_describing_format_come_back_whole() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Visit {
        Login {
            from: std::net::IpAddr,
            #[serde(skip_serializing_if = "Option::is_none")]
            referrer: Option<String>,
            #[serde(flatten)]
            rest: serde_json::Map<String, serde_json::Value>,
        },
    }
    let rest = serde_json::from_str(r#"{"tags": ["a", null, 1.5], "big": 18446744073709551615}"#).unwrap();
    let visit = (Visit::Login { from: [10, 0, 0, 1].into(), referrer: None, rest }, u128::MAX, 'é', f32::MIN_POSITIVE);
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    for _ in 0..2 {
        let out = out.clone();
        let job = |visits: Scripted<(Visit, u128, char, f32)>| {
            dataflow! { #![checkpointed] visits -> window_all(tumbling_count(2)) -> to_vec() -> out; }
        };
        stop_after([visit.clone()], saving_to(folder.path(), 1), job).unwrap();
    }
    assert_eq!(out.take(), [[visit.clone(), visit]]);
}

#[test]
fn a_key_of_another_type_is_refused_by_its_operator() {
    let error = refusal(&counted(), |words, out| {
        dataflow! {
            #![checkpointed]
            let counts = words -> key_by(|word| word.len()) -> count();
            counts -> map(|count| format!("{count:?}")) -> out;
        }
    });
    assert_eq!(error.operator(), Some("count"));
    assert!(error.to_string().contains("saved as `counts.count`: what was saved does not fit its type"), "{error}");
}

#[test]
fn another_aggregate_under_the_same_name_is_refused_though_its_type_would_fit() {
    let error = refusal(&counted(), |words, out| {
        dataflow! {
            #![checkpointed]
            let counts = words -> key_by(|word| word.to_string()) -> #[name("counts.count")] sum(|word| word.len() as u64);
            counts -> map(|sum| format!("{sum:?}")) -> out;
        }
    });
    assert!(error.to_string().contains("it was `count`, and is now `sum`"), "{error}");
}

#[test]
fn a_window_of_another_size_is_refused() {
    let folder = tempdir().unwrap();
    let job = |size: usize, words: Words, out: Collected<String>| {
        dataflow! {
            #![checkpointed]
            words -> window_all(tumbling_count(size)) -> count() -> map(|count| count.to_string()) -> out;
        }
    };
    stop_after(["a"], saving_to(folder.path(), 1), |words| job(5, words, Collected::new())).unwrap();
    let error = refusal(&folder, |words, out| job(2, words, out)).to_string();
    assert!(error.contains("`count in windows of 5 records`, and is now `count in windows of 2 records`"), "{error}");
}

#[test]
fn a_top_of_another_length_and_a_join_over_another_interval_are_refused() {
    let folder = tempdir().unwrap();
    let job = |(len, reach): (usize, i64), words: Words, out: Collected<String>| {
        dataflow! {
            #![checkpointed]
            let keyed = words -> map(str::to_owned) -> event_time(|_| 0, millis(0)) -> key_by(|word| word.len());
            keyed -> window(until_end()) -> top(len, |word| word.clone()) -> discard();
            connect(keyed, keyed) -> #[drop_late] interval_join(millis(0)..=millis(reach)) -> map(|pair| pair.0) -> out;
        }
    };
    stop_after(["a", "b", "c"], saving_to(folder.path(), 1), |words| job((3, 5), words, Collected::new())).unwrap();
    let error = refusal(&folder, |words, out| job((2, 5), words, out)).to_string();
    assert!(error.contains("it was `top 3 until the end`, and is now `top 2 until the end`"), "{error}");
    let error = refusal(&folder, |words, out| job((3, 9), words, out)).to_string();
    assert!(error.contains("from 0 ms to 5 ms`, and is now `interval_join from 0 ms to 9 ms`"), "{error}");
}

#[test]
fn a_running_top_that_was_shortened_gives_no_more_than_its_length() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    for (len, numbers) in [(3, vec![7, 8, 9]), (2, vec![1])] {
        let out = out.clone();
        let job = |numbers: Scripted<u8>| {
            dataflow! { #![checkpointed] numbers -> key_by(|_| 0) -> top(len, |n| *n) -> map(|top| top.1) -> out; }
        };
        stop_after(numbers, saving_to(folder.path(), 1), job).unwrap();
    }
    assert_eq!(out.take().pop(), Some(vec![9, 8]));
}

#[test]
fn a_renamed_window_is_refused_though_all_that_it_kept_was_its_watermark() {
    let (folder, script) = (tempdir().unwrap(), Script::new());
    let job = |name: &str, words: Words, out: Collected<String>| {
        dataflow! {
            #![checkpointed]
            words -> event_time(|_| 0, millis(0)) -> #[name(name)] #[drop_late] window_all(tumbling(millis(10)))
                -> count() -> map(|window| window.value.to_string()) -> out;
        }
    };
    let words = script.record("a").watermark(99).left_open();
    let running = job("old", words, Collected::new()).spawn_with(saving_to(folder.path(), 1));
    script.settle();
    running.stop();
    running.join().unwrap();
    let error = refusal(&folder, |words, out| job("new", words, out)).to_string();
    assert!(error.contains("no operator of this job claims: `old`"), "{error}");
}

#[test]
fn the_state_of_a_removed_operator_is_refused_until_it_is_dropped_by_name() {
    let (folder, out) = (counted(), Collected::new());
    let job = |words: Words, out: Collected<String>| {
        dataflow! {
            #![checkpointed]
            let counts = words -> map(str::to_owned);
            counts -> out;
        }
    };
    let error = refusal(&folder, job).to_string();
    assert!(error.contains("no operator of this job claims: `counts.count`"), "{error}");
    assert!(error.contains(r#"`--drop-state "counts.count"`"#), "{error}");

    let options = || saving_to(folder.path(), 1);
    stop_after(["x"], options().drop_state("counts.count"), |words| job(words, out.clone())).unwrap();
    stop_after(["y"], options(), |words| job(words, out.clone())).unwrap();
    assert_eq!(out.take(), ["x", "y"]);
    let error = stop_after(["z"], options().drop_state("counts.words"), |words| job(words, out.clone())).unwrap_err();
    assert!(error.to_string().contains("only the state of an operator that is gone can be dropped"), "{error}");
}

#[test]
fn a_job_says_what_state_it_drops() {
    let (folder, words) = (counted(), Script::<&str>::new().source());
    let job = dataflow! { #![checkpointed] let counts = words -> map(str::to_owned); counts -> discard(); };
    let verdict =
        job.check_resume(&saving_to(folder.path(), 1).drop_state("counts.count").drop_state("other")).unwrap();
    assert!(verdict.ends_with("\n  the state of `counts.count` is dropped"), "{verdict}");
}

#[test]
fn a_job_does_not_take_another_job_that_has_finished_for_itself() {
    let folder = tempdir().unwrap();
    let options = || saving_to(folder.path(), 1);
    dataflow! { #![checkpointed] range(0..9) -> key_by(|n| n % 2) -> count() -> discard(); }
        .run_with(options())
        .unwrap();

    let other = || dataflow! { #![checkpointed] range(0..9) -> key_by(|n| n % 2) -> sum(|n| *n) -> discard(); };
    let error = other().run_with(options()).unwrap_err().to_string();
    assert!(error.ends_with("If the folder is another job's, give this job a folder of its own"), "{error}");
    let error = other().run_with(options().drop_state("count")).unwrap_err().to_string();
    assert!(error.contains("has finished, and it had `count`, which this job lacks"), "{error}");
}

#[test]
fn a_file_that_was_begun_in_one_format_is_not_continued_in_another() {
    type Rows = Scripted<(u8, u8)>;
    let csv: fn(Rows, PathBuf) -> Job<'static> =
        |rows, path| dataflow! { #![checkpointed] rows -> #[name("out")] write_csv(path); };
    let jsonl: fn(Rows, PathBuf) -> Job<'static> =
        |rows, path| dataflow! { #![checkpointed] rows -> #[name("out")] write_jsonl(path); };
    for (first, second) in [(csv, jsonl), (jsonl, csv)] {
        let (folder, out) = (tempdir().unwrap(), tempdir().unwrap());
        let run = |job: fn(Rows, PathBuf) -> Job<'static>| {
            stop_after([(1, 2)], saving_to(folder.path(), 1), |rows| job(rows, out.path().join("out"))).unwrap_err()
        };
        assert!(run(first).is_stopped());
        let error = run(second).to_string();
        assert!(error.contains("out.partial: it was begun in another format"), "{error}");
        assert!(run(first).is_stopped());
    }
}

#[test]
fn the_folder_of_a_job_with_another_name_is_refused() {
    let folder = tempdir().unwrap();
    let job = |name: &str, words: Words| dataflow! { #![checkpointed] #![name(name)] words -> discard(); };
    stop_after(["a"], saving_to(folder.path(), 1), |words| job("orders", words)).unwrap();
    let error = refusal(&folder, |words, _| job("refunds", words)).to_string();
    assert!(error.contains("the job `orders`, and this is `refunds`"), "{error}");
}

#[test]
fn a_range_may_grow_at_its_end_but_not_move() {
    let folder = tempdir().unwrap();
    let run = |from: u64, stop_at: u64| {
        let (sender, numbers) = crossbeam_channel::bounded(1);
        let job = dataflow! { #![checkpointed] range(from..stop_at << 20) -> to_channel(sender); };
        let running = job.spawn_with(saving_to(folder.path(), 1).batch_size(4));
        let first = numbers.recv().ok();
        running.stop();
        (first, numbers.iter().last().or(first), running.join())
    };
    let (_, last, _) = run(0, 1);
    assert!(run(1, 1).2.unwrap_err().to_string().contains(&format!("an earlier run read 0..={}", last.unwrap())));
    assert_eq!(run(0, 2).0, last.map(|last| last + 1));
}

#[test]
fn a_value_that_would_come_back_as_another_is_not_saved() {
    let folder = tempdir().unwrap();
    let job = |values: Scripted<Option<u8>>| {
        dataflow! {
            #![checkpointed]
            values -> key_by(|_| 0) -> #[state(last: Vec<Option<Option<u8>>> = Vec::new())] map(|value| last.push(Some(value)))
                -> discard();
        }
    };
    stop_after([Some(1)], saving_to(folder.path(), 1), job).unwrap();
    let error = stop_after([None], saving_to(folder.path(), 1), job).unwrap_err().to_string();
    assert!(error.contains("cannot save its state: `Some(None)`"), "{error}");
}

/// The error of stopping each kind of keeper with `record` in it.
fn errors_of_keeping<T: Clone + Send + Serialize + DeserializeOwned + 'static>(record: T) -> [String; 3] {
    let jobs: [fn(Scripted<T>) -> Job<'static>; 2] = [
        |records| dataflow! { #![checkpointed] records -> window_all(until_end()) -> to_vec() -> discard(); },
        |records| {
            dataflow! {
                #![checkpointed]
                records -> key_by(|_| 0) -> #[state(last: Option<T> = None)] map(|it| *last = Some(it)) -> discard();
            }
        },
    ];
    let folders = [(); 3].map(|()| tempdir().unwrap());
    let stop = |at: usize| stop_after([record.clone()], saving_to(folders[at].path(), 1), jobs[at]).unwrap_err();
    let records = vec![record.clone()];
    let collecting = dataflow! { #![checkpointed] let _all = elements(records) -> collect(); };
    let collected = collecting.run_with(saving_to(folders[2].path(), 1)).map(drop).unwrap_err();
    [stop(0), stop(1), collected].map(|error| error.to_string())
}

#[test]
fn a_type_that_does_not_read_what_it_writes_fails_at_a_checkpoint_and_not_after_a_crash() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(deserialize = "Sold at"))]
        sold_at: i64,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Converted {
        #[serde(deserialize_with = "euros")]
        cents: u64,
    }
    fn euros<'de, D: serde::Deserializer<'de>>(amount: D) -> Result<u64, D::Error> {
        f64::deserialize(amount).map(|euros| (euros * 100.0) as u64)
    }
    for error in errors_of_keeping(Renamed { sold_at: 1 }) {
        assert!(error.contains("could not be read back (missing field `Sold at`)"), "{error}");
    }
    for error in errors_of_keeping(Converted { cents: 250 }) {
        assert!(error.contains("would come back as another"), "{error}");
    }
}

#[test]
fn large_values_and_hash_maps_are_not_taken_for_unreadable_ones() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    for len in [300_u32, 30_000, 1] {
        let out = out.clone();
        let job = |lens: Scripted<u32>| {
            dataflow! {
                #![checkpointed]
                lens -> key_by(|_| 0) -> #[state(names: HashMap<u32, String> = HashMap::new())] map(|len| {
                    names.extend((0..len).map(|number| (number, number.to_string())));
                    names.len()
                }) -> out;
            }
        };
        stop_after([len], saving_to(folder.path(), 1), job).unwrap();
    }
    assert_eq!(out.take(), [300, 30_000, 30_000]);
}

#[test]
fn options_and_names_that_do_not_suit_the_job_are_refused() {
    let folder = tempdir().unwrap();
    let refusal = |job: Job<'_>, options| job.run_with(options).unwrap_err().to_string();
    let plain = dataflow! { range(0..3) -> discard(); };
    assert!(refusal(plain, saving_to(folder.path(), 1)).contains("has no `#![checkpointed]`"));

    let job = |name: &str| {
        dataflow! {
            #![checkpointed]
            #[name(name)] range(0..3) -> discard();
            #[name("second")] range(0..3) -> discard();
        }
    };
    assert!(refusal(job("second"), at(1)).contains("would both be saved as `second`"));
    assert!(refusal(job("first"), at(1).checkpoint_interval(millis(0))).contains("at least 1 ms"));
    assert!(!job("first").run().unwrap().had_finished(), "without a folder it simply runs");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
