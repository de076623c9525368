//! Debezium's envelope, against messages that Debezium wrote. `schemas/README.md` says how.

use dataflow::Change::{Delete, Insert, Snapshot, Truncate, Update};
use dataflow::Debezium;
use dataflow::prelude::*;
use serde::Deserialize;

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Account {
    id: i64,
    balance: i64,
}

fn account(id: i64, balance: i64) -> Account {
    Account { id, balance }
}

#[test]
fn each_message_is_its_change_with_or_without_its_schema() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/io/schemas/debezium.jsonl");
    let messages = records_of(read_jsonl::<Debezium<Account>>(path).keep_bad(), 1).unwrap();
    let expected = [
        Some(Snapshot(account(1, 10))),
        Some(Insert(account(2, 20))),
        Some(Update { before: account(1, 10), after: account(1, 11) }),
        Some(Delete(account(2, 20))),
        None,
        Some(Truncate),
        Some(Insert(account(3, 30))),
    ];
    assert_eq!(messages.len(), 16);
    for run in messages.chunks(8) {
        assert_eq!(Vec::from_iter(run[..7].iter().map(|message| message.clone().unwrap().change)), expected);
        assert!(run[7].as_ref().unwrap_err().cause.contains("REPLICA IDENTITY FULL"));
    }
}

#[test]
fn a_row_without_an_envelope_is_a_bad_record() {
    let read = |text| serde_json::from_str::<Debezium<Account>>(text).map_err(|error| error.to_string());
    assert!(read(r#"{"id": 1, "balance": 10}"#).unwrap_err().contains("missing field `op`"));
    assert!(read(r#"{"op": "x"}"#).unwrap_err().contains("unknown variant `x`"));
    assert_eq!(read(r#"{"schema": null, "payload": null}"#).unwrap().change, None);
}
