//! JSON Lines.

use std::collections::BTreeMap;

use dataflow::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Count {
    n: u32,
}

#[test]
fn a_bad_record_spoils_no_other_and_keeps_its_bytes_place_and_cause() {
    let scratch = Scratch::new();
    let path = scratch.file("in.jsonl", b"{\"n\":1}\n{\"n\":2x\r\n\xFF\n \n{\"n\":3}");
    for block_size in 1..30 {
        let got = records_of(read_jsonl::<Count>(&path).keep_bad().block_size(block_size), 2).unwrap();
        let [Ok(Count { n: 1 }), Err(broken), Err(binary), Ok(Count { n: 3 })] = &got[..] else { panic!("{got:?}") };
        assert_eq!((&broken.raw[..], &binary.raw[..]), (&b"{\"n\":2x"[..], &b"\xFF"[..]));
        assert!(broken.place.ends_with("in.jsonl, line 2") && binary.place.ends_with("in.jsonl, line 3"), "{got:?}");
        assert!(broken.cause.starts_with("column 7: expected") && binary.cause.contains("UTF-8"), "{got:?}");
    }
}

#[test]
fn a_bad_record_fails_the_job_with_its_file_line_and_cause() {
    let scratch = Scratch::new();
    let read = |text: &str| records_of(read_jsonl::<Count>(scratch.file("in.jsonl", text)), 3);
    assert_fails(read(&("{\"n\":1}\n".repeat(40_000) + "{}")), &["in.jsonl, line 40001:", "missing field `n`"]);
    assert_fails(read("[{\"n\": 1}, {\"n\": 2}]"), &["line 1:", "JSON, not JSON Lines"]);
}

#[test]
fn what_is_written_reads_back_equal() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let records: Vec<_> =
        (0..5_000).map(|n| reading("a\r\n\"b\"", n, random.f64() * 10_f64.powi(random.i32(-99..99)))).collect();
    for name in ["out.jsonl", "out.jsonl.gz", "out.jsonl.zst"] {
        write_all(records.clone(), write_jsonl(scratch.path(name))).unwrap();
        assert_eq!(records_of(read_jsonl::<Reading>(scratch.path(name)), 3).unwrap(), records);
    }
}

#[test]
fn a_number_that_json_lacks_is_refused_wherever_it_is_in_the_record() {
    #[derive(serde::Serialize)]
    enum Event {
        Samples { by_name: BTreeMap<&'static str, Vec<Option<f32>>> },
    }
    let scratch = Scratch::new();
    let path = scratch.path("out.jsonl");
    for (number, shown) in [(f64::INFINITY, "`inf`"), (f64::NEG_INFINITY, "`-inf`"), (f64::NAN, "`NaN`")] {
        let outcome = write_all(vec![reading("a", 1, 0.5), reading("b", 2, number)], write_jsonl(&path));
        assert_fails(outcome, &[r#"after `{"id":"b","timestamp":2,"temperature":`: JSON has no number"#, shown]);
        let event = Event::Samples { by_name: BTreeMap::from([("a", vec![None, Some(number as f32)])]) };
        assert_fails(write_all(vec![event], write_jsonl(&path)), &[shown, "`Option`"]);
    }
    write_all(vec![(None::<f64>, (), f64::MAX)], write_jsonl(&path)).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "[null,null,1.7976931348623157e+308]\n");
}
