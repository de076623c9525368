//! Avro files, against those that Apache Avro's Java library wrote. `schemas/README.md` says how.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;

use dataflow::prelude::*;
use dataflow::testing::Script;
use dataflow::{read_avro, write_avro};
use serde::{Deserialize, Serialize};

use crate::support::*;

pub const SCHEMA: &str = include_str!("schemas/order.avsc");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    id: i64,
    #[serde(alias = "buyer")]
    customer: String,
    note: Option<String>,
    state: State,
    placed: i64,
    total: String,
    #[serde(default)]
    lines: Vec<Line>,
    #[serde(default)]
    tags: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Open,
    Paid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    weight: f64,
    gift: bool,
}

pub fn order(n: i64) -> Order {
    Order {
        id: n,
        customer: format!("kundé {n}"),
        note: (n % 2 == 1).then(|| "fragile".to_owned()),
        state: if n % 3 == 0 { State::Open } else { State::Paid },
        placed: 1_700_000_000_000 + n,
        total: format!("-{n}.25"),
        lines: vec![Line { weight: n as f64 / 4.0, gift: n % 2 == 0 }; n as usize % 3],
        tags: [("n".to_owned(), -n)].into(),
    }
}

/// An order of `old.avsc`, as today's type reads it.
pub fn old_order(id: i64) -> Order {
    let (customer, total) = ("ann".to_owned(), "1.50".to_owned());
    Order { id, customer, note: None, state: State::Paid, placed: 5, total, lines: vec![], tags: [].into() }
}

fn recorded(name: &str) -> String {
    format!("{}/tests/io/schemas/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn javas_files_are_read_in_each_codec() {
    for codec in ["null", "deflate", "snappy", "zstandard"] {
        let read = records_of(read_avro::<Order>(recorded(&format!("order-{codec}.avro"))), 2).unwrap();
        assert_eq!(read, Vec::from_iter((0..8).map(order)), "{codec}");
    }
    assert_fails(records_of(read_avro::<Order>(recorded("order-bzip2.avro")), 1), &["its codec is `bzip2`"]);
    assert_fails(records_of(read_avro::<Order>(recorded("order.avsc")), 1), &["it is not an Avro file"]);
}

#[test]
fn an_old_schema_is_read_by_name_and_a_record_that_does_not_fit_is_bad_by_itself() {
    let source = || read_avro::<Order>(recorded("old-null.avro"));
    assert_fails(records_of(source(), 1), &["old-null.avro, byte ", "record 2 of the block", "unknown variant `Lost`"]);
    let read = records_of(source().keep_bad(), 1).unwrap();
    let read: Vec<_> = read.into_iter().map(|record| record.map_err(|bad| bad.raw)).collect();
    assert_eq!(read, [Ok(old_order(0)), Err(b"\0\x06ann\x02\x02x\0\x02\x0a\x081.50".to_vec()), Ok(old_order(2))]);
}

#[test]
fn a_damaged_or_cut_file_never_panics_and_a_checksum_finds_the_damage() {
    let (folder, orders) = (Scratch::new(), Vec::from_iter((0..8).map(order)));
    for codec in ["null", "snappy"] {
        let whole = fs::read(recorded(&format!("order-{codec}.avro"))).unwrap();
        let marker = &whole[whole.len() - 16..];
        let blocks = 16 + whole.windows(16).position(|bytes| bytes == marker).unwrap();
        for at in (0..8).chain(blocks - 20..blocks + 150) {
            let mut damaged = whole.clone();
            damaged[at] ^= 0xff;
            let read = records_of(read_avro::<Order>(folder.file("damaged.avro", damaged)), 1);
            assert!(codec == "null" || read.is_err() || read.unwrap() == orders, "byte {at}");
        }
        for len in [3, blocks - 1, blocks + 1, whole.len() - 1] {
            assert_fails(records_of(read_avro::<Order>(folder.file("cut.avro", &whole[..len])), 1), &["in the middle"]);
        }
    }
}

#[test]
fn a_record_is_written_as_java_writes_it() {
    let folder = Scratch::new();
    write_all(vec![order(7)], write_avro(folder.path("one.avro"), SCHEMA)).unwrap();
    let file = fs::read(folder.path("one.avro")).unwrap();
    let marker = &file[file.len() - 16..];
    let block = &file[16 + file.windows(16).position(|bytes| bytes == marker).unwrap()..file.len() - 16];
    let (size_bytes, mut record) = (1 + usize::from(block[1] >= 0x80), Vec::new());
    flate2::read::DeflateDecoder::new(&block[1 + size_bytes..]).read_to_end(&mut record).unwrap();
    assert_eq!((block[0], &record[..]), (2, &include_bytes!("schemas/order.bin")[..]));

    write_all(Vec::<Order>::new(), write_avro(folder.path("none.avro"), SCHEMA)).unwrap();
    assert_eq!(records_of(read_avro::<Order>(folder.path("none.avro")), 1).unwrap(), []);
    assert_fails(write_all(vec![order(0)], write_avro(folder.path("x.avro"), "{")), &["the Avro schema is invalid"]);
    assert_fails(write_all(vec![(1, 2)], write_avro(folder.path("y.avro"), SCHEMA)), &["does not fit the Avro schema"]);
}

#[test]
fn records_that_several_subtasks_encode_keep_their_order() {
    let folder = Scratch::new();
    let sink = write_avro(folder.path("many.avro"), SCHEMA);
    run(dataflow! { range(0..30_000_i64) -> map(order) -> sink; }, 3).unwrap();
    assert!(
        records_of(read_avro::<Order>(folder.path("many.avro")), 3).unwrap() == Vec::from_iter((0..30_000).map(order))
    );
}

#[test]
fn a_file_is_resumed_with_its_schema_and_no_other() {
    let folder = Scratch::new();
    let path = folder.path("orders.avro");
    let write = |numbers: std::ops::Range<i64>, schema: &str, is_last: bool| {
        let (script, sink) = (Script::new(), write_avro(&path, schema));
        let source = script.records(numbers).left_open();
        let job = dataflow! { #![checkpointed] source -> map(order) -> sink; };
        let running = job.spawn_with(Options::default().checkpoint_dir(folder.path("checkpoints")));
        if is_last {
            script.end();
        } else {
            script.settle();
            running.stop();
        }
        finish(running)
    };
    assert!(write(0..2500, SCHEMA, false).unwrap_err().is_stopped());
    assert_fails(write(0..0, &SCHEMA.replace("shop", "store"), true), &["begun with another Avro schema"]);
    write(2500..5000, &SCHEMA.replace('\n', " "), true).unwrap();
    assert!(records_of(read_avro::<Order>(&path), 3).unwrap() == Vec::from_iter((0..5000).map(order)));
}

#[test]
fn unions_unknown_symbols_newtypes_and_arrays_are_as_the_manual_says() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Either {
        Long(i64),
        #[serde(rename = "shop.Line")]
        Line(Line),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Id(u32);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row<S> {
        id: Id,
        pair: Vec<i32>,
        either: Either,
        symbol: S,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Symbol {
        Known,
        #[serde(other)]
        Unknown,
    }
    fn rows<S>(first: S, second: S) -> Vec<Row<S>> {
        let line = Either::Line(Line { weight: 0.5, gift: true });
        let row = |either, symbol| Row { id: Id(7), pair: vec![1, 2], either, symbol };
        vec![row(Either::Long(-1), first), row(line, second)]
    }
    let schema = r#"{"type": "record", "name": "shop.Row", "fields": [{"name": "id", "type": "long"},
        {"name": "pair", "type": {"type": "array", "items": "int"}},
        {"name": "either", "type": ["long", {"type": "record", "name": "Line", "fields": [
            {"name": "weight", "type": "float"}, {"name": "gift", "type": "boolean"}]}]},
        {"name": "symbol", "type": {"type": "enum", "name": "Symbol", "symbols": ["New", "Known"]}}]}"#;
    let folder = Scratch::new();
    write_all(rows("Known", "New"), write_avro(folder.path("rows.avro"), schema)).unwrap();
    let read = records_of(read_avro::<Row<Symbol>>(folder.path("rows.avro")), 1).unwrap();
    assert_eq!(read, rows(Symbol::Known, Symbol::Unknown));

    // An array of a fixed length stops before the mark that ends Avro's, which must not shift the later fields.
    #[derive(Debug, Deserialize)]
    struct Fixed {
        pair: [i32; 2],
        either: Either,
    }
    let read = records_of(read_avro::<Fixed>(folder.path("rows.avro")).keep_bad(), 1).unwrap();
    assert!(read.iter().flatten().all(|row| row.pair == [1, 2] && row.either != Either::Long(0)), "{read:?}");
}
