//! A partitioned sink in a job that is killed again and again. `DATAFLOW_KILLS` says how often.

use std::fs;
use std::path::Path;
use std::time::Duration;

use dataflow::prelude::*;

use crate::common::{at, sorted};
use crate::kills::{self, Killer};
use crate::support::{Scratch, assert_same, files_in, is_partial, published};

const RECORDS: i64 = 2400;
const SLOT: i64 = 200;

/// Each record is its own time. They come up to 49 ms out of order.
fn time_of(n: i64) -> i64 {
    n / 50 * 50 + n * 7 % 50
}

fn job() -> Job<'static> {
    dataflow! {
        #![checkpointed]
        let times = range(0..RECORDS) -> map(time_of) -> event_time(|time| *time, millis(50)) -> inspect(|_| dawdle());
        times -> #[name("slots")] write_lines("slots")
            .partition_by(|time: &i64| (("slot", time / SLOT), ("odd", time % 2 == 1)))
            .success_at(|time: &i64| (time / SLOT + 1) * SLOT);
        times -> #[name("rests")] write_lines("rests.gz")
            .partition_by(|time: &i64| ("rest", time / 50 % 5))
            .rolling(millis(30))
            .max_open_files(2)
            .max_part_size(150);
    }
}

fn dawdle() {
    kills::flowing();
    std::thread::sleep(Duration::from_micros(100));
}

fn times_in(folder: &Path) -> Vec<i64> {
    sorted(published(folder).iter().map(|line| line.parse().unwrap()).collect())
}

/// How many folders are marked. Each of those must have all its records.
fn check_marked(slots: &Path) -> usize {
    let folders = (0..RECORDS / SLOT).flat_map(|slot| [(slot, false), (slot, true)]);
    let is_marked = |&(slot, odd): &(i64, bool)| {
        let folder = slots.join(format!("slot={slot}/odd={odd}"));
        let expected = Vec::from_iter((slot * SLOT + i64::from(odd)..(slot + 1) * SLOT).step_by(2));
        folder
            .join("_SUCCESS")
            .exists()
            .then(|| assert_same("a marked folder", &times_in(&folder), &expected))
            .is_some()
    };
    folders.filter(is_marked).count()
}

fn run_until_done(scratch: &Path, killer: &mut Killer, mut between_runs: impl FnMut()) {
    killer.until_done(|rng| {
        between_runs();
        let mut command = kills::child(&rng.usize(1..=3).to_string());
        command.current_dir(scratch);
        [command]
    });
    assert!(!files_in(scratch).iter().any(|path| is_partial(path)));
    fs::remove_dir_all(scratch.join("checkpoints")).unwrap();
}

fn options(task: &str) -> Options {
    at(task.parse().unwrap()).batch_size(16).checkpoint_dir("checkpoints").checkpoint_interval(millis(10))
}

#[test]
fn a_killed_job_puts_each_record_in_its_folder_once_and_marks_only_whole_folders() {
    kills::if_child(|task| job().run_with(options(task)).map(drop));
    let (mut killer, mut marked_early) = (Killer::new(3, Duration::from_millis(80)), 0);
    while killer.tally.flowing < kills::wanted(12) || marked_early == 0 {
        assert!(killer.tally.jobs < 10 * kills::wanted(12), "too few kills hit running jobs: {}", killer.tally);
        let scratch = Scratch::new();
        let slots = scratch.join("slots");
        run_until_done(&scratch, &mut killer, || marked_early += usize::from((1..20).contains(&check_marked(&slots))));
        assert_eq!(check_marked(&slots) as i64, 2 * RECORDS / SLOT);
        for rest in 0..5 {
            let expected = Vec::from_iter((0..RECORDS).filter(|time| time / 50 % 5 == rest));
            assert_same("a folder", &times_in(&scratch.join(format!("rests.gz/rest={rest}"))), &expected);
        }
    }
    println!("{}", killer.tally);
}

#[cfg(feature = "parquet")]
#[test]
fn a_killed_job_partitions_parquet_exactly() {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
    struct Row {
        number: u32,
        shop: String,
    }
    const ROWS: u32 = 24_000;
    let row = |number: u32| Row { number, shop: format!("shop {}", number % 2) };
    kills::if_child(|task| {
        let job = dataflow! {
            #![checkpointed]
            range(0..ROWS) -> inspect(|n| if n % 10 == 0 { dawdle() }) -> map(row)
                -> #[name("lake")] write_parquet("lake").partition_by(|row: &Row| ("shop", row.shop.clone()));
        };
        job.run_with(options(task)).map(drop)
    });
    let mut killer = Killer::new(4, Duration::from_millis(250));
    while killer.tally.flowing < kills::wanted(5) {
        assert!(killer.tally.jobs < 10 * kills::wanted(5), "too few kills hit running jobs: {}", killer.tally);
        let scratch = Scratch::new();
        run_until_done(&scratch, &mut killer, || ());
        let read = dataflow! { let rows = read_parquet::<Row>(scratch.join("lake")) -> collect(); };
        assert_same("rows", &sorted(read.run().unwrap().rows), &Vec::from_iter((0..ROWS).map(row)));
    }
    println!("{}", killer.tally);
}
