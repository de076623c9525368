//! Reading and writing Kafka topics, on librdkafka.
//!
//! In a job with checkpoints, [`source`] and [`sink`] are exactly once. Without them, a job that crashes may repeat
//! records, and never skips one.

mod client;
mod embedded;
mod events;
mod message;
mod native;
mod oauth;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod schemas;
mod settings;
mod sink;
mod source;
mod topics;
mod waiting;

pub use embedded::EmbeddedBroker;
pub use message::{Message, Raw};
pub use oauth::Token;
#[cfg(any(feature = "avro", feature = "protobuf"))]
pub use schemas::Registry;
#[cfg(feature = "avro")]
pub use schemas::{Avro, ToAvro};
#[cfg(feature = "protobuf")]
pub use schemas::{Protobuf, ToProtobuf};
pub use sink::{Encode, Key, OwnKey, PairKey, ToJson, TopicSink, TopicWriter, sink};
pub use source::{Decode, Json, KeepBad, Start, TopicPosition, TopicSource, Utf8, source, topics, topics_matching};
#[doc(hidden)]
pub use source::{InJob, LazyJson};
pub use source::{OwnedValues, Values, WithKey};

/// The remedy for a checkpoint that a `source` or a `sink` cannot go on from.
fn start_anew(connector: &str) -> String {
    format!("give the {connector} a new `#[name]`, and `--drop-state` its old one")
}
