//! Resuming each kind of file source, and refusing one whose input has changed.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use dataflow::prelude::*;
use serde::Deserialize;

use crate::common::sorted;
use crate::support::*;

const ALL: usize = usize::MAX;

#[test]
fn lines_resume_in_order_whatever_their_ends_and_compression() {
    let (scratch, lines) = (Scratch::new(), numbered(0..1500));
    for (name, end) in [("a.txt", "\n"), ("b.txt", "\r\n"), ("c.txt.gz", "\r\n"), ("d.txt.zst", "\r")] {
        let path = scratch.file(name, format!("\u{feff}{}", lines.join(end)));
        // An odd size ends some blocks between `\r` and `\n`.
        let got = in_steps(150, |step, options| some_lines(read_lines(&path).block_size(23), step, options));
        assert_same(name, &got, &lines);
    }
}

#[test]
fn a_folder_and_a_glob_resume_across_their_files() {
    let scratch = Scratch::new();
    for file in 0..20 {
        let name = format!("in/{}/{file:02}.txt{}", file / 8, ["", ".gz", ".zst"][file % 3]);
        scratch.file(&name, text_of(&numbered(file * 70..(file + 1) * 70)));
    }
    scratch.file("in/empty.txt", "");
    for path in ["in", "in/*/*.txt*"] {
        let got = in_steps(200, |step, options| some_lines(read_lines(scratch.join(path)), step, options));
        assert_same(path, &got, &numbered(0..1400));
    }
}

/// The files have one name, so only their folders tell them apart.
fn in_three_folders(scratch: &Scratch) -> [std::path::PathBuf; 3] {
    [0, 1, 2].map(|n| scratch.file(&format!("in/{}/day.txt", 9 - n), text_of(&numbered(n * 1000..(n + 1) * 1000))))
}

#[test]
fn a_list_of_paths_resumes_across_its_files() {
    let scratch = Scratch::new();
    let [a, b, _] = in_three_folders(&scratch);
    let paths = [a, b.parent().unwrap().to_owned(), scratch.join("in/7/*.txt")];
    let got = in_steps(450, |step, options| some_lines(read_lines(&paths).block_size(200), step, options));
    assert_same("lines", &got, &numbered(0..3000));
}

#[test]
fn a_list_of_paths_may_grow_shrink_and_change_its_order() {
    let scratch = Scratch::new();
    let [a, b, c] = &in_three_folders(&scratch);
    let read = |paths: &[_], after| some_lines(read_lines(paths).block_size(200), after, scratch.options(2));
    let mut got = read(&[a], 100).unwrap();
    got.extend(read(&[b, a], 100).unwrap());
    assert_fails(read(&[c, a], ALL), &["cannot resume reading", "in/8/day.txt", "no longer names it"]);
    got.extend(read(&[a, c, b], 2200 - got.len()).unwrap());
    // The other two have been read to their ends.
    got.extend(read(&[b], ALL).unwrap());
    assert_same("lines", &sorted(got), &sorted(numbered(0..3000)));
}

#[test]
fn any_folder_of_a_list_may_be_moved() {
    let scratch = Scratch::new();
    let [a, b, c] = &in_three_folders(&scratch);
    let read = |paths: [_; 3], after| some_lines(read_lines(paths).block_size(200), after, scratch.options(2));
    let mut got = read([a, b, c], 2100).unwrap();
    copy_folder(&scratch.join("in/8"), &scratch.join("moved"));
    fs::remove_dir_all(scratch.join("in/8")).unwrap();
    let moved = scratch.join("moved/day.txt");
    got.extend(some_lines(read_lines([a, &moved, c]), ALL, scratch.options(1)).unwrap());
    assert_same("lines", &got, &numbered(0..3000));
}

#[derive(Debug, PartialEq, Deserialize)]
struct Sale {
    number: usize,
    note: String,
    price: f64,
}

#[test]
fn csv_keeps_its_layout_and_its_line_numbers() {
    let (scratch, mut text) = (Scratch::new(), "Sales\r\n\r\nPRICE;Shop;Note;Number\r\n".to_owned());
    let mut expected = Vec::new();
    for number in 0..900 {
        if number % 50 == 49 {
            expected.push(Err(format!("line {}", text.matches('\n').count() + 1)));
            text += "dear;Ulm;;1\r\n";
        } else {
            expected.push(Ok(Sale { number, note: "a;\nb".to_owned(), price: 2.5 }));
            text += &format!("2,5;Kiel;\"a;\nb\";{number}\r\n");
        }
    }
    for name in ["sales.csv", "sales.csv.gz"] {
        let path = scratch.file(name, &text);
        let got = in_steps(100, |step, options| some_records(read_csv::<Sale>(&path).keep_bad(), step, options));
        let line_of = |bad: BadRecord| bad.place.rsplit(", ").next().unwrap().to_owned();
        assert_same(name, &got.into_iter().map(|row| row.map_err(line_of)).collect::<Vec<_>>(), &expected);
    }
}

#[test]
fn csv_resumes_without_a_header_or_with_any_names() {
    let scratch = Scratch::new();
    let rows: String = (0..800).map(|n| format!("{n}|{}\n", n * 2)).collect();
    let path = scratch.file("in.csv", format!("one|two\n{rows}"));
    let got = in_steps(150, |step, options| some_records(read_csv::<(u32, u32)>(&path).skip_lines(1), step, options));
    assert!(got.into_iter().eq((0..800).map(|n| (n, n * 2))));
    let got = in_steps(150, |step, options| some_records(read_csv::<BTreeMap<String, u32>>(&path), step, options));
    assert!(got.iter().map(|row| (row["one"], row["two"])).eq((0..800).map(|n| (n, n * 2))));
}

#[test]
fn csv_remembers_the_decimal_commas_of_an_earlier_run() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", format!("number;note;price\n1;a;2,5\n{}3;c;1.234\n", "2;b;7\n".repeat(900)));
    some_records(read_csv::<Sale>(&path), 10, scratch.options(2)).unwrap();
    assert_fails(some_records(read_csv::<Sale>(&path), ALL, scratch.options(1)), &["line 903", "decimal commas"]);
}

#[test]
fn a_bad_record_is_named_by_its_line_after_a_resume_and_can_be_mended() {
    let scratch = Scratch::new();
    let numbers = |range: std::ops::Range<u32>| range.map(|n| format!("{n}\n")).collect::<String>();
    let path = scratch.file("in.jsonl", format!("{}oops\n{}", numbers(0..1500), numbers(1500..2000)));
    let mut got = some_records(read_jsonl::<u32>(&path), 100, scratch.options(2)).unwrap();
    assert_fails(some_records(read_jsonl::<u32>(&path), ALL, scratch.options(3)), &["in.jsonl, line 1501"]);
    scratch.file("in.jsonl", numbers(0..2000));
    got.extend(some_records(read_jsonl::<u32>(&path), ALL, scratch.options(1)).unwrap());
    assert!(got.into_iter().eq(0..2000));

    let scratch = Scratch::new();
    let path = scratch.file("in.txt", [numbers(0..2000).as_bytes(), b"\xff\n"].concat());
    some_lines(read_lines(&path), 100, scratch.options(2)).unwrap();
    assert_fails(some_lines(read_lines(&path), ALL, scratch.options(1)), &["in.txt, line 2001"]);
    assert_fails(some_lines(read_lines(&path).follow(), ALL, scratch.options(1)), &["in.txt, line 2001"]);
}

#[test]
fn timed_files_resume_with_nothing_late() {
    let scratch = Scratch::new();
    for file in 0..5 {
        let times = (0..300 + file * 50).map(|n| format!("{}\n", n * 5 + file));
        scratch.file(&format!("in/{file}.jsonl{}", ["", ".gz"][file % 2]), times.collect::<String>());
    }
    let mut runs = 0..;
    let got = in_steps(20, |step, options| {
        // Some runs name the files by their folder, and some by a list.
        let paths =
            if runs.next().unwrap() % 3 == 0 { vec![scratch.join("in")] } else { files_in(&scratch.join("in")) };
        let (brake, out) = twice(Brake::stop(step));
        let job = dataflow! {
            #![checkpointed]
            let times = read_jsonl::<i64>(paths) -> event_time(|time| *time, secs(0));
            let counts = times -> key_by(|_| 0) -> #[drop_late] window(tumbling(millis(20))) -> count();
            counts -> map(|window| (window.start, window.value)) -> out;
        };
        brake.judge(run(job, options))
    });
    let mut expected = BTreeMap::new();
    for time in (0..5).flat_map(|file| (0..300 + file * 50).map(move |n| n * 5 + file)) {
        *expected.entry(time / 20 * 20).or_insert(0) += 1;
    }
    assert_same("windows", &sorted(got), &Vec::from_iter(expected));
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_resumes_within_and_between_row_groups() {
    let scratch = Scratch::new();
    // Each stop ends a row group.
    let path = scratch.join("in.parquet");
    crate::sinks::write_in_steps(15_000, 5000, Brake::stop, || write_parquet(&path));
    let got = in_steps(1800, |step, options| {
        some_records(read_parquet::<crate::sinks::Row>(&path), step, options.batch_size(256))
    });
    assert!(got.iter().map(|row| row.number).eq(0..15_000));
}

#[test]
fn a_file_that_was_cut_replaced_or_deleted_is_refused_by_name() {
    let text = text_of(&numbered(0..3000));
    for (name, change, phrase) in [
        ("in/b.txt", Some(text[..500].to_owned()), "cut"),
        ("in/b.txt", Some(text[..text.len() - 100].to_owned()), "cut"),
        ("in/b.txt", Some(text.replace("line", "LINE")), "replaced"),
        ("in/b.txt", Some(text.replacen("line 99\n", "line 66\n", 1)), "replaced"),
        ("in/b.txt", None, "gone"),
        ("in/b.txt.gz", Some(text.replace("line", "other line")), "replaced"),
        ("in/a.txt", Some("FIRST\n".to_owned()), "replaced"),
    ] {
        let scratch = Scratch::new();
        scratch.file("in/a.txt", "first\n");
        scratch.file(if name.ends_with("gz") { name } else { "in/b.txt" }, &text);
        some_lines(read_lines(scratch.join("in")), 200, scratch.options(2)).unwrap();
        let before = fs::read(scratch.join(name)).unwrap();
        match change {
            Some(text) => _ = scratch.file(name, text),
            None => fs::remove_file(scratch.join(name)).unwrap(),
        }
        let resume = || some_lines(read_lines(scratch.join("in")), ALL, scratch.options(1));
        assert_fails(resume(), &["cannot resume reading", name, phrase]);
        fs::write(scratch.join(name), before).unwrap();
        assert_eq!(resume().unwrap().last().unwrap(), "line 2999");
    }
}

#[test]
fn files_may_grow_move_come_and_go() {
    let scratch = Scratch::new();
    for (name, lines) in [("a", 0..10), ("b", 10..20), ("c", 20..2000)] {
        scratch.file(&format!("in/{name}.txt"), text_of(&numbered(lines)));
    }
    let mut got = some_lines(read_lines(scratch.join("in")), 200, scratch.options(2)).unwrap();
    let moved = scratch.join("elsewhere");
    copy_folder(&scratch.join("in"), &moved);
    fs::remove_dir_all(scratch.join("in")).unwrap();
    fs::remove_file(moved.join("a.txt")).unwrap();
    fs::rename(moved.join("b.txt"), moved.join("z.done")).unwrap();
    append(&moved.join("c.txt"), &text_of(&numbered(2000..2100)));
    append(&moved.join("d.txt"), &text_of(&numbered(2100..2200)));
    got.extend(some_lines(read_lines(&moved), 200, scratch.options(3)).unwrap());
    got.extend(some_lines(read_lines(&moved), ALL, scratch.options(1)).unwrap());
    assert_same("lines", &got, &numbered(0..2200));
}

/// Bytes that would fail the job if they were read again lie between the samples of the fingerprint.
#[test]
fn what_was_read_of_a_plain_file_is_not_read_again() {
    let scratch = Scratch::new();
    let mut text = (0..4000).map(|n| format!("{n:<99}\n")).collect::<String>().into_bytes();
    let path = scratch.file("in.jsonl", &text);
    let mut got = some_records(read_jsonl::<u32>(&path), 3000, scratch.options(2)).unwrap();
    text[5000..6000].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = 0xff);
    text.extend(b"oops\n");
    fs::write(&path, &text).unwrap();
    let rest = some_records(read_jsonl::<u32>(&path).keep_bad(), ALL, scratch.options(1)).unwrap();
    let (good, bad): (Vec<_>, Vec<_>) = rest.into_iter().partition(Result::is_ok);
    got.extend(good.into_iter().flatten());
    assert!(got.into_iter().eq(0..4000));
    assert!(matches!(&bad[..], [Err(bad)] if bad.place.ends_with("line 4001")), "{bad:?}");
}

#[test]
fn a_pipe_is_refused() {
    let scratch = Scratch::new();
    let pipe = scratch.join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_fails(some_lines(read_lines(&pipe), ALL, scratch.options(2)), &["pipe", "cannot be read again"]);
}

#[test]
fn text_in_another_encoding_resumes_at_any_line() {
    let scratch = Scratch::new();
    let lines: Vec<String> = (0..1500).map(|n| format!("上{n}{}", "海".repeat(n % 3))).collect();
    let text = lines.join("\r\n");
    let gbk = |character| match character {
        '上' => vec![0xC9, 0xCF],
        '海' => vec![0xBA, 0xA3],
        ascii => vec![ascii as u8],
    };
    let marked = format!("\u{feff}{text}");
    for (name, label, bytes) in [
        ("gbk.txt", "gbk", text.chars().flat_map(gbk).collect::<Vec<u8>>()),
        ("le.txt.gz", "utf-16", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("be.txt", "windows-1252", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("utf8.txt", "utf-16", marked.clone().into()),
    ] {
        let path = scratch.file(name, bytes);
        let got =
            in_steps(150, |step, options| some_lines(read_lines(&path).encoding(label).block_size(23), step, options));
        assert_same(name, &got, &lines);
        let rows = || read_csv::<String>(&path).encoding(label).block_size(23);
        assert_same(name, &in_steps(400, |step, options| some_records(rows(), step, options)), &lines);
    }
}

#[test]
fn a_job_that_met_text_that_is_not_utf8_goes_on_once_it_has_an_encoding() {
    let scratch = Scratch::new();
    let path = scratch.file("in.txt", [text_of(&numbered(0..2000)).as_bytes(), b"caf\xE9"].concat());
    let mut got = some_lines(read_lines(&path), 100, scratch.options(2)).unwrap();
    assert_fails(some_lines(read_lines(&path), ALL, scratch.options(2)), &["line 2001", "`.encoding("]);
    got.extend(some_lines(read_lines(&path).encoding("windows-1252"), ALL, scratch.options(2)).unwrap());
    assert_same("lines", &got, &[numbered(0..2000), vec!["café".to_owned()]].concat());
}

#[test]
fn a_new_file_with_the_content_of_a_deleted_one_is_read() {
    let scratch = Scratch::new();
    let first = scratch.file("in/a.txt", "tea\n");
    scratch.file("in/b.txt", text_of(&numbered(0..2000)));
    let mut got = some_lines(read_lines(scratch.join("in")), 100, scratch.options(2)).unwrap();
    scratch.file("in/c.txt", "tea\n");
    fs::remove_file(first).unwrap();
    got.extend(some_lines(read_lines(scratch.join("in")), ALL, scratch.options(1)).unwrap());
    assert_eq!((got.len(), got.last().unwrap().as_str()), (2002, "tea"));
}

/// With this many files, most are closed at a checkpoint, with only their first records read.
#[test]
fn many_timed_files_resume_with_each_record_once() {
    let scratch = Scratch::new();
    for file in 0..200 {
        let times: String = (0..40).map(|n| format!("{:<60}\n", file * 40 + n)).collect();
        scratch.file(&format!("in/{file}.jsonl{}", ["", ".gz"][file % 2]), times);
    }
    let got = in_steps(1500, |step, options| {
        let ((brake, out), folder) = (twice(Brake::stop(step)), scratch.join("in"));
        let job = dataflow! {
            #![checkpointed]
            let times = read_jsonl::<i64>(folder) -> event_time(|time| *time, secs(0));
            times -> out;
        };
        brake.judge(run(job, options))
    });
    assert_same("times", &sorted(got), &Vec::from_iter(0..8000));
}
