//! Parquet files that `write_parquet` writes.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;

use dataflow::prelude::*;
use jiff::Timestamp;
use jiff::civil::{Date, date};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::printer::print_schema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Indoor,
    Outdoor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Station {
    number: u32,
    kind: Kind,
    note: Option<String>,
    readings: Vec<Reading>,
}

fn stations() -> Vec<Station> {
    let station = |number: u32| Station {
        number,
        kind: if number.is_multiple_of(3) { Kind::Indoor } else { Kind::Outdoor },
        note: (number > 9_000).then(|| format!("note {number}")),
        readings: vec![reading("a", number.into(), 0.5); number as usize % 3],
    };
    (0..10_000).map(station).collect()
}

#[test]
fn what_is_written_reads_back_equal_and_in_order() {
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    for records in [stations(), Vec::new()] {
        write_all(records.clone(), write_parquet(&path)).unwrap();
        for parallelism in [1, 4] {
            assert!(records_of(read_parquet::<Station>(&path), parallelism).unwrap() == records);
        }
    }
}

#[test]
fn tuples_and_dates_can_be_written_in_rolling_parts() {
    let scratch = Scratch::new();
    let records = vec![("a".to_owned(), jiff::civil::date(2024, 2, 29))];
    write_all(records.clone(), write_parquet(scratch.root()).rolling(secs(1))).unwrap();
    assert_eq!(records_of(read_parquet::<(String, jiff::civil::Date)>(scratch.root()), 2).unwrap(), records);
}

#[test]
fn a_record_may_take_some_of_the_columns_but_not_others() {
    #[derive(Deserialize)]
    struct Number {
        number: u64,
    }
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    write_all(stations(), write_parquet(&path)).unwrap();
    assert!(records_of(read_parquet::<Number>(&path), 2).unwrap().iter().map(|row| row.number).eq(0..10_000));
    assert_fails(records_of(read_parquet::<Reading>(&path), 1), &["out.parquet, row 1:", "missing field `id`"]);
}

#[test]
fn a_file_that_is_not_parquet_is_named() {
    let scratch = Scratch::new();
    let path = scratch.file("fake.parquet", "id,timestamp,temperature\n");
    assert_fails(records_of(read_parquet::<Reading>(path), 2), &["cannot read", "fake.parquet"]);
}

#[test]
fn a_struct_with_a_date_keeps_the_columns_that_its_first_record_leaves_empty() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        day: jiff::civil::Date,
        paid: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        rooms: Vec<u8>,
        kind: Kind,
        left: Option<jiff::civil::Date>,
    }
    let day = jiff::civil::date(2024, 2, 29);
    let bare = Visit { day, paid: None, note: None, rooms: Vec::new(), kind: Kind::Outdoor, left: None };
    let full =
        Visit { day, paid: Some(1.5), note: Some("a".into()), rooms: vec![7], kind: Kind::Indoor, left: Some(day) };
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    for records in [vec![bare, full], Vec::new()] {
        write_all(records.clone(), write_parquet(&path)).unwrap();
        assert_eq!(records_of(read_parquet::<Visit>(&path), 2).unwrap(), records);
    }
}

#[test]
fn a_struct_with_an_alias_can_be_written_with_or_without_a_record() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "date")]
        day: jiff::civil::Date,
        number: u8,
    }
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    for records in [vec![Aliased { day: jiff::civil::date(2024, 2, 29), number: 1 }], Vec::new()] {
        write_all(records.clone(), write_parquet(&path)).unwrap();
        assert_eq!(records_of(read_parquet::<Aliased>(&path), 2).unwrap(), records);
    }
}

#[test]
fn a_field_that_would_have_no_column_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Sale {
        net: f64,
        #[serde(skip_deserializing)]
        gross: f64,
    }
    let scratch = Scratch::new();
    let outcome = write_all(vec![Sale { net: 1.0, gross: 1.2 }], write_parquet(scratch.path("out.parquet")));
    assert_fails(outcome, &["the field `gross` has no column"]);
}

/// Checks that the records read back equal, and gives the file's leaf columns in Parquet's own notation.
#[track_caller]
fn columns_of<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + 'static>(
    records: Vec<T>,
) -> Vec<String> {
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    write_all(records.clone(), write_parquet(&path)).unwrap();
    assert_eq!(records_of(read_parquet::<T>(&path), 2).unwrap(), records);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).unwrap()).unwrap();
    let shown = footer.file_metadata().schema_descr().columns().iter().map(|column| {
        let mut line = Vec::new();
        print_schema(&mut line, column.self_type());
        String::from_utf8(line).unwrap().trim_end_matches([';', '\n']).to_owned()
    });
    shown.collect()
}

fn parsed<T: std::str::FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

#[test]
fn the_dates_and_times_of_jiff_and_chrono_are_parquets_own_types() {
    let expected = [
        "REQUIRED INT64 0 (TIMESTAMP(MICROS,true))",
        "REQUIRED INT64 1 (TIMESTAMP(MICROS,false))",
        "REQUIRED INT32 2 (DATE)",
        "REQUIRED INT64 3 (TIME(MICROS,false))",
    ];
    fn rows<A, B, C, D>() -> Vec<(A, B, C, D)>
    where
        (A, B, C, D): DeserializeOwned,
    {
        let rows = serde_json::json!([
            ["2024-05-01T09:15:00.000001Z", "9999-12-31T23:59:59.999999", "2024-02-29", "09:15:00.5"],
            ["-000001-01-01T00:00:00Z", "1969-12-31T23:59:59.5", "-000044-03-15", "00:00:00"],
        ]);
        serde_json::from_value(rows).unwrap()
    }
    assert_eq!(columns_of(rows::<Timestamp, jiff::civil::DateTime, Date, jiff::civil::Time>()), expected);
    use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
    assert_eq!(columns_of(rows::<DateTime<Utc>, NaiveDateTime, NaiveDate, NaiveTime>()), expected);
}

#[test]
fn a_time_with_its_own_zone_and_text_that_looks_like_a_date_stay_text() {
    let zoned: jiff::ZonedDateTime = parsed("2024-05-01T09:15:00+02:00[+02:00]");
    let offset: chrono::DateTime<chrono::FixedOffset> = parsed("2024-05-01T09:15:00+02:00");
    let columns = columns_of(vec![(zoned, offset, "2024-05-01".to_owned())]);
    assert!(columns.iter().all(|column| column.ends_with("(STRING)")), "{columns:?}");
}

#[test]
fn the_schema_does_not_depend_on_what_the_first_record_leaves_empty() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Stay {
        #[serde(alias = "address", alias = "ip")]
        from: IpAddr,
        #[serde(alias = "arrival", alias = "until")]
        day: Date,
        #[serde(alias = "via", skip_serializing_if = "Option::is_none")]
        proxy: Option<IpAddr>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Inner {
        day: Date,
        mark: char,
    }
    type Row = (Date, Option<Inner>, Vec<(Timestamp, Option<u8>)>, BTreeMap<Date, Kind>, Stay);
    let (day, from) = (date(2024, 2, 29), parsed("192.0.2.1"));
    let bare: Row = (day, None, Vec::new(), BTreeMap::new(), Stay { from, day, proxy: None });
    let (inner, stay) = (Inner { day, mark: 'é' }, Stay { from, day, proxy: Some(from) });
    let full: Row = (day, Some(inner), vec![(Timestamp::UNIX_EPOCH, Some(1))], [(day, Kind::Indoor)].into(), stay);
    let expected = [
        "REQUIRED INT32 0 (DATE)",
        "REQUIRED INT32 day (DATE)",
        "REQUIRED INT32 mark (INTEGER(32,false))",
        "REQUIRED INT64 0 (TIMESTAMP(MICROS,true))",
        "OPTIONAL INT32 1 (INTEGER(8,false))",
        "REQUIRED INT32 key (DATE)",
        "REQUIRED BYTE_ARRAY value (STRING)",
        "REQUIRED BYTE_ARRAY from (STRING)",
        "REQUIRED INT32 day (DATE)",
        "OPTIONAL BYTE_ARRAY proxy (STRING)",
    ];
    assert_eq!(columns_of(vec![bare, full]), expected);
}

#[test]
fn a_type_that_takes_any_value_gets_its_column_from_the_first_record_or_is_refused() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Open {
        extra: Option<serde_json::Value>,
        day: Date,
    }
    #[derive(Serialize, Deserialize)]
    struct Tree {
        children: Vec<Tree>,
    }
    let open = |extra| Open { extra, day: date(2024, 5, 1) };
    let columns = columns_of(vec![open(Some("a".into())), open(None)]);
    assert_eq!(columns, ["OPTIONAL BYTE_ARRAY extra (STRING)", "REQUIRED INT32 day (DATE)"]);
    let scratch = Scratch::new();
    let out = || write_parquet(scratch.path("out.parquet"));
    assert_fails(write_all(vec![open(None)], out()), &["no Parquet schema", "`extra`"]);
    assert_fails(write_all(vec![Tree { children: Vec::new() }], out()), &["no Parquet schema", "`children.element`"]);
    assert_fails(write_all(vec![1], out()), &["no Parquet schema", "a tuple, or a struct"]);
}

#[test]
fn a_time_is_never_rounded() {
    let (fine, far): (Timestamp, Timestamp) =
        (parsed("2024-05-01T09:15:00.123456789Z"), parsed("9999-01-01T00:00:00Z"));
    let coarse = Timestamp::UNIX_EPOCH;
    assert_eq!(columns_of(vec![(coarse,), (fine,)]), ["REQUIRED INT64 0 (TIMESTAMP(NANOS,true))"]);
    assert_eq!(columns_of(vec![(far,), (fine,)]), ["REQUIRED BYTE_ARRAY 0 (STRING)"]);

    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    let then = |first, last| [vec![(first,); 5_000], vec![(last,)]].concat();
    assert_fails(write_all(then(coarse, fine), write_parquet(&path)), &["column `0`", ".123456789Z", ".nanoseconds()"]);
    assert_fails(write_all(then(fine, far), write_parquet(&path)), &["`9999-01-01T00:00:00Z` does not fit"]);
    write_all(then(coarse, fine), write_parquet(&path).nanoseconds()).unwrap();
    assert!(records_of(read_parquet::<(Timestamp,)>(&path), 2).unwrap() == then(coarse, fine));
}

#[test]
fn a_field_without_a_column_is_refused_in_whichever_record_it_first_shows() {
    #[derive(Serialize, Deserialize)]
    struct Tax {
        rate: f64,
        #[serde(skip_deserializing)]
        due: f64,
    }
    let scratch = Scratch::new();
    let records = vec![(1, None), (2, Some(Tax { rate: 0.2, due: 1.0 }))];
    let outcome = write_all(records, write_parquet(scratch.path("out.parquet")));
    assert_fails(outcome, &["record 2", "the field `due` has no column"]);
}

#[test]
fn names_match_as_in_csv_and_a_list_must_fit_an_array() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Loud<T> {
        readings: T,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Stamp {
        time_stamp: Option<i64>,
    }
    let scratch = Scratch::new();
    let path = scratch.path("out.parquet");
    write_all(vec![stations().remove(2)], write_parquet(&path)).unwrap();
    let got = records_of(read_parquet::<Loud<[Stamp; 2]>>(&path), 1).unwrap();
    assert_eq!(got[0].readings[1], Stamp { time_stamp: Some(2) });
    let outcome = records_of(read_parquet::<Loud<[Stamp; 1]>>(&path), 1);
    assert_fails(outcome, &["row 1: column `READINGS`: the list has 2 items, but the field takes 1"]);
}
