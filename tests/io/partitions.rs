//! File sinks that write a folder for each value, roll by size, and mark complete folders.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use dataflow::prelude::*;
use tempfile::TempDir;

use crate::common::{at, eventually, sorted};

/// The text of each file at any depth, by its path below `root`.
fn tree(root: &Path) -> BTreeMap<String, String> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if let Ok(bytes) = fs::read(&path) {
                let name = path.strip_prefix(root).unwrap().to_str().unwrap();
                files.insert(name.to_owned(), String::from_utf8_lossy(&bytes).into_owned());
            }
        }
    }
    files
}

/// The sorted lines of the published parts in each folder.
fn by_folder(root: &Path) -> BTreeMap<String, Vec<String>> {
    let mut folders = BTreeMap::<String, Vec<String>>::new();
    for (name, text) in tree(root).into_iter().filter(|(name, _)| !name.ends_with(".partial")) {
        let lines = folders.entry(name.rsplit_once('/').unwrap().0.to_owned()).or_default();
        lines.extend(text.lines().map(str::to_owned));
        lines.sort();
    }
    folders
}

fn marked(root: &Path) -> Vec<String> {
    tree(root).keys().filter_map(|name| name.strip_suffix("/_SUCCESS")).map(str::to_owned).collect()
}

fn failure(job: Job<'_>) -> String {
    job.run_with(at(1)).map(drop).unwrap_err().to_string()
}

#[test]
fn each_record_is_in_its_folder_however_few_files_may_be_open() {
    let mut expected = BTreeMap::<String, Vec<String>>::new();
    for n in 0..600_u32 {
        expected.entry(format!("big={}/rest={:02}", n >= 300, n / 20 % 7)).or_default().push(n.to_string());
    }
    expected.values_mut().for_each(|lines| lines.sort());
    for (parallelism, files) in [(1, 1), (1, 3), (3, 2), (3, 100)] {
        let folder = TempDir::new().unwrap();
        let out = folder.path();
        let is_bounded = |_: &u32| {
            let open = Vec::from_iter(tree(out).into_keys().filter(|name| name.ends_with(".partial")));
            assert!(open.iter().all(|name| name.contains("/_part-")), "{open:?} are not hidden");
            assert!(parallelism > 1 || open.len() <= files, "{open:?} are open");
        };
        let sink = write_lines(out).partition_by(|n: &u32| {
            is_bounded(n);
            (("big", *n >= 300), ("rest", format!("{:02}", n / 20 % 7)))
        });
        dataflow! { range(0..600_u32) -> sink.max_open_files(files); }.run_with(at(parallelism)).unwrap();
        assert_eq!(by_folder(out), expected);
        if (parallelism, files) == (3, 100) {
            assert!(tree(out).len() <= 3 * expected.len());
        }
    }
}

#[test]
fn a_value_cannot_lead_outside_the_folder_or_hide_its_records() {
    let cases = [
        ("../../x", "..%2F..%2Fx"),
        ("/etc", "%2Fetc"),
        ("..", ".%2E"),
        ("a\\b:c*", "a%5Cb%3Ac%2A"),
        ("a\0\n", "a%00%0A"),
        ("a=b%2F", "a%3Db%252F"),
        ("", ""),
        ("NULL", "%4EULL"),
        ("x.partial", "x%2Epartial"),
        ("é 1.5", "%C3%A9%201.5"),
    ];
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("a/out");
    let sink = write_lines(&out).partition_by(|n: &usize| ("k", cases.get(*n).map(|case| case.0)));
    dataflow! { range(0..=cases.len()) -> sink; }.run().unwrap();

    let names = cases.iter().map(|case| case.1).chain(["__HIVE_DEFAULT_PARTITION__"]);
    let expected = names.enumerate().map(|(n, name)| (format!("a/out/k={name}"), vec![n.to_string()]));
    assert_eq!(by_folder(folder.path()), expected.collect());
    let read = dataflow! { let all = read_lines(&out) -> map(|line| line.parse::<usize>().unwrap()) -> collect(); };
    assert_eq!(sorted(read.run().unwrap().all), Vec::from_iter(0..=cases.len()));
}

#[test]
fn a_partition_that_names_no_folder_is_refused() {
    let folder = TempDir::new().unwrap();
    let out = folder.path();
    let refusals = [
        (dataflow! { range(0..1) -> write_lines(out).partition_by(|n| ("../up", *n)); }, "must start with a letter"),
        (dataflow! { range(0..1) -> write_lines(out).partition_by(|n| [("k", *n), ("K", 1)]); }, "`K` twice"),
        (dataflow! { range(0..1) -> write_lines(out).partition_by(|_| ("k", 1.5)); }, "a whole number"),
        (dataflow! { range(0..1) -> write_lines(out).partition_by(|_| ("k", "é".repeat(50))); }, "has 302 bytes"),
        (dataflow! { range(0..1) -> write_lines(out).rolling(secs(1)).max_open_files(0); }, "`max_open_files` is 0"),
        (dataflow! { range(0..1) -> write_lines(out).rolling(secs(1)).success_at(|_| 1); }, "needs a timed stream"),
    ];
    for (job, phrase) in refusals {
        let told = failure(job);
        assert!(told.contains(phrase), "{told}");
    }
    assert_eq!(tree(out), BTreeMap::new());

    let told = failure(dataflow! {
        range(0..2_i64) -> event_time(|n| *n, secs(0))
            -> write_lines(out).partition_by(|_: &i64| ("k", 1)).success_at(|n: &i64| *n);
    });
    assert!(told.contains("gave both 0 and 1 for the folder `k=1`"), "{told}");
}

#[test]
fn a_part_ends_with_the_record_that_fills_it() {
    let folder = TempDir::new().unwrap();
    let sink = write_lines(folder.path()).rolling(hours(1)).max_part_size(48);
    dataflow! { range(1000..1025) -> sink; }.run_with(at(1)).unwrap();
    let lines = |range: std::ops::Range<u32>| range.map(|n| format!("{n}\n")).collect::<String>();
    let parts: Vec<String> = tree(folder.path()).into_values().collect();
    assert_eq!(parts, [lines(1000..1010), lines(1010..1020), lines(1020..1025)]);
}

#[test]
fn a_job_does_not_read_its_own_partitions() {
    let folder = TempDir::new().unwrap();
    let both = folder.path();
    fs::write(both.join("in.txt"), "a\nbb\n").unwrap();
    for _ in 0..2 {
        dataflow! { read_lines(both) -> write_lines(both).partition_by(|line| ("len", line.len())); }.run().unwrap();
    }
    fs::remove_file(both.join("in.txt")).unwrap();
    assert_eq!(by_folder(both).into_values().collect::<Vec<_>>(), [["a", "a"], ["bb", "bb"]]);
}

#[test]
fn a_folder_is_marked_when_the_watermark_has_passed_it_and_its_parts_are_published() {
    let folder = TempDir::new().unwrap();
    let (out, (times, received)) = (folder.path().to_owned(), crossbeam_channel::unbounded::<i64>());
    let job = dataflow! {
        from_channel(received) -> event_time(|time| *time, millis(5)) -> key_by(|time| *time) -> map(|time| time)
            -> write_lines(out).partition_by(|time: &i64| ("slot", time / 100)).rolling(millis(20))
                .success_at(|time: &i64| (time / 100 + 1) * 100);
    };
    let (out, job) = (folder.path(), job.spawn_with(at(3)));
    let send = |all: &[i64]| all.iter().for_each(|&time| times.send(time).unwrap());
    let published = |count: usize| eventually("the parts", || by_folder(out).values().flatten().count() == count);

    // The watermark is now 98, so a record at 99 may still come.
    send(&[10, 104]);
    published(2);
    assert_eq!(marked(out), [""; 0]);

    send(&[99, 105]);
    eventually("the marker", || marked(out) == ["slot=0"]);
    assert_eq!(by_folder(out)["slot=0"], ["10", "99"]);

    // A late record is kept, and a folder that has only such a record is marked too.
    send(&[350]);
    eventually("the second marker", || marked(out).len() == 2);
    send(&[50, 250]);
    published(7);
    eventually("the late folder's marker", || marked(out).len() == 3);

    job.stop();
    assert!(job.join().map_or_else(|error| error.is_stopped(), |_| true));
    assert_eq!(marked(out), ["slot=0", "slot=1", "slot=2"]);
}

#[test]
fn the_results_of_a_window_are_in_their_folder_before_its_marker_and_the_end_marks_all() {
    let folder = TempDir::new().unwrap();
    let out = folder.path();
    let is_unmarked = |start: i64| assert!(!out.join(format!("start={start}/_SUCCESS")).exists());
    let job = dataflow! {
        range(0..3000_i64) -> event_time(|n| *n, secs(0)) -> key_by(|n| n % 5) -> #[drop_late] window(tumbling(secs(1))) -> count()
            -> map(|w| (w.start, w.value))
            -> write_jsonl(out)
                .partition_by(|&(start, _)| { is_unmarked(start); ("start", start) })
                .success_at(|&(start, _)| start + 1000);
    };
    job.run_with(at(3).batch_size(16)).unwrap();
    assert_eq!(marked(out), ["start=0", "start=1000", "start=2000"]);
    assert_eq!(by_folder(out)["start=1000"], ["[1000,200]"; 5]);
}

#[cfg(feature = "parquet")]
mod parquet {
    use jiff::civil::{Date, date};
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    enum Till {
        Cash,
        Card,
    }

    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Sale {
        id: u32,
        day: Date,
        hour: u8,
        shop: Option<String>,
        till: Till,
        paid: Date,
    }

    fn sale(id: u32) -> Sale {
        let shop = [None, Some("NULL"), Some("a/b é")][id as usize % 3].map(str::to_owned);
        let (day, till) = (date(2024, 5, 1 + (id / 15_000) as i8), if id < 100 { Till::Cash } else { Till::Card });
        Sale { id, day, hour: 9, shop, till, paid: date(2024, 6, 1) }
    }

    #[test]
    fn columns_that_folders_hold_are_left_out_of_the_files_and_read_back() {
        let folder = TempDir::new().unwrap();
        let out = &folder.path().join("sales");
        let sink = write_parquet(out).partition_by(|sale: &Sale| {
            (("day", sale.day), ("hour", format!("{:02}", sale.hour)), ("shop", sale.shop.clone()), ("till", sale.till))
        });
        dataflow! { range(0..16_000) -> map(sale) -> sink; }.run_with(at(1)).unwrap();
        let read = dataflow! { let all = read_parquet::<Sale>(out) -> collect(); };
        assert!(sorted(read.run().unwrap().all) == Vec::from_iter((0..16_000).map(sale)));

        let (first, alone) = (tree(out).into_keys().next().unwrap(), folder.path().join("alone.parquet"));
        assert!(first.starts_with("day=2024-05-01/hour=09/shop=%4EULL/till=Card/part-"), "{first}");
        fs::copy(out.join(first), &alone).unwrap();
        let read = dataflow! { let all = read_parquet::<serde_json::Value>(&alone) -> collect(); };
        assert_eq!(read.run().unwrap().all[0], serde_json::json!({ "id": 100, "paid": "2024-06-01" }));
    }

    #[test]
    fn a_field_that_differs_from_its_folder_is_not_dropped() {
        let folder = TempDir::new().unwrap();
        for first in [0, 1] {
            let sink = write_parquet(folder.path()).partition_by(|sale: &Sale| ("id", sale.id / 10));
            let told = failure(dataflow! { range(first..2) -> map(sale) -> sink; });
            assert!(told.contains("the field `id` differs from the folder"), "{told}");
        }
    }

    #[test]
    fn parts_roll_by_the_size_of_their_rows() {
        let folder = TempDir::new().unwrap();
        let sink = write_parquet(folder.path()).rolling(hours(1)).max_part_size(16_000);
        dataflow! { range(0..3500_i64) -> map(|n| (n, n)) -> sink; }.run_with(at(1)).unwrap();
        assert_eq!(tree(folder.path()).len(), 4);
    }
}

#[test]
fn a_closure_gets_its_type_inside_a_choice_of_sinks_and_a_users_method_of_the_same_name_is_left_alone() {
    struct Named(std::path::PathBuf);
    impl Named {
        fn partition_by(self, name: impl Fn(u8) -> String) -> std::path::PathBuf {
            self.0.join(name(7))
        }
    }
    let folder = TempDir::new().unwrap();
    let (out, is_wanted) = (Named(folder.path().to_owned()), !folder.path().is_file());
    let job = dataflow! {
        elements(["a", "bb"].map(String::from))
            -> is_wanted.then(|| write_lines(out.partition_by(|n| n.pow(2).to_string())).partition_by(|word| ("len", word.len())));
    };
    job.run().unwrap();
    assert_eq!(Vec::from_iter(by_folder(&folder.path().join("49")).into_keys()), ["len=1", "len=2"]);
}
