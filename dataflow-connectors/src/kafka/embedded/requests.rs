//! The requests that the embedded broker answers. The fields are those of Kafka's protocol guide, in its order.

use std::time::Duration;

use super::state::{Batch, Partition, State};
use super::wire::{Decoder, Encoder};

type Handler = fn(&mut Exchange<'_>) -> Option<()>;

/// The key of each request, the version that is spoken, whether it changes the state, and its handler.
const REQUESTS: [(i16, i16, bool, Handler); 12] = [
    (0, 3, true, produce),
    (1, 4, false, fetch),
    (2, 1, false, list_offsets),
    (3, 4, false, metadata),
    (8, 2, true, commit_offsets),
    (9, 1, false, fetch_offsets),
    (10, 1, false, find_coordinator),
    (22, 0, true, init_producer_id),
    (24, 0, false, add_partitions_to_transaction),
    (25, 0, false, add_offsets_to_transaction),
    (26, 0, true, end_transaction),
    (28, 0, true, commit_offsets_in_transaction),
];
const API_VERSIONS: i16 = 18;
/// A request of our own, so that the journal can hold new topics too.
const CREATE_TOPIC: i16 = -1;

const NO_ERROR: i16 = 0;
const OFFSET_OUT_OF_RANGE: i16 = 1;
const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
const UNSUPPORTED_FOR_MESSAGE_FORMAT: i16 = 43;
const INVALID_PRODUCER_EPOCH: i16 = 47;

const HOST: &str = "127.0.0.1";
const NODE: i32 = 1;
const NOT_THROTTLED: i32 = 0;
const NULL_STRING: i16 = -1;

pub(super) struct Outcome {
    pub reply: Option<Vec<u8>>,
    pub is_change: bool,
    /// For a fetch that found nothing, how long it may wait before it is applied again.
    pub wait: Option<Duration>,
}

/// A request that is being read, and its reply that is being written.
struct Exchange<'a> {
    request: Decoder<'a>,
    reply: Encoder,
    state: &'a mut State,
    port: i32,
    wants_reply: bool,
    wait: Option<Duration>,
}

pub(super) fn create_topic(name: &str, partitions: u16) -> Vec<u8> {
    let mut request = Encoder::default();
    request.i16(CREATE_TOPIC).i16(0).i32(0).i16(NULL_STRING).string(name).i32(partitions.into());
    request.0
}

/// Returns `None` if the request is malformed or unknown.
pub(super) fn apply(request: &[u8], state: &mut State, port: u16) -> Option<Outcome> {
    let (mut request, mut reply) = (Decoder(request), Encoder::default());
    let (key, version, correlation, _client) = (request.i16()?, request.i16()?, request.i32()?, request.string()?);
    reply.i32(correlation);
    let (is_change, handler): (bool, Handler) = match (key, version) {
        (API_VERSIONS, 3) => (false, api_versions),
        (CREATE_TOPIC, 0) => (true, add_topic),
        _ => REQUESTS
            .iter()
            .find(|it| (it.0, it.1) == (key, version))
            .map(|&(_, _, changes, handler)| (changes, handler))?,
    };
    let mut exchange = Exchange { request, reply, state, port: port.into(), wants_reply: true, wait: None };
    handler(&mut exchange)?;
    Some(Outcome { reply: exchange.wants_reply.then_some(exchange.reply.0), is_change, wait: exchange.wait })
}

impl<'a> Exchange<'a> {
    /// Goes through a list of topics, each with a list of partitions, and writes the same lists to the reply. `handle`
    /// reads and writes the fields that follow each partition's number.
    fn each_partition(&mut self, mut handle: impl FnMut(&mut Self, &'a str, i32) -> Option<()>) -> Option<()> {
        for _ in 0..self.echo_i32()? {
            let topic = self.request.string()?;
            self.reply.string(topic);
            for _ in 0..self.echo_i32()? {
                let partition = self.echo_i32()?;
                handle(self, topic, partition)?;
            }
        }
        Some(())
    }

    fn echo_i32(&mut self) -> Option<i32> {
        self.request.i32().inspect(|&number| _ = self.reply.i32(number))
    }

    /// Reads a producer's id and epoch. Returns the id, and the error code for its requests.
    fn producer(&mut self) -> Option<(i64, i16)> {
        let (id, _epoch) = (self.request.i64()?, self.request.i16()?);
        Some((id, if self.state.producer(id).is_some() { NO_ERROR } else { INVALID_PRODUCER_EPOCH }))
    }
}

fn add_topic(it: &mut Exchange<'_>) -> Option<()> {
    let (name, count) = (it.request.string()?, u16::try_from(it.request.i32()?).ok()?);
    it.state.topics.entry(name.to_owned()).or_insert_with(|| (0..count).map(|_| Partition::default()).collect());
    Some(())
}

/// In this reply alone, the array's length is one byte that counts from 1, and each entry ends with a zero.
fn api_versions(it: &mut Exchange<'_>) -> Option<()> {
    it.reply.i16(NO_ERROR).raw(&[REQUESTS.len() as u8 + 1]);
    for (key, version, ..) in REQUESTS {
        // librdkafka picks the highest version, but turns features off unless the lower ones are listed too.
        it.reply.i16(key).i16(0).i16(version).raw(&[0]);
    }
    it.reply.i32(NOT_THROTTLED).raw(&[0]);
    Some(())
}

fn metadata(it: &mut Exchange<'_>) -> Option<()> {
    let names: Vec<&str> = match it.request.i32()? {
        -1 => it.state.topics.keys().map(String::as_str).collect(),
        count => (0..count).map(|_| it.request.string()).collect::<Option<_>>()?,
    };
    it.reply.i32(NOT_THROTTLED).i32(1).i32(NODE).string(HOST).i32(it.port).i16(NULL_STRING);
    it.reply.string("embedded").i32(NODE).i32(names.len() as i32);
    for name in names {
        let count = it.state.topics.get(name).map_or(0, Vec::len) as i32;
        it.reply.i16(if count > 0 { NO_ERROR } else { UNKNOWN_TOPIC_OR_PARTITION }).string(name).raw(&[0]).i32(count);
        for partition in 0..count {
            // The leader, the replicas and the replicas in sync.
            it.reply.i16(NO_ERROR).i32(partition).i32(NODE).i32(1).i32(NODE).i32(1).i32(NODE);
        }
    }
    Some(())
}

fn find_coordinator(it: &mut Exchange<'_>) -> Option<()> {
    it.reply.i32(NOT_THROTTLED).i16(NO_ERROR).i16(NULL_STRING).i32(NODE).string(HOST).i32(it.port);
    Some(())
}

fn produce(it: &mut Exchange<'_>) -> Option<()> {
    let (_transactional_id, acks, _timeout) = (it.request.string()?, it.request.i16()?, it.request.i32()?);
    it.wants_reply = acks != 0;
    it.each_partition(|it, topic, partition| {
        let batch = Batch::parse(it.request.bytes()?)?;
        let end = it.state.partition(topic, partition).map(|partition| partition.end);
        let (place, mut error) = ((topic.to_owned(), partition), NO_ERROR);
        match it.state.producer(batch.producer) {
            _ if end.is_none() => error = UNKNOWN_TOPIC_OR_PARTITION,
            None if batch.producer >= 0 => error = INVALID_PRODUCER_EPOCH,
            None => it.state.partition(topic, partition)?.append(batch),
            Some(producer) if producer.sequences.get(&place).is_some_and(|&last| batch.sequence <= last) => {}
            Some(producer) => {
                producer.sequences.insert(place.clone(), batch.sequence);
                match producer.transactional_id.is_empty() {
                    true => it.state.partition(topic, partition)?.append(batch),
                    false => producer.batches.push((place, batch)),
                }
            }
        }
        it.reply.i16(error).i64(end.unwrap_or(-1)).i64(-1);
        Some(())
    })?;
    it.reply.i32(NOT_THROTTLED);
    Some(())
}

fn fetch(it: &mut Exchange<'_>) -> Option<()> {
    let (_replica, wait, _min_bytes) = (it.request.i32()?, it.request.i32()?, it.request.i32()?);
    let (mut room, _isolation) = (usize::try_from(it.request.i32()?).ok()?, it.request.take(1)?);
    it.wait = Some(Duration::from_millis(wait.try_into().ok()?));
    it.reply.i32(NOT_THROTTLED);
    it.each_partition(|it, topic, partition| {
        let (offset, most) = (it.request.i64()?, usize::try_from(it.request.i32()?).ok()?);
        let (error, end, records) = match it.state.partition(topic, partition) {
            None => (UNKNOWN_TOPIC_OR_PARTITION, -1, Vec::new()),
            Some(partition) if !(0..=partition.end).contains(&offset) => {
                (OFFSET_OUT_OF_RANGE, partition.end, Vec::new())
            }
            Some(partition) => (NO_ERROR, partition.end, partition.read(offset, most.min(room))),
        };
        room = room.saturating_sub(records.len());
        it.wait = it.wait.filter(|_| records.is_empty());
        // The high watermark, the last stable offset, no aborted transactions, and the records.
        it.reply.i16(error).i64(end).i64(end).i32(0).i32(records.len() as i32).raw(&records);
        Some(())
    })
}

fn list_offsets(it: &mut Exchange<'_>) -> Option<()> {
    let _replica = it.request.i32()?;
    it.each_partition(|it, topic, partition| {
        let found = match (it.request.i64()?, it.state.partition(topic, partition)) {
            (_, None) => Err(UNKNOWN_TOPIC_OR_PARTITION),
            (-2, _) => Ok(0),
            (-1, Some(partition)) => Ok(partition.end),
            (time, Some(partition)) => partition.search(time).ok_or(UNSUPPORTED_FOR_MESSAGE_FORMAT),
        };
        it.reply.i16(found.err().unwrap_or(NO_ERROR)).i64(-1).i64(found.unwrap_or(-1));
        Some(())
    })
}

fn commit_offsets(it: &mut Exchange<'_>) -> Option<()> {
    let group = it.request.string()?;
    let (_generation, _member, _retention) = (it.request.i32()?, it.request.string()?, it.request.i64()?);
    it.each_partition(|it, topic, partition| {
        let stored = (it.request.i64()?, it.request.string()?.to_owned());
        it.state.offsets.insert((group.to_owned(), (topic.to_owned(), partition)), stored);
        it.reply.i16(NO_ERROR);
        Some(())
    })
}

fn fetch_offsets(it: &mut Exchange<'_>) -> Option<()> {
    let group = it.request.string()?;
    it.each_partition(|it, topic, partition| {
        let stored = it.state.offsets.get(&(group.to_owned(), (topic.to_owned(), partition)));
        let (offset, metadata) = stored.map_or((-1, ""), |(offset, metadata)| (*offset, metadata));
        it.reply.i64(offset).string(metadata).i16(NO_ERROR);
        Some(())
    })
}

fn init_producer_id(it: &mut Exchange<'_>) -> Option<()> {
    let id = it.state.add_producer(it.request.string()?);
    it.reply.i32(NOT_THROTTLED).i16(NO_ERROR).i64(id).i16(0);
    Some(())
}

fn add_partitions_to_transaction(it: &mut Exchange<'_>) -> Option<()> {
    let (_transactional_id, (_, error)) = (it.request.string()?, it.producer()?);
    it.reply.i32(NOT_THROTTLED);
    it.each_partition(|it, _, _| {
        it.reply.i16(error);
        Some(())
    })
}

fn add_offsets_to_transaction(it: &mut Exchange<'_>) -> Option<()> {
    let (_transactional_id, (_, error)) = (it.request.string()?, it.producer()?);
    it.reply.i32(NOT_THROTTLED).i16(error);
    Some(())
}

fn commit_offsets_in_transaction(it: &mut Exchange<'_>) -> Option<()> {
    let (_transactional_id, group, (id, error)) = (it.request.string()?, it.request.string()?, it.producer()?);
    it.reply.i32(NOT_THROTTLED);
    it.each_partition(|it, topic, partition| {
        let stored = (it.request.i64()?, it.request.string()?.to_owned());
        if let Some(producer) = it.state.producer(id) {
            producer.offsets.insert((group.to_owned(), (topic.to_owned(), partition)), stored);
        }
        it.reply.i16(error);
        Some(())
    })
}

fn end_transaction(it: &mut Exchange<'_>) -> Option<()> {
    let (_transactional_id, (id, error)) = (it.request.string()?, it.producer()?);
    it.state.end_transaction(id, it.request.take(1)? == [1]);
    it.reply.i32(NOT_THROTTLED).i16(error);
    Some(())
}
