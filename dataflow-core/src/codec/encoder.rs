//! Writing values, and proving that they read back.
//!
//! A type whose serde attributes work one way only would otherwise be found out after a crash, or never. The proof
//! has two steps, so that the job need not wait for the slow one:
//!
//! 1. As values are written, the [`Encoder`] sums a fingerprint of what their bytes do not show: the types that wrote
//!    them, and the hashes of their keys.
//! 2. Later, on any thread, [`ReadBack::run`] reads each value and writes it again. That must give the same bytes, up
//!    to the order within collections, and the same fingerprint.

use std::cell::Cell;
use std::hash::Hash;

use serde::Serialize;

use super::message_pack::{decode, digest, split};
use super::serializer::{describe, encode};
use super::{Data, ExactRef, is_plain, with_stack};
use crate::error::Cause;
use crate::key::KeyHash;

/// Values as they are written.
#[derive(Default)]
pub struct Encoder {
    /// The values so far.
    pub bytes: Vec<u8>,
    fingerprint: Fingerprint,
    read_back: Cell<Option<ReadBack>>,
}

/// Both parts are sums, so the order of the values does not show.
#[derive(Clone, Copy, Default)]
struct Fingerprint {
    types: u64,
    keys: u64,
}

impl Encoder {
    /// Writes into the memory of an empty `buffer`.
    pub fn reusing(buffer: Vec<u8>) -> Self {
        Self { bytes: buffer, ..Self::default() }
    }

    /// Adds a value.
    #[inline]
    pub fn put(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Cause> {
        let types = encode(value, &mut self.bytes, None)?;
        self.fingerprint.types = self.fingerprint.types.wrapping_add(types);
        Ok(())
    }

    /// Adds the pair `(key, value)`.
    #[inline]
    pub fn put_pair(&mut self, key: &(impl Serialize + Hash), value: &impl Serialize) -> Result<(), Cause> {
        self.fingerprint.keys = self.fingerprint.keys.wrapping_add(hash_of(key));
        self.put(&(key, value))
    }

    /// Says that the values so far will be read as `T`, which is the type that wrote them or its owned form.
    pub fn expect<T: Data>(&self) {
        self.expect_by(|bytes| read_back(bytes, |_: &T| 0), true);
    }

    /// Says that the values so far will be read as `T`, though other types wrote them. Only their bytes are compared.
    pub fn expect_converted<T: Data>(&self) {
        self.expect_by(|bytes| read_back(bytes, |_: &T| 0), false);
    }

    /// As [`expect`](Self::expect), for values from [`put_pair`](Self::put_pair).
    pub fn expect_pairs<K: Data + Hash, V: Data>(&self) {
        // Reading back takes as long as all the rest of a checkpoint. For plain types it could only find a fault of the
        // engine, so it is left to debug builds.
        if cfg!(debug_assertions) || !is_plain::<(K, V)>() {
            self.expect_by(|bytes| read_back(bytes, |(key, _): &(K, V)| hash_of(key)), true);
        }
    }

    fn expect_by(&self, read: fn(&[u8]) -> Result<Fingerprint, Cause>, compares_types: bool) {
        self.read_back.set(Some(ReadBack { read, len: self.bytes.len(), expected: self.fingerprint, compares_types }));
    }

    /// The check that the latest `expect` asked for.
    pub fn read_back(&self) -> Option<ReadBack> {
        self.read_back.get()
    }

    /// Runs that check now.
    pub fn verify(&self) -> Result<(), Cause> {
        self.read_back().map_or(Ok(()), |check| check.run(&self.bytes))
    }
}

/// A check that every value of an [`Encoder`] comes back as it was.
#[derive(Clone, Copy)]
pub struct ReadBack {
    read: fn(&[u8]) -> Result<Fingerprint, Cause>,
    /// How many of the encoder's bytes it covers.
    len: usize,
    expected: Fingerprint,
    compares_types: bool,
}

impl ReadBack {
    /// Checks the encoder's `bytes`.
    pub fn run(&self, bytes: &[u8]) -> Result<(), Cause> {
        let found = (self.read)(&bytes[..self.len])?;
        if found.keys != self.expected.keys {
            Err("a key would come back as another, and so lose its state or collide with another key: a key's type \
                 must save all that it compares, so look for a `#[serde(skip)]` or an untagged enum"
                .into())
        } else if self.compares_types && found.types != self.expected.types {
            Err("a value would come back as another: an untagged enum is read as its first variant that fits, so give \
                 it a tag, or variants that differ in their fields"
                .into())
        } else {
            Ok(())
        }
    }
}

#[inline]
fn hash_of(key: &impl Hash) -> u64 {
    KeyHash::of(key).get().into()
}

/// Reads each value and writes it again. Gives the fingerprint of what was read.
fn read_back<T: Data>(bytes: &[u8], key_hash: impl Fn(&T) -> u64) -> Result<Fingerprint, Cause> {
    let (mut again, mut keys) = (Encoder::default(), 0_u64);
    for value in split(bytes) {
        let value = value?;
        with_stack(value.depth, || {
            let read = decode(value.bytes).map_err(|why| one_way(&format!("could not be read back ({why})")))?;
            keys = keys.wrapping_add(key_hash(&read));
            again.bytes.clear();
            again.put(&read)?;
            let is_same = again.bytes == value.bytes || digest(&again.bytes) == digest(value.bytes);
            if is_same { Ok(()) } else { Err(one_way("would come back as another")) }
        })?;
    }
    Ok(Fingerprint { keys, ..again.fingerprint })
}

/// Fails unless `back`, which is what `value` was decoded as in any format, is the same value.
pub fn check_same<T: Data>(value: &T, back: &T) -> Result<(), Cause> {
    let summary = |value| {
        let mut bytes = Vec::new();
        describe(&ExactRef(value), &mut bytes).map(|types| (types, digest(&bytes)))
    };
    if summary(value)? == summary(back)? { Ok(()) } else { Err(one_way("would come back as another")) }
}

#[cold]
fn one_way(trouble: &str) -> Cause {
    format!(
        "a value {trouble}: its type must read what it writes, so look for a serde attribute that works one way only, \
         such as `deserialize_with`, or `skip_serializing_if` with no `default`"
    )
    .into()
}
