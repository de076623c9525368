//! A job as a part of a service: staying up, and living inside a Tokio program.

#[path = "../common/mod.rs"]
mod common;

mod at_most_once;
#[cfg(feature = "tokio")]
mod channels;
mod reconnect;
