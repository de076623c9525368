//! The Kafka source and sink, through whole jobs, checked with plain rdkafka clients.
//!
//! The tests run against the Apache Kafka cluster of `apache/cluster run`. A test uses the stand-in, krafka's
//! `FakeBroker`, only for a fault that a real broker cannot be made to show, such as an error at one chosen request.
//!
//! The tests in `outages` and `trials` are ignored by default, because each needs a cluster to itself.

#[path = "../common/mod.rs"]
mod common;
#[cfg(unix)]
#[path = "../common/kills.rs"]
mod kills;
#[cfg(unix)]
#[path = "../common/processes.rs"]
mod spread;

mod apache;
mod bandwidth;
mod broker;
#[cfg(target_os = "linux")]
mod cluster;
mod embedded;
mod exactly_once;
mod failures;
mod java;
#[cfg(unix)]
mod killing;
mod limits;
mod metrics;
mod offsets;
mod outages;
mod processes;
mod reading;
mod relay;
mod released;
mod resuming;
mod security;
mod support;
mod time;
mod topics;
mod trials;
mod writing;
