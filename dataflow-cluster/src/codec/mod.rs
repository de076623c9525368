//! Records as bytes, in the quickest format that carries them intact.
//!
//! Quick formats write no names and no types. They cannot carry `flatten`, untagged enums or `serde_json::Value`, and
//! after a `skip_serializing_if` they read the wrong field without a word. No type says whether it has these, so each
//! record's `shape` is taken. The first of each shape makes a round trip at the sender, and if it does not come back the
//! same, the column moves on to the next `format`. So does a sample of the others, as a `deserialize_with` may change
//! some values and leave the first alone.

mod format;
mod numbers;
mod shape;

use std::any::type_name;
use std::collections::BTreeSet;

use dataflow_core::Cause;
use dataflow_core::batch::wire::Codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::format::Format;

/// How many shapes to remember. A record of any other makes its round trip each time.
const MAX_SHAPES: usize = 1 << 14;

/// After `n` records, one in `n / THINNING` makes the round trip: about 300 of the first billion.
const THINNING: u64 = 16;

/// How many records show whether a batch's numbers are small.
const SAMPLE: usize = 16;

/// The format, the number of values, and the bytes that they take.
const HEAD_BYTES: usize = 1 + 8 + 8;

/// The codec of one column of one sender's batches.
#[derive(Default)]
pub struct Column {
    format: Format,
    /// The shapes that have survived `format`.
    proven: BTreeSet<u64>,
    /// Some of those, each in the place that its top bits name.
    recent: [u64; 32],
    /// How many records it has had in `format`, and the number of the next to make the round trip.
    seen: u64,
    next_sample: u64,
}

impl Codec for Column {
    fn encode<T: Serialize + DeserializeOwned>(&mut self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        loop {
            let Err(cause) = self.prove(values).and_then(|()| self.write(values, out)) else { return Ok(()) };
            out.truncate(start);
            let failure = || format!("a `{}` cannot be sent to another process: {cause}", type_name::<T>());
            *self = Self { format: self.format.next().ok_or_else(failure)?, ..Self::default() };
        }
    }

    fn decode<T: DeserializeOwned>(bytes: &mut &[u8], values: &mut Vec<T>) -> Result<(), Cause> {
        let mut take_column = || {
            let format = Format::numbered(*bytes.split_off_first()?)?;
            let mut number = || bytes.split_off(..8)?.first_chunk().map(|it| u64::from_le_bytes(*it) as usize);
            let (count, len) = (number()?, number()?);
            Some((format, count, bytes.split_off(..len)?))
        };
        let (format, count, column) = take_column().ok_or("a batch from another process is cut short")?;
        format
            .read(column, count, values)
            .map_err(|cause| format!("a `{}` from another process cannot be read: {cause}", type_name::<T>()).into())
    }
}

impl Column {
    #[inline]
    fn prove<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<(), Cause> {
        // Most types have one shape, and for those this loop compiles to nothing.
        let mut last = None;
        for value in values {
            let mut is_new = false;
            shape::trace(value, |shape| is_new |= last.replace(shape) != Some(shape) && !self.knows(shape))?;
            if is_new {
                self.learn(value)?;
            }
        }
        while self.next_sample - self.seen < values.len() as u64 {
            self.learn(&values[(self.next_sample - self.seen) as usize])?;
            self.next_sample += 1 + self.next_sample / THINNING;
        }
        self.seen += values.len() as u64;
        Ok(())
    }

    fn knows(&mut self, shape: u64) -> bool {
        let place = &mut self.recent[(shape >> 59) as usize];
        if *place != shape && self.proven.contains(&shape) {
            *place = shape;
        }
        *place == shape
    }

    #[cold]
    fn learn<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> Result<(), Cause> {
        let (mut bytes, mut back) = (Vec::new(), Vec::<T>::new());
        self.format.write(std::slice::from_ref(value), &mut bytes)?;
        self.format.read(&bytes, 1, &mut back)?;
        // If this fails, the column forgets its shapes with its format.
        let remember = |shape| _ = self.proven.len() < MAX_SHAPES && self.proven.insert(shape);
        let shifts_fields = shape::trace(value, remember)? && self.format != Format::MessagePack;
        if shifts_fields || shape::digest(value)? != shape::digest(&back[0])? {
            return Err("its `Deserialize` would give another value than its `Serialize` was given, as with a \
                `deserialize_with` that works one way only, an untagged enum whose variants look alike, or a \
                `Some(None)` in a type that needs field names"
                .into());
        }
        Ok(())
    }

    fn write<T: Serialize>(&self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause> {
        let format = if self.format == Format::Numbers && are_small(values) { Format::Postcard } else { self.format };
        let start = out.len();
        out.resize(start + HEAD_BYTES, format as u8);
        format.write(values, out)?;
        let sizes = [values.len(), out.len() - start - HEAD_BYTES].map(|size| (size as u64).to_le_bytes());
        out[start + 1..][..HEAD_BYTES - 1].copy_from_slice(sizes.as_flattened());
        Ok(())
    }
}

/// Whether integers of variable length would halve the bytes, which pays for the time that they take.
fn are_small<T: Serialize>(values: &[T]) -> bool {
    let sample = &values[..values.len().min(SAMPLE)];
    let size = postcard::serialize_with_flavor(sample, postcard::ser_flavors::Size::default());
    size.is_ok_and(|size| 2 * size <= size_of_val(sample))
}

#[cfg(test)]
mod tests;
