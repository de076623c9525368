//! Jobs whose process is killed at random moments. `DATAFLOW_KILLS` sets how often.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::{Change, postgres};
use tempfile::tempdir;

use crate::changes::{ACCOUNTS, Account, apply};
use crate::common::at;
use crate::kills::{self, Killer};
use crate::server::database;
use crate::sink::{ITEMS, assert_has_items, item};

/// The URL and the options in a child's task.
fn arguments(task: &str) -> (&str, Options) {
    let [url, folder, parallelism] = task.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{task}") };
    (url, at(parallelism.parse().unwrap()).checkpoint_dir(folder).checkpoint_interval(millis(5)).batch_size(64))
}

fn slowly<T>(record: T) -> T {
    kills::flowing();
    thread::sleep(Duration::from_micros(100));
    record
}

#[test]
fn a_killed_job_writes_each_row_exactly_once() {
    const COUNT: i64 = 4000;
    kills::if_child(|task| {
        let (url, options) = arguments(task);
        let ledger = crate::examples::ledger::sink(url)?;
        let job = dataflow! {
            #![checkpointed]
            let ids = range(0..COUNT) -> map(slowly);
            ids -> map(item) -> #[name("items")] postgres::sink(url, "items");
            ids -> map(|id| (format!("account {}", id % 3), id)) -> ledger;
            ids -> key_by(|id| id % 10) -> sum(|id| *id)
                -> #[name("sums")] postgres::sink(url, "sums").columns(["digit", "sum"]).upsert(["digit"]);
        };
        job.run_with(options).map(drop)
    });
    let mut killer = Killer::new(1, Duration::from_millis(60));
    while killer.tally.kills() < kills::wanted(10) {
        let database = database(&format!("{ITEMS}; CREATE TABLE sums (digit int PRIMARY KEY, sum bigint)"));
        let folder = tempdir().unwrap();
        let task = format!("{} {}", database.url(), folder.path().display());
        killer.until_done(|rng| [kills::child(&format!("{task} {}", rng.usize(1..=4)))]);

        assert_has_items(&database, COUNT);
        let sums =
            |of: i64| format!("SELECT n % {of}, sum(n) FROM generate_series(0, {COUNT} - 1) n GROUP BY 1 ORDER BY 1");
        assert_eq!(database.run("TABLE sums ORDER BY digit"), database.run(&sums(10)));
        assert_eq!(database.run("SELECT right(account, 1), cents FROM balances ORDER BY 1"), database.run(&sums(3)));
    }
    println!("{}", killer.tally);
}

#[test]
fn a_killed_job_gives_each_change_exactly_once() {
    // The last change makes the row with the highest key, so it also comes last in a snapshot that has it.
    const LAST: &str = "SELECT FROM log WHERE change::text LIKE '%999999%'";
    kills::if_child(|task| {
        let (url, options) = arguments(task);
        let slot = url.rsplit('/').next().unwrap();
        let source = postgres::changes::<Account>(url, "accounts").slot(slot);
        let sink = postgres::sink(url, "log").columns(["change"]);
        let job = dataflow! { #![checkpointed] source -> #[parallelism(1)] map(|change| (slowly(change),)) -> sink; };
        let (running, mut client) =
            (job.spawn_with(options), ::postgres::Client::connect(url, ::postgres::NoTls).unwrap());
        while !running.is_finished() && client.query(LAST, &[]).unwrap().is_empty() {
            thread::sleep(Duration::from_millis(50));
        }
        running.stop();
        running.join().map(drop)
    });
    let mut killer = Killer::new(2, Duration::from_millis(80));
    while killer.tally.kills() < kills::wanted(10) {
        let database = database(&format!(
            "{ACCOUNTS}; INSERT INTO accounts SELECT n, 0 FROM generate_series(1, 2000) n;
             CREATE TABLE log (place serial, change jsonb)"
        ));
        let folder = tempdir().unwrap();
        let task = format!("{} {}", database.url(), folder.path().display());
        thread::scope(|scope| {
            // The table changes during the snapshot and after it. Each balance counts its row's updates.
            scope.spawn(|| {
                let mut client = database.client();
                for round in 0..40 {
                    let sql = format!(
                        "UPDATE accounts SET balance = balance + 1 WHERE id % 20 = {round} % 20;
                         DELETE FROM accounts WHERE id % 500 = {round}; INSERT INTO accounts VALUES (5000 + {round}, 0);
                         UPDATE accounts SET id = id + 10000, balance = balance + 1 WHERE id = 100 + {round}"
                    );
                    client.batch_execute(&sql).unwrap();
                    thread::sleep(Duration::from_millis(40));
                }
                client.batch_execute("INSERT INTO accounts VALUES (999999, 0)").unwrap();
            });
            killer.until_done(|rng| [kills::child(&format!("{task} {}", rng.usize(1..=4)))]);
        });
        let mut table = BTreeMap::new();
        for change in database.run("SELECT change FROM log ORDER BY place") {
            let change: Change<Account> = serde_json::from_str(&change).unwrap();
            if let Change::Update { before, after } = &change {
                assert_eq!(after.balance, before.balance + 1);
            }
            apply(&mut table, change);
        }
        let rows: Vec<String> =
            table.iter().map(|(row, copies)| format!("{}|{}|{copies}", row.id, row.balance)).collect();
        assert!(rows == database.run("SELECT id, balance, 1 FROM accounts ORDER BY id"), "the tables differ");
        database.wait_for("SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()");
        assert_eq!(database.run("SELECT pg_drop_replication_slot(current_database())").len(), 1);
    }
    println!("{}", killer.tally);
}
