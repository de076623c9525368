//! File sources on URLs.

use dataflow::prelude::*;

use super::support::Remote;
use crate::common::{at, eventually, sorted};
use crate::support::*;

fn lines_of(url: &str) -> dataflow::Result<Vec<String>> {
    Ok(dataflow! { let lines = read_lines(url) -> map(|it| it.to_owned()) -> collect(); }.run_with(at(3))?.lines)
}

#[test]
#[ignore = "needs a server"]
fn a_url_names_an_object_a_folder_or_a_glob() {
    let remote = &Remote::new();
    let names = ["in/2.txt", "in/10.txt.gz", "in/a b%20+é/3.txt.zst", "in/a b%20+é/4.log", "inner/5.txt"];
    let left_out = ["in/_SUCCESS", "in/_tmp/6.txt", "in/.7.txt", "in/8.txt.partial"];
    names.iter().chain(&left_out).for_each(|name| remote.put_text(name, &format!("{name}\n")));
    remote.put("empty.txt", "");

    let read = |url: &str| lines_of(&remote.url(url)).unwrap();
    assert_eq!(read("in/2.txt"), names[..1]);
    assert_eq!(read("in"), names[..4]);
    assert_eq!(read("in/"), names[..4]);
    assert_eq!(read("in/*.txt*"), names[..2]);
    assert_eq!(read("in/a*"), names[2..4]);
    assert_eq!(read("**/?.txt"), [names[0], names[4]]);
    assert_eq!(read("in/_S*"), left_out[..1]);
    assert_eq!(read("empty.txt"), [""; 0]);

    assert_fails(lines_of(&remote.url("in/9.txt")), &["in/9.txt: there is no such object"]);
    assert_fails(lines_of(&remote.url("in/*.csv")), &["no file matches s3://test/"]);
    assert_fails(lines_of("s3://no-such-bucket/in"), &["s3://no-such-bucket/in", "NoSuchBucket"]);
    assert_fails(dataflow! { read_lines(remote.url("in")).follow() -> discard(); }.run(), &["use `.watch()`"]);
    remote.put("bad.jsonl", "1\n2\nx\n");
    assert_fails(dataflow! { read_jsonl::<u8>(remote.url("bad.jsonl")) -> discard(); }.run(), &["bad.jsonl, line 3"]);
}

#[test]
#[ignore = "needs a server"]
fn a_listing_of_several_pages_is_read_whole_and_interleaved_by_watermark() {
    let url = &Remote::new().url("many");
    let sink = write_lines(url).partition_by(|n: &i64| ("n", *n)).max_open_files(100);
    dataflow! { range(0..1100_i64) -> sink; }.run_with(at(2)).unwrap();
    let job = dataflow! {
        let sums = read_jsonl::<i64>(url) -> event_time(|n| *n, secs(0))
            -> #[drop_late] window_all(tumbling(millis(550))) -> count() -> map(|it| it.value) -> collect();
    };
    assert_eq!(job.run_with(at(2)).unwrap().sums, [550, 550]);
}

#[test]
#[ignore = "needs a server"]
fn a_source_resumes_within_objects_and_refuses_one_that_was_replaced() {
    let (remote, lines) = (Remote::new(), numbered(0..3000));
    for (name, lines) in ["in/1.txt", "in/2.txt.gz", "in/3.txt"].iter().zip(lines.chunks(1000)) {
        remote.put_text(name, &text_of(lines));
    }
    let source = || read_lines(remote.url("in")).block_size(200);
    assert_same("lines", &in_steps(700, |step, options| some_lines(source(), step, options)), &lines);

    let scratch = Scratch::new();
    some_lines(source(), 100, scratch.options(1)).unwrap();
    remote.put("in/1.txt", text_of(&numbered(1..1001)));
    assert_fails(some_lines(source(), 100, scratch.options(1)), &["cannot resume reading s3://", "1.txt", "replaced"]);
}

#[test]
#[ignore = "needs a server"]
fn a_url_may_become_one_of_a_list_and_stand_alone_again() {
    let (remote, scratch, lines) = (Remote::new(), Scratch::new(), numbered(0..3000));
    for (name, lines) in ["a/1.txt", "a/2.txt", "b/1.txt"].iter().zip(lines.chunks(1000)) {
        remote.put_text(name, &text_of(lines));
    }
    let (a, b) = (&remote.url("a"), &remote.url("b"));
    let read = |urls: &[_], after| some_lines(read_lines(urls).block_size(200), after, scratch.options(2)).unwrap();
    let mut got = read(&[a], 1100);
    got.extend(read(&[a, b], 2100 - got.len()));
    got.extend(read(&[b], usize::MAX));
    assert_same("lines", &got, &lines);
}

#[test]
#[ignore = "needs a server"]
fn a_watched_folder_gives_each_object_once() {
    let (remote, scratch) = (Remote::new(), Scratch::new());
    let drained = || sorted(drained_lines(read_lines(remote.url("in/*.txt")).watch(), scratch.options(2)).unwrap());
    let (lines, (sender, seen)) = (read_lines(remote.url("in/*.txt")).watch(), std::sync::mpsc::channel());
    let job = dataflow! {
        #![checkpointed]
        let lines = lines -> map(|it| it.to_owned());
        lines -> for_each(|line| sender.send(line).unwrap());
    };
    let job = job.spawn_with(scratch.options(2));
    for (name, line) in [("in/a.txt", "a"), ("in/b.txt", "b"), ("in/a.txt", "another a")] {
        remote.put(name, line);
        eventually("the object was read", || seen.try_recv().inspect(|seen| assert_eq!(seen, line)).is_ok());
    }
    job.stop();
    job.join().unwrap();
    assert_eq!(seen.try_iter().count(), 0);

    remote.delete("in/b.txt");
    remote.put("in/c.txt", "c");
    remote.put("in/c.csv", "not matched");
    assert_eq!(drained(), ["c"]);
}

#[test]
#[ignore = "needs a server"]
fn a_job_does_not_read_its_own_objects() {
    let remote = Remote::new();
    remote.put("both/in.txt", "a\n");
    let (both, out) = (&remote.url("both"), &remote.url("both/out.txt"));
    for _ in 0..2 {
        dataflow! { read_lines(both) -> write_lines(both).rolling(secs(1)); }.run().unwrap();
    }
    assert_eq!(lines_of(both).unwrap(), ["a"; 3]);
    dataflow! { read_lines(both) -> write_lines(out); }.run().unwrap();
    assert_fails(dataflow! { read_lines(both) -> write_lines(out); }.run(), &["it is also this job's output"]);
}

#[cfg(feature = "parquet")]
#[test]
#[ignore = "needs a server"]
fn parquet_is_read_in_windows_with_the_columns_of_its_folders() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Wide {
        number: u64,
        text: String,
    }
    #[derive(serde::Deserialize)]
    struct Dated {
        text: String,
        year: u16,
    }
    // The text does not compress, so its column has several windows.
    let text =
        |n: u64| (0..40).map(|at| format!("{:x}", fastrand::Rng::with_seed(n * 40 + at).u64(..))).collect::<String>();
    let (remote, scratch) = (&Remote::new(), Scratch::new());
    let file = &scratch.join("wide.parquet");
    dataflow! { range(0..9000_u64) -> map(|number| Wide { number, text: text(number) }) -> write_parquet(file); }
        .run()
        .unwrap();
    remote.put("lake/year=2024/wide.parquet", std::fs::read(file).unwrap());

    let job = dataflow! { let rows = read_parquet::<Dated>(remote.url("lake")) -> map(|it| (it.text, it.year)) -> collect(); };
    assert_same("rows", &job.run_with(at(2)).unwrap().rows, &Vec::from_iter((0..9000).map(|n| (text(n), 2024))));
    remote.put("bad.parquet", "this is no Parquet file");
    assert_fails(dataflow! { read_parquet::<Dated>(remote.url("bad.parquet")) -> discard(); }.run(), &["bad.parquet"]);
}
