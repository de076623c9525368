use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use dataflow::postgres;
use dataflow::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::{at, within_deadline};
use crate::server::{Database, assert_fails, database, saving_to};

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub id: i64,
    pub name: String,
}

pub fn item(id: i64) -> Item {
    Item { id, name: format!("item {id}") }
}

pub const ITEMS: &str = "CREATE TABLE items (place serial, name text, id bigint NOT NULL)";

/// The table has the items from 0 to below `count`, once each and in order.
#[track_caller]
pub fn assert_has_items(database: &Database, count: i64) {
    let expected: Vec<String> = (0..count).map(|id| format!("{id}|item {id}")).collect();
    let rows = database.run("SELECT id, name FROM items ORDER BY place");
    assert!(rows == expected, "{} rows, not {count}, or others than were written", rows.len());
}

#[test]
fn rows_arrive_by_column_name_in_the_inputs_order() {
    for takes_checkpoints in [false, true] {
        let (database, folder) = (database(ITEMS), tempdir().unwrap());
        let sink = postgres::sink(database.url(), "items").checkpoint_bytes(20_000);
        let job = dataflow! { #![checkpointed] range(0..20_000_i64) -> map(item) -> sink; };
        let options = if takes_checkpoints { saving_to(folder.path()) } else { at(3).no_checkpoints() };
        within_deadline(|| job.run_with(options).map(drop)).unwrap();
        assert_has_items(&database, 20_000);
        assert_eq!(database.run("SELECT FROM dataflow_commits").len(), usize::from(takes_checkpoints));
    }
}

#[test]
fn without_checkpoints_a_row_appears_while_the_input_goes_on() {
    let (database, script) = (database(ITEMS), dataflow::testing::Script::new());
    let (source, url) = (script.records([0, 1]).left_open(), database.url());
    let job = dataflow! { source -> map(item) -> postgres::sink(url, "items"); };
    let running = job.spawn_with(at(2).checkpoint_interval(hours(1)));
    database.wait_for("SELECT count(*) = 2 FROM items");
    running.stop();
    within_deadline(|| running.join().map(drop)).unwrap();
}

#[test]
fn an_upsert_keeps_the_last_record_of_each_key_and_the_other_columns() {
    let database = database(
        "CREATE TABLE counts (shop text, day int, n bigint, note text, PRIMARY KEY (day, shop));
         INSERT INTO counts VALUES ('s0', 0, -1, 'kept'), ('other', 0, -1, 'kept')",
    );
    let row = |n: i64| (format!("s{}", n * n % 7), n % 5, n);
    let sink = postgres::sink(database.url(), "counts").columns(["shop", "day", "n"]).upsert(["shop", "day"]);
    within_deadline(move || dataflow! { range(0..30_000_i64) -> map(row) -> sink; }.run_with(at(3)).map(drop)).unwrap();

    let mut model = BTreeMap::from([(("other".to_owned(), 0), -1)]);
    model.extend((0..30_000).map(row).map(|(shop, day, n)| ((shop, day), n)));
    let expected: Vec<_> = model.iter().map(|((shop, day), n)| format!("{shop}|{day}|{n}")).collect();
    assert_eq!(database.run("SELECT shop, day, n FROM counts ORDER BY shop, day"), expected);
    assert_eq!(database.run("SELECT shop FROM counts WHERE note = 'kept' ORDER BY 1"), ["other", "s0"]);
}

#[test]
fn an_upsert_keeps_the_last_record_of_a_key_that_is_spelt_in_several_ways() {
    let (database, folder) = (database("CREATE TABLE prices (price numeric PRIMARY KEY, n int)"), tempdir().unwrap());
    let sink = postgres::sink(database.url(), "prices").columns(["price", "n"]).upsert(["price"]);
    let job = dataflow! { #![checkpointed] elements([("1.00", 1), ("2", 2), ("1.000", 3), ("1.0", 4)]) -> sink; };
    let options = saving_to(folder.path()).checkpoint_interval(hours(1));
    within_deadline(|| job.run_with(options).map(drop)).unwrap();
    assert_eq!(database.run("SELECT price::int, n FROM prices ORDER BY 1"), ["1|4", "2|2"]);
}

#[test]
fn an_upsert_keeps_the_last_spelling_of_a_key_though_a_trigger_skips_its_update() {
    let database = database(
        "CREATE TABLE prices (price numeric PRIMARY KEY, n int); INSERT INTO prices VALUES (1.0, 4);
         CREATE TRIGGER skip BEFORE UPDATE ON prices FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    );
    let sink = postgres::sink(database.url(), "prices").columns(["price", "n"]).upsert(["price"]);
    let (job, folder) =
        (dataflow! { #![checkpointed] elements([("1.00", 1), ("1.0", 4)]) -> sink; }, tempdir().unwrap());
    let options = saving_to(folder.path()).checkpoint_interval(hours(1));
    within_deadline(|| job.run_with(options).map(drop)).unwrap();
    assert_eq!(database.run("SELECT n FROM prices"), ["4"]);
}

#[test]
fn two_sinks_of_one_job_may_upsert_the_same_rows() {
    let (database, folder) = (database("CREATE TABLE pairs (id int PRIMARY KEY, a int, b int)"), tempdir().unwrap());
    // With this timeout, a sink that waited for the other would hang.
    let sink =
        |column| postgres::sink(database.url(), "pairs").columns(["id", column]).upsert(["id"]).timeout(Duration::MAX);
    let (a, b) = (sink("a"), sink("b"));
    let job = dataflow! {
        #![checkpointed]
        let ids = range(0..2);
        ids -> map(|id| (id, 10 + id)) -> #[name("a")] a;
        ids -> map(|id| (id, 20 + id)) -> #[name("b")] b;
    };
    let options = saving_to(folder.path()).checkpoint_interval(hours(1));
    within_deadline(|| job.run_with(options).map(drop)).unwrap();
    assert_eq!(database.run("TABLE pairs ORDER BY id"), ["0|10|20", "1|11|21"]);
}

#[test]
fn names_and_values_never_become_sql() {
    let text = "'); DROP TABLE bystander; --\n\\.\n\"\t\\N";
    let database = database(
        r#"CREATE TABLE bystander (); CREATE SCHEMA "a.b";
           CREATE TABLE "a.b"."x""; DROP TABLE bystander; --" ("k"") --" text PRIMARY KEY, "select" text)"#,
    );
    let table = r#""a.b"."x""; DROP TABLE bystander; --""#;
    let record = HashMap::from([("k\") --", text), ("select", text)]);
    let sink = postgres::sink(database.url(), table).columns(["k\") --", "select"]).upsert(["k\") --"]);
    dataflow! { elements([record]) -> sink; }.run().unwrap();
    assert_eq!(database.run(&format!("TABLE {table}")), [format!("{text}|{text}")]);

    let sink = postgres::sink(database.url(), "bystander; DROP TABLE bystander");
    assert_fails(dataflow! { elements([item(1)]) -> sink; }.run(), "cannot write the table");
    database.run("TABLE bystander");
}

#[test]
fn a_mistake_fails_by_name_before_any_record_flows() {
    let database = database(&format!(
        "{ITEMS}; CREATE TABLE short (id bigint); CREATE TABLE long (id bigint, name text, price int NOT NULL);
         CREATE ROLE guest LOGIN; GRANT INSERT ON short TO guest"
    ));
    let refuses = |sink: postgres::TableSink, words| {
        let job = dataflow! { range(0..1_i64) -> map(|_| -> Item { panic!("a record flowed") }) -> sink; };
        assert_fails(job.run(), words);
    };
    let sink = |table| postgres::sink(database.url(), table);
    refuses(sink("itemz"), "`itemz` in the database `test_");
    refuses(sink("itemz"), "there is no such table");
    refuses(sink("short"), "it has no column `name`; its columns are `id`");
    refuses(sink("long"), "its column `price` is NOT NULL and has no default");
    refuses(sink("items").upsert(["id"]), "to upsert, it needs a unique index on `id`");
    refuses(sink("items").upsert(["place"]), "the key `place` is not among the columns");
    refuses(sink("items").upsert([""; 0]), "names no column");
    assert_fails(dataflow! { elements([(1, 2)]) -> sink("items"); }.run(), "`.columns([..])`");

    let as_guest = || postgres::sink(database.url_for("guest"), "items");
    refuses(as_guest(), "GRANT SELECT, INSERT, UPDATE, DELETE ON \"public\".\"dataflow_commits\" TO \"guest\"");
    database.run("GRANT SELECT, INSERT, UPDATE, DELETE ON dataflow_commits TO guest");
    refuses(as_guest(), "permission denied for table items");
    database.run("GRANT INSERT ON items TO guest; GRANT USAGE ON items_place_seq TO guest");
    dataflow! { elements([item(0)]) -> as_guest(); }.run().unwrap();
    assert_has_items(&database, 1);
}

#[test]
fn each_field_needs_one_column_whatever_aliases_the_struct_has() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "code", alias = "number")]
        id: i64,
        name: Option<String>,
    }
    let database = database(&format!(
        "{ITEMS}; CREATE TABLE nameless (id int); CREATE TABLE keyless (name text);
         CREATE TABLE twice (id int, number int, name text); CREATE TABLE old AS SELECT 7 code, 'a' AS name"
    ));
    let follow = |table: &str| {
        database.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
        crate::changes::Follower::start(postgres::changes::<Aliased>(database.url(), table), None)
    };
    for (table, words) in [
        ("nameless", "it has no column `name`;"),
        ("keyless", "it has no column `code` or `id` or `number`;"),
        ("twice", "its columns `id` and `number` are names of one field"),
    ] {
        let sink = postgres::sink(database.url(), table);
        let job = dataflow! { range(0..1_i64) -> map(|_| -> Aliased { panic!("a record flowed") }) -> sink; };
        assert_fails(job.run(), words);
        follow(table).assert_fails(words);
    }
    let (record, sink) = (Aliased { id: 0, name: Some("item 0".into()) }, postgres::sink(database.url(), "items"));
    dataflow! { elements([record]) -> sink; }.run().unwrap();
    assert_has_items(&database, 1);
    let follower = follow("old");
    assert_eq!(follower.take(1), [dataflow::Change::Snapshot(Aliased { id: 7, name: Some("a".into()) })]);
    follower.stop();
}

/// A large batch of simple types is sent in `COPY`'s binary format.
#[test]
fn a_large_batch_gives_what_the_server_makes_of_each_value_as_text() {
    const COLUMNS: [&str; 8] = ["place", "a", "b", "c", "d", "e", "f", "g"];
    let database = database(
        "CREATE TABLE large (place int, a bool, b int2, c int8, d float4, e float8, f text, g varchar(9));
         CREATE TABLE expected (LIKE large)",
    );
    let mut random = fastrand::Rng::with_seed(5);
    let mut rows = Vec::from_iter((0..6000).map(|place| {
        let text: String =
            (0..random.usize(..9)).filter_map(|_| random.choice(Vec::from_iter("a\\N.\t\n\r é😀".chars()))).collect();
        let float = format!("{:e}", (random.f64() - 0.5) * 10_f64.powi(random.i32(-30..30)));
        let numbers = [random.i16(..).to_string(), random.i64(..).to_string(), float.clone(), float];
        let values = [random.bool().to_string()].into_iter().chain(numbers).chain([text.clone(), text]);
        let values = Vec::from_iter(values.map(|value| (random.u8(..10) > 0).then_some(value)));
        Vec::from_iter([Some(place.to_string())].into_iter().chain(values))
    }));
    // Only the server can read these, so the batch goes on as text.
    rows[5000][1..6].clone_from_slice(&["yes", " 7", " 8", "NaN", "-0"].map(|value| Some(value.to_owned())));

    let by_column = Vec::from_iter((0..8).map(|column| Vec::from_iter(rows.iter().map(|row| row[column].clone()))));
    let sql = "INSERT INTO expected SELECT p::int, a::bool, b::int2, c::int8, d::float4, e::float8, f, g FROM unnest($1::text[], \
               $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[]) given (p, a, b, c, d, e, f, g)";
    database.client().execute(sql, &Vec::from_iter(by_column.iter().map(|column| column as _))).unwrap();
    let write = |rows: &[Vec<Option<String>>]| {
        let (sink, folder) = (postgres::sink(database.url(), "large").columns(COLUMNS), tempdir().unwrap());
        let records = Vec::from_iter(rows.iter().map(|row| BTreeMap::from_iter(COLUMNS.into_iter().zip(row.clone()))));
        let job =
            dataflow! { #![checkpointed] range(0..records.len()) -> map(|place| records[place].clone()) -> sink; };
        job.run_with(saving_to(folder.path()).checkpoint_interval(hours(1))).map(drop)
    };
    write(&rows).unwrap();
    let rows_of = |table: &str| database.run(&format!("SELECT {table}::text FROM {table} ORDER BY place"));
    assert!(rows_of("large") == rows_of("expected"));

    for (column, value) in [(2, "40000"), (4, "1e-60"), (5, "1e400")] {
        let mut rows = rows.clone();
        rows[100][column] = Some(value.to_owned());
        assert_fails(write(&rows), "out of range");
    }
}

#[test]
fn a_column_may_get_another_type_while_a_large_batch_waits_for_the_table() {
    for new_type in ["float8", "int4"] {
        let (database, folder, script) = (database(ITEMS), tempdir().unwrap(), dataflow::testing::Script::new());
        let (source, sink) = (script.left_open(), postgres::sink(database.url(), "items"));
        let job = dataflow! { #![checkpointed] source -> #[parallelism(1)] map(item) -> sink; };
        let running = job.spawn_with(saving_to(folder.path()).checkpoint_interval(hours(1)));
        script.records([0]).settle();
        let mut client = database.client();
        client.batch_execute(&format!("BEGIN; ALTER TABLE items ALTER id TYPE {new_type}")).unwrap();
        script.records(1..30_000).end();
        database.wait_for("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'items'::regclass");
        client.batch_execute("COMMIT").unwrap();
        within_deadline(|| running.join().map(drop)).unwrap();
        assert_has_items(&database, 30_000);
    }
}

#[test]
fn a_row_that_the_server_refuses_gets_into_no_checkpoint() {
    let database = database("CREATE TABLE items (place serial, name text, id bigint UNIQUE INITIALLY DEFERRED)");
    let folder = tempdir().unwrap();
    let run = |make: fn(i64) -> Item| {
        let sink = postgres::sink(database.url(), "items").checkpoint_bytes(1000);
        dataflow! { #![checkpointed] range(0..5000_i64) -> map(make) -> sink; }.run_with(saving_to(folder.path()))
    };
    assert_fails(run(|id| item(if id == 4000 { 7 } else { id })), "Key (id)=(7) already exists");
    run(item).unwrap();
    assert_has_items(&database, 5000);
}

#[test]
fn an_old_copy_of_the_folder_or_of_the_database_is_refused() {
    let (database, folder) = (database(ITEMS), tempdir().unwrap());
    let (live, copy) = (folder.path().join("live"), folder.path().join("copy"));
    let run = |folder: &Path, table: &str, end: i64| {
        let (database, sink) = (database.clone(), postgres::sink(database.url(), table));
        let source = Counter { next: 0.into(), end, database };
        let running = dataflow! { #![checkpointed] source -> map(item) -> sink; }.spawn_with(saving_to(folder));
        within_deadline(|| running.join().map(drop))
    };
    run(&live, "items", 10).unwrap();
    assert!(Command::new("cp").arg("-r").args([&live, &copy]).status().unwrap().success());
    run(&live, "items", 20).unwrap();
    assert_has_items(&database, 20);

    assert_fails(run(&copy, "items", 30), "the checkpoint folder is an old copy");
    database.run("CREATE TABLE others (LIKE items)");
    assert_fails(run(&live, "others", 30), "the checkpoint is of a sink to `public.items`");
    database.run("UPDATE dataflow_commits SET batch = 0, token = ''");
    assert_fails(run(&live, "items", 30), "the database has lost rows");
    assert_has_items(&database, 20);
}

/// Counts on from its position to below `end`, and stops the job once the table has those items.
struct Counter {
    next: std::sync::Mutex<i64>,
    end: i64,
    database: Database,
}

impl Source for Counter {
    type Batch = Vec<i64>;

    fn reader(&self, subtask: &dataflow::Subtask) -> Result<dataflow::Reader<'_, Vec<i64>>, dataflow::Cause> {
        let job = subtask.clone();
        Ok(dataflow::Reader::blocking(subtask, move |feed| {
            feed.emit_with(|batch: &mut Vec<i64>| {
                batch.extend(std::mem::replace(&mut *self.next.lock().unwrap(), self.end)..self.end);
            })?;
            self.database.wait_for(&format!("SELECT count(*) = {} FROM items", self.end));
            job.stop_job();
            Ok(())
        }))
    }
}

impl Replay for Counter {
    type Position = i64;

    fn resume(&mut self, positions: Vec<i64>) -> Result<(), dataflow::Cause> {
        self.next = positions.first().copied().unwrap_or(0).into();
        Ok(())
    }

    fn position(&self) -> Result<i64, dataflow::Cause> {
        Ok(*self.next.lock().unwrap())
    }
}

#[test]
fn a_job_from_a_savepoint_runs_beside_the_first_and_writes_the_saved_rows_only_where_they_are_missing() {
    let (databases, folder) = ([database(ITEMS), database(ITEMS)], tempdir().unwrap());
    let options = |name: &str| saving_to(&folder.path().join(name)).checkpoint_interval(hours(1));
    let start = |database: &Database, ids: std::ops::Range<i64>, options| {
        let (script, sink) = (dataflow::testing::Script::new(), postgres::sink(database.url(), "items"));
        let source = script.records(ids).left_open();
        let running = dataflow! { #![checkpointed] source -> map(item) -> sink; }.spawn_with(options);
        script.settle();
        (script, running)
    };
    let (script, first) = start(&databases[0], 0..100, options("first"));
    first.savepoint(folder.path().join("saved")).unwrap();
    for database in &databases {
        let (script, new) = start(database, 100..200, options(&database.name).start_from(folder.path().join("saved")));
        script.end();
        within_deadline(|| new.join()).unwrap();
        assert_has_items(database, 200);
    }
    script.records(200..300).end();
    within_deadline(|| first.join()).unwrap();
    assert_has_items(&databases[0], 300);
}
