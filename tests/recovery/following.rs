//! Followed files that change while their job is down.

use std::fs;

use dataflow::prelude::*;

use crate::common::sorted;
use crate::support::*;

/// Stops once it has `count` lines.
fn follow(scratch: &Scratch, path: &str, count: usize, parallelism: usize) -> dataflow::Result<Vec<String>> {
    some_lines(read_lines(scratch.join(path)).follow(), count, scratch.options(parallelism))
}

#[test]
fn an_unfinished_line_is_read_once_it_is_whole() {
    let scratch = Scratch::new();
    let log = scratch.file("logs/app.log", "one\ntw");
    assert_eq!(follow(&scratch, "logs/app.log", 1, 2).unwrap(), ["one"]);
    append(&log, "o\r");
    assert_eq!(follow(&scratch, "logs/app.log", 1, 1).unwrap(), ["two"]);
    append(&log, "\nthree\n");
    assert_eq!(follow(&scratch, "logs/app.log", 1, 3).unwrap(), ["three"]);
}

#[test]
fn a_second_path_is_added_while_the_first_is_rotated() {
    let scratch = Scratch::new();
    let (app, web) = (scratch.file("app/out.log", "a1\n"), scratch.file("web/out.log", "w1\n"));
    let drained = |paths: &[_]| sorted(drained_lines(read_lines(paths).follow(), scratch.options(2)).unwrap());
    assert_eq!(follow(&scratch, "app/out.log", 1, 2).unwrap(), ["a1"]);
    append(&app, "a2\n");
    fs::rename(&app, scratch.join("app/out.log.1")).unwrap();
    append(&app, "a3\n");
    assert_eq!(
        sorted(some_lines(read_lines([&web, &app]).follow(), 3, scratch.options(3)).unwrap()),
        ["a2", "a3", "w1"]
    );
    append(&app, "a4\n");
    append(&web, "w2\n");
    assert_eq!(drained(&[&app, &web]), ["a4", "w2"]);
}

#[test]
fn a_list_of_watched_folders_gives_each_file_once() {
    let scratch = Scratch::new();
    let source = || read_lines([scratch.join("east"), scratch.join("west")]).watch();
    for day in ["1", "2"] {
        let lines = ["east", "west"].map(|side| format!("{side}/{day}"));
        lines.iter().for_each(|name| _ = scratch.file(name, format!("{name}\n")));
        assert_eq!(sorted(some_lines(source(), 2, scratch.options(2)).unwrap()), lines);
    }
}

#[test]
fn a_rotated_file_is_finished_before_its_successor() {
    for (path, copies) in [("logs/app.log", false), ("logs/app.log", true), ("logs", false), ("logs/app.*", true)] {
        let scratch = Scratch::new();
        let log = scratch.file("logs/app.log", text_of(&numbered(0..1000)));
        let mut got = follow(&scratch, path, 100, 2).unwrap();
        append(&log, &text_of(&numbered(1000..2000)));
        if copies {
            fs::copy(&log, scratch.join("logs/app.log.1")).unwrap();
        } else {
            fs::rename(&log, scratch.join("logs/app.log.1")).unwrap();
        }
        fs::write(&log, text_of(&numbered(2000..2500))).unwrap();
        got.extend(follow(&scratch, path, 100, 3).unwrap());
        got.extend(follow(&scratch, path, 2500 - got.len(), 2).unwrap());
        assert_same(path, &got, &numbered(0..2500));
    }
}

#[test]
fn a_rotated_csv_file_is_not_taken_for_its_successor_with_the_same_header() {
    #[derive(serde::Deserialize)]
    struct Row {
        n: u32,
    }
    let scratch = Scratch::new();
    let log = scratch.file("logs/a.csv", "n,note\n");
    scratch.file("logs/b.csv", "n,note\n0,x\n");
    let read = |count| some_records(read_csv::<Row>(scratch.join("logs/*.csv")).follow(), count, scratch.options(1));
    assert_eq!(read(1).unwrap().len(), 1);
    append(&log, "1,x\n");
    fs::rename(&log, scratch.join("logs/a.csv.1")).unwrap();
    append(&log, "n,note\n2,x\n");
    assert!(read(2).unwrap().iter().map(|row| row.n).eq([1, 2]));
}

#[test]
fn a_lost_file_is_refused_only_if_it_is_known_to_have_had_more() {
    let scratch = Scratch::new();
    let log = scratch.file("logs/app.log", text_of(&numbered(0..3000)));
    follow(&scratch, "logs/app.log", 100, 2).unwrap();
    fs::write(&log, "new\n").unwrap();
    assert_fails(follow(&scratch, "logs/app.log", 1, 2), &["cannot resume reading", "app.log", "cut or replaced"]);

    let scratch = Scratch::new();
    let log = scratch.file("logs/app.log", "old\n");
    assert_eq!(follow(&scratch, "logs/app.log", 1, 2).unwrap(), ["old"]);
    fs::write(&log, "new\n").unwrap();
    assert_eq!(follow(&scratch, "logs/app.log", 1, 2).unwrap(), ["new"]);
}

#[test]
fn a_followed_folder_gives_only_what_is_new_even_on_another_disk() {
    let scratch = Scratch::new();
    for name in ["a.txt", "b.txt.gz", "c.txt.zst"] {
        scratch.file(&format!("logs/{name}"), format!("{name}\n"));
    }
    assert_eq!(follow(&scratch, "logs", 3, 2).unwrap().len(), 3);
    copy_folder(&scratch.join("logs"), &scratch.join("copy"));
    fs::remove_file(scratch.join("copy/c.txt.zst")).unwrap();
    append(&scratch.join("copy/a.txt"), "more\n");
    scratch.file("copy/d.txt.gz", "new\n");
    assert_eq!(sorted(follow(&scratch, "copy", 2, 1).unwrap()), ["more", "new"]);
}

/// Drains the job at once, which reads all that there is.
fn drain(scratch: &Scratch, path: &str) -> dataflow::Result<Vec<String>> {
    drained_lines(read_lines(scratch.join(path)).follow(), scratch.options(2))
}

/// Rotates as `logrotate` does. The result gets a later time than any before, which a coarse clock might not give it.
fn rotate(scratch: &Scratch, name: &str, copies: bool, order: u64) {
    let (log, rotated) = (scratch.join("logs/app.log"), scratch.join("logs").join(name));
    if name.ends_with(".gz") {
        scratch.file(&format!("logs/{name}"), fs::read(&log).unwrap());
        if !copies {
            fs::remove_file(&log).unwrap();
        }
    } else {
        if copies { fs::copy(&log, &rotated).map(drop) } else { fs::rename(&log, &rotated) }.unwrap();
    }
    let time = std::time::SystemTime::now() + std::time::Duration::from_secs(order);
    fs::File::options().write(true).open(rotated).unwrap().set_modified(time).unwrap();
    fs::write(&log, "").unwrap();
}

#[test]
fn a_log_that_is_rotated_and_compressed_several_times_while_the_job_is_down_gives_each_line_once() {
    for path in ["logs/app.log", "logs"] {
        for (copies, suffix) in [(false, ""), (true, ""), (false, ".gz"), (true, ".gz")] {
            for (written, wanted) in [(1, 1), (1000, 100)] {
                let scratch = Scratch::new();
                let log = scratch.file("logs/app.log", text_of(&numbered(0..written)));
                let mut got = follow(&scratch, path, wanted, 2).unwrap();
                for generation in 0..3 {
                    let first = written + generation * 500;
                    append(&log, &text_of(&numbered(first..first + 500)));
                    rotate(&scratch, &format!("app.log.{}{suffix}", 3 - generation), copies, 1 + generation as u64);
                }
                append(&log, &format!("line {}", written + 1500));
                got.extend(follow(&scratch, path, 50, 1).unwrap());
                got.extend(follow(&scratch, path, 600, 3).unwrap());
                got.extend(drain(&scratch, path).unwrap());
                let (what, expected) = (format!("{path} {copies} {suffix} {written}"), numbered(0..written + 1501));
                match path {
                    "logs" => assert_same(&what, &sorted(got), &sorted(expected)),
                    _ => assert_same(&what, &got, &expected),
                }
            }
        }
    }
}

#[test]
fn a_log_that_had_not_been_begun_is_found_in_its_copy() {
    for before in ["", "line"] {
        let scratch = Scratch::new();
        let log = scratch.file("logs/app.log", before);
        scratch.file("logs/other.log", "other\n");
        assert_eq!(follow(&scratch, "logs/*.log", 1, 1).unwrap(), ["other"]);
        append(&log, &"line 0\n"[before.len()..]);
        rotate(&scratch, "app.log.1", true, 1);
        append(&log, "new\n");
        assert_eq!(sorted(drain(&scratch, "logs/*.log").unwrap()), ["line 0", "new"]);
    }
}

#[test]
fn a_copy_that_ends_in_the_middle_of_a_line_is_refused_until_it_is_mended() {
    let scratch = Scratch::new();
    let log = scratch.file("logs/app.log", "one\ntw");
    follow(&scratch, "logs/app.log", 1, 2).unwrap();
    rotate(&scratch, "app.log.1", true, 1);
    append(&log, "new\n");
    assert_fails(follow(&scratch, "logs/app.log", 1, 2), &["app.log, line 2", "in the middle of this line"]);
    append(&scratch.join("logs/app.log.1"), "o\n");
    assert_eq!(drain(&scratch, "logs/app.log").unwrap(), ["two", "new"]);
}

#[test]
fn a_new_file_is_not_taken_for_a_deleted_one_nor_a_longer_copy_for_a_new_one() {
    for (name, text, expected) in [
        ("order-1002.csv", "tea\njam\n", &["tea", "jam"][..]),
        ("order-1002.csv", "tea\n", &["tea"]),
        ("order-1001-b.csv", "tea\njam\n", &["tea", "jam"]),
        ("order-1002.csv.gz", "tea\n", &["tea"]),
        ("order-1001.csv", "tea\njam\n", &["jam"]),
    ] {
        let scratch = Scratch::new();
        let first = scratch.file("in/order-1001.csv", "tea\n");
        follow(&scratch, "in", 1, 2).unwrap();
        let staged = scratch.file(name, text);
        fs::remove_file(first).unwrap();
        fs::rename(staged, scratch.join("in").join(name)).unwrap();
        assert_eq!(drain(&scratch, "in").unwrap(), expected, "{name}");
    }
}

#[test]
fn a_drain_gives_the_last_line_of_a_compressed_file_that_an_earlier_run_caught_up_with() {
    let scratch = Scratch::new();
    scratch.file("in/a.gz", "one\ntwo");
    scratch.file("in/b", text_of(&numbered(0..500)));
    assert_eq!(follow(&scratch, "in", 501, 1).unwrap().len(), 501);
    assert_eq!(drain(&scratch, "in").unwrap(), ["two"]);
}
