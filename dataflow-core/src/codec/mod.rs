//! Saved values as bytes: MessagePack values one after another, with the names of their fields and variants.
//!
//! An [`Encoder`] writes values, and its [`ReadBack`] proves that they will come back as they were. [`values`] reads
//! them. [`restore`] reads what an earlier version of the program wrote, and refuses types that would lose some of it.
//!
//! Types with two forms, such as addresses and times, take their readable one. Inside a tagged enum or a flattened
//! struct, serde reads back no other.

mod changes;
mod encoder;
mod footprint;
mod message_pack;
mod pair;
mod plain;
mod serializer;
mod variant;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::changes::{contains, restore, restore_some};
pub use self::encoder::{Encoder, ReadBack, check_same};
pub use self::footprint::footprint;
pub use self::message_pack::{elements, pair_keys, raw_values, values};
pub use self::pair::{key_bytes_of_pair, key_of_pair};
pub use self::plain::is_plain;
pub use self::variant::{Exact, ExactRef, with_variant};

/// A value that can be saved in a checkpoint: any that is `Serialize` and `Deserialize`.
pub trait Data: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Data for T {}

/// How many structs, lists, maps, variants and `Some`s a saved value may have inside one another.
const STATED_DEPTH: usize = 10_000;

/// The same, with room for the tuples that a store puts around a user's value.
const MAX_DEPTH: usize = STATED_DEPTH + 16;

/// Runs code that recurses `depth` levels into a value, on a larger stack if this thread has too little left.
#[inline]
fn with_stack<R>(depth: usize, run: impl FnOnce() -> R) -> R {
    /// Several times what serde's derived code takes for a large struct in a debug build.
    const BYTES_PER_LEVEL: usize = 64 << 10;
    /// Any thread has room for so many levels.
    const SHALLOW: usize = 8;

    let needed = depth * BYTES_PER_LEVEL;
    if depth <= SHALLOW { run() } else { stacker::maybe_grow(needed, needed + (8 << 20), run) }
}
