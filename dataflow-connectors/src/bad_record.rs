//! A record that could not be decoded.

use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A record that could not be decoded. It is the job's error, or with `.keep_bad()` a record for a dead-letter branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadRecord {
    /// Its bytes as they were read, without the line end.
    pub raw: Vec<u8>,
    /// Where it is, such as `readings.csv, line 7` or `readings.bin, byte 96`.
    pub place: String,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl Error for BadRecord {}
