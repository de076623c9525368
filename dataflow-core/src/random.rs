//! Names that no other run will choose.

use std::hash::{BuildHasher, RandomState};

/// 16 hexadecimal digits. They come from the system's randomness, since a program may have seeded `fastrand`.
pub fn random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// 32 such digits, for things that a job makes by the million.
pub fn unique_id() -> String {
    random_id() + &random_id()
}
