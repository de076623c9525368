//! The records, and files of them.

use std::fs;
use std::path::PathBuf;

use dataflow::Cause;
use dataflow::prelude::*;
use serde::{Deserialize, Serialize};

/// The bytes that a reading takes in each form.
pub const CSV_BYTES: u64 = 30;
pub const JSON_BYTES: u64 = 65;
const QUOTED_BYTES: u64 = 36;

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub id: String,
    pub timestamp: i64,
    pub temperature: f64,
}

impl Reading {
    pub fn nth(n: u64) -> Self {
        let random = n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20;
        let temperature = (random / 1000 % 500) as f64 / 10.0;
        Self { id: format!("sensor_{}", random % 1000), timestamp: 1_547_718_199_000 + n as i64, temperature }
    }

    pub fn line(n: u64) -> String {
        let Self { id, timestamp, temperature } = Self::nth(n);
        format!("{id},{timestamp},{temperature:.1}")
    }

    pub fn digest(&self) -> u64 {
        self.id.len() as u64 + self.timestamp as u64 % 1000 + self.temperature as u64
    }
}

pub struct Data {
    pub bytes: u64,
    pub input: PathBuf,
    /// A folder that is emptied after each run.
    pub output: PathBuf,
}

impl Data {
    pub fn new(folder: PathBuf, megabytes: u64, extension: Option<&str>) -> Result<Self, Cause> {
        fs::create_dir_all(&folder)?;
        let input = folder.join(format!("{megabytes}.{}", extension.unwrap_or("none")));
        let data = Self { bytes: megabytes * 1_000_000, input, output: folder.join("output") };
        if let Some(extension) = extension.filter(|_| !data.input.exists()) {
            data.make(extension)?;
        }
        Ok(data)
    }

    /// Compressed files and Parquet hold the records of a CSV file of the stated size.
    fn make(&self, extension: &str) -> Result<(), Cause> {
        let (path, bytes) = (&self.input, self.bytes);
        match extension {
            "jsonl" => dataflow! { range(0..bytes / JSON_BYTES) -> map(Reading::nth) -> write_jsonl(path); }.run()?,
            "quoted.csv" => dataflow! {
                range(0..bytes / QUOTED_BYTES) -> map(|n| match n {
                    0 => "id,timestamp,temperature".to_owned(),
                    n => format!("\"{}\"", Reading::line(n).replace(',', "\",\"")),
                }) -> write_lines(path);
            }
            .run()?,
            #[cfg(feature = "parquet")]
            "parquet" => {
                dataflow! { range(0..bytes / CSV_BYTES) -> map(Reading::nth) -> write_parquet(path); }.run()?
            }
            _ => dataflow! { range(0..bytes / CSV_BYTES) -> map(Reading::nth) -> write_csv(path); }.run()?,
        };
        Ok(())
    }
}
