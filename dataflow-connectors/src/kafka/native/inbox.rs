//! The messages of one partition, copied out of librdkafka's queue.
//!
//! librdkafka's thread allocates every message, and freeing one takes the lock of that thread's heap. If both threads do
//! that at once, they keep putting each other to sleep, and a job can take half as much CPU time again. So while there is
//! a backlog, they take turns:
//!
//! 1. The reader waits until the queues of all its partitions have been filled. librdkafka then stops fetching.
//! 2. The reader copies and frees the messages. It empties the queues last, as that makes librdkafka fetch again.
//! 3. While librdkafka allocates the next messages, the reader reads its copies.

use std::time::{Duration, Instant};
use std::{mem, thread};

use dataflow_core::prefetch::prefetch;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::PartitionQueue;

/// A partition that has given so many records since it was last refilled has a backlog.
const BACKLOG_RECORDS: usize = 1024;
/// Step 1 takes at most this long, since a partition's broker may be slow or gone.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const WAIT_STEP: Duration = Duration::from_micros(500);

type Headers = Vec<(String, Option<Vec<u8>>)>;

pub(in crate::kafka) struct Inbox {
    queue: PartitionQueue,
    partition: i32,
    entries: Vec<Entry>,
    /// One for each entry, if the format wants them. librdkafka is slow to give headers, even if there are none.
    headers: Option<Vec<Headers>>,
    /// How many entries have been read since the last refill.
    read: usize,
    /// Each entry's key and value.
    bytes: Vec<u8>,
    bytes_read: usize,
}

/// Lengths have 32 bits, as in Kafka's protocol.
struct Entry {
    offset: i64,
    timestamp: i64,
    key_len: Option<u32>,
    value_len: Option<u32>,
    error: Option<Code>,
}

/// Takes steps 1 and 2 for those of the `inboxes` that are at least half read. librdkafka fetches for a queue that has
/// fewer than `full` messages.
pub(in crate::kafka) fn refill_together<'a>(inboxes: impl Iterator<Item = &'a mut Inbox>, full: usize) {
    let mut due: Vec<_> = inboxes.filter(|inbox| inbox.read > inbox.unread()).collect();
    let began = Instant::now();
    while due.iter().any(|inbox| inbox.has_backlog() && inbox.queue.len() == 0) && began.elapsed() < LONGEST_WAIT {
        thread::sleep(WAIT_STEP);
    }
    due.iter_mut().for_each(|inbox| inbox.refill(full));
    due.into_iter().for_each(|inbox| inbox.refill(0));
}

impl Inbox {
    pub fn new(queue: PartitionQueue, partition: i32, keeps_headers: bool) -> Self {
        let (entries, read, bytes, bytes_read) = Default::default();
        Self { queue, partition, entries, headers: keeps_headers.then(Vec::new), read, bytes, bytes_read }
    }

    pub fn unread(&self) -> usize {
        self.entries.len() - self.read
    }

    /// Whether more messages are likely to follow at once.
    pub fn has_backlog(&self) -> bool {
        self.read >= BACKLOG_RECORDS && self.entries.last().is_some_and(|entry| entry.error.is_none())
    }

    /// Takes what is in the queue, but for about `left` messages.
    pub fn refill(&mut self, left: usize) {
        let Self { queue, entries, headers, read, bytes, bytes_read, .. } = self;
        if let Some(headers) = headers {
            headers.drain(..*read);
        }
        entries.drain(..mem::take(read));
        bytes.drain(..mem::take(bytes_read));
        queue.take(queue.len().saturating_sub(left), |message| {
            let mut copy = |part: &[u8]| {
                // The messages lie one after another in the broker's answer, which another core has received.
                prefetch(part.as_ptr().wrapping_add(1024));
                bytes.extend_from_slice(part);
                part.len() as u32
            };
            let (key_len, value_len, error) =
                (message.key().map(&mut copy), message.value().map(copy), message.error());
            entries.push(Entry { offset: message.offset(), timestamp: message.timestamp(), key_len, value_len, error });
            if let Some(headers) = headers {
                headers.push(if error.is_none() { message.headers() } else { Vec::new() });
            }
        });
        // A partition that has caught up gives back the room that its backlog took.
        if entries.last().is_some_and(|entry| entry.error == Some(Code::PartitionEOF)) {
            entries.shrink_to(4 * entries.len());
            bytes.shrink_to(4 * bytes.len());
            if let Some(headers) = headers {
                headers.shrink_to(4 * headers.len());
            }
        }
    }

    /// Step 3.
    #[inline]
    pub fn next(&mut self) -> Option<Fetched<'_>> {
        let entry = self.entries.get(self.read)?;
        let headers = self.headers.as_ref().map(|headers| &headers[self.read]);
        self.read += 1;
        let mut take = |len: u32| {
            self.bytes_read += len as usize;
            &self.bytes[self.bytes_read - len as usize..self.bytes_read]
        };
        let (key, value) = (entry.key_len.map(&mut take), entry.value_len.map(take));
        Some(Fetched { entry, partition: self.partition, key, value, headers })
    }
}

/// A message, or an event if it has an error code.
pub struct Fetched<'a> {
    entry: &'a Entry,
    partition: i32,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Option<&'a Headers>,
}

impl Fetched<'_> {
    #[inline]
    pub(in crate::kafka) fn error(&self) -> Option<Code> {
        self.entry.error
    }

    #[inline]
    pub(in crate::kafka) fn partition(&self) -> i32 {
        self.partition
    }

    /// For an end-of-partition event, this is the offset that will be fetched next.
    #[inline]
    pub(in crate::kafka) fn offset(&self) -> i64 {
        self.entry.offset
    }

    #[inline]
    pub(in crate::kafka) fn key(&self) -> Option<&[u8]> {
        self.key
    }

    /// For an error, this is its description.
    #[inline]
    pub(in crate::kafka) fn value(&self) -> Option<&[u8]> {
        self.value
    }

    /// Milliseconds since the epoch, or -1.
    pub(in crate::kafka) fn timestamp(&self) -> i64 {
        self.entry.timestamp
    }

    /// Empty unless the [`Inbox`] keeps headers.
    pub(in crate::kafka) fn headers(&self) -> Headers {
        self.headers.cloned().unwrap_or_default()
    }
}
