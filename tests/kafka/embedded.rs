//! `EmbeddedBroker` works with the default settings of the source and the sink.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use dataflow::prelude::*;
use dataflow::testing::Script;
use kafka::EmbeddedBroker;

use crate::support::*;

fn source(broker: &EmbeddedBroker, topic: &str) -> kafka::TopicSource {
    kafka::source(broker.address(), topic).timeout(DEADLINE).until_end()
}

fn numbers(source: kafka::TopicSource) -> Vec<i64> {
    sorted(read_all(source.json::<i64>(), 2).unwrap())
}

fn write(broker: &EmbeddedBroker, topic: &str, numbers: std::ops::Range<i64>) {
    let sink = kafka::sink(broker.address(), topic).timeout(DEADLINE).json();
    run(dataflow! { range(numbers) -> sink; }, 2).unwrap();
}

/// Adds `new` to the topic `in`, and runs a checkpointed job that copies it to `out` until that has been read.
fn copy(broker: &EmbeddedBroker, folder: &Folder, new: std::ops::Range<i64>) {
    ["in", "out"].into_iter().for_each(|topic| broker.create_topic(topic, 2).unwrap());
    write(broker, "in", new.clone());
    let (from, to) = (
        kafka::source(broker.address(), "in").timeout(DEADLINE),
        kafka::sink(broker.address(), "out").timeout(DEADLINE),
    );
    let seen = Seen::new();
    let out = seen.clone();
    let job = dataflow! { #![checkpointed] #[name("in")] from -> inspect(|_| out.push(())) -> #[name("out")] to; };
    Running::with(job, folder.often(2)).until("all is read", || seen.count() >= new.clone().count()).unwrap().stop();
    assert!(numbers(source(broker, "out")).into_iter().eq(0..new.end));
}

#[test]
fn a_job_with_checkpoints_resumes_and_its_output_can_be_read() {
    let (broker, folder) = (EmbeddedBroker::start().unwrap(), Folder::new());
    copy(&broker, &folder, 0..100);
    copy(&broker, &folder, 100..200);
}

#[test]
fn a_new_job_writes_what_its_savepoint_holds_only_if_the_topic_lacks_it_and_fences_nobody() {
    let (brokers, saves) = ([(); 2].map(|()| EmbeddedBroker::start().unwrap()), Folder::new());
    let (savepoint, folders) = (saves.path().join("saved"), [(); 3].map(|()| Folder::new()));
    let start = |broker: &EmbeddedBroker, numbers: std::ops::Range<i64>, options| {
        let (script, sink) = (Script::new(), kafka::sink(broker.address(), "out").timeout(DEADLINE).json());
        let source = script.records(numbers).left_open();
        let running = dataflow! { #![checkpointed] source -> #[rebalance] #[name("out")] sink; }.spawn_with(options);
        script.settle();
        (script, running)
    };
    brokers.iter().for_each(|broker| broker.create_topic("out", 2).unwrap());
    let (script, first) = start(&brokers[0], 0..100, folders[0].seldom(2));
    first.savepoint(&savepoint).unwrap();
    for (broker, folder) in brokers.iter().zip(&folders[1..]) {
        let (script, new) = start(broker, 100..200, folder.seldom(3).start_from(&savepoint));
        script.end();
        new.join().unwrap();
        assert!(numbers(source(broker, "out")).into_iter().eq(0..200));
    }
    script.records(200..300).end();
    first.join().unwrap();
    assert!(numbers(source(&brokers[0], "out")).into_iter().eq(0..300));
}

#[test]
fn a_broker_with_a_folder_lets_the_next_program_resume() {
    let (data, folder) = (Folder::new(), Folder::new());
    let broker = EmbeddedBroker::open(data.path()).unwrap();
    copy(&broker, &folder, 0..100);
    assert_says(&EmbeddedBroker::open(data.path()).err().unwrap().to_string(), &["another broker"]);
    assert_says(&broker.create_topic("in", 3).unwrap_err().to_string(), &["exists, with 2 partitions"]);
    // A process that another test is starting could inherit the lock for a moment, so each broker gets a copy.
    let killed = Folder::copy_of(data.path());
    File::options().append(true).open(killed.path().join("journal")).unwrap().write_all(&[0, 0, 1, 0, 7]).unwrap();
    let broker = EmbeddedBroker::open(killed.path()).unwrap();
    copy(&broker, &folder, 100..200);
    let again = Folder::copy_of(killed.path());
    copy(&EmbeddedBroker::open(again.path()).unwrap(), &folder, 200..300);
}

#[test]
fn it_keeps_every_record_and_a_groups_offsets_and_finds_a_time() {
    let broker = EmbeddedBroker::start().unwrap();
    broker.create_topic("large", 1).unwrap();
    let sink = kafka::sink(broker.address(), "large").timeout(DEADLINE);
    let message = |n: i64| kafka::Message { timestamp: 1000 * n, ..kafka::Message::new(format!("{n:10000}")) };
    run(dataflow! { range(1..1000_i64) -> map(message) -> sink; }, 1).unwrap();
    assert!(numbers(source(&broker, "large").group("g")).into_iter().eq(1..1000));
    assert!(numbers(source(&broker, "large").start(kafka::Start::At(499_500))).into_iter().eq(500..1000));
    write(&broker, "large", 0..3);
    assert_eq!(numbers(source(&broker, "large").group("g")), [0, 1, 2]);
}

#[test]
fn a_keyed_source_gives_each_value_with_its_key() {
    let broker = EmbeddedBroker::start().unwrap();
    broker.create_topic("table", 1).unwrap();
    let sink = kafka::sink(broker.address(), "table").timeout(DEADLINE);
    let (row, tombstone) = (kafka::Message::new("7"), kafka::Message::default());
    let messages = [row.clone().with_key("ada"), tombstone.with_key("bob"), row.clone(), row.with_key([0xff])];
    run(dataflow! { elements(messages) -> sink; }, 1).unwrap();

    let rows = read_all(source(&broker, "table").json::<Option<u8>>().keyed().keep_bad(), 1).unwrap();
    let rows: Vec<_> = rows.into_iter().map(|row| row.map_err(|bad| bad.cause)).collect();
    assert_eq!(rows[..2], [Ok(("ada".to_owned(), Some(7))), Ok(("bob".to_owned(), None))]);
    assert_says(rows[2].as_ref().unwrap_err(), &["has no key"]);
    assert_says(rows[3].as_ref().unwrap_err(), &["key is not text"]);
    let texts = read_all(source(&broker, "table").text().keyed().keep_bad(), 1).unwrap();
    assert_eq!(texts.into_iter().flatten().collect::<Vec<_>>(), [("ada".to_owned(), "7".to_owned())]);
    let failure = read_all(source(&broker, "table").json::<u8>().keyed(), 1).unwrap_err();
    assert_says(&failure.to_string(), &["offset 1", "tombstone"]);
}

#[test]
fn it_hangs_up_on_a_client_that_does_not_speak_kafka_and_goes_on() {
    let broker = EmbeddedBroker::start().unwrap();
    let mut client = TcpStream::connect(broker.address()).unwrap();
    client.write_all(b"\0\0\0\x05hello").unwrap();
    assert_eq!(within_deadline(move || client.read(&mut [0]).unwrap()), 0);
    broker.create_topic("numbers", 1).unwrap();
    write(&broker, "numbers", 0..3);
    assert_eq!(numbers(source(&broker, "numbers")), [0, 1, 2]);
}
