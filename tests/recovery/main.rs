//! Files under checkpoints: jobs that are stopped, killed or made to fail, and must give the exact output all the same.
#![cfg(unix)]

#[cfg(feature = "object-store")]
mod buckets;
#[path = "../common/mod.rs"]
mod common;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod faults;
mod fixtures;
mod following;
mod frozen;
mod going_back;
mod killed;
#[path = "../common/kills.rs"]
mod kills;
#[cfg(target_os = "linux")]
mod memory;
mod new_jobs;
#[cfg(feature = "parquet")]
mod parquet_dates;
mod partitions;
#[path = "../common/processes.rs"]
mod processes;
mod shop;
mod sinks;
mod sources;
mod support;
mod watching;
