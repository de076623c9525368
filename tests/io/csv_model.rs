//! `read_csv` against the csv crate, at any block size and parallelism.

use dataflow::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Row {
    n: i64,
    text: String,
    note: Option<String>,
    ratio: f64,
}

fn soup(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(0..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

const AWKWARD: [&str; 13] = ["a", "é", "\"", "\"\"", ",", ";", "|", "\t", "\n", "\r\n", "\r", " ", "\u{feff}"];

#[test]
fn every_block_size_gives_each_row_once() {
    let scratch = Scratch::new();
    let rows: Vec<_> = (0..10).map(|n| reading("s", n, 0.5)).collect();
    let text: String = rows.iter().map(|row| format!("s,{},0.5\r\n", row.timestamp)).collect();
    let text = format!("id,timestamp,temperature\r\n{text}");
    let (path, empty) = (scratch.file("in.csv", &text), scratch.file("empty.csv", ""));
    for block_size in 1..=text.len() + 1 {
        assert_eq!(records_of(read_csv::<Reading>(&path).block_size(block_size), 3).unwrap(), rows, "{block_size}");
    }
    assert_eq!(records_of(read_csv::<Reading>(empty), 3).unwrap(), []);
}

#[test]
fn a_quoted_newline_is_never_taken_for_the_end_of_a_row() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", "7,\"x\n8,y\"\n".repeat(1_000));
    for parallelism in 1..=16 {
        assert_eq!(
            records_of(read_csv::<(u8, String)>(&path), parallelism).unwrap(),
            vec![(7, "x\n8,y".to_owned()); 1_000]
        );
    }
}

#[test]
fn what_the_csv_crate_writes_is_read_as_the_csv_crate_reads_it() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..150 {
        let delimiter = b",;\t|"[random.usize(..4)];
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator([csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][random.usize(..2)])
            .quote_style([csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][random.usize(..2)])
            .from_writer(Vec::new());
        for _ in 0..random.usize(0..80) {
            let (text, note) = (soup(&mut random, &AWKWARD, 6), Some(soup(&mut random, &AWKWARD, 2)));
            writer.serialize(Row { n: random.i64(..), text, note, ratio: f64::from(random.i16(..)) / 8.0 }).unwrap();
        }
        let bytes = writer.into_inner().unwrap();
        let reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(&bytes[..]);
        let expected: Vec<Row> = reader.into_deserialize().map(Result::unwrap).collect();
        let source = read_csv::<Row>(scratch.file("in.csv", &bytes)).block_size(random.usize(1..300));
        assert_eq!(records_of(source, random.usize(1..=6)).unwrap(), expected, "round {round}");
    }
}

#[test]
fn a_row_with_stray_quotes_is_refused_or_read_as_the_csv_crate_reads_it() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..300 {
        // Every line starts with a letter, so that none is an empty row.
        let text = format!("x{}", soup(&mut random, &["a", "\"", "\"", ",", ",", " ", "\nx", "\r\nx", "\rx"], 60));
        let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
        let expected: Vec<csv::StringRecord> = reader.into_records().map(Result::unwrap).collect();
        let source = read_csv::<Vec<String>>(scratch.file("in.csv", &text)).delimiter(b',').keep_bad();
        let got = records_of(source.block_size(random.usize(1..40)), random.usize(1..=3)).unwrap();
        assert_eq!(got.len(), expected.len(), "round {round}: {text:?}");
        let starts: Vec<usize> = expected.iter().map(|row| row.position().unwrap().byte() as usize).collect();
        for (index, (got, expected)) in got.iter().zip(&expected).enumerate() {
            let raw = &text[starts[index]..starts.get(index + 1).copied().unwrap_or(text.len())];
            assert_eq!(got.is_ok(), is_well_quoted(raw), "round {round}: {raw:?}");
            // The csv crate keeps the spaces after a closing quote.
            let is_alike =
                |got: &Vec<String>| got.iter().map(|it| it.trim_end()).eq(expected.iter().map(str::trim_end));
            assert!(got.iter().all(is_alike), "round {round}: {raw:?}");
        }
    }
}

/// Whether each field that opens with a quote also closes with one.
fn is_well_quoted(row: &str) -> bool {
    let mut rest = row.trim_start();
    loop {
        let is_quoted = rest.starts_with('"');
        while let Some(inside) = rest.strip_prefix('"') {
            let Some((_, after)) = inside.split_once('"') else { return false };
            rest = after;
        }
        let (tail, next) = rest.split_once(',').map_or((rest, None), |(tail, next)| (tail, Some(next)));
        match next {
            _ if is_quoted && !tail.trim().is_empty() => return false,
            Some(next) => rest = next,
            None => return true,
        }
    }
}

#[test]
fn what_is_written_reads_back_equal() {
    let scratch = Scratch::new();
    let path = scratch.path("out.csv");
    let mut random = fastrand::Rng::with_seed(5);
    let pieces = [&AWKWARD[..], &["=", "'", "-", "+", "@", "1"]].concat();
    for round in 0..100 {
        let delimiter = b",;\t|"[random.usize(..4)];
        let mut row = || Row {
            n: random.i64(..),
            text: soup(&mut random, &pieces, 3),
            note: Some(soup(&mut random, &pieces, 2)).filter(|note| !note.is_empty()),
            ratio: (random.f64() - 0.5) * 10_f64.powi(random.i32(-30..30)),
        };
        let rows: Vec<Row> = (0..30).map(|_| row()).collect();
        write_all(rows.clone(), write_csv(&path).delimiter(delimiter)).unwrap();
        assert_eq!(
            records_of(read_csv::<Row>(&path).block_size(random.usize(1..200)), 3).unwrap(),
            rows,
            "round {round}"
        );

        let pairs: Vec<(String, Option<String>)> = rows.into_iter().map(|row| (row.text, row.note)).collect();
        write_all(pairs.clone(), write_csv(&path)).unwrap();
        assert_eq!(records_of(read_csv::<(String, Option<String>)>(&path), 2).unwrap(), pairs, "round {round}");
    }
}
