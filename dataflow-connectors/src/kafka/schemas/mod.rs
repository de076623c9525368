//! Values in Confluent's wire format: a zero, the id of their schema in a [`Registry`], and then Avro or Protobuf.

#[cfg(feature = "avro")]
mod avro;
#[cfg(feature = "protobuf")]
mod proto_file;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;

#[cfg(feature = "avro")]
pub use self::avro::{Avro, ToAvro};
#[cfg(feature = "protobuf")]
pub use self::protobuf::{Protobuf, ToProtobuf};
pub use self::registry::Registry;

/// Gives the id of a value's schema, and the bytes that follow it.
fn unwrap(value: &[u8]) -> Result<(u32, &[u8]), String> {
    match value.split_first_chunk() {
        Some((&[0, a, b, c, d], rest)) => Ok((u32::from_be_bytes([a, b, c, d]), rest)),
        _ => Err("it does not begin with a zero and a schema's id, as Confluent's wire format does".to_owned()),
    }
}

/// How each value of the schema `id` begins.
fn prefix(id: u32) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes()].concat()
}
