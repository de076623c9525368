//! `--check-resume` and `--inspect`, which look at a checkpoint and change nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use dataflow::Saved;
use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::common::within_deadline;
use crate::ordeal::{saving_to, stop_after};

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

/// Writes `out.txt`, and has a local that makes `log.txt` anew.
fn writing(words: Scripted<&'static str>, root: &Path) -> Job<'static> {
    let (out, log) = (root.join("out.txt"), root.join("log.txt"));
    dataflow! {
        #![checkpointed]
        let lines = words -> key_by(|word| word.len())
            -> #[state(seen: u32 = 0)] #[local(log = fs::File::create(&log)?)] map(|word| {
                *seen += 1;
                std::io::Write::write_all(log, word.as_bytes()).unwrap();
                format!("{word} {seen}")
            });
        lines -> #[name("out")] write_lines(out);
    }
}

#[test]
fn a_check_beside_the_running_job_changes_nothing() {
    within_deadline(|| {
        let (root, script) = (tempdir().unwrap(), Script::new());
        let options = saving_to(&root.path().join("checkpoints"), 1);
        let running = writing(script.left_open(), root.path()).spawn_with(options.clone());
        script.records(["a", "b"]).settle();
        running.savepoint(root.path().join("saved")).unwrap();
        let before = contents(root.path());

        let check = |options: &Options| writing(Script::new().source(), root.path()).check_resume(options).unwrap();
        let verdict = check(&options.parallelism(3));
        assert!(verdict.starts_with("the job would resume from checkpoint 2 in"), "{verdict}");
        let verdict = check(&Options::default().start_from(root.path().join("saved")));
        assert!(
            verdict.starts_with("a new job would start from") && verdict.contains("keeps the first 2 records"),
            "{verdict}"
        );
        assert_eq!(contents(root.path()), before);

        script.record("c").end();
        running.join().unwrap();
        assert_eq!(fs::read_to_string(root.path().join("out.txt")).unwrap(), "a 1\nb 2\nc 3\n");
        assert!(check(&saving_to(&root.path().join("checkpoints"), 1)).ends_with("it has already finished"));
    });
}

#[test]
fn a_check_gives_the_refusal_that_a_run_gives() {
    let root = tempdir().unwrap();
    let (options, out) = (saving_to(&root.path().join("checkpoints"), 2), root.path().join("out.txt"));
    let error = writing(Script::new().source(), root.path()).check_resume(&options).unwrap_err().to_string();
    assert!(error.contains("there is no checkpoint") && contents(root.path()).is_empty(), "{error}");
    assert!(stop_after(["a"], options.clone(), |words| writing(words, root.path())).unwrap_err().is_stopped());

    let assert_refused = |job: &dyn Fn(Scripted<&'static str>, PathBuf) -> Job<'static>, reason: &str| {
        let checked = job(Script::new().source(), out.clone()).check_resume(&options).unwrap_err().to_string();
        let run = job(Script::new().source(), out.clone()).run_with(options.clone()).unwrap_err().to_string();
        assert!(checked.contains(reason) && run.contains(reason), "{checked}\n{run}");
    };
    assert_refused(
        &|words, out| {
            dataflow! {
                #![checkpointed]
                let lines = words -> key_by(|word| word.len()) -> #[state(seen: String = String::new())] map(|_| seen.clone());
                lines -> #[name("out")] write_lines(out);
            }
        },
        "does not fit its type",
    );
    assert_refused(
        &|words, out| dataflow! { #![checkpointed] let lines = words; lines -> #[name("out")] write_lines(out); },
        "no operator of this job claims: `lines.map`",
    );
    fs::write(root.path().join("out.txt.partial"), "").unwrap();
    assert_refused(&|words, _| writing(words, root.path()), "it has been cut");
}

#[test]
fn a_check_reads_the_broadcast_state_too() {
    let folder = tempdir().unwrap();
    let options = saving_to(folder.path(), 2);
    fn job<T: Default + Serialize + for<'de> Deserialize<'de> + 'static>(rules: Scripted<u8>) -> Job<'static> {
        dataflow! {
            #![checkpointed]
            connect(range(0..3), #[broadcast] rules) -> #[broadcast_state(rule: T = T::default())] co_map { left(_) => (), right(_) => () }
                -> discard();
        }
    }
    stop_after([1], options.clone(), job::<u8>).unwrap();
    job::<u64>(Script::new().source()).check_resume(&options).unwrap();
    let error = job::<String>(Script::new().source()).check_resume(&options).unwrap_err().to_string();
    assert!(error.contains("does not fit its type"), "{error}");
}

fn lines_of(saved: &Saved, operator: &str) -> Vec<Value> {
    let mut text = Vec::new();
    saved.write_json_lines(operator, &mut text).unwrap();
    let mut lines: Vec<Value> =
        text.split_inclusive(|&byte| byte == b'\n').map(|line| serde_json::from_slice(line).unwrap()).collect();
    lines.sort_by_key(|line| (line["holds"].to_string(), line["key"].to_string()));
    lines
}

#[test]
fn inspecting_lists_keys_and_bytes_and_prints_any_value_as_json() {
    #[derive(Default, Serialize, Deserialize)]
    struct Odd {
        by_pair: BTreeMap<(u8, bool), Option<f32>>,
        text: String,
        empty: Vec<u8>,
    }
    let folder = tempdir().unwrap();
    let job = |visits: Scripted<(&'static str, i64)>| {
        dataflow! {
            #![checkpointed]
            let keyed = visits -> event_time(|visit| visit.1, hours(1)) -> key_by(|visit| visit.0.to_owned());
            keyed -> #[name("users")] #[state(visits: u32 = 0, odd: Odd = Odd::default())] #[ttl(secs(1))] process {
                record(_, ctx) => {
                    *visits += 1;
                    odd.by_pair.extend([((1, true), Some(0.1)), ((2, false), Some(f32::NAN)), ((3, true), None)]);
                    odd.text = "\"a\",\n".into();
                    ctx.set_timer(70);
                    ctx.emit(())
                }
                timer(_) => {}
            } -> discard();
        }
    };
    stop_after([("ann", 5), ("bob", 6), ("ann", 7)], saving_to(folder.path(), 1), job).unwrap();
    let saved = Saved::open(folder.path()).unwrap();

    let listed: Vec<_> = saved.operators().iter().map(|operator| (operator.name.as_str(), operator.keys)).collect();
    assert!(listed.contains(&("users", Some(2))) && listed.contains(&("keyed.event_time", None)), "{listed:?}");
    let on_disk = fs::metadata(folder.path().join("checkpoint-2/state-0")).unwrap().len();
    assert_eq!(saved.operators().iter().map(|operator| operator.bytes).sum::<u64>(), on_disk);
    let table = saved.to_string();
    assert!(
        table.lines().any(|line| line.starts_with("users") && line.ends_with("state(visits, odd) with a ttl; timers")),
        "{table}"
    );

    let odd = json!({ "by_pair": { "[1,true]": 0.1, "[2,false]": "NaN", "[3,true]": null }, "text": "\"a\",\n", "empty": [] });
    let state = |key: &str, visits: u32, expires: i64| {
        let (holds, value) = ("state(visits, odd) with a ttl", json!({ "visits": visits, "odd": odd }));
        json!({ "holds": holds, "subtask": 0, "key": key, "value": value, "expires": expires })
    };
    let lines = lines_of(&saved, "users");
    assert_eq!(lines[..2], [state("ann", 2, 1007), state("bob", 1, 1006)]);
    let timers: Vec<_> = lines[2..].iter().map(|line| json!([line["holds"], line["key"], line["value"][0]])).collect();
    assert_eq!(timers, [json!(["timers", "ann", 70]), json!(["timers", "bob", 70])]);
    let error = saved.write_json_lines("user", Vec::new()).unwrap_err().to_string();
    assert!(error.contains("no state that is saved as `user`") && error.contains("`users`"), "{error}");
}

#[test]
fn every_kind_of_store_in_the_released_checkpoints_can_be_inspected() {
    for name in ["version-1", "version-1-operators"] {
        let saved =
            Saved::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/fixtures").join(name)).unwrap();
        for operator in saved.operators() {
            let lines = lines_of(&saved, &operator.name);
            let keys: std::collections::BTreeSet<String> =
                lines.iter().filter_map(|line| Some(line.get("key")?.to_string())).collect();
            assert_eq!((lines.is_empty(), keys.len() as u64), (operator.bytes == 0, operator.keys.unwrap_or(0)));
        }
    }
}
