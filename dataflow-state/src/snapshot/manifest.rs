//! The list of what a checkpoint holds. This is a released format: docs/checkpoints.md describes it, and
//! tests/checkpoints/fixtures has files that must always open.

use std::ops::Range;
use std::sync::OnceLock;

use dataflow_core::codec::ReadBack;
use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

/// The first line of a manifest is this, the version, and the checksum of the other lines.
pub(super) const TITLE: &str = "dataflow checkpoint";
const VERSION: u32 = 1;

/// The table of contents of one checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The checkpoint's number.
    pub number: u64,
    /// Drawn on the first run, for sinks to know their own output by.
    pub job_id: String,
    /// The job's `#![name]`.
    pub job_name: Option<String>,
    /// What each subtask saved.
    #[serde(rename = "shares")]
    pub states: Vec<SubtaskState>,
}

/// What one subtask of one operator saved.
#[derive(Serialize, Deserialize)]
pub struct SubtaskState {
    /// The name that the operator's state is saved under.
    pub operator: String,
    /// The subtask's index.
    pub subtask: usize,
    /// How many subtasks the operator had.
    pub parallelism: usize,
    /// Whether its input was complete.
    pub ended: bool,
    /// Whether it is a source that a drain has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drained: bool,
    /// The watermark of a keyed operator, if it had one.
    pub watermark: Option<i64>,
    /// One for each of its stores that had any values.
    pub parts: Vec<StatePart>,
}

/// The values of one store, and where they lie.
#[derive(Default, Serialize, Deserialize)]
pub struct StatePart {
    /// What they are, with each setting that they depend on. Only a store that says the same may load them.
    pub holds: String,
    /// The process whose file has them.
    pub file: usize,
    /// Where they start in that file.
    pub offset: u64,
    /// How many bytes they take.
    pub len: u64,
    /// The checksum of those bytes.
    pub crc32: u32,
    /// The bytes themselves.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// In a checkpoint that is being taken, the check that the bytes must pass before it is published.
    #[serde(skip)]
    pub read_back: Option<ReadBack>,
    /// In a checkpoint that is being resumed, which of the bytes belong to each subtask.
    #[serde(skip)]
    pub(super) by_owner: OnceLock<Result<Vec<Vec<Range<usize>>>, String>>,
}

impl Manifest {
    pub(super) fn render(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        Ok(format!("{TITLE} {VERSION} {:08x}\n{json}", crc32(0, json.as_bytes())))
    }

    /// The error says what is wrong with the text.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let header = text.strip_prefix(TITLE).and_then(|rest| rest.split_once('\n'));
        let fields = header.and_then(|(line, json)| Some((line.trim_start().split_once(' ')?, json)));
        let ((version, checksum), json) = fields.ok_or("it does not begin as a manifest does")?;
        if version != VERSION.to_string() {
            return Err(format!("its format is version {version}, and this release of dataflow reads {VERSION}"));
        }
        if checksum != format!("{:08x}", crc32(0, json.as_bytes())) {
            return Err("its checksum is wrong".into());
        }
        serde_json::from_str(json).map_err(|error| error.to_string())
    }
}
