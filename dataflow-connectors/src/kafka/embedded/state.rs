//! The topics, offsets and transactions of the embedded broker.
//!
//! A transaction's batches and offsets are held back until it commits. So a partition never has aborted records or
//! transaction markers, and every isolation level reads the same.

use std::collections::{BTreeMap, HashMap};

use super::wire::Decoder;

#[derive(Default)]
pub(super) struct State {
    pub topics: BTreeMap<String, Vec<Partition>>,
    /// Each group's offset and its metadata.
    pub offsets: HashMap<(String, TopicPartition), (i64, String)>,
    /// The index of a producer is its id.
    pub producers: Vec<Producer>,
}

pub(super) type TopicPartition = (String, i32);

#[derive(Default)]
pub(super) struct Producer {
    /// Empty if it makes no transactions.
    pub transactional_id: String,
    pub is_fenced: bool,
    /// The sequence number of its latest batch in each partition, by which a retry is recognised.
    pub sequences: HashMap<TopicPartition, i32>,
    /// What its open transaction has written.
    pub batches: Vec<(TopicPartition, Batch)>,
    pub offsets: HashMap<(String, TopicPartition), (i64, String)>,
}

impl State {
    pub fn partition(&mut self, topic: &str, partition: i32) -> Option<&mut Partition> {
        self.topics.get_mut(topic)?.get_mut(usize::try_from(partition).ok()?)
    }

    /// Returns `None` if the producer is unknown or has been fenced.
    pub fn producer(&mut self, id: i64) -> Option<&mut Producer> {
        self.producers.get_mut(usize::try_from(id).ok()?).filter(|producer| !producer.is_fenced)
    }

    /// Fences the earlier producers with this transactional id, and returns the id of a new one.
    pub fn add_producer(&mut self, transactional_id: &str) -> i64 {
        for earlier in &mut self.producers {
            if !transactional_id.is_empty() && earlier.transactional_id == transactional_id {
                *earlier = Producer { is_fenced: true, ..Producer::default() };
            }
        }
        self.producers.push(Producer { transactional_id: transactional_id.to_owned(), ..Producer::default() });
        self.producers.len() as i64 - 1
    }

    pub fn end_transaction(&mut self, id: i64, commits: bool) -> Option<()> {
        let producer = self.producer(id)?;
        let (batches, offsets) = (std::mem::take(&mut producer.batches), std::mem::take(&mut producer.offsets));
        if commits {
            self.offsets.extend(offsets);
            for ((topic, partition), batch) in batches {
                self.partition(&topic, partition)?.append(batch);
            }
        }
        Some(())
    }
}

#[derive(Default)]
pub(super) struct Partition {
    batches: Vec<Batch>,
    pub end: i64,
}

impl Partition {
    pub fn append(&mut self, mut batch: Batch) {
        // The checksum does not cover the offset.
        batch.bytes[..8].copy_from_slice(&self.end.to_be_bytes());
        batch.offset = self.end;
        self.end += batch.count;
        self.batches.push(batch);
    }

    /// The batches from the one that holds `offset`, until they come to `most` bytes.
    pub fn read(&self, offset: i64, most: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for batch in &self.batches[self.batches.partition_point(|batch| batch.offset + batch.count <= offset)..] {
            if bytes.len() >= most {
                break;
            }
            bytes.extend(&batch.bytes);
        }
        bytes
    }

    /// The offset of the first record from `time` on, or -1. Returns `None` if that is in a compressed batch.
    pub fn search(&self, time: i64) -> Option<i64> {
        let Some(batch) = self.batches.iter().find(|batch| batch.last_time >= time) else { return Some(-1) };
        let mut records = Decoder(batch.bytes.get(Batch::HEADER..).filter(|_| !batch.is_compressed)?);
        loop {
            let length = records.varint()?.try_into().ok()?;
            // A record begins with a byte of attributes, and its time and offset within the batch.
            let mut record = Decoder(records.take(length)?.get(1..)?);
            if batch.first_time.saturating_add(record.varint()?) >= time {
                return batch.offset.checked_add(record.varint()?);
            }
        }
    }
}

/// Records in Kafka's batch format, and the fields of its header that the broker needs.
pub(super) struct Batch {
    bytes: Vec<u8>,
    offset: i64,
    count: i64,
    is_compressed: bool,
    first_time: i64,
    last_time: i64,
    /// -1 if the producer is not idempotent.
    pub producer: i64,
    pub sequence: i32,
}

impl Batch {
    const HEADER: usize = 61;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        // The offset, the length, the leader's epoch, the format's version and the checksum come first.
        let mut header = Decoder(bytes.get(21..Self::HEADER)?);
        let (attributes, last_offset, first_time, last_time) =
            (header.i16()?, header.i32()?, header.i64()?, header.i64()?);
        let (producer, _epoch, sequence) = (header.i64()?, header.i16()?, header.i32()?);
        let (count, is_compressed) = (i64::from(last_offset) + 1, attributes & 7 != 0);
        Some(Self { bytes: bytes.to_vec(), offset: 0, count, is_compressed, first_time, last_time, producer, sequence })
    }
}
