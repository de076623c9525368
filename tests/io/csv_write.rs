//! What `write_csv` writes.

use std::collections::BTreeMap;
use std::fs;

use dataflow::prelude::*;
use serde::Serialize;

use crate::support::*;

fn written<T: Serialize + Send + 'static>(records: Vec<T>) -> dataflow::Result<String> {
    let scratch = Scratch::new();
    write_all(records, write_csv(scratch.path("out.csv")))?;
    Ok(fs::read_to_string(scratch.path("out.csv"))?)
}

#[test]
fn a_struct_has_a_header_and_a_tuple_has_none() {
    let rows = vec![reading("a,\"b\"", -1, -0.5), reading("c", 2, 30.0)];
    assert_eq!(written(rows).unwrap(), "id,timestamp,temperature\n\"a,\"\"b\"\"\",-1,-0.5\nc,2,30.0\n");
    assert_eq!(written(vec![("key", reading("a", 1, 2.5), (true, 'x'))]).unwrap(), "key,a,1,2.5,true,x\n");
}

#[test]
fn text_that_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers() {
    let rows = vec![("=1+2", -1), ("+49 30", -2), ("-3", -3), ("@SUM(A1)", 4), ("\t=1", 5), ("'=1", 6), ("it's", 7)];
    let text = written(rows.clone()).unwrap();
    assert_eq!(text, "'=1+2,-1\n'+49 30,-2\n-3,-3\n'@SUM(A1),4\n\"'\t=1\",5\n''=1,6\nit's,7\n");

    let scratch = Scratch::new();
    let path = scratch.file("out.csv", text);
    assert!(records_of(read_csv::<(String, i32)>(&path), 2).unwrap().iter().map(|(text, n)| (&**text, *n)).eq(rows));
    assert_eq!(records_of(read_csv::<(String, i32)>(&path).verbatim(), 2).unwrap()[0].0, "'=1+2");
    write_all(vec![("=1+2", 1)], write_csv(&path).verbatim()).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "=1+2,1\n");
}

#[test]
fn text_that_is_a_plain_number_is_written_as_it_is() {
    for number in ["-12.50", "+7", "-.5", "-1e-9", "-1.5E+3"] {
        assert_eq!(written(vec![number]).unwrap(), format!("{number}\n"));
    }
    assert_eq!(written(vec!["-12,50"]).unwrap(), "\"-12,50\"\n");
    for formula in ["-1+2", "-1-1", "-e1", "-1e", "-inf", "-", "-.", "--1", "=1", "+1e1+A1", "'-3"] {
        assert_eq!(written(vec![formula]).unwrap(), format!("'{formula}\n"));
    }
    let scratch = Scratch::new();
    assert_eq!(
        records_of(read_csv::<String>(scratch.file("in.csv", "-3\n'-3\n''-3\n")), 1).unwrap(),
        ["-3", "-3", "'-3"]
    );
}

#[test]
fn a_record_of_empty_fields_is_not_an_empty_row() {
    let scratch = Scratch::new();
    let rows = vec![(String::new(), None::<u8>), (" ".to_owned(), None)];
    write_all(rows.clone(), write_csv(scratch.path("out.csv"))).unwrap();
    assert_eq!(records_of(read_csv::<(String, Option<u8>)>(scratch.path("out.csv")), 2).unwrap(), rows);
    assert_eq!(written(vec![""]).unwrap(), "\"\"\n");
}

#[test]
fn values_stay_under_their_columns_when_a_record_lacks_some() {
    #[derive(Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
        second: u8,
    }
    let rows = vec![Sparse { first: None, second: 2 }, Sparse { first: Some(3), second: 4 }];
    assert_eq!(written(rows).unwrap(), "first,second\n,2\n3,4\n");

    let maps = vec![BTreeMap::from([("=a", 1), ("b", 2)]), BTreeMap::from([("b", 4)]), BTreeMap::new()];
    assert_eq!(written(maps).unwrap(), "'=a,b\n1,2\n,4\n\"\",\n");
    let widening = vec![BTreeMap::from([("a", 1)]), BTreeMap::from([("b", 2)])];
    assert_fails(written(widening), &["record 2", "a field `b`, which the first record did not have"]);
}

#[test]
fn a_field_that_does_not_fit_a_cell_is_named() {
    #[derive(Serialize)]
    struct Nested {
        tags: Vec<u8>,
    }
    assert_fails(written(vec![Nested { tags: vec![1, 2] }]), &["record 1", "`tags`", "write_jsonl"]);
}
