//! Checkpointed values as bytes: MessagePack values one after another, with the names of their fields and variants.
//!
//! Types with two forms, such as addresses and times, take their readable one. Inside a tagged enum or a flattened
//! struct, serde reads back no other.

mod round_trip;

use std::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::round_trip::RoundTripCheck;
use crate::error::Cause;

/// A value that can be saved.
pub trait Data: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Data for T {}

/// How much of a part is read back at each checkpoint. A fault of a type shows in its first values.
const SAMPLE_BYTES: usize = 8 << 10;
const SAMPLE_VALUES: usize = 16;

/// The bytes of one part, as they are written.
#[derive(Debug, Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    /// Adds a value.
    #[inline]
    pub fn put(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Cause> {
        let mut serializer = rmp_serde::Serializer::new(&mut self.0).with_struct_map().with_human_readable();
        Ok(RoundTripCheck::new(value, None).serialize(&mut serializer)?)
    }
}

/// The values in a part. Stop at the first error.
pub fn values<T: DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = Result<T, Cause>> {
    let mut deserializer = rmp_serde::Deserializer::new(bytes).with_human_readable();
    std::iter::from_fn(move || {
        (!deserializer.get_ref().is_empty()).then(|| T::deserialize(&mut deserializer).map_err(misfit))
    })
}

/// Reads back the first values of a part that has just been written. A type whose serde attributes work one way only
/// would otherwise be found out after a crash, or never.
pub fn verify<T: Data>(bytes: &[u8]) -> Result<(), Cause> {
    let mut rest = &bytes[..bytes.len().min(SAMPLE_BYTES)];
    for _ in 0..SAMPLE_VALUES {
        if rest.is_empty() {
            break;
        }
        let before = rest;
        let read = T::deserialize(&mut rmp_serde::Deserializer::new(&mut rest).with_human_readable());
        if rest.is_empty() && bytes.len() > SAMPLE_BYTES {
            break;
        }
        let mut again = Encoder::default();
        again.put(&read.map_err(|error| lopsided(&format!("could not be read back ({})", reason(error))))?)?;
        // A hash map comes back in another order.
        if tally(&again.0) != tally(&before[..before.len() - rest.len()]) {
            return Err(lopsided("would come back as another"));
        }
    }
    Ok(())
}

/// Fails unless `back`, which is what `value` was decoded as, is the same value.
pub fn check_same<T: Serialize>(value: &T, back: &T) -> Result<(), Cause> {
    let describe = |value| {
        let (mut bytes, types) = (Vec::new(), Cell::new(0));
        let mut serializer = rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable();
        RoundTripCheck::new(value, Some(&types)).serialize(&mut serializer)?;
        Ok::<_, Cause>((tally(&bytes), types.get()))
    };
    if describe(value)? == describe(back)? { Ok(()) } else { Err(lopsided("would come back as another")) }
}

/// How often each byte occurs.
fn tally(bytes: &[u8]) -> [u32; 256] {
    let mut counts = [0; 256];
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    counts
}

#[cold]
fn lopsided(trouble: &str) -> Cause {
    format!(
        "a value {trouble}: its type must read what it writes, so look for a serde attribute that works one way only, \
         such as `deserialize_with`"
    )
    .into()
}

#[cold]
fn misfit(error: rmp_serde::decode::Error) -> Cause {
    format!("what was saved does not fit its type today: {}", reason(error)).into()
}

fn reason(error: rmp_serde::decode::Error) -> String {
    use rmp_serde::decode::Error::{LengthMismatch, OutOfRange, TypeMismatch};
    match error {
        TypeMismatch(_) => "a value is of another type".to_owned(),
        OutOfRange => "a number is out of range".to_owned(),
        LengthMismatch(_) => "a tuple or an array has another length".to_owned(),
        other => other.to_string(),
    }
}
