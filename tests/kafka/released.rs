//! Every later version must resume from the checkpoint in `released/`. Never write it anew: add another beside it.
//!
//! Version 0.2.0 took it at parallelism 2, in the job below. The source had read the first message of each of two
//! partitions, and the sink's commit of those had failed.

use std::path::Path;

use dataflow::prelude::*;

use crate::broker::Broker;
use crate::support::*;

const TRANSACTIONAL_ID: &str = "dataflow-688428cb8e649ac3-e4551514814545dc";

fn job(broker: &Broker) -> Job<'static> {
    let (source, sink) = (kafka::source(&broker.address, "in").until_end(), kafka::sink(&broker.address, "out"));
    dataflow! { #![checkpointed] #[name("in")] source -> #[name("out")] sink; }
}

#[test]
fn the_offsets_ends_and_records_of_a_released_checkpoint_are_read() {
    let broker = Broker::real();
    ["in", "out"].into_iter().for_each(|topic| broker.delete_topic(topic));
    let (input, output) = (broker.topic_with("in", 2, &[]), broker.topic_with("out", 1, &[]));
    input.write(0, ["read already", "unread", "past the end"]);
    input.write(1, ["read already", "past the end"]);
    output.commit(TRANSACTIONAL_ID, 0, 1);
    let folder = Folder::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("released"));
    Running::with(job(&broker), folder.often(3)).join().unwrap();

    let written = read_all(output.source().until_end(), 1).unwrap();
    let saved = kafka::Message { topic: "out".to_owned(), partition: 0, ..kafka::Message::default() };
    let headers = vec![("a".to_owned(), Some(vec![0xFF])), ("b".to_owned(), None)];
    let full = kafka::Message { offset: 0, timestamp: 42, value: Some(b"saved".to_vec()), headers, ..saved.clone() };
    let tombstone = kafka::Message { offset: 1, timestamp: 43, ..saved };
    assert_eq!(written[..2], [full.with_key("k"), tombstone]);
    assert_eq!(written[2..].iter().map(|message| message.value.as_deref().unwrap()).collect::<Vec<_>>(), [b"unread"]);
}
