//! Records as bytes, in the faster of two formats that carries them intact.
//!
//! The compact format has no names and no types, so it cannot carry `flatten`, `skip_serializing_if`, untagged enums or
//! a `serde_json::Value`. No trait says whether a type has these, and they may show in one record of millions. So a
//! sender encodes each batch in these steps:
//!
//! 1. It takes the `shape` of every record, which costs little or nothing.
//! 2. It picks the records that have a new shape, and a sample of the others. The sample is for attributes such as
//!    `deserialize_with`, which may change some values and leave the first of their shape alone.
//! 3. It encodes the batch. If it has picked any records, it decodes the batch again and compares those, by the same
//!    check as a checkpoint's.
//! 4. If the compact format has failed, it starts again in the named format, and keeps to that. If the named format
//!    has failed, the job fails.

mod shape;

use std::any::type_name;

use dataflow_core::batch::wire::Codec;
use dataflow_core::codec::{self, Data, Encoder};
use dataflow_core::{Cause, panics};
use serde::de::DeserializeOwned;

use self::shape::Shapes;

/// After `n` records, one in `n / THINNING` is in the sample: about 300 of the first billion.
const THINNING: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Format {
    /// bitcode, which stores each field as a column, and numbers in as few bytes as the batch needs.
    #[default]
    Compact,
    /// The format of checkpoints: MessagePack with the names of fields and variants.
    Named,
}

impl Format {
    fn encode<T: Data>(self, values: &[T]) -> Result<Vec<u8>, Cause> {
        if self == Self::Compact {
            return Ok(bitcode::serialize(values)?);
        }
        let mut encoder = Encoder::default();
        values.iter().try_for_each(|value| encoder.put(value))?;
        Ok(encoder.bytes)
    }

    fn decode<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<Vec<T>, Cause> {
        match self {
            Self::Compact => Ok(bitcode::deserialize(bytes)?),
            Self::Named => codec::values(bytes).collect(),
        }
    }
}

/// The codec of one column of one sender's batches.
#[derive(Default)]
pub struct Column {
    format: Format,
    /// The shapes of the records that it has encoded in `format`.
    shapes: Shapes,
    /// How many records are still to come before the next one of the sample.
    until_sample: u64,
    /// How many records it has encoded in `format`.
    encoded: u64,
}

impl Codec for Column {
    fn encode<T: Data>(&mut self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause> {
        // bitcode panics at some of the types that it cannot carry.
        match panics::catch_cause(|| self.encode_and_check(values)) {
            Ok(bytes) => {
                out.push(self.format as u8);
                out.extend_from_slice(&bytes);
                Ok(())
            }
            Err(_) if self.format == Format::Compact => {
                *self = Self { format: Format::Named, ..Self::default() };
                self.encode(values, out)
            }
            Err(cause) => Err(format!("a `{}` cannot be sent to another process: {cause}", type_name::<T>()).into()),
        }
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, Cause> {
        let (&format, bytes) = bytes.split_first().ok_or("a batch from another process is cut short")?;
        let format = if format == Format::Compact as u8 { Format::Compact } else { Format::Named };
        let failure = |cause| format!("a `{}` from another process cannot be read: {cause}", type_name::<T>()).into();
        format.decode(bytes).map_err(failure)
    }
}

impl Column {
    fn encode_and_check<T: Data>(&mut self, values: &[T]) -> Result<Vec<u8>, Cause> {
        let mut picked = self.shapes.add(values)?;
        if self.format == Format::Compact && !self.shapes.are_regular() {
            return Err("its records do not form columns".into());
        }
        let len = values.len() as u64;
        while self.until_sample < len {
            picked.push(self.until_sample as usize);
            self.until_sample += 1 + (self.encoded + self.until_sample) / THINNING;
        }
        (self.until_sample, self.encoded) = (self.until_sample - len, self.encoded + len);

        let bytes = self.format.encode(values)?;
        // bitcode refuses to read a very long list of values that have no size.
        if !picked.is_empty() || size_of::<T>() == 0 {
            let decoded: Vec<T> = self.format.decode(&bytes)?;
            for index in picked {
                codec::check_same(&values[index], &decoded[index])?;
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests;
