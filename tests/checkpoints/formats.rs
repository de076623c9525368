//! File formats from another crate, through stops, failures and changes of parallelism.

use std::fs;
use std::ops::Range;
use std::path::Path;

use dataflow::prelude::*;
use dataflow::testing::Script;
use dataflow_test_library::formats::{Packed, Packer, Settings};

use crate::common::{at, sorted, within_deadline};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};

const RECORDS: u64 = 3000;

/// Writes a file in one unbroken run.
fn pack(path: &Path, width: u8, numbers: Range<u64>) {
    dataflow! { elements(numbers) -> write_file(path, Packer::new(width)); }.run_with(at(1)).unwrap();
}

fn unpack(path: &Path) -> Vec<u64> {
    dataflow! { let numbers = read_binary(path, Packed) -> collect(); }.run_with(at(1)).unwrap().numbers
}

#[test]
fn a_binary_format_is_read_and_written_exactly_once() {
    let folder = tempfile::tempdir().unwrap();
    let [input, single, parts, unbroken] = ["in", "out", "parts.gz", "unbroken"].map(|name| folder.path().join(name));
    fs::create_dir(&input).unwrap();
    pack(&input.join("1"), 2, 0..1001);
    pack(&input.join("2.gz"), 3, 1001..2002);
    pack(&input.join("3.zst"), 8, 2002..RECORDS);

    let paths = (input, single.clone(), parts.clone());
    ordeal(1, RECORDS as i64, move |fuse: Fuse| {
        let (input, single, parts) = paths.clone();
        dataflow! {
            #![checkpointed]
            let numbers = read_binary(input, Packed).block_size(40) -> try_map(|number| fuse.pass(number));
            numbers -> write_file(single, Packer::new(2));
            numbers -> #[name("parts")] write_file(parts, Packer::new(4)).rolling(millis(5));
        }
    });

    // The numbers that the format held back, and its count for the footer, have come through every checkpoint.
    pack(&unbroken, 2, 0..RECORDS);
    assert_eq!(fs::read(&single).unwrap(), fs::read(&unbroken).unwrap());
    assert_eq!(sorted(unpack(&parts)), (0..RECORDS).collect::<Vec<_>>());
}

#[test]
fn a_line_format_is_read_and_written_exactly_once() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    let text = format!("# settings\n{}", (0..RECORDS).map(|n| format!("n{n} = {n}\n")).collect::<String>());
    fs::write(&input, &text).unwrap();

    let paths = (input, output.clone());
    ordeal(2, RECORDS as i64, move |fuse: Fuse| {
        let (input, output) = paths.clone();
        dataflow! {
            #![checkpointed]
            read_text(input, Settings).block_size(100) -> try_map(|it| fuse.pass(it)) -> write_file(output, Settings);
        }
    });
    assert_eq!(fs::read_to_string(output).unwrap(), text);
}

#[test]
fn a_file_that_another_format_began_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (options, path) = (saving_to(&folder.path().join("saved"), 1), folder.path().join("out"));
    let (lines, packed) = (write_lines(&path), write_file(&path, Packer::new(1)));
    let stopped = stop_after([1_u64], options.clone(), |numbers| {
        dataflow! { #![checkpointed] #[name("in")] numbers -> #[name("out")] lines; }
    });
    assert!(stopped.unwrap_err().is_stopped());

    let numbers = Script::new().records([1_u64, 2]).left_open();
    let job = dataflow! { #![checkpointed] #[name("in")] numbers -> #[name("out")] packed; };
    let told = within_deadline(|| job.run_with(options)).unwrap_err().to_string();
    assert!(told.contains("it was begun in another format"), "{told}");
}
