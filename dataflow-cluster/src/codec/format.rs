//! The formats, quickest first.

use dataflow_core::Cause;
use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::numbers;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Format {
    /// Numbers at their full width, for records that are nothing else.
    #[default]
    Numbers,
    /// For any type that says what it expects next.
    Postcard,
    /// With field names, and with dates, addresses and the like as text, which is how `flatten` and untagged enums ask
    /// for them.
    MessagePack,
}

impl Format {
    pub fn numbered(number: u8) -> Option<Self> {
        [Self::Numbers, Self::Postcard, Self::MessagePack].get(usize::from(number)).copied()
    }

    pub fn next(self) -> Option<Self> {
        Self::numbered(self as u8 + 1)
    }

    pub fn write<T: Serialize>(self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause> {
        match self {
            Self::Numbers => numbers::write(values, out)?,
            Self::Postcard => {
                let mut serializer = postcard::Serializer { output: Append(std::mem::take(out)) };
                let written = values.iter().try_for_each(|value| value.serialize(&mut serializer));
                *out = serializer.output.0;
                written?;
            }
            Self::MessagePack => {
                let mut serializer = rmp_serde::Serializer::new(out).with_struct_map().with_human_readable();
                values.iter().try_for_each(|value| value.serialize(&mut serializer))?;
            }
        }
        Ok(())
    }

    /// Reads `count` values, which must take up all of `bytes`.
    pub fn read<T: DeserializeOwned>(self, mut bytes: &[u8], count: usize, values: &mut Vec<T>) -> Result<(), Cause> {
        values.reserve(count.min(bytes.len()));
        match self {
            Self::Numbers => return Ok(numbers::read(bytes, count, values)?),
            Self::Postcard => {
                let mut deserializer = postcard::Deserializer::from_bytes(bytes);
                (0..count).try_for_each(|_| T::deserialize(&mut deserializer).map(|value| values.push(value)))?;
                bytes = deserializer.finalize()?;
            }
            Self::MessagePack => {
                let mut deserializer = rmp_serde::Deserializer::new(&mut bytes).with_human_readable();
                (0..count).try_for_each(|_| T::deserialize(&mut deserializer).map(|value| values.push(value)))?;
            }
        }
        if bytes.is_empty() { Ok(()) } else { Err("its `Deserialize` reads less than its `Serialize` writes".into()) }
    }
}

/// postcard's output, at the end of a buffer that already has contents.
struct Append(Vec<u8>);

impl Flavor for Append {
    type Output = Vec<u8>;

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most are the few bytes of an integer, for which a call of `memcpy` takes longer.
        if bytes.len() <= 4 {
            bytes.iter().for_each(|&byte| self.0.push(byte));
        } else {
            self.0.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
}
