//! Failures at the worst moments: a server that goes back in time, a drain that is cut short, and rows that are locked.

use std::path::Path;
use std::process::Command;

use dataflow::Change::{Insert, Snapshot};
use dataflow::prelude::*;
use dataflow::{Cause, Subtask, Writer, postgres};
use tempfile::tempdir;

use crate::changes::{ACCOUNTS, Account, Follower, accounts, slots};
use crate::common::within_deadline;
use crate::server::{Database, Server, assert_fails, database, saving_to};

/// Stops the server, makes `to` a copy of `from`, and starts the server again.
fn copy_disk(server: &Server, from: &Path, to: &Path) {
    server.control("stop", "fast");
    std::fs::remove_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
    server.control("start", "fast");
}

/// Waits until a checkpoint has all that the server has logged so far.
fn await_confirmation(database: &Database) {
    let end = database.run("SELECT pg_current_wal_flush_lsn()").remove(0);
    database.wait_for(&format!(
        "SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE slot_name = current_database()"
    ));
}

#[test]
fn a_server_that_was_restored_or_is_another_is_refused() {
    // After the disk's snapshot, the job either gets a change that is then lost, or only moves on in the log.
    for loses_a_change in [true, false] {
        let (server, folder, disk) = (Server::start(""), tempdir().unwrap(), tempdir().unwrap());
        let restored = server.database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (1, 10)"));
        let fill_log =
            |bytes: u32| restored.run(&format!("SELECT pg_logical_emit_message(true, '', repeat('x', {bytes}))"));
        let resume = || Follower::start(accounts(&restored), Some(folder.path()));
        let follower = resume();
        assert_eq!(follower.take(1), [Snapshot(Account { id: 1, balance: 10 })]);
        copy_disk(&server, &server.folder, disk.path());
        fill_log(1_000_000);
        if loses_a_change {
            restored.run("INSERT INTO accounts VALUES (2, 20)");
            assert_eq!(follower.take(1), [Insert(Account { id: 2, balance: 20 })]);
        }
        restored.run("CREATE TABLE other ()");
        await_confirmation(&restored);

        copy_disk(&server, disk.path(), &server.folder);
        follower.assert_fails("the server's log ends before the job's position");
        resume().assert_fails("the server's log ends before the job's position");

        if !loses_a_change {
            restored.run("INSERT INTO accounts VALUES (3, 30)");
        }
        fill_log(2_000_000);
        restored.run("CREATE TABLE other ()");
        // The first refusal must leave the slot where it was, or the second run would find nothing wrong.
        (0..2).for_each(|_| resume().assert_fails("the server's log has other changes than the job has read"));

        let elsewhere = accounts(&database(ACCOUNTS)).slot(&restored.name);
        Follower::start(elsewhere, Some(folder.path())).assert_fails("it is another server");
    }
}

/// Discards its records. If it `fails`, it does so after the last checkpoint and before the sources are closed.
struct Publisher {
    fails: bool,
}

struct Discard;

impl<T> Sink<T> for Publisher {
    type Writer = Discard;

    fn writer(&self, _: &Subtask) -> Result<Discard, Cause> {
        Ok(Discard)
    }

    fn publish(&self) -> Result<(), Cause> {
        if self.fails { Err("the sink cannot publish".into()) } else { Ok(()) }
    }
}

impl<T> Writer<T> for Discard {
    fn write(&mut self, _: T) -> Result<(), Cause> {
        Ok(())
    }
}

#[test]
fn the_run_that_completes_a_drain_drops_the_slot_unless_that_is_anothers_by_now() {
    for (is_listed, is_replaced) in [(false, false), (true, false), (false, true)] {
        let (database, folder) = (database(ACCOUNTS), tempdir().unwrap());
        let start = |fails| {
            let source = accounts(&database);
            let source = if is_listed { dataflow::SourceList::from(vec![source]).boxed() } else { source.boxed() };
            dataflow! { #![checkpointed] source -> Publisher { fails }; }.spawn_with(saving_to(folder.path()))
        };
        let running = start(true);
        database.wait_for(
            "SELECT write_lsn IS NOT NULL FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid \
             WHERE slot_name = current_database()",
        );
        running.drain();
        for running in [running].into_iter().chain(std::iter::once_with(|| start(true))) {
            assert_fails(within_deadline(|| running.join()), "the sink cannot publish");
            assert_eq!(slots(&database).len(), 1);
        }
        if is_replaced {
            database.wait_for("SELECT NOT active FROM pg_replication_slots WHERE slot_name = current_database()");
            database.run("SELECT pg_drop_replication_slot(current_database())");
            database.run("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')");
        }
        let running = start(false);
        within_deadline(|| running.join()).unwrap();
        assert_eq!(slots(&database).len(), usize::from(is_replaced));
    }
}

const PAIRS: &str = "CREATE TABLE pairs (id int PRIMARY KEY, a int CHECK (a >= 0), b int CHECK (b >= 0))";

fn upsert(database: &Database, column: &str) -> postgres::TableSink<postgres::Listed> {
    postgres::sink(database.url(), "pairs").columns(["id", column]).upsert(["id"])
}

#[test]
fn a_refused_row_behind_one_that_an_application_holds_gets_into_no_checkpoint() {
    let (database, folder) = (database(&format!("{PAIRS}; INSERT INTO pairs VALUES (0)")), tempdir().unwrap());
    let start = |step: i32| {
        let sink = upsert(&database, "b");
        let job = dataflow! { #![checkpointed] range(0..2) -> map(move |id| (id, step * id)) -> sink; };
        job.spawn_with(saving_to(folder.path()).parallelism(1).checkpoint_interval(hours(1)))
    };
    let mut application = database.client();
    application.batch_execute("BEGIN; SELECT FROM pairs FOR UPDATE").unwrap();
    let running = start(-1);
    database.wait_for(
        "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' \
         AND now() - query_start > '700 ms'",
    );
    drop(application);
    assert_fails(within_deadline(|| running.join()), "violates check constraint");
    let mended = start(1);
    within_deadline(|| mended.join()).unwrap();
    assert_eq!(database.run("SELECT id, b FROM pairs ORDER BY id"), ["0|0", "1|1"]);
}

#[test]
fn a_refused_row_behind_one_that_another_sink_holds_gets_into_no_checkpoint() {
    // Either sink may be the first to send its rows.
    for (good, bad) in [("a", "b"), ("b", "a")] {
        let (database, folder) = (database(PAIRS), tempdir().unwrap());
        let run = |step: i32| {
            let (a, b) = (upsert(&database, "a"), upsert(&database, "b"));
            let row = move |column, id| (id, if column == bad { step * id } else { 7 });
            let job = dataflow! {
                #![checkpointed]
                let ids = range(0..2);
                ids -> map(move |id| row("a", id)) -> #[name("a")] a;
                ids -> map(move |id| row("b", id)) -> #[name("b")] b;
            };
            let options = saving_to(folder.path()).parallelism(1).checkpoint_interval(hours(1));
            within_deadline(|| job.run_with(options).map(drop))
        };
        assert_fails(run(-1), "violates check constraint");
        run(1).unwrap();
        assert_eq!(database.run(&format!("SELECT id, {good}, {bad} FROM pairs ORDER BY id")), ["0|7|0", "1|7|1"]);
    }
}
