//! Rows with thousands of columns, and cells of a megabyte.

use std::collections::HashMap;

use dataflow::prelude::*;

use crate::support::*;

#[test]
fn thousands_of_columns_keep_their_values_in_any_order_and_may_be_blank() {
    let scratch = Scratch::new();
    let row = |row: u32| (0..5_000).map(|column| (format!("c{column}"), Some(row + column))).collect();
    let rows: Vec<HashMap<String, Option<u32>>> = (0..3).map(row).collect();
    let path = scratch.path("out.csv");
    write_all(rows.clone(), write_csv(&path)).unwrap();
    assert!(records_of(read_csv::<HashMap<String, Option<u32>>>(&path), 2).unwrap() == rows);

    let blanks = read_csv::<Vec<Option<u32>>>(scratch.file("in.csv", format!("{}1\n", " ,".repeat(5_000))));
    assert!(records_of(blanks.delimiter(b','), 2).unwrap() == [[vec![None; 5_000], vec![Some(1)]].concat()]);
}

#[test]
fn a_row_over_the_limit_of_fields_is_a_bad_record() {
    let scratch = Scratch::new();
    let path = scratch.file("in.csv", format!("id,timestamp,temperature\na{}\nb,1,2\n", ",".repeat(1 << 20)));
    let rows = records_of(read_csv::<Reading>(path).keep_bad(), 2).unwrap();
    let [Err(bad), Ok(good)] = &rows[..] else { panic!("{} rows", rows.len()) };
    assert_eq!(bad.cause, "the row has 1048577 fields, which is over the limit of 1048576");
    assert_eq!(*good, reading("b", 1, 2.0));
}

#[test]
fn cells_of_a_megabyte_read_back_equal() {
    let scratch = Scratch::new();
    let cell = |row: usize| if row.is_multiple_of(2) { row.to_string().repeat(1 << 20) } else { String::new() };
    let rows: Vec<(usize, String)> = (0..10).map(|row| (row, cell(row))).collect();
    let path = scratch.path("out");
    write_all(rows.clone(), write_csv(&path)).unwrap();
    assert!(records_of(read_csv::<(usize, String)>(&path), 2).unwrap() == rows);
    #[cfg(feature = "parquet")]
    {
        write_all(rows.clone(), write_parquet(&path)).unwrap();
        assert!(records_of(read_parquet::<(usize, String)>(&path), 2).unwrap() == rows);
    }
}
