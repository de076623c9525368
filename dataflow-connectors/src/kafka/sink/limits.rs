//! What a topic takes, so that a record which it would refuse is reported at once, and no batch is too large for it.

use dataflow_core::Cause;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::encode::Outgoing;
use crate::kafka::client::{Phase, Requests, code, is_unanswered};
use crate::kafka::events::{Connection, Producer};
use crate::kafka::native::topic_settings;
use crate::kafka::settings::Settings;

/// librdkafka's default and its highest value for `message.max.bytes`.
const PRODUCER_LIMITS: (u64, u64) = (1_000_000, 1_000_000_000);
/// What librdkafka adds to a record and to each header before it compares with `message.max.bytes`.
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;
/// The header of a batch in Kafka's format. A topic's limit applies to whole batches.
const BATCH_HEADER: usize = 61;
/// The size of a batch if the topic's limit is not known. Topics with a lower limit are very rare.
const CAUTIOUS_BATCH: u64 = 64 << 10;
/// A full batch leaves at once. With larger ones, the producer's queue would often fill before any batch does.
const LARGEST_BATCH: u64 = 512 << 10;

#[derive(Clone, Copy)]
pub(super) struct TopicLimits {
    /// The topic's `max.message.bytes`, if the brokers tell it.
    batch_bytes: Option<u64>,
    /// The producer's `message.max.bytes`.
    record_bytes: u64,
    is_compacted: bool,
    /// The topic's limit applies after compression, so then only the brokers can tell whether a record fits.
    is_compressed: bool,
}

impl TopicLimits {
    /// Waits until a broker has said that the topic exists, and asks for its settings.
    pub fn fetch(settings: &Settings) -> Result<Self, Cause> {
        let client = settings.client::<Producer>(&[])?;
        let topic = client.ask(settings, Phase::Starting, "reach", |timeout| {
            client.partition_count(settings.topic(), timeout)?;
            match topic_settings(client.native(), settings.topic(), timeout) {
                // The right to write does not include the right to ask this, and some brokers cannot be asked.
                Err(error) if !is_unanswered(&error) && code(&error) != Some(Code::UnknownTopicOrPartition) => {
                    tracing::info!(target: "dataflow", "writing small batches, as the limits of {settings} are unknown: {error}");
                    Ok(Default::default())
                }
                outcome => outcome,
            }
        })?;
        let batch_bytes = topic.get("max.message.bytes").and_then(|bytes| bytes.parse::<u64>().ok());
        let as_topic = batch_bytes.unwrap_or(0).clamp(PRODUCER_LIMITS.0, PRODUCER_LIMITS.1);
        Ok(Self {
            batch_bytes,
            record_bytes: settings.number("message.max.bytes").unwrap_or(as_topic),
            is_compacted: topic.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            is_compressed: settings.get("compression.type").is_some_and(|codec| codec != "none"),
        })
    }

    /// The properties that keep a producer within these limits.
    pub fn properties(&self) -> [(&'static str, String); 2] {
        let batch = self.batch_bytes.unwrap_or(CAUTIOUS_BATCH).clamp(1, LARGEST_BATCH);
        [("batch.size", batch.to_string()), ("message.max.bytes", self.record_bytes.to_string())]
    }

    #[inline]
    pub fn check(&self, message: &Outgoing<'_>, settings: &Settings) -> Result<(), Cause> {
        if self.is_compacted && message.key.is_none() {
            return Err(
                format!("{settings} is compacted, so every record needs a key: use `.key(..)` or `.keyed()`").into()
            );
        }
        let at_most = (message.size() + RECORD_OVERHEAD + HEADER_OVERHEAD * message.headers.len()) as u64;
        match self.batch_bytes {
            Some(limit)
                if at_most + BATCH_HEADER as u64 > limit && !self.is_compressed && batch_size(message) > limit =>
            {
                Err(too_large(message, settings, &format!("the topic's `max.message.bytes` of {limit}")))
            }
            _ if at_most > self.record_bytes => Err(too_large(message, settings, "`message.max.bytes`")),
            _ => Ok(()),
        }
    }
}

/// The exact size of a batch that holds only `message`.
fn batch_size(message: &Outgoing<'_>) -> u64 {
    // A length is a signed varint, with 7 bits in each byte.
    let varint = |length: usize| (2 * length).max(1).ilog2() as usize / 7 + 1;
    let field = |bytes: Option<&[u8]>| bytes.map_or(1, |bytes| varint(bytes.len()) + bytes.len());
    let headers = message.headers.iter().map(|(name, value)| field(Some(name.as_bytes())) + field(value.as_deref()));
    // The attributes, and the differences of the timestamp and the offset from the batch's, take one byte each.
    let record = 3 + field(message.key) + field(message.value) + varint(message.headers.len()) + headers.sum::<usize>();
    (BATCH_HEADER + varint(record) + record) as u64
}

pub(super) fn too_large(message: &Outgoing<'_>, settings: &Settings, limit: &str) -> Cause {
    format!("a record of {} bytes for {settings} is larger than {limit} allows", message.size()).into()
}
