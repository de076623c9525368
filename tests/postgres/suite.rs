//! The PostgreSQL source and sink, against a real server. The crate `postgres` is the independent client.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/kills.rs"]
mod kills;

mod changes;
mod examples;
mod killing;
mod outages;
mod recovery;
mod security;
mod server;
mod sink;
mod values;
