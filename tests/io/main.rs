//! Sources and sinks, through whole jobs. Some need a shell, named pipes or inodes.
#![cfg(unix)]

#[cfg(feature = "avro")]
mod avro;
mod borrowed;
mod chosen;
#[path = "../common/mod.rs"]
mod common;
mod csv_headers;
mod csv_model;
mod csv_quotes;
mod csv_read;
mod csv_write;
mod debezium;
mod encodings;
mod folders;
mod follow;
mod formats;
mod json_model;
mod jsonl;
mod lazy;
mod lines;
mod memory;
mod parallel_writes;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod parquet_read;
mod partitions;
mod pipes;
#[cfg(all(feature = "avro", feature = "protobuf"))]
mod registry;
mod rotation;
mod sinks;
mod sockets;
mod standard_streams;
mod support;
mod urls;
mod watch;
mod wide;
