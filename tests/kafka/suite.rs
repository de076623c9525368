//! The Kafka source and sink, through whole jobs, checked with plain rdkafka clients.
//!
//! Each test starts a broker on loopback. Those that call `Broker::any` use the cluster in `KAFKA_BROKERS` instead
//! when that is set, and leave topics named `dataflow-test-*` there.

mod broker;
mod failures;
mod metrics;
mod offsets;
mod reading;
mod relay;
mod security;
mod support;
mod time;
mod writing;
