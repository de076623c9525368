//! A second checkpoint of format 1, with the stores and accumulators that the one in `released.rs` lacks. Never change
//! or remake it.

use std::fs;
use std::num::Wrapping;
use std::path::{Path, PathBuf};

use dataflow::prelude::*;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::events::{event, plain};
use crate::ordeal::{Fuse, saving_to};

const LEN: i64 = 120;

fn line(what: &str, record: impl std::fmt::Debug) -> String {
    format!("{what}: {record:?}")
}

/// Runs the job until its input is well under way, or to its end. Gives its lines, sorted.
fn run(options: Options, stop_after: Option<i64>) -> Option<(Vec<String>, Report)> {
    let watched = stop_after.map_or_else(Fuse::endless, Fuse::after);
    let fuse = watched.clone();
    let job = dataflow! {
        #![checkpointed]
        let events = range(0..LEN) -> try_map(|id| fuse.pass(event(id)));
        let keyed = events -> event_time(|e| e.time, millis(10)) -> key_by(|e| e.key);
        let patient = events -> event_time(|e| e.time, millis(60)) -> key_by(|e| e.key);
        let rows = elements([(1_u32, 'a'), (4, 'b')]) -> event_time(|_| 0, millis(0)) -> key_by(|row| row.0);

        let bursts = patient -> debounce(millis(12));
        let named = connect(patient, #[first] rows) -> with_latest();
        let fresh = connect(patient, rows) -> #[ttl(days(1))] with_latest();
        let signed = keyed -> window(until_end()) -> sum(|e| (e.value as i32 - 3) * 1000);
        let widest = keyed -> window(until_end()) -> sum(|e| i128::from(e.value - 3) << 100);
        let floats = keyed -> window(until_end()) -> sum(|e| e.value as f32 / 4.0);
        let wrapping = keyed -> window(until_end()) -> sum(|e| Wrapping(e.id as u8));
        let running = keyed -> sum(|e| e.value as f32 / 4.0);
        let balance = keyed -> sum(|e| e.value - 3);
        let leaders = keyed -> top(2, |e| e.value);
        let many = events -> window_all(until_end()) -> top(100, |e| e.value);
        let counted = keyed -> window(sliding_count(9, 1)) -> sum(|e| e.value);
        let panes = keyed -> #[drop_late] #[allowed_lateness(millis(30))] window(sliding(millis(50), millis(20)))
            -> sum(|e| e.value);
        let sessions = keyed -> #[drop_late] #[allowed_lateness(millis(30))] window(session(millis(9))) -> count();

        let lines = union(
            bursts -> map(|it| line("bursts", it)),
            named -> map(|it| line("named", it)),
            fresh -> map(|it| line("fresh", it)),
            signed -> map(|it| line("signed", it)),
            widest -> map(|it| line("widest", it)),
            floats -> map(|it| line("floats", it)),
            wrapping -> map(|it| line("wrapping", it)),
            running -> map(|it| line("running", it)),
            balance -> map(|it| line("balance", it)),
            leaders -> map(|it| line("leaders", it)),
            many -> map(|it| line("many", it)),
            counted -> map(|it| line("counted", it)),
            panes -> map(|it| line("panes", plain(it))),
            sessions -> map(|it| line("sessions", plain(it))),
        ) -> collect();
    };
    let running = job.spawn_with(options.batch_size(1).queue_size(1));
    if stop_after.is_some() {
        eventually("the fuse is spent", || watched.is_spent());
        running.stop();
    }
    let out = within_deadline(|| running.join()).inspect_err(|error| assert!(error.is_stopped(), "{error}")).ok()?;
    Some((sorted(out.lines.clone()), out.report().clone()))
}

#[test]
fn version_1_resumes_to_the_result_of_an_unbroken_run() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints/fixtures/version-1-operators");
    let (whole, _) = run(at(1), None).unwrap();
    for parallelism in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        let checkpoint = folder.path().join("checkpoint-2");
        fs::create_dir(&checkpoint).unwrap();
        for name in ["manifest", "state-0"] {
            fs::copy(fixture.join(name), checkpoint.join(name)).unwrap();
        }
        let (lines, report) = run(saving_to(folder.path(), parallelism), None).unwrap();
        assert!(lines == whole);
        assert!((1..LEN as u64).contains(&report.operator("range").unwrap().records_out), "the range went on");
    }
}

#[test]
#[ignore = "writes the fixture of a new format version to the folder named by FIXTURE"]
fn write_a_fixture() {
    let folder = PathBuf::from(std::env::var_os("FIXTURE").unwrap());
    assert!(run(saving_to(&folder, 2), Some(60)).is_none());
}
