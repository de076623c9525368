//! File formats from another crate.

use std::fs;
use std::process::Command;

use dataflow::prelude::*;
use dataflow::{BinaryFormat, Cause};
use dataflow_test_library::formats::{Packed, Packer, Settings};

use crate::support::*;

/// The numbers 1 to 6, one byte wide. The frames start at bytes 5, 12 and 15.
const SIX: &[u8] = b"PACK\x01\x05\x01\x02\x03\x04\x05\x14\x01\x06\x07\0\0\0\0\0\0\0\0\x06\x06";

fn six_with(offset: usize, byte: u8) -> Vec<u8> {
    let mut bytes = SIX.to_vec();
    bytes[offset] = byte;
    bytes
}

#[test]
fn a_written_file_has_its_header_its_frames_and_its_footer() {
    let scratch = Scratch::new();
    let path = scratch.path("out");
    write_all((1..=6).collect(), write_file(path.clone(), Packer::new(1))).unwrap();
    assert_eq!(fs::read(&path).unwrap(), SIX);

    write_all(Vec::new(), write_file(path.clone(), Packer::new(2))).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"PACK\x02\0\0\0\0\0\0\0\0\0\0");

    write_all(vec![("a".to_owned(), 1), ("b".to_owned(), 2)], write_file(path.clone(), Settings)).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "# settings\na = 1\nb = 2\n");

    assert_fails(write_all(vec![1, 256], write_file(path, Packer::new(1))), &["record 2 of", "256 is too wide"]);
}

#[test]
fn folders_and_globs_are_read_in_order_at_any_parallelism_and_block_size() {
    let scratch = Scratch::new();
    let setting = |number: u64| (format!("n{number}"), number);
    // Each file has a header of its own.
    for (name, width, numbers) in
        [("1", 1, 0..203), ("2.gz", 2, 203..900), ("3", 8, 900..900), ("10.zst", 3, 900..3001)]
    {
        let (packed, settings) =
            (scratch.file(&format!("packed/{name}"), ""), scratch.file(&format!("text/{name}"), ""));
        write_all(numbers.clone().collect(), write_file(packed, Packer::new(width))).unwrap();
        write_all(numbers.map(setting).collect(), write_file(settings, Settings)).unwrap();
    }
    scratch.file("packed/empty", "");
    for parallelism in [1, 2, 5] {
        for block_size in [1, 50, 1 << 17] {
            let packed = read_binary(scratch.path("packed"), Packed).block_size(block_size);
            assert_eq!(records_of(packed, parallelism).unwrap(), (0..3001).collect::<Vec<_>>());
            let settings = read_text(scratch.path("text/*"), Settings).block_size(block_size);
            assert_eq!(records_of(settings, parallelism).unwrap(), (0..3001).map(setting).collect::<Vec<_>>());
        }
    }
}

#[test]
fn many_timed_files_are_interleaved() {
    let scratch = Scratch::new();
    // So many files are probed, closed, and opened again at a frame.
    for file in 0..70 {
        let path = scratch.path(&format!("{file}{}", if file % 2 == 0 { ".gz" } else { "" }));
        write_all((0..300).map(|n| n * 70 + file).collect(), write_file(path, Packer::new(4))).unwrap();
    }
    let numbers = read_binary(scratch.root(), Packed);
    let job = dataflow! {
        let sums = numbers -> event_time(|n| *n as i64, secs(0)) -> #[drop_late] window_all(tumbling(millis(7000)))
            -> sum(|n| *n) -> map(|window| window.value) -> collect();
    };
    assert_eq!(run(job, 1).unwrap().sums, [0, 7000, 14_000].map(|start| (start..start + 7000).sum::<u64>()));
}

#[test]
fn a_damaged_binary_file_fails_the_job_with_its_place_and_cause() {
    let scratch = Scratch::new();
    for (bytes, told) in [
        (six_with(13, 9), "in, byte 12: the checksum is wrong"),
        (six_with(12, 9), "in, byte 12: no frame has 9 numbers"),
        (SIX[..14].to_vec(), "in, byte 12: the file ends in the middle of this frame"),
        (SIX[..3].to_vec(), "in: it ends in the middle of its header"),
        (six_with(0, b'S'), "in: it is not a file of packed numbers"),
        (gzip(SIX), "in: it is compressed with gzip"),
    ] {
        for block_size in [1, 1 << 17] {
            assert_fails(
                records_of(read_binary(scratch.file("in", &bytes), Packed).block_size(block_size), 2),
                &[told],
            );
        }
    }
    let limited = read_binary(scratch.file("in", SIX), Packed).max_record_size(9);
    assert_fails(records_of(limited, 2), &["in, byte 15: the record is longer than the limit of 9 bytes"]);
    assert_fails(
        records_of(read_binary(scratch.file("in.gz", &gzip(SIX)[..20]), Packed), 2),
        &["cannot read", "in.gz"],
    );
}

#[test]
fn bad_frames_are_kept_without_their_records_unless_the_next_frame_is_lost() {
    let scratch = Scratch::new();
    let bytes = &six_with(6, 9)[..17];
    let path = scratch.file("in", bytes);
    let bad = |raw: &[u8], offset: usize, cause: &str| {
        Err(BadRecord {
            raw: raw.to_vec(),
            place: format!("{}, byte {offset}", path.display()),
            cause: cause.to_owned(),
        })
    };
    assert_eq!(
        records_of(read_binary(path.clone(), Packed).keep_bad(), 2).unwrap(),
        [
            bad(&bytes[5..12], 5, "the checksum is wrong"),
            Ok(6),
            bad(&bytes[15..], 15, "the file ends in the middle of this frame")
        ]
    );
    let lost = read_binary(scratch.file("in", six_with(12, 9)), Packed).keep_bad();
    assert_fails(records_of(lost, 2), &["byte 12: no frame has 9 numbers"]);
}

#[test]
fn a_line_format_has_encodings_and_bad_records() {
    let scratch = Scratch::new();
    let path = scratch.file("in", b"# towns\r\nK\xF6ln = 1\r\n\r\nBonn\r\n");
    let settings = || read_text(path.clone(), Settings).encoding("windows-1252");
    assert_fails(records_of(settings(), 2), &["in, line 4: it has no `=`"]);
    let kept = records_of(settings().keep_bad(), 2).unwrap().into_iter().map(|record| record.map_err(|bad| bad.raw));
    assert_eq!(kept.collect::<Vec<_>>(), [Ok(("Köln".to_owned(), 1)), Err(b"Bonn".to_vec())]);
}

#[test]
fn a_watching_job_reads_the_parts_of_a_rolling_sink() {
    let scratch = Scratch::new();
    let folder = scratch.path("parts.gz");
    fs::create_dir(&folder).unwrap();
    let (running, collected) = watch(read_binary(folder.clone(), Packed).watch(), 2);
    for numbers in [vec![1, 2, 3], vec![4, 5]] {
        let (records, parts) = (numbers.clone(), write_file(folder.clone(), Packer::new(1)).rolling(hours(1)));
        run(dataflow! { elements(records) -> parts; }, 1).unwrap();
        expect(&collected, &numbers);
    }
    running.drain();
    finish(running).unwrap();
    assert_eq!(names_in(&folder).iter().filter(|name| name.ends_with(".pack.gz")).count(), 2);
}

#[test]
fn lines_can_be_followed_and_frames_cannot() {
    let scratch = Scratch::new();
    let path = scratch.file("in", "a = 1\nb = ");
    let (running, collected) = watch(read_text(path.clone(), Settings).follow(), 2);
    expect(&collected, &[("a".to_owned(), 1)]);
    append(&path, "2\n");
    expect(&collected, &[("b".to_owned(), 2)]);
    running.drain();
    finish(running).unwrap();

    assert_fails(records_of(read_binary(path, Packed).follow(), 2), &["`.follow()` is for text", "`.watch()`"]);
}

#[test]
fn frames_come_through_a_pipe_as_they_are_completed() {
    let scratch = Scratch::new();
    let path = scratch.path("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (running, collected) = watch(read_binary(path.clone(), Packed), 2);
    let writer = fs::File::options().read(true).write(true).open(&path).unwrap();
    append(&path, &SIX[..13]);
    expect(&collected, &[1, 2, 3, 4, 5]);
    append(&path, &SIX[13..]);
    expect(&collected, &[6]);
    drop(writer);
    finish(running).unwrap();
}

#[test]
fn a_format_that_gives_an_empty_frame_fails_the_job() {
    struct Stuck;

    impl BinaryFormat for Stuck {
        type Header = ();
        type Record = u8;

        fn header(&self, _: &[u8]) -> Result<Option<((), usize)>, Cause> {
            Ok(Some(((), 0)))
        }

        fn frame_len(&self, (): &(), _: &[u8]) -> Result<Option<usize>, Cause> {
            Ok(Some(0))
        }

        fn decode(&self, (): &(), _: &[u8], _: &mut Vec<u8>) -> Result<(), Cause> {
            Ok(())
        }
    }

    let scratch = Scratch::new();
    assert_fails(records_of(read_binary(scratch.file("in", "x"), Stuck), 1), &["in, byte 0", "a length of 0"]);
}
