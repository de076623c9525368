//! Java's own clients read what the sink writes, and put the same keys in the same partitions.

use std::io::{Seek, Write};
use std::process::Stdio;

use dataflow::prelude::*;
use rdkafka::producer::Producer;

use crate::apache;
use crate::broker::{Broker, Topic};
use crate::support::*;

/// Runs one of Kafka's console tools on `topic`, and returns its lines in ascending order.
fn console(tool: &str, topic: &Topic, arguments: &str, input: Stdio) -> Vec<String> {
    let mut command = apache::script();
    command.args(["java", tool, "--bootstrap-server", &topic.address, "--topic", &topic.name]);
    command.args(arguments.split_whitespace()).stdin(input);
    let output = within_deadline(move || command.output()).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    sorted(String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned))
}

#[test]
fn javas_consumer_reads_our_transactions_and_finds_each_key_where_javas_producer_puts_it() {
    let broker = Broker::real();
    let (ours, javas, folder) = (broker.topic(7), broker.topic(7), Folder::new());
    let keys: Vec<String> = (0..300).map(|n| "größe-".repeat(n % 5) + &n.to_string()).collect();
    ours.open_transaction(0..5).abort_transaction(DEADLINE).unwrap();
    let (messages, sink) = (keys.clone(), ours.sink().set("compression.type", "zstd"));
    let job = dataflow! {
        #![checkpointed]
        elements(messages) -> map(|key| kafka::Message {
            headers: vec![("trace".to_owned(), Some(b"7".to_vec()))],
            ..kafka::Message::new(key.to_uppercase()).with_key(key)
        }) -> sink;
    };
    Running::with(job, folder.often(2)).join().unwrap();

    let mut lines = tempfile::tempfile().unwrap();
    keys.iter().for_each(|key| writeln!(lines, "trace:7\t{key}\t{}", key.to_uppercase()).unwrap());
    lines.rewind().unwrap();
    let parsing = "--reader-property parse.key=true --reader-property parse.headers=true";
    console("org.apache.kafka.tools.ConsoleProducer", &javas, parsing, lines.into());

    let reading = "--from-beginning --isolation-level read_committed --max-messages 300 --formatter-property print.key=true \
        --formatter-property print.partition=true --formatter-property print.headers=true";
    let read = |topic| console("org.apache.kafka.tools.consumer.ConsoleConsumer", topic, reading, Stdio::null());
    let (ours, javas) = (read(&ours), read(&javas));
    assert_eq!(ours, javas);
    assert_eq!(ours.len(), keys.len());
    assert!(
        (0..7).all(|partition| ours.iter().any(|line| line.starts_with(&format!("Partition:{partition}\ttrace:7\t"))))
    );
}
