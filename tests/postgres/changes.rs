use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use dataflow::Change::{Delete, Insert, Snapshot, Truncate, Update};
use dataflow::prelude::*;
use dataflow::{Change, Handle, postgres};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::{at, eventually, within_deadline};
use crate::server::{Database, Server, assert_fails, database, saving_to};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub id: i64,
    pub balance: i64,
}

pub const ACCOUNTS: &str = "CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint, note text);
                            ALTER TABLE accounts REPLICA IDENTITY FULL";

pub fn accounts(database: &Database) -> postgres::TableChanges<Account> {
    postgres::changes(database.url(), "accounts").slot(&database.name)
}

fn account(id: i64, balance: i64) -> Account {
    Account { id, balance }
}

/// A running job, which passes its source's records to the test.
pub struct Follower<R> {
    running: Handle<Report>,
    records: Receiver<R>,
}

impl<R: Send + 'static> Follower<R> {
    pub fn start(source: impl SourceOf<R> + Replay + 'static, folder: Option<&Path>) -> Self {
        Self::start_with(source, folder.map_or_else(|| at(2).no_checkpoints(), saving_to))
    }

    fn start_with(source: impl SourceOf<R> + Replay + 'static, options: Options) -> Self {
        let (sender, records) = mpsc::channel();
        let job =
            dataflow! { #![checkpointed] source -> #[parallelism(1)] for_each(|record| _ = sender.send(record)); };
        Self { running: job.spawn_with(options), records }
    }

    pub fn take(&self, count: usize) -> Vec<R> {
        let mut taken = Vec::new();
        eventually("the records came", || {
            let has_ended = self.running.is_finished();
            taken.extend(self.records.try_iter().take(count - taken.len()));
            has_ended || taken.len() == count
        });
        taken
    }

    /// Gives the records that were not taken.
    pub fn stop(self) -> Vec<R> {
        self.running.stop();
        within_deadline(|| self.running.join()).unwrap();
        self.records.try_iter().collect()
    }

    #[track_caller]
    pub fn assert_fails(self, words: &str) {
        assert_fails(within_deadline(|| self.running.join()), words);
    }
}

pub fn slots(database: &Database) -> Vec<String> {
    database.run("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND NOT temporary")
}

#[test]
fn a_snapshot_is_followed_by_each_committed_change() {
    let database = database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (2, 20), (1, 10)"));
    let follower = Follower::start(accounts(&database), None);
    assert_eq!(follower.take(2), [Snapshot(account(1, 10)), Snapshot(account(2, 20))]);
    database.run("BEGIN; INSERT INTO accounts VALUES (9, 90); ROLLBACK");
    database.run(
        "CREATE TABLE other (id int); INSERT INTO other VALUES (1); INSERT INTO accounts VALUES (3, 30);
         ALTER TABLE accounts DROP note, ADD extra int; UPDATE accounts SET id = 4, balance = 11 WHERE id = 1;
         DELETE FROM accounts WHERE id = 2; TRUNCATE other, accounts",
    );
    let update = Update { before: account(1, 10), after: account(4, 11) };
    assert_eq!(follower.take(4), [Insert(account(3, 30)), update, Delete(account(2, 20)), Truncate]);
    assert_eq!(follower.stop(), []);
    assert!(slots(&database).is_empty());
}

#[test]
fn a_large_value_that_an_update_leaves_alone_is_in_both_rows() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Noted {
        balance: i64,
        note: String,
    }
    let database = database(&format!(
        "{ACCOUNTS}; ALTER TABLE accounts ALTER note SET STORAGE EXTERNAL;
         INSERT INTO accounts VALUES (1, 10, repeat('large', 100000))"
    ));
    let noted = |balance| Noted { balance, note: "large".repeat(100_000) };
    let follower = Follower::start(postgres::changes(database.url(), "accounts"), None);
    assert!(follower.take(1) == [Snapshot(noted(10))]);
    database.run("UPDATE accounts SET balance = 11");
    assert!(follower.take(1) == [Update { before: noted(10), after: noted(11) }]);
    follower.stop();
}

#[test]
fn the_slot_moves_only_with_a_checkpoint_and_goes_with_a_drain() {
    let (database, folder) =
        (database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (1, 10)")), tempdir().unwrap());
    let (source, (sender, records)) = (accounts(&database), mpsc::channel());
    let job = dataflow! {
        #![checkpointed]
        source -> #[parallelism(1)] try_for_each(|change| match change {
            Delete(_) => Err("the job gives up"),
            change => sender.send(change).or(Err("the test has ended")),
        });
    };
    let running = job.spawn_with(saving_to(folder.path()).checkpoint_interval(hours(1)));
    let records = within_deadline(move || records.recv().map(|_| records).unwrap());
    let before = database.run("SELECT pg_current_wal_insert_lsn(); INSERT INTO accounts VALUES (2, 20)").remove(0);
    let _records = within_deadline(move || records.recv().map(|_| records).unwrap());
    database.wait_for(&format!(
        "SELECT write_lsn > '{before}' FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid \
         WHERE slot_name = current_database()"
    ));
    let has_moved = format!(
        "SELECT confirmed_flush_lsn > '{before}' FROM pg_replication_slots WHERE slot_name = current_database()"
    );
    assert_eq!(database.run(&has_moved), ["f"]);
    database.run("DELETE FROM accounts WHERE id = 1");
    assert_fails(within_deadline(|| running.join()), "the job gives up");

    let follower = Follower::start(accounts(&database), Some(folder.path()));
    follower.take(1);
    database.wait_for(&has_moved);
    // A table that never changes must not make the server keep its log.
    let later = database.run("CREATE TABLE other (); SELECT pg_current_wal_insert_lsn()").remove(0);
    database.wait_for(&has_moved.replace(&before, &later));
    follower.running.drain();
    within_deadline(|| follower.running.join()).unwrap();
    assert!(slots(&database).is_empty());
}

/// Applies a change to a table, which must have any row that the change takes out.
pub fn apply<T: Ord + std::fmt::Debug>(table: &mut std::collections::BTreeMap<T, usize>, change: Change<T>) {
    if change == Truncate {
        table.clear();
    }
    let (before, after) = change.into_rows();
    if let Some(row) = before {
        match table.remove(&row).unwrap_or_else(|| panic!("{row:?} was not there")) {
            1 => {}
            copies => _ = table.insert(row, copies - 1),
        }
    }
    if let Some(row) = after {
        *table.entry(row).or_default() += 1;
    }
}

#[test]
fn a_snapshot_that_is_stopped_goes_on_in_a_table_that_has_changed() {
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
    struct Row {
        n: i64,
    }
    // The collation's order is not that of the bytes.
    let keys = [
        ("id int PRIMARY KEY", "n * 7919 % 100003 - 50000"),
        ("id uuid PRIMARY KEY", "md5(n::text)::uuid"),
        ("id text COLLATE \"und-x-icu\", PRIMARY KEY (id, n)", "substr('aBé_Z', n % 5 + 1, 2)"),
        ("id bool", "nullif(n % 3, 0) = 1"),
    ];
    for (key, value) in keys {
        let copies = if key.contains("PRIMARY") { 1 } else { 3 };
        let database = database(&format!(
            "CREATE TABLE rows (n int, {key}); ALTER TABLE rows REPLICA IDENTITY FULL;
             INSERT INTO rows SELECT n, {value} FROM generate_series(1, 3000) n, generate_series(1, {copies})"
        ));
        let (folder, mut table, mut snapshots) = (tempdir().unwrap(), Default::default(), 0);
        let source = || postgres::changes::<Row>(database.url(), "rows").slot(&database.name);
        for round in 1..=3 {
            let (source, (sender, records)) = (source(), mpsc::sync_channel(0));
            let job = dataflow! { #![checkpointed] source -> for_each(|change| _ = sender.send(change)); };
            let running = job.spawn_with(saving_to(folder.path()).parallelism(1).batch_size(40));
            for change in records {
                snapshots += usize::from(matches!(change, Snapshot(_)));
                apply(&mut table, change);
                if snapshots >= 500 * round {
                    running.stop();
                }
            }
            running.join().unwrap();
            assert!(snapshots < 2500 * copies, "the snapshot was not cut short");
            database.run(&format!(
                "{} DELETE FROM rows WHERE n % 31 = {round}; UPDATE rows SET n = n + 10000 WHERE n % 7 = {round};
                 UPDATE rows SET id = {value} WHERE n > 10000 AND n % 2 = 0",
                if round == 2 {
                    "CREATE TABLE copy AS TABLE rows; TRUNCATE rows; INSERT INTO rows TABLE copy;"
                } else {
                    ""
                }
            ));
        }
        let follower = Follower::start(source(), Some(folder.path()));
        database.wait_for(
            "SELECT confirmed_flush_lsn >= pg_current_wal_flush_lsn() FROM pg_replication_slots \
             WHERE slot_name = current_database()",
        );
        follower.stop().into_iter().for_each(|change| apply(&mut table, change));
        let rows: Vec<String> = table.iter().map(|(row, copies)| format!("{}|{copies}", row.n)).collect();
        assert!(rows == database.run("SELECT n, count(*) FROM rows GROUP BY n ORDER BY n"), "with {key}");
    }
}

#[test]
fn first_waits_for_the_snapshot_and_no_longer() {
    let database =
        database(&format!("{ACCOUNTS}; INSERT INTO accounts SELECT n, 10 * n FROM generate_series(1, 500) n"));
    let (source, (sender, found)) = (accounts(&database), mpsc::channel());
    let job = dataflow! {
        let table = source -> filter_map(|change| change.after()) -> key_by(|account| account.id);
        let asked = elements([500_i64]) -> key_by(|id| *id);
        connect(asked, #[first] table) -> with_latest() -> for_each(|(_, account)| _ = sender.send(account));
    };
    let running = job.spawn_with(at(2));
    assert_eq!(within_deadline(move || found.recv()).unwrap(), Some(account(500, 5000)));
    running.stop();
    within_deadline(|| running.join()).unwrap();
}

#[test]
fn a_row_that_does_not_fit_is_a_bad_record() {
    let database = database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (1, NULL), (2, 20)"));
    let words = "table `accounts`, row (1): column `balance`: it is NULL, so it needs an `Option`";
    Follower::start(accounts(&database), None).assert_fails(words);
    let follower = Follower::start(accounts(&database).keep_bad(), None);
    let [Err(bad), Ok(good)] = &follower.take(2)[..] else { panic!("not a bad record and a good one") };
    assert_eq!((bad.to_string(), &bad.raw[..]), (words.to_owned(), &br#"{"balance":null,"id":"1"}"#[..]));
    assert_eq!(*good, Snapshot(account(2, 20)));
    follower.stop();
}

#[test]
fn a_mistake_is_refused_with_its_remedy() {
    let database = database(&format!(
        "{ACCOUNTS}; CREATE TABLE plain (LIKE accounts); CREATE VIEW seen AS TABLE accounts;
         CREATE TABLE parts (LIKE accounts) PARTITION BY RANGE (id); CREATE ROLE reader LOGIN;
         CREATE PUBLICATION rich FOR TABLE accounts WHERE (balance > 0);
         CREATE PUBLICATION new FOR TABLE accounts WITH (publish = 'insert');
         CREATE PUBLICATION \"it's\" FOR ALL TABLES"
    ));
    let refuses = |source: postgres::TableChanges<Account>, words| Follower::start(source, None).assert_fails(words);
    let table = |name| postgres::changes(database.url(), name);
    refuses(table("nowhere"), "there is no such table");
    refuses(table("plain"), "run `ALTER TABLE \"public\".\"plain\" REPLICA IDENTITY FULL`");
    refuses(table("seen"), "it is a view");
    refuses(table("parts"), "follow each partition");
    refuses(table("accounts").slot("a\" --"), "a slot's name must have");
    refuses(table("accounts").publication("none"), "no publication `none` has it");
    refuses(table("accounts").publication("rich"), "leaves out some of its rows");
    refuses(table("accounts").publication("new"), "leaves out some of its rows");
    let source = postgres::changes::<crate::sink::Item>(database.url(), "accounts");
    Follower::start(source, None).assert_fails("it has no column `name`");

    let as_reader = || postgres::changes(database.url_for("reader"), "accounts");
    refuses(as_reader(), "run `ALTER ROLE \"reader\" REPLICATION`");
    database.run("ALTER ROLE reader REPLICATION");
    refuses(as_reader(), "permission denied for table accounts");
    database.run("GRANT SELECT ON accounts TO reader; ALTER TABLE accounts ENABLE ROW LEVEL SECURITY");
    refuses(as_reader(), "row-level security");
    database.run("ALTER TABLE accounts DISABLE ROW LEVEL SECURITY; INSERT INTO accounts VALUES (1, 10)");
    refuses(as_reader(), "its owner must run `CREATE PUBLICATION \"dataflow_accounts\" FOR TABLE ONLY");

    let follower = Follower::start(as_reader().publication("it's"), None);
    follower.take(1);
    database.run("INSERT INTO plain VALUES (5, 50); INSERT INTO accounts VALUES (2, 20)");
    assert_eq!(follower.take(1), [Insert(account(2, 20))]);
    database.run("DROP PUBLICATION rich; ALTER TABLE accounts REPLICA IDENTITY DEFAULT; DELETE FROM accounts");
    follower.assert_fails("it was changed without `REPLICA IDENTITY FULL`");
}

#[test]
fn a_slot_that_lacks_changes_or_is_anothers_is_refused() {
    let (database, folder) =
        (database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (1, 10)")), tempdir().unwrap());
    let resume = || Follower::start(accounts(&database).timeout(Duration::from_secs(300)), Some(folder.path()));
    let follower = resume();
    follower.take(1);
    follower.stop();
    Follower::start(accounts(&database), Some(tempdir().unwrap().path())).assert_fails("has no checkpoint of it");
    Follower::start(accounts(&database).slot("other"), Some(folder.path()))
        .assert_fails("the checkpoint is of the slot");

    database.wait_for("SELECT NOT active FROM pg_replication_slots WHERE slot_name = current_database()");
    database.run("INSERT INTO accounts VALUES (2, 20)");
    database.run("SELECT pg_replication_slot_advance(current_database(), pg_current_wal_lsn())");
    resume().assert_fails("has been read beyond this checkpoint");
    database.run("SELECT pg_drop_replication_slot(current_database())");
    resume().assert_fails("has been dropped, or was lost in a failover, so changes are missing; to start again");
}

#[test]
fn a_server_without_logical_decoding_gets_the_remedy() {
    let server = Server::start("wal_level = replica");
    let database = server.database(ACCOUNTS);
    Follower::start(accounts(&database), None).assert_fails("run `ALTER SYSTEM SET wal_level = logical`");
}

#[test]
fn a_job_takes_over_the_slot_from_the_savepoint_of_one_that_was_stopped() {
    let (database, folder) =
        (database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (1, 10)")), tempdir().unwrap());
    let first = Follower::start(accounts(&database), Some(&folder.path().join("first")));
    first.take(1);
    first.running.stop();
    first.running.savepoint(folder.path().join("saved")).unwrap();
    first.stop();
    database.run("INSERT INTO accounts VALUES (2, 20)");
    let options = saving_to(&folder.path().join("second")).start_from(folder.path().join("saved"));
    let second = Follower::start_with(accounts(&database), options);
    assert_eq!(second.take(1), [Insert(account(2, 20))]);
    second.stop();
}
