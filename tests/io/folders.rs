//! Several files, and compressed ones.

use std::fs;

use dataflow::prelude::*;

use crate::support::*;

#[test]
fn a_folder_is_read_in_the_order_of_its_names_without_its_hidden_and_partial_files() {
    let scratch = Scratch::new();
    scratch.file("d.zst", zstd::encode_all(text_of(&numbered(7_000..9_000)).as_bytes(), 1).unwrap());
    scratch.file("c.GZ", [gzip(text_of(&numbered(5_000..6_000))), gzip(text_of(&numbered(6_000..7_000)))].concat());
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
fn a_list_of_paths_is_read_in_its_own_order_and_each_file_once() {
    let scratch = Scratch::new();
    let first = scratch.file("z.txt", text_of(&numbered(0..3_000)));
    scratch.file("folder/2.txt.gz", gzip(text_of(&numbered(3_000..4_000))));
    let in_folder = scratch.file("folder/10.txt", text_of(&numbered(4_000..5_000)));
    scratch.file("a.log", text_of(&numbered(5_000..6_000)));
    let paths = [first, scratch.path("folder"), scratch.path("*.log"), in_folder, scratch.path("folder/../z.txt")];
    let texts: Vec<&str> = paths.iter().map(|path| path.to_str().unwrap()).collect();
    let sources =
        [read_lines(&paths), read_lines(&texts[..]), read_lines(&texts), read_lines(texts), read_lines(paths)];
    for (source, parallelism) in sources.into_iter().zip(1..) {
        assert_eq!(lines_of(source, parallelism).unwrap(), numbered(0..6_000));
    }
}

#[test]
fn anything_that_is_a_path_is_taken_as_one() {
    fn read(path: impl AsRef<std::path::Path>) -> Vec<u8> {
        records_of(read_jsonl::<u8>(path), 2).unwrap()
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.jsonl"), "7\n").unwrap();
    assert_eq!(read(&folder), [7]);
    // The components of a path are a path, and also an iterator of paths.
    assert_eq!(records_of(read_jsonl::<u8>(folder.path().components()), 2).unwrap(), [7]);
    assert_eq!(records_of([&folder].map(read_jsonl::<u8>).into_iter().next().unwrap(), 2).unwrap(), [7]);
}

#[test]
fn a_list_is_refused_if_it_is_empty_or_one_of_its_paths_names_nothing() {
    let scratch = Scratch::new();
    let path = scratch.file("in.txt", "a\n");
    assert_fails(lines_of(read_lines(Vec::<String>::new()), 2), &["list of paths is empty"]);
    assert_fails(lines_of(read_lines([&path, &scratch.path("slip.txt")]), 2), &["cannot read", "slip.txt"]);
    assert_fails(lines_of(read_lines([&path, &scratch.path("*.csv")]), 2), &["no file matches", "*.csv"]);
    assert_fails(lines_of(read_lines([path, "s3://bucket/in".into()]), 2), &["only one of", "is in a bucket"]);
}

#[test]
fn a_job_may_replace_a_file_of_a_list_but_not_one_that_it_finds() {
    let scratch = Scratch::new();
    let (all, new) = (scratch.file("all.txt", "a\n"), scratch.file("new/1.txt", "b\n"));
    let (paths, out) = ([all.clone(), new.clone()], all.clone());
    run(dataflow! { read_lines(paths) -> write_lines(out); }, 2).unwrap();
    assert_eq!(fs::read_to_string(&all).unwrap(), "a\nb\n");
    let paths = [all, scratch.path("new")];
    assert_fails(run(dataflow! { read_lines(paths) -> write_lines(new); }, 2), &["also this job's output"]);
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

/// With this many files, each is closed after its first records and opened again later.
#[test]
fn many_timed_files_give_each_record_once_in_every_compression_and_encoding() {
    let scratch = Scratch::new();
    for file in 0..210 {
        let rows: String = (0..200).map(|row| format!("\"é\r\n{file}\";{};0,5\r\n", file * 10 + row)).collect();
        let text = format!("\u{feff}id;timestamp;temperature\r\n{rows}");
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        match file % 3 {
            0 => scratch.file(&format!("{file}.csv"), text),
            1 => scratch.file(&format!("{file}.csv.gz"), gzip(utf16)),
            _ => scratch.file(&format!("{file}.csv"), utf16),
        };
    }
    let source = read_csv::<Reading>(scratch.root()).encoding("gbk");
    let job = dataflow! {
        let windows = source -> event_time(|r| r.timestamp, millis(0))
            -> #[drop_late] window_all(tumbling(millis(1))) -> to_vec() -> flat_map(|w| w.value) -> collect();
    };
    let mut got: Vec<_> = run(job, 2).unwrap().windows.into_iter().map(|r| (r.id, r.timestamp)).collect();
    let mut expected: Vec<_> =
        (0..210).flat_map(|file| (0..200).map(move |row| (format!("é\r\n{file}"), file * 10 + row))).collect();
    got.sort();
    expected.sort();
    assert!(got == expected);
}

#[test]
fn a_glob_skips_what_a_folder_skips_unless_it_spells_that_out() {
    let scratch = Scratch::new();
    for name in ["a.txt", "_b.txt", ".c.txt", "_temporary/0/d.txt", ".git/e.txt", "f.txt.partial", "g.partial/h.txt"] {
        scratch.file(&format!("_in/{name}"), name);
    }
    let read = |pattern: &str| lines_of(read_lines(scratch.path("_in").join(pattern)), 2).unwrap();
    for pattern in ["", "*", "*.txt", "**/*", "**/*.txt", "?*.txt*", "[_a]*"] {
        assert_eq!(read(pattern), ["a.txt"], "{pattern}");
    }
    assert_eq!(read("_*.txt"), ["_b.txt"]);
    assert_eq!(read("_temporary/*/*.txt"), ["_temporary/0/d.txt"]);
    assert_eq!(read("*.txt.partial"), ["f.txt.partial"]);
}

#[test]
fn numbers_in_names_sort_as_numbers() {
    let scratch = Scratch::new();
    let huge = "p-123456789012345678901234567890";
    let names = ["2/b", "10/a", "p", "p-0", "p-01", "p-1", "p-1.9", "p-1.10", "p-2", "p-010", "p-11", huge, "p-a", "q"];
    for name in names {
        scratch.file(name, name);
    }
    assert_eq!(lines_of(read_lines(scratch.root()), 2).unwrap(), names);
    assert_eq!(lines_of(read_lines(scratch.path("p-*")), 2).unwrap(), names[3..13]);
}

#[test]
fn a_compressed_file_under_another_name_is_told_so() {
    let scratch = Scratch::new();
    let noise: String = (0..5_000_u64).map(|n| format!("{}\n", n * n * 7919)).collect();
    for (bytes, phrases) in [
        (gzip("a\n"), ["compressed with gzip", "`.gz`"]),
        (gzip(&noise), ["compressed with gzip", "`.gz`"]),
        (zstd::encode_all(noise.as_bytes(), 1).unwrap(), ["compressed with Zstandard", "`.zst`"]),
        (b"\xfd7zXZ\0\0\x04".to_vec(), ["compressed with xz", "decompress"]),
        (b"BZh91AY&SY\n".to_vec(), ["compressed with bzip2", "decompress"]),
        (b"PK\x03\x04\x14\0".to_vec(), ["zip archive", "Excel"]),
    ] {
        let path = scratch.file("export.csv", bytes);
        assert_fails(lines_of(read_lines(&path), 2), &phrases);
        assert_fails(lines_of(read_lines(&path).lossy().block_size(1), 2), &phrases);
        assert_fails(lines_of(read_lines(&path).encoding("windows-1252").follow(), 2), &phrases);
        assert_fails(records_of(read_csv::<Reading>(&path).keep_bad(), 2), &phrases);
        assert_fails(records_of(read_jsonl::<Reading>(&path).keep_bad(), 2), &phrases);
    }
}

#[test]
fn a_rerun_that_would_read_its_own_single_file_is_refused() {
    for (input, output) in [("data", "data/all.txt"), ("data/*.txt", "data/../data/all.txt"), ("data", "link/all.txt")]
    {
        let scratch = Scratch::new();
        scratch.file("data/a.txt", "a\n");
        std::os::unix::fs::symlink("data", scratch.path("link")).unwrap();
        let merge = || {
            let (source, sink) = (read_lines(scratch.path(input)), write_lines(scratch.path(output)));
            run(dataflow! { source -> sink; }, 2)
        };
        merge().unwrap();
        assert_fails(merge(), &["all.txt", "its own output"]);
        assert_eq!(fs::read_to_string(scratch.path("data/all.txt")).unwrap(), "a\n");
    }
}

#[test]
fn a_job_whose_standard_output_is_among_its_input_is_refused() {
    let mut child = in_child("exec >>out.txt", || run(dataflow! { read_lines(".") -> print(); }, 2).map(drop));
    let scratch = Scratch::new();
    let (succeeded, _, error) = outcome_of(child.current_dir(scratch.root()));
    assert!(!succeeded && error.contains("out.txt: it is also this job's output"), "{error}");
}

#[test]
fn a_rerun_skips_its_own_parts_and_no_others() {
    for folder in ["data", "data/out"] {
        let scratch = Scratch::new();
        scratch.file("data/a.txt", "a\n");
        scratch.file(&format!("{folder}/part-00000-b.txt"), "b\n");
        scratch.file(&format!("{folder}/part-1714554000000-000.csv"), "c\n");
        for _ in 0..3 {
            let (source, sink) =
                (read_lines(scratch.path("data")), write_lines(scratch.path(folder)).rolling(hours(1)));
            let job = dataflow! { let lines = source; lines -> sink; let read = lines -> collect(); };
            assert_eq!(run(job, 2).unwrap().read, ["a", "b", "c"]);
        }
    }
}

#[test]
fn a_folder_that_has_nothing_but_what_looks_like_the_jobs_parts_is_refused() {
    let scratch = Scratch::new();
    scratch.file("part-1714554000000-000.txt", "a\n");
    let (source, sink) = (read_lines(scratch.root()), write_lines(scratch.root()).rolling(hours(1)));
    assert_fails(run(dataflow! { source -> sink; }, 2), &["own output", "another folder"]);
}

#[test]
fn a_job_that_follows_a_folder_skips_its_own_parts_and_checkpoints() {
    for watches in [false, true] {
        let (scratch, got) = (Scratch::new(), Collected::<String>::new());
        scratch.file("a.txt", "a\n");
        let (source, parts, out) = (read_lines(scratch.root()), scratch.path("out"), got.clone());
        let (source, sink) =
            (if watches { source.watch() } else { source.follow() }, write_lines(&parts).rolling(millis(1)));
        let job = dataflow! { #![checkpointed] let lines = source; lines -> sink; lines -> out; };
        let job = job.spawn_with(Options::default().parallelism(2).checkpoint_dir(scratch.path("checkpoints")));
        expect(&got, &["a"]);
        wait_until(|| names_in(&parts).iter().any(|name| name.ends_with(".txt")));
        job.drain();
        finish(job).unwrap();
        assert_eq!(got.take(), [""; 0]);
    }
}
