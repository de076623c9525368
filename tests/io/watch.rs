//! `.watch()`.

use std::fs;

use dataflow::prelude::*;

use crate::support::*;

#[test]
fn each_file_is_read_once_to_its_end() {
    let scratch = Scratch::new();
    scratch.file("a.json", "1");
    scratch.file("empty.json.gz", "");
    let (job, got) = watch(read_jsonl::<u32>(scratch.root()).watch(), 2);
    expect(&got, &[1]);
    scratch.deliver("b.json.gz", gzip("2\n3"));
    expect(&got, &[2, 3]);
    fs::create_dir(scratch.path("done")).unwrap();
    fs::rename(scratch.path("a.json"), scratch.path("done/a.json")).unwrap();
    scratch.deliver("deep/c.json.zst", zstd::encode_all(&b"4"[..], 1).unwrap());
    expect(&got, &[4]);
    scratch.deliver("d.json", "5");
    job.drain();
    finish(job).unwrap();
    assert_eq!(got.take(), [5]);
}

#[test]
fn one_subtask_reads_the_files_in_the_order_of_their_names() {
    let scratch = Scratch::new();
    for file in 0..12 {
        scratch.file(&format!("{file}.txt"), text_of(&numbered(file * 3000..(file + 1) * 3000)));
    }
    let (job, got) = watch_lines(read_lines(scratch.root()).watch(), 1);
    expect(&got, &numbered(0..36_000));
    job.stop();
    finish(job).unwrap();
}

#[test]
fn a_file_that_is_delivered_again_under_its_name_is_read_again() {
    let scratch = Scratch::new();
    let (job, got) = watch_lines(read_lines(scratch.root()).watch(), 2);
    for _ in 0..2 {
        scratch.deliver("order.txt", "tea");
        expect(&got, &["tea"]);
    }
    // Once a later file of the same subtask has been read, the first has ended.
    for name in ["x", "y"] {
        scratch.deliver(name, name);
        expect(&got, &[name]);
    }
    scratch.file("order.txt", "coffee");
    expect(&got, &["coffee"]);
    job.stop();
    finish(job).unwrap();
}

#[test]
fn a_file_that_grows_after_it_was_read_fails_the_job() {
    let scratch = Scratch::new();
    let path = scratch.file("slow.txt", "one\n");
    let (job, got) = watch_lines(read_lines(scratch.root()).watch(), 2);
    expect(&got, &["one"]);
    append(&path, "two\n");
    assert_fails(finish(job), &["slow.txt", "still being written", "`.follow()`"]);
}

#[test]
fn a_file_that_has_been_read_holds_no_watermark_back() {
    for parallelism in [1, 3] {
        let (scratch, windows) = (Scratch::new(), Collected::new());
        let (source, out) = (read_jsonl::<i64>(scratch.root()).watch(), windows.clone());
        let job = dataflow! {
            source -> event_time(|time| *time, millis(0)) -> #[drop_late] window_all(tumbling(millis(10))) -> count()
                -> map(|w| (w.start, w.value)) -> out;
        };
        let job = start(job, parallelism);
        for start in [0, 20, 40] {
            scratch.deliver(&format!("{start}.jsonl"), format!("{}\n{}\n{}", start + 1, start + 2, start + 11));
            expect(&windows, &[(start - 10, 1), (start, 2)][usize::from(start == 0)..]);
        }
        job.stop();
        assert_eq!(finish(job).unwrap().late(), 0);
    }
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_files_are_watched_too() {
    let scratch = Scratch::new();
    let (job, got) = watch(read_parquet::<Reading>(scratch.root()).watch(), 2);
    for time in 0..3 {
        write_all(vec![reading("a", time, 0.5)], write_parquet(scratch.path(&format!("{time}.parquet")))).unwrap();
        expect(&got, &[reading("a", time, 0.5)]);
    }
    job.drain();
    finish(job).unwrap();
    assert_eq!(got.take(), []);
}
