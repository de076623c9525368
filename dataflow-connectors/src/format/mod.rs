//! The file formats, which turn bytes into records and back.
//!
//! Lines, CSV and Parquet implement the file source's `BlockFormat` themselves. `text` and `binary` implement it for any
//! `LineFormat`, such as JSON Lines, and any `BinaryFormat`. All formats are written through `WriteFormat`.

pub(crate) mod binary;
pub(crate) mod csv;
mod excerpt;
mod inspect;
pub(crate) mod json;
pub(crate) mod jsonl;
pub(crate) mod lines;
mod names;
pub(crate) mod on_bad;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod shape;
pub(crate) mod text;
