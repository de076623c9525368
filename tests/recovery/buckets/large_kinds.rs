//! Each kind of sink, with files of several parts.

use std::fs::File;
use std::io::{Read, Seek};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::{BoxSink, Cause, FormatState, WriteFormat, write_file};

use super::faults::{forward, refusal, serve};
use super::large::{is_completion, kill_and_check, run_child};
use super::support::{Remote, endpoint};
use crate::common::at;
use crate::kills::{self, Killer};
use crate::support::*;

const ROWS: usize = 280;
const ROW_BYTES: usize = 100_000;
/// By then a part has been sent.
const BREAK_AT: usize = 90;

#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
struct Row {
    text: String,
}

/// Its text does not compress much.
fn row(number: usize) -> Row {
    static NOISE: LazyLock<String> = LazyLock::new(|| {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..ROW_BYTES).map(|_| rng.alphanumeric()).collect()
    });
    Row { text: format!("{number:05}{}", *NOISE) }
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// Lines, in a format that checks its file when it resumes.
#[derive(Clone, Default)]
struct ReadsBack {
    rows: usize,
}

impl WriteFormat<Row> for ReadsBack {
    const EXTENSION: &'static str = "txt";

    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.rows += 1;
        out.extend(format!("{row}\n").as_bytes());
        Ok(())
    }

    fn save(&mut self, _: &mut Vec<u8>) -> Result<FormatState, Cause> {
        FormatState::new(&self.rows)
    }

    fn restore(&mut self, state: &FormatState, mut file: &File) -> Result<(), Cause> {
        self.rows = state.get()?;
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text))?;
        assert!(text == text_up_to(self.rows));
        Ok(())
    }
}

fn text_up_to(rows: usize) -> String {
    (0..rows).map(|number| row(number).text + "\n").collect()
}

fn sink(remote: &Remote, kind: &str) -> BoxSink<Row> {
    let url = remote.url("out");
    match kind {
        "single" => write_lines(url).boxed(),
        "rolling" => write_lines(url).rolling(hours(1)).boxed(),
        "own" => write_file(url, ReadsBack::default()).boxed(),
        #[cfg(feature = "parquet")]
        "parquet" => write_parquet(url).boxed(),
        _ => unreachable!("{kind}"),
    }
}

/// One run, until the `brake` ends it.
fn write(remote: &Remote, kind: &str, brake: Brake<usize>, options: Options) -> dataflow::Result<()> {
    let (out, (brake, judge)) = (sink(remote, kind), twice(brake));
    let job = dataflow! {
        #![checkpointed]
        let numbers = range(0..ROWS) -> inspect(|_| kills::flowing());
        numbers -> map(row) -> #[name("out")] out;
        numbers -> #[name("brake")] brake;
    };
    judge.judge(run(job, options.batch_size(2).queue_size(1))).map(drop)
}

fn assert_is_whole(remote: &Remote, kind: &str) {
    let copy = remote.download("out");
    if kind == "parquet" {
        #[cfg(feature = "parquet")]
        {
            let read = dataflow! { let rows = read_parquet::<Row>(copy.join("out")) -> collect(); };
            assert!(read.run().unwrap().rows == Vec::from_iter((0..ROWS).map(row)));
        }
    } else {
        let text: String = files_in(&copy).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
        assert!(text == text_up_to(ROWS), "{kind}");
    }
}

fn in_child_folder() -> Options {
    at(1).checkpoint_dir("checkpoints").checkpoint_interval(Duration::MAX)
}

#[test]
#[ignore = "needs a server"]
fn a_job_that_resumes_twice_downloads_only_its_tails() {
    // The kind is the end of the folder's name. Each run but the last is stopped.
    kills::if_child(|name| {
        let (remote, kind) = (Remote::named(name), name.rsplit('-').next().unwrap());
        let brakes = [Brake::stop(BREAK_AT), Brake::stop(BREAK_AT), Brake::never()];
        brakes.into_iter().try_for_each(|brake| write(&remote, kind, brake, in_child_folder()))
    });
    let parquet = cfg!(feature = "parquet").then_some("parquet");
    for kind in ["single", "rolling", "own"].into_iter().chain(parquet) {
        let (remote, downloaded) =
            (Remote::named(&format!("{}-{kind}", Remote::new().name())), Arc::new(AtomicUsize::new(0)));
        let counted = Arc::clone(&downloaded);
        let store = serve(move |head, body| {
            let answer = forward(head, body);
            counted.fetch_add(answer.len(), SeqCst);
            answer
        });
        run_child(&remote, &Scratch::new(), &store).unwrap();
        assert_is_whole(&remote, kind);
        assert_eq!(remote.pieces(), [""; 0]);
        // Each tail is shorter than a part, and the last has less than 1 MiB.
        assert!(kind == "own" || downloaded.load(SeqCst) < 18 << 20, "{kind}: {downloaded:?}");
    }
}

#[test]
#[ignore = "needs a server"]
fn a_part_whose_upload_is_gone_counts_as_published_only_if_it_is_there_or_its_pieces_are_gone() {
    kills::if_child(|name| write(&Remote::named(name), "rolling", Brake::never(), in_child_folder()));
    for is_taken in [false, true] {
        // The job fails after it has completed the upload, and before it has deleted the pieces.
        let (remote, scratch, has_completed) = (Remote::new(), Scratch::new(), AtomicBool::new(false));
        let store = serve(move |head, body| match has_completed.fetch_or(is_completion(head), SeqCst) {
            true => refusal("403 Forbidden", ""),
            false => forward(head, body),
        });
        run_child(&remote, &scratch, &store).unwrap_err();
        assert_is_whole(&remote, "rolling");
        if is_taken {
            remote.delete(&remote.list("out/part-")[0]);
            let errors = run_child(&remote, &scratch, &endpoint()).unwrap_err();
            let pieces = remote.pieces();
            let remedy = format!("delete {}/ and resume", remote.url(pieces[0].rsplit_once('/').unwrap().0));
            assert!(errors.contains("upload is gone") && errors.contains(&remedy), "{errors}");
            pieces.iter().for_each(|piece| remote.delete(piece));
        }
        run_child(&remote, &scratch, &endpoint()).unwrap();
        assert_eq!((remote.list("out/part-").len(), remote.pieces().len()), (usize::from(!is_taken), 0));
    }
}

#[test]
#[ignore = "needs a server"]
fn the_next_run_or_a_new_job_keeps_the_records_of_a_file_that_was_open_at_a_crash() {
    for (kind, is_new) in [("rolling", false), ("rolling", true), ("own", true)] {
        let (remote, [old, new]) = (Remote::new(), [(); 2].map(|()| Scratch::new()));
        write(&remote, kind, Brake::crash(BREAK_AT), old.options(1)).unwrap();
        let is_manifest = |file: &std::path::PathBuf| file.ends_with("manifest");
        let latest = files_in(&old).into_iter().rfind(is_manifest).unwrap();
        let options = if is_new { new.options(1).start_from(latest.parent().unwrap()) } else { old.options(1) };
        write(&remote, kind, Brake::never(), options).unwrap();
        assert_is_whole(&remote, kind);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_job_refuses_to_resume_once_a_new_job_has_published_fewer_records_under_the_name_of_its_open_file() {
    let (remote, [old, new]) = (Remote::new(), [(); 2].map(|()| Scratch::new()));
    write(&remote, "rolling", Brake::crash(BREAK_AT), old.options(1)).unwrap();
    let latest = files_in(&old).into_iter().rfind(|file| file.ends_with("manifest")).unwrap();
    write(&remote, "rolling", Brake::never(), new.options(1).start_from(latest.parent().unwrap())).unwrap();
    // From an earlier checkpoint, the new job would have published this.
    remote.put(&remote.list("out/part-")[0], text_up_to(BREAK_AT - 1));
    let error = write(&remote, "rolling", Brake::never(), old.options(1)).unwrap_err().to_string();
    assert!(error.contains("another job has published it"), "{error}");
}

#[test]
#[ignore = "needs a server"]
fn a_killed_job_writes_large_parts_exactly() {
    kills::if_child(|name| {
        write(&Remote::named(name), "rolling", Brake::never(), in_child_folder().checkpoint_interval(millis(20)))
    });
    kill_and_check(Killer::new(12, Duration::from_millis(700)), |remote| {
        assert_is_whole(remote, "rolling");
        assert_eq!(remote.pieces(), [""; 0]);
    });
}
