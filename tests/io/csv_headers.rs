//! CSV files with rows above their header, or with more than one header.

use std::collections::BTreeMap;

use dataflow::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize)]
struct User {
    id: u32,
    name: String,
    email: Option<String>,
}

/// Any row fits it.
#[derive(Debug, PartialEq, Deserialize)]
struct Place {
    city: String,
    country: String,
}

fn read<T: DeserializeOwned + Send + 'static>(text: &str) -> dataflow::Result<Vec<T>> {
    records_of(read_csv::<T>(Scratch::new().file("in.csv", text)), 2)
}

fn ids(text: &str) -> Vec<u32> {
    read::<User>(text).unwrap().iter().map(|user| user.id).collect()
}

fn users(count: u32) -> String {
    (1..=count).map(|id| format!("{id},user {id}\n")).collect()
}

#[test]
fn rows_above_the_header_that_could_be_records_are_refused() {
    let below = "id,name,email\n9,Zoe,zoe@example.org\n";
    for (above, header, record) in [
        (format!("id,name\n{}", users(50)), 52, 2),
        ("Name;ID\nAda;1\n".to_owned(), 3, 2),
        ("name,email\nAda,ada@example.org\n".to_owned(), 3, 2),
        (users(3), 4, 1),
        ("Users\n1,Ada,ada@example.org\n\n".to_owned(), 4, 2),
        ("1,,\n".to_owned(), 2, 1),
    ] {
        let scratch = Scratch::new();
        let path = scratch.file("in.csv", above + below);
        let told = format!("line {header}: this is a header, but line {record} above it could be a record");
        for block_size in [1, 4096] {
            let outcome = records_of(read_csv::<User>(&path).keep_bad().block_size(block_size), 2);
            assert_fails(outcome, &[&told, &format!(".skip_lines({})", header - 1)]);
        }
        assert_eq!(records_of(read_csv::<User>(&path).skip_lines(header - 1), 2).unwrap().len(), 1);
    }
    assert_fails(read::<Place>("Bern,CH\ncity,country\nUlm,DE\n"), &["line 2:", "line 1 above it"]);
}

#[test]
fn titles_are_skipped_even_if_every_field_is_text() {
    assert_eq!(ids("Users,,\nExported,2024-05-01,by Ada\nRows,1\n\nid,name,email\n9,Zoe,\n"), [9]);
    for title in ["Places,", "Places", "Exported,2024-05-01,by Ada", "City"] {
        assert_eq!(read::<Place>(&format!("{title}\ncity,country\nUlm,DE\n")).unwrap().len(), 1, "{title}");
    }
}

#[test]
fn the_same_header_again_is_skipped() {
    for again in ["id,name", "\u{feff}id,name", "\u{feff}\"id\",\"name\"", " ID , Name "] {
        assert_eq!(ids(&format!("id,name\n1,Ada\n{again}\n2,Bob\n")), [1, 2], "{again}");
    }
    let years = read::<BTreeMap<String, u16>>("id,2023,2024\n1,2023,2024\nid,2023,2024\n2,0,0\n").unwrap();
    assert_eq!(years.iter().map(|row| row["id"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn the_same_header_again_is_a_bad_record_if_it_could_be_a_good_one() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", "city,country\nUlm,DE\nCity,Country\nBern,CH\n");
    assert_fails(records_of(read_csv::<Place>(&path), 2), &["line 3: the row repeats the header"]);
    let kept = records_of(read_csv::<Place>(&path).keep_bad(), 2).unwrap();
    assert_eq!(kept.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(records_of(read_csv::<Place>(&path).no_header().skip_lines(1), 2).unwrap().len(), 3);
    assert_fails(read::<BTreeMap<String, String>>("word\nWord\nword\n"), &["line 3: the row repeats the header"]);
    assert_fails(read::<BTreeMap<String, String>>("ГОРОД,страна\na,b\nгород,СТРАНА\n"), &["line 3: the row repeats"]);
}

#[test]
fn a_header_with_other_columns_fails_the_job_even_if_bad_rows_are_kept() {
    let scratch = Scratch::new();
    for second in ["id,name,email", "name,id", "id,email"] {
        let path = scratch.file("in.csv", format!("id,name\n{}{second}\n7,8\n", users(200)));
        assert_fails(records_of(read_csv::<User>(path).keep_bad(), 2), &["line 202: this is a second header"]);
    }
    let path = scratch.file("in.csv", "city,country\nUlm,DE\ncountry,city\nCH,Bern\n");
    assert_fails(records_of(read_csv::<Place>(path).keep_bad(), 2), &["line 3: this is a second header", "line 1"]);
}

#[test]
fn a_record_may_hold_a_name_or_the_numbers_of_the_header() {
    assert_eq!(read::<Place>("city,country\ncity,DE\ncountry,country\n").unwrap().len(), 2);
    assert_eq!(read::<BTreeMap<String, u8>>("0,1,2\n0,1,2\n2,1,0\n").unwrap().len(), 2);
}

#[test]
fn a_title_is_not_taken_for_the_header_of_a_map() {
    let read = read::<BTreeMap<String, String>>;
    assert_fails(
        read("Places,,\ncity,country,size\n"),
        &["line 2: column 2: it has a value, but no name", ".skip_lines"],
    );
    assert_fails(read("Places\ncity,country,size\n"), &["line 2:", "if line 1 is a title"]);
}

#[test]
fn a_skipped_field_does_not_shift_the_others() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Row {
        #[serde(skip)]
        cached: u8,
        first: u8,
        second: u8,
    }
    assert_eq!(read::<Row>("second,cached,first\n2,9,1\n").unwrap(), [Row { cached: 0, first: 1, second: 2 }]);
}
