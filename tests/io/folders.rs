//! Several files, and compressed ones.

use std::io::Write;

use dataflow::prelude::*;

use crate::support::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_folder_is_read_in_the_order_of_its_names_without_its_hidden_and_partial_files() {
    let scratch = Scratch::new();
    scratch.file("d.zst", zstd::encode_all(text_of(&numbered(7_000..9_000)).as_bytes(), 1).unwrap());
    scratch.file("c.GZ", [gzip(&text_of(&numbered(5_000..6_000))), gzip(&text_of(&numbered(6_000..7_000)))].concat());
    scratch.file("b/inner.txt", text_of(&numbered(3..5_000)));
    scratch.file("b/empty.txt", "");
    scratch.file("a.txt", "line 0\nline 1\nline 2");
    for name in [".hidden", "_SUCCESS", "e.txt.partial"] {
        scratch.file(name, "not data\n");
    }
    for parallelism in [1, 4] {
        assert_eq!(lines_of(read_lines(scratch.root()), parallelism).unwrap(), numbered(0..9_000));
    }
}

#[test]
fn a_glob_picks_files_and_a_name_with_brackets_stands_for_itself() {
    let scratch = Scratch::new();
    for name in ["logs [old]/2.log", "logs [old]/1.log", "logs [old]/1.txt", "logs [old]/deep/3.log"] {
        scratch.file(name, name);
    }
    let read = |pattern| lines_of(read_lines(scratch.path(pattern)), 2);
    assert_eq!(read("logs [old]/*.log").unwrap(), ["logs [old]/1.log", "logs [old]/2.log"]);
    assert_eq!(read("logs [old]/1.txt").unwrap(), ["logs [old]/1.txt"]);
    assert_eq!(read("**/*.log").unwrap().len(), 3);
    assert_fails(read("*.csv"), &["no file matches", "*.csv"]);
}

#[test]
fn each_csv_file_has_its_own_header() {
    let scratch = Scratch::new();
    scratch.file("1.csv", "id,timestamp,temperature\na,1,1.5\n");
    scratch.file("2.csv.gz", gzip("Temperature;ID;Timestamp\n2,5;b;2\n"));
    assert_eq!(
        records_of(read_csv::<Reading>(scratch.root()), 2).unwrap(),
        [reading("a", 1, 1.5), reading("b", 2, 2.5)]
    );
}

#[test]
fn a_compressed_file_that_is_cut_short_fails_the_job() {
    let scratch = Scratch::new();
    let text = text_of(&numbered(0..5_000));
    for (name, bytes) in [("cut.gz", gzip(&text)), ("cut.zst", zstd::encode_all(text.as_bytes(), 1).unwrap())] {
        assert_fails(lines_of(read_lines(scratch.file(name, &bytes[..bytes.len() - 3])), 2), &["cannot read", name]);
    }
}

/// Each file covers the same time, so read one after another all but the first would be late.
#[test]
fn timed_files_are_interleaved_without_holding_a_descriptor_for_each() {
    let mut child = in_child("ulimit -n 100", || {
        let job = dataflow! {
            let counts = read_csv::<Reading>(".") -> event_time(|r| r.timestamp, millis(0))
                -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|w| (w.start, w.value)) -> collect();
        };
        println!("{:?}", run(job, 3)?.counts);
        Ok(())
    });
    let scratch = Scratch::new();
    let rows: String = (0..30).map(|time| format!("a,{time},1\n")).collect();
    let text = format!("id,timestamp,temperature\n{rows}");
    for file in 0..150 {
        scratch.file(&format!("{file}.csv"), &text);
        scratch.file(&format!("{file}.csv.gz"), gzip(&text));
    }
    assert_eq!(
        outcome_of(child.current_dir(scratch.root())),
        (true, vec!["[(0, 3000), (10, 3000), (20, 3000)]".to_owned()], String::new())
    );
}
