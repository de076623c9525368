//! Each type, written by the sink and compared in SQL, and written in SQL and read by the source.

use dataflow::prelude::*;
use dataflow::{Change, postgres};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::changes::Follower;
use crate::server::{assert_fails, database};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Mood {
    Calm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Values {
    #[serde(alias = "yes")]
    flag: bool,
    small: i16,
    huge: u128,
    single: f32,
    double: f64,
    exact: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    absent: Option<String>,
    bytes: Vec<u8>,
    mood: Mood,
    millis: i64,
    zoned: String,
    naive: String,
    day: String,
    id: String,
    document: serde_json::Value,
    words: Vec<Option<String>>,
    grid: Vec<Vec<i32>>,
    times: Vec<i64>,
    blobs: Vec<Vec<u8>>,
    documents: Vec<serde_json::Value>,
    none: Vec<i32>,
}

const TABLE: &str = r#"
    CREATE TYPE mood AS ENUM ('Calm'); CREATE DOMAIN moment AS timestamptz;
    CREATE TABLE kinds (flag bool, small int2, huge numeric, single real, double float8, exact numeric, text text,
        absent text, bytes bytea, mood mood, millis moment, zoned timestamptz, naive timestamp, day date, id uuid,
        document jsonb, words text[], grid int[][], times moment[], blobs bytea[], documents jsonb[], "none" int[]);
    ALTER TABLE kinds REPLICA IDENTITY FULL"#;

const INSERT: &str = r#"
    INSERT INTO kinds VALUES (true, -32768, 18446744073709551616, 0.1, '-Infinity', 12.50, E'tab\t\\N é\r\n', NULL,
        '\x005cff', 'Calm', '1969-12-31 23:59:59.999+00', '2024-05-01 11:30:00.25+02', '2024-05-01 09:00', '2024-05-01',
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, "\"\\"]}', ARRAY['NULL', NULL, '', 'a,"b"\{'],
        '{{1,2},{3,4}}', ARRAY['1970-01-01 00:00:01+00'::moment], ARRAY['\x01'::bytea], ARRAY['[1]'::jsonb], '{}')"#;

fn values() -> Values {
    Values {
        flag: true,
        small: i16::MIN,
        huge: 1 << 64,
        single: 0.1,
        double: f64::NEG_INFINITY,
        exact: "12.50".into(),
        text: "tab\t\\N é\r\n".into(),
        absent: None,
        bytes: vec![0, b'\\', 255],
        mood: Mood::Calm,
        millis: -1,
        zoned: "2024-05-01T09:30:00.25Z".into(),
        naive: "2024-05-01T09:00:00".into(),
        day: "2024-05-01".into(),
        id: "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11".into(),
        document: json!({"a": [1, "\"\\"]}),
        words: vec![Some("NULL".into()), None, Some(String::new()), Some("a,\"b\"\\{".into())],
        grid: vec![vec![1, 2], vec![3, 4]],
        times: vec![1000],
        blobs: vec![vec![1]],
        documents: vec![json!([1])],
        none: vec![],
    }
}

#[test]
fn the_sink_writes_what_sql_would() {
    let database = database(&format!("{TABLE}; {INSERT}"));
    let sink = postgres::sink(database.url(), "kinds");
    dataflow! { elements([values()]) -> sink; }.run().unwrap();
    let rows = database.run("TABLE kinds");
    assert_eq!(rows[1], rows[0]);
}

#[test]
fn the_source_reads_what_sql_wrote_in_its_snapshot_and_in_the_log() {
    let database = database(&format!("{TABLE}; {INSERT}"));
    let follower = Follower::start(postgres::changes::<Values>(database.url(), "kinds"), None);
    assert_eq!(follower.take(1), [Change::Snapshot(values())]);
    database.run(INSERT);
    assert_eq!(follower.take(1), [Change::Insert(values())]);
    follower.stop();
}

#[test]
fn a_value_that_does_not_fit_fails_with_its_column() {
    let database = database("CREATE TABLE one (id int PRIMARY KEY, text text)");
    let refuses = |record: serde_json::Value, words| {
        let sink = postgres::sink(database.url(), "one").columns(["id", "text"]).upsert(["id"]);
        assert_fails(dataflow! { elements([record]) -> sink; }.run(), words);
    };
    refuses(json!({"id": 1, "text": "a\0"}), "column `text`: PostgreSQL's text cannot hold the character NUL");
    refuses(json!({"id": 1, "text": {"a": 1}}), "column `text`: a struct, a map or a variant with data needs");
    refuses(json!({"id": 1, "other": 2}), "its field `other` is not among the columns");
    refuses(json!({"text": "a"}), "the key `id` is NULL");
    refuses(json!({"id": "one"}), "column id: \"one\"");
    assert!(database.run("TABLE one").is_empty());
}
