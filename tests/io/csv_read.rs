//! CSV files as people save them.

use std::collections::BTreeMap;

use dataflow::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::*;

fn read<T: DeserializeOwned + Send + 'static>(contents: impl AsRef<[u8]>) -> dataflow::Result<Vec<T>> {
    let scratch = Scratch::new();
    records_of(read_csv::<T>(scratch.file("in.csv", contents)), 2)
}

fn temperatures(values: &[&str]) -> String {
    values.iter().fold("id;timestamp;temperature\n".to_owned(), |text, value| format!("{text}a;1;{value}\n"))
}

#[test]
fn an_ordinary_file_reads_as_a_clean_one() {
    let scratch = Scratch::new();
    for text in [
        "id,timestamp,temperature\na b,1,35.8\nc,2,-7\n",
        "\u{feff}id,timestamp,temperature\r\na b,1,35.8\r\nc,2,-7",
        "id,timestamp,temperature\ra b,1,35.8\rc,2,-7\r",
        "id;timestamp;temperature\na b;1;35,8\nc;2;-7,0\n",
        "id\ttimestamp\ttemperature\na b\t1\t35.8\nc\t2\t-7\n",
        "id|timestamp|temperature\na b|1| 35.8 \nc|2.0|−7\n",
        " ID ,Time Stamp,TEMPERATURE \na b,1,3.58e1\nc,2,-7\n",
        "id, timestamp, temperature\n\"a b\", 1, 35.8\nc, \"2\", -7\n",
        "temperature,\"site,\nname\",timestamp,id,\n35.8,x,1,a b,\n-7,y,2,c,\n",
        "\n,,\nid,timestamp,temperature\n\na b,1,35.8\n,,\n  \nc,2,-7\n,,\n\n",
        "Temperature\n\"Export of 5 May\nid;7\n\nid;timestamp;temperature\na b;1;35,8\nc;2;-7\n",
        "sep=;\n\"id\";\"timestamp\";\"temperature\"\n\"a b\";\"1\";\"35.8\"\n\"c\";\"2\";\"-7\"\n",
    ] {
        for block_size in [1, 7, 4096] {
            let got = records_of(read_csv::<Reading>(scratch.file("in.csv", text)).block_size(block_size), 2);
            assert_eq!(got.unwrap(), [reading("a b", 1, 35.8), reading("c", 2, -7.0)], "{text:?}");
        }
    }
}

#[test]
fn serdes_attributes_hold() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Level {
        Low,
        High,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Alarm {
        #[serde(alias = "station")]
        name: String,
        #[serde(rename = "Is On?")]
        on: bool,
        level: Level,
        limit: Option<u8>,
        #[serde(default)]
        absent: u8,
    }
    let alarm = |name: &str, on, level, limit| Alarm { name: name.to_owned(), on, level, limit, absent: 0 };
    let got = read::<Alarm>("Name\nexported today\nStation,is on?,Level,limit\na,TRUE,high,\nb,false,Low,3\n");
    assert_eq!(got.unwrap(), [alarm("a", true, Level::High, None), alarm("b", false, Level::Low, Some(3))]);
}

#[test]
fn a_map_takes_the_first_row_for_its_names_and_a_tuple_has_none() {
    let expected = BTreeMap::from([("a".to_owned(), 1), ("b c".to_owned(), 2)]);
    assert_eq!(read::<BTreeMap<String, u8>>("\na;b c\n1;2\n").unwrap(), [expected]);
    assert_eq!(read::<(String, u8, f32)>("a;1;2,5\n").unwrap(), [("a".to_owned(), 1, 2.5)]);
    assert_fails(
        read::<(String, u8)>("name,age\na,1\n"),
        &["line 1: column 2: `age` is not a whole number", ".skip_lines(1)"],
    );
    assert_fails(read::<(String, f32)>("a;2,5\n"), &["line 1:", "could be `,` or `;`", ".delimiter("]);
    assert_fails(read::<(String, f32)>("a,1.5\nb,2,5\n"), &["line 2: the row has 3 fields, but the record takes 2"]);
}

#[test]
fn options_say_what_cannot_be_found() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", "one\r\ntwo\r\n a :1:2.5\r\n");
    for block_size in 1..12 {
        let source = read_csv::<Reading>(&path).no_header().delimiter(b':').skip_lines(2).trim().block_size(block_size);
        assert_eq!(records_of(source, 2).unwrap(), [reading("a", 1, 2.5)]);
    }
    assert_eq!(records_of(read_csv::<Reading>(&path).skip_lines(9), 2).unwrap(), []);
    assert_fails(records_of(read_csv::<Reading>(&path).delimiter(b'"'), 2), &["cannot be the delimiter"]);
}

#[test]
fn numbers_with_one_reading_get_it() {
    let written =
        ["0,125", "1234,567", "1.234,5", "1,234.5", "1\u{a0}234,5", "1.234.567", "1,234,567", "1,5E3", "1'234.5"];
    let got: Vec<f64> = read::<Reading>(temperatures(&written)).unwrap().iter().map(|row| row.temperature).collect();
    assert_eq!(got, [0.125, 1234.567, 1234.5, 1234.5, 1234.5, 1234567.0, 1234567.0, 1500.0, 1234.5]);
    for broken in ["1,2,3", "12.34,5", "1 2", "(5)", "5-", "1,5 kg"] {
        assert_fails(read::<Reading>(temperatures(&[broken])), &["line 2: column `temperature`", "is not a number"]);
    }
}

#[test]
fn a_number_with_two_readings_is_refused_until_an_option_says_which() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", temperatures(&["1,234", "1.234"]));
    let values = |source| records_of::<Reading>(source, 2).map(|rows| [rows[0].temperature, rows[1].temperature]);
    assert_fails(values(read_csv(&path)), &["in.csv, line 2: column `temperature`: `1,234` could be 1.234 or 1234"]);
    assert_eq!(values(read_csv(&path).decimal_comma()).unwrap(), [1.234, 1234.0]);
    assert_eq!(values(read_csv(&path).decimal_point()).unwrap(), [1234.0, 1.234]);

    assert_eq!(read::<Reading>(temperatures(&["1.234"])).unwrap()[0].temperature, 1.234);
    for mixed in [["1.234", "12,5"], ["12,5", "1.234"]] {
        assert_fails(read::<Reading>(temperatures(&mixed)), &["column `temperature`", "both decimal commas and"]);
    }
    assert_fails(read::<Reading>("id,timestamp,temperature\na,1,\"12,5\"\n"), &["line 2", "`.decimal_comma()`"]);
    assert_fails(read::<Reading>("id;timestamp;temperature\na;1.000;1\n"), &["`1.000` is not a whole number"]);
}

#[test]
fn a_bad_row_fails_the_job_with_its_file_line_column_and_cause() {
    let before = format!("Title\r\nid,timestamp,temperature\r\n{}", "\"two\r\nlines\",1,1.5\r\n".repeat(10_000));
    for (row, cause) in [
        (&b"a,1,warm"[..], "column `temperature`: `warm` is not a number"),
        (b"a,,1", "column `timestamp`: it is empty"),
        (b"a,99999999999999999999,1", "column `timestamp`: `99999999999999999999` does not fit `i64`"),
        (b"a,1,35,8", "the row has 4 fields, but the header has 3"),
        (b"Total", "the row has 1 field, but"),
        (b"caf\xE9,1,1", "invalid UTF-8 (byte 0xE9)"),
        (b"\"a,1,1", "a quote opens in this row and is never closed"),
    ] {
        let scratch = Scratch::new();
        let path = scratch.file("in.csv", [before.as_bytes(), row, b"\r\nz,2,2\r\n"].concat());
        let outcome = run(dataflow! { read_csv::<Reading>(path) -> discard(); }, 2);
        assert_fails(outcome, &["read_csv", &format!("in.csv, line 20003: {cause}")]);
    }
}

#[test]
fn a_header_that_does_not_fit_fails_the_job_even_if_bad_rows_are_kept() {
    let scratch = Scratch::new();
    let read = |text: &[u8]| records_of(read_csv::<Reading>(scratch.file("in.csv", text)).keep_bad(), 2);
    assert_fails(
        read(b"\nid,timestamp,temp\na,1,2\n"),
        &["line 2: there is no column `temperature`", "`id`, `timestamp`, `temp`"],
    );
    assert_fails(read(b"a,1,2\n"), &["in.csv:", "`id`, `timestamp`, `temperature`", "`a,1,2`", ".no_header()"]);
    assert_fails(read(b"ID,Id,timestamp,temperature\n"), &["line 1: columns 1 and 2 both name the field `id`"]);
    assert_fails(read(b"\xFF\xFEi\0d\0\n\0"), &["`.encoding("]);
}

#[test]
fn bad_rows_can_be_sent_down_a_branch_of_their_own() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", b"id,timestamp,temperature\na,1,1\n\"b\nb\",x,2\r\n\xFF,3,3\nd,4,4");
    let job = dataflow! {
        let rows = read_csv::<Reading>(path).keep_bad() -> split { Ok(row) => good(row), Err(bad) => bad(bad) };
        let good = rows.good -> collect();
        let bad = rows.bad -> collect();
    };
    let kept = run(job, 2).unwrap();
    assert_eq!(kept.good, [reading("a", 1, 1.0), reading("d", 4, 4.0)]);
    let bad: Vec<_> = kept.bad.iter().map(|bad| (&bad.raw[..], bad.place.rsplit(", ").next().unwrap())).collect();
    assert_eq!(bad, [(&b"\"b\nb\",x,2"[..], "line 3"), (b"\xFF,3,3", "line 5")]);
    assert_eq!(kept.bad[0].cause, "column `timestamp`: `x` is not a whole number");
}

#[test]
fn a_quote_that_is_never_closed_stops_at_the_limit() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", format!("id,timestamp,temperature\n\"{}", "a,1,1\n".repeat(1_000)));
    let outcome = records_of(read_csv::<Reading>(path).max_record_size(500), 2);
    assert_fails(outcome, &["line 2:", "500 bytes", "a quote in it is not closed"]);
}

#[test]
fn a_blank_cell_is_no_number_but_is_text() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Person {
        age: Option<u8>,
        name: Option<String>,
        height: Option<f64>,
        id: u8,
    }
    let got = read::<Person>("age,name,height,id\n  , ,\"\u{a0}\",7\n").unwrap();
    assert_eq!(got, [Person { age: None, name: Some(" ".to_owned()), height: None, id: 7 }]);
    assert_fails(read::<Person>("age,name,height,id\n ,Ada,1.7, \n"), &["line 2", "column `id`", "it is empty"]);
}

#[test]
fn a_stated_decimal_mark_holds_in_a_flattened_struct() {
    #[derive(Deserialize)]
    struct Sale {
        #[serde(flatten)]
        amounts: BTreeMap<String, f64>,
    }
    let scratch = Scratch::new();
    let sales = read_csv::<Sale>(scratch.file("in.csv", "gross;net\n1.234;12,5\n")).decimal_comma();
    let amounts = records_of(sales, 1).unwrap().remove(0).amounts;
    assert_eq!((amounts["gross"], amounts["net"]), (1234.0, 12.5));
}

#[test]
fn a_map_refuses_a_header_that_would_lose_a_column() {
    assert_fails(read::<BTreeMap<String, u8>>("a,b,a\n1,2,3\n"), &["line 1", "columns 1 and 3", "`a`"]);
    assert_eq!(read::<BTreeMap<String, String>>("a,,\n1,,\n").unwrap()[0]["a"], "1");
}

#[test]
fn a_bad_value_does_not_pass_for_a_decimal_comma() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", temperatures(&["1.234", "01.05.2024", "12.34,5", "2.345"]));
    let rows = records_of(read_csv::<Reading>(path).keep_bad(), 1).unwrap();
    let got: Vec<_> = rows.into_iter().map(|row| row.ok().map(|row| row.temperature)).collect();
    assert_eq!(got, [Some(1.234), None, None, Some(2.345)]);
}

#[test]
fn a_name_is_not_a_number_in_a_flattened_struct() {
    #[derive(Deserialize)]
    struct Row {
        #[serde(flatten)]
        reading: Reading,
    }
    let rows = read::<Row>("id,timestamp,temperature\nNan,1,inf\nInfinity,2,1e3\n").unwrap();
    let got: Vec<_> = rows.into_iter().map(|row| row.reading).collect();
    assert_eq!(got, [reading("Nan", 1, f64::INFINITY), reading("Infinity", 2, 1000.0)]);
}

#[test]
fn a_date_that_cannot_be_read_is_quoted() {
    let scratch = Scratch::new();
    let source = read_csv::<(u8, chrono::DateTime<chrono::Utc>)>(scratch.file("in.csv", "1,2020-01-01 12:00:00\n"));
    let error = dataflow! { source -> discard(); }.run().unwrap_err().to_string();
    assert!(error.contains("line 1") && error.contains("cannot read `2020-01-01 12:00:00`: "), "{error}");
}
