//! A broker inside the program, for examples and tests.

use dataflow_core::Result;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

/// librdkafka's mock broker, listening on loopback until it is dropped.
///
/// It is for trying a job out. It keeps only the latest 5 MiB of each partition, in memory, and cannot look up
/// [`Start::At`](super::Start::At). It forgets the offsets that transactions commit, so a job that writes to it cannot
/// resume from a checkpoint, and what such a job wrote can be read only with `check.crcs` set to `false`.
pub struct EmbeddedBroker(MockCluster<'static, DefaultProducerContext>);

impl EmbeddedBroker {
    /// Starts one with no topics.
    pub fn start() -> Result<Self> {
        Ok(Self(MockCluster::new(1).map_err(|error| format!("cannot start a Kafka broker: {error}"))?))
    }

    /// What to give as `brokers` to [`source`](super::source) and [`sink`](super::sink).
    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }

    /// Adds an empty topic.
    pub fn create_topic(&self, name: &str, partitions: u16) -> Result<()> {
        let created = self.0.create_topic(name, partitions.into(), 1);
        Ok(created.map_err(|error| format!("cannot create the topic `{name}`: {error}"))?)
    }
}
