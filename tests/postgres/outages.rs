//! Servers that restart, crash or fall silent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use dataflow::postgres;
use dataflow::prelude::*;
use tempfile::tempdir;

use crate::changes::{ACCOUNTS, Follower, accounts};
use crate::common::{DEADLINE, at, within_deadline};
use crate::server::{Server, assert_fails, database, saving_to};
use crate::sink::{ITEMS, assert_has_items, item};

#[test]
fn restarts_and_crashes_of_the_server_are_ridden_out() {
    let (server, folder) = (Server::start(""), tempdir().unwrap());
    let (copied, direct) = (server.database(&format!("{ITEMS}; {ACCOUNTS}")), server.database(ITEMS));
    let (source, sink) = (accounts(&copied).timeout(DEADLINE), postgres::sink(copied.url(), "items").timeout(DEADLINE));
    let job = dataflow! {
        #![checkpointed]
        source -> #[parallelism(1)] filter_map(|change| change.after().map(|account| item(account.id))) -> sink;
    };
    let copying = job.spawn_with(saving_to(folder.path()));
    let ((sender, ids), sink) = (mpsc::channel(), postgres::sink(direct.url(), "items").timeout(DEADLINE));
    let writing = dataflow! { elements(ids) -> map(item) -> sink; }.spawn_with(at(1));

    let mut count = 0;
    let mut add = |rows: i64| {
        copied.run(&format!("INSERT INTO accounts SELECT n, 0 FROM generate_series({count}, {count} + {rows} - 1) n"));
        (count..count + rows).for_each(|id| sender.send(id).unwrap());
        count += rows;
        format!("SELECT count(*) >= {count} FROM items")
    };
    for mode in ["fast", "immediate", "fast"] {
        let has_all = add(10);
        [&copied, &direct].iter().for_each(|database| database.wait_for(&has_all));
        add(5000);
        server.control("restart", mode);
    }
    copied.wait_for(&add(10));
    drop(sender);
    copying.stop();
    within_deadline(|| copying.join().and(writing.join())).unwrap();
    assert_has_items(&copied, count);
    assert_has_items(&direct, count);

    let follower = Follower::start(accounts(&copied), None);
    follower.take(count as usize);
    let ((sender, ids), sink) =
        (mpsc::channel(), postgres::sink(direct.url(), "items").timeout(Duration::from_secs(2)));
    let writing = dataflow! { elements(ids) -> map(item) -> sink; }.spawn_with(at(1));
    sender.send(count).unwrap();
    direct.wait_for(&format!("SELECT count(*) > {count} FROM items"));
    server.control("stop", "fast");
    sender.send(0).unwrap();
    drop(sender);
    assert_fails(within_deadline(|| writing.join()), "gave up after trying for 2s");
    follower.assert_fails("only a job with checkpoints can go on after that");
}

#[test]
fn a_source_that_is_held_back_lets_go_of_the_server_and_goes_on_within_its_transaction() {
    let (database, folder) = (database(&format!("{ACCOUNTS}; INSERT INTO accounts VALUES (0, 0)")), tempdir().unwrap());
    let (source, (sender, ids)) = (accounts(&database).timeout(Duration::from_secs(12)), mpsc::sync_channel(0));
    let job = dataflow! {
        #![checkpointed]
        source -> filter_map(|change| change.after()) -> for_each(|account| _ = sender.send(account.id));
    };
    let running = job.spawn_with(saving_to(folder.path()).parallelism(1).batch_size(32));
    within_deadline(move || {
        let is_read = "SELECT active FROM pg_replication_slots WHERE slot_name = current_database()";
        assert_eq!(ids.recv(), Ok(0));
        database.run("INSERT INTO accounts SELECT n, 0 FROM generate_series(1, 5000) n");
        assert_eq!(ids.recv(), Ok(1));
        database.wait_for(&format!("NOT ({is_read})"));
        assert!(ids.iter().take(4999).eq(2..=5000));
        database.run("INSERT INTO accounts VALUES (5001, 0)");
        assert_eq!(ids.recv(), Ok(5001));
        running.stop();
        running.join().unwrap();
    });
}

/// Passes a connection on to the server, but cuts it in place of every second answer to a commit.
fn lose_commits(mut client: TcpStream, address: &str, commits: &AtomicUsize) -> io::Result<()> {
    let mut server = TcpStream::connect(address)?;
    let (mut requests, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut requests, &mut to_server).and(to_server.shutdown(Shutdown::Both)));
    loop {
        let mut message = vec![0; 5];
        server.read_exact(&mut message)?;
        message.resize(1 + u32::from_be_bytes(message[1..].try_into().unwrap()) as usize, 0);
        server.read_exact(&mut message[5..])?;
        if message.ends_with(b"COMMIT\0") && commits.fetch_add(1, SeqCst).is_multiple_of(2) {
            return client.shutdown(Shutdown::Both);
        }
        client.set_nodelay(true)?;
        client.write_all(&message)?;
    }
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    for takes_checkpoints in [false, true] {
        let (database, folder, commits) = (database(ITEMS), tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (relay, counted) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::clone(&commits));
        let url = format!("postgres://admin@{}/{}", relay.local_addr().unwrap(), database.name);
        let address = format!("127.0.0.1:{}", database.port);
        thread::spawn(move || {
            for client in relay.incoming().flatten() {
                let (address, counted) = (address.clone(), Arc::clone(&counted));
                thread::spawn(move || lose_commits(client, &address, &counted));
            }
        });
        let job = dataflow! { #![checkpointed] range(0..1000_i64) -> map(item) -> postgres::sink(url, "items"); };
        let options = if takes_checkpoints { saving_to(folder.path()) } else { at(2).no_checkpoints() };
        within_deadline(|| job.run_with(options)).unwrap();
        assert!(commits.load(SeqCst) >= 2);
        assert_has_items(&database, 1000);
    }
}

#[test]
fn a_server_that_is_silent_or_of_another_kind_fails_the_job() {
    for (answer, words) in [("", "no answer for 200ms"), ("HTTP/1.1 400 Bad Request\r\n", "is not PostgreSQL's")] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("postgres://admin@{}/db", listener.local_addr().unwrap());
        thread::spawn(move || {
            let mut client = listener.accept()?.0;
            client.write_all(answer.as_bytes())?;
            io::copy(&mut client, &mut io::sink())
        });
        let timeout = if answer.is_empty() { Duration::from_millis(200) } else { DEADLINE };
        let sink = postgres::sink(url, "items").timeout(timeout);
        assert_fails(within_deadline(|| dataflow! { elements([item(0)]) -> sink; }.run()), words);
    }
}
