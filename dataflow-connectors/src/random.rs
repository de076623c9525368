//! Names that no other run will choose.

use std::hash::{BuildHasher, RandomState};

/// 32 hexadecimal digits. They come from the system's randomness, since a program may have seeded `fastrand`.
pub(crate) fn unique_id() -> String {
    let state = RandomState::new();
    format!("{:016x}{:016x}", state.hash_one(0), state.hash_one(1))
}
