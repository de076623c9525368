//! Values in Protobuf. Between the schema's id and the message is the message's place in its `.proto` file: a count, and
//! then an index for each level of nesting. The first message has a count of 0 for short.

use std::marker::PhantomData;
use std::sync::OnceLock;

use dataflow_core::Cause;
use prost::Message;

use super::proto_file::find_message;
use super::{Registry, prefix, unwrap};
use crate::kafka::native::Fetched;
use crate::kafka::sink::Outgoing;
use crate::kafka::source::{DecodeValue, TOMBSTONE};
use crate::kafka::{Encode, Raw, TopicSink, TopicSource, Values};
use crate::varint::{put_varint, take_varint};

impl TopicSource {
    /// Reads each value as Protobuf in Confluent's wire format, into a type that `prost` has made. Protobuf's field numbers
    /// let it read older and newer writers' messages, so it needs no registry. A tombstone is a bad record.
    pub fn protobuf<T>(self) -> TopicSource<Values<Protobuf<T>>> {
        self.map_format(|_| Values(Protobuf(PhantomData)))
    }
}

impl<K> TopicSink<Raw, K> {
    /// Takes records of a type that `prost` has made, and writes them in Confluent's wire format. `proto` is the text of
    /// the `.proto` file, and `message` their name in it, such as `Order` or `Order.Line`. The file is registered as
    /// `TOPIC-value` before any record flows.
    pub fn protobuf(
        self,
        registry: impl Into<Registry>,
        proto: impl Into<String>,
        message: impl Into<String>,
    ) -> TopicSink<ToProtobuf, K> {
        let (registry, proto, message) = (registry.into(), proto.into(), message.into());
        self.with_format(ToProtobuf { registry, proto, message, prefix: OnceLock::new() })
    }
}

/// Values as Protobuf: see [`TopicSource::protobuf`].
#[derive(Debug)]
pub struct Protobuf<T>(PhantomData<fn() -> T>);

impl<T: Message + Default> DecodeValue for Protobuf<T> {
    type Record = T;

    #[inline]
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<T, String>, Cause> {
        Ok(message.value().ok_or_else(|| TOMBSTONE.to_owned()).and_then(read))
    }
}

#[inline]
fn read<T: Message + Default>(value: &[u8]) -> Result<T, String> {
    let (_, mut rest) = unwrap(value)?;
    let mut index = || take_varint(&mut rest)?.filter(|&index| index >= 0).ok_or("its message's indexes are malformed");
    for _ in 0..index()? {
        index()?;
    }
    T::decode(rest).map_err(|error| error.to_string())
}

/// Records written as Protobuf: see [`TopicSink::protobuf`].
#[derive(Debug)]
pub struct ToProtobuf {
    registry: Registry,
    proto: String,
    message: String,
    /// How each value begins.
    prefix: OnceLock<Vec<u8>>,
}

// An error that lists the formats should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<T: Message> Encode<T> for ToProtobuf {
    fn open(&self, topic: &str) -> Result<(), Cause> {
        let Self { registry, proto, message, .. } = self;
        let indexes = find_message(proto, message).ok_or_else(|| format!("the `.proto` has no message `{message}`"))?;
        let mut bytes = prefix(registry.register(topic, "PROTOBUF", proto)?);
        let indexes = if indexes == [0] { &[] } else { &indexes[..] };
        put_varint(indexes.len(), &mut bytes);
        indexes.iter().for_each(|&index| put_varint(index, &mut bytes));
        self.prefix.get_or_init(|| bytes);
        Ok(())
    }

    #[inline]
    fn encode<'a>(&self, record: &'a T, buffer: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause> {
        buffer.clone_from(self.prefix.get().ok_or("the Kafka sink has not been opened")?);
        record.encode(buffer)?;
        Ok(Outgoing::of(buffer))
    }
}
