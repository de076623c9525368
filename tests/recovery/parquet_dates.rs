//! Parquet files with dates, under checkpoints. A file keeps the types that its first row group was written with.

use std::fs::File;
use std::path::Path;

use dataflow::prelude::*;
use jiff::civil::{Date, date};
use jiff::{Timestamp, ToSpan};
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaDataReader;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fixtures::copies;
use crate::support::*;

const ROWS: u32 = 5000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Room {
    Single,
    Double,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    day: Date,
    left: Option<Timestamp>,
    room: Room,
    meals: Vec<(u8, char)>,
}

/// A date in a tuple, beside other nested types.
type Pair = (Date, (Option<Room>, Vec<Date>));

fn day(number: u32) -> Date {
    date(2024, 5, 1) + i64::from(number % 7).days()
}

fn visit(number: u32) -> Visit {
    let left = number.is_multiple_of(2).then(|| Timestamp::from_second((number % 5).into()).unwrap());
    let room = if number.is_multiple_of(3) { Room::Single } else { Room::Double };
    Visit { day: day(number), left, room, meals: vec![(1, 'a'); number as usize % 3] }
}

fn pair(number: u32) -> Pair {
    (day(number), (Some(visit(number).room), vec![day(number + 1)]))
}

/// `few.parquet` gets too few rows for a row group, so that they are all in the checkpoint.
fn job(scratch: &Scratch, brake: Brake<u32>) -> usize {
    let ((brake, braking), folder) = (twice(brake), scratch.to_path_buf());
    let job = dataflow! {
        #![checkpointed]
        let numbers = range(0..ROWS);
        numbers -> map(visit) -> #[name("visits")] write_parquet(folder.join("visits.parquet"));
        numbers -> map(pair) -> #[name("pairs")] write_parquet(folder.join("pairs.parquet"));
        numbers -> filter(|n| n % 101 == 0) -> map(visit) -> #[name("few")] write_parquet(folder.join("few.parquet"));
        numbers -> #[name("brake")] braking;
    };
    brake.judge(run(job, scratch.options(1))).unwrap().len()
}

/// The first run leaves a row group in two of the files, and the second some rows in the checkpoint.
pub fn broken_off() -> Scratch {
    let scratch = Scratch::new();
    job(&scratch, Brake::crash(4200));
    job(&scratch, Brake::crash(100));
    scratch
}

fn rows<T: DeserializeOwned + Send>(path: &Path) -> Vec<T> {
    dataflow! { let rows = read_parquet::<T>(path) -> collect(); }.run().unwrap().rows
}

/// Finishes the job, checks its rows, and gives the type that each file has for its first date.
fn finish(scratch: &Scratch) -> [Type; 3] {
    assert!(job(scratch, Brake::never()) < 1000);
    let paths = ["visits", "pairs", "few"].map(|name| scratch.join(format!("{name}.parquet")));
    assert_same("visits", &rows(&paths[0]), &Vec::from_iter((0..ROWS).map(visit)));
    assert_same("pairs", &rows(&paths[1]), &Vec::from_iter((0..ROWS).map(pair)));
    assert_same("few", &rows(&paths[2]), &Vec::from_iter((0..ROWS).step_by(101).map(visit)));
    paths.map(|path| {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap()).unwrap();
        footer.file_metadata().schema_descr().column(0).physical_type()
    })
}

#[test]
fn a_file_with_dates_goes_on_from_a_checkpoint() {
    assert_eq!(finish(&broken_off()), [Type::INT32; 3]);
}

#[test]
fn a_file_that_format_1_began_with_dates_as_text_goes_on_with_text() {
    let types: Vec<_> = copies("parquet_dates").iter().map(finish).collect();
    assert!(types.contains(&[Type::BYTE_ARRAY, Type::BYTE_ARRAY, Type::INT32]), "{types:?}");
}
