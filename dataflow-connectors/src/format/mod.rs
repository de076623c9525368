//! The file formats, which turn bytes into records and back.
//!
//! Lines, JSON Lines, CSV and Parquet implement the file source's `BlockFormat` themselves. `text` and `binary` implement
//! it for any `LineFormat` and any `BinaryFormat`. All formats are written through `WriteFormat`.
//!
//! The formats that read through serde take a `record_type`, and a job reads them through `lazy`, in `undecoded` batches.

#[cfg(feature = "avro")]
pub(crate) mod avro;
pub(crate) mod binary;
pub(crate) mod csv;
mod excerpt;
mod inspect;
pub(crate) mod json;
pub(crate) mod jsonl;
pub(crate) mod lazy;
pub(crate) mod lines;
mod names;
pub(crate) mod on_bad;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
pub(crate) mod record_type;
pub(crate) mod shape;
pub(crate) mod text;
pub(crate) mod undecoded;
