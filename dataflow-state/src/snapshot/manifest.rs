//! The list of what a checkpoint holds. This is a released format: docs/checkpoints.md describes it, and
//! tests/checkpoints/fixtures has files that must always open.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use dataflow_core::codec::{ReadBack, contains};
use dataflow_core::sync::lock;
use dataflow_core::{Cause, Unit};
use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use super::saved_table::SavedTable;

/// The first line of a manifest is this, the version, and the checksum of the other lines.
pub(super) const TITLE: &str = "dataflow checkpoint";
/// Version 1 is the same but for `tables`, which it never has.
const VERSION: u32 = 2;

/// The table of contents of one checkpoint.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The checkpoint's number.
    pub number: u64,
    /// Drawn on the first run, for sinks to know their own output by.
    pub job_id: String,
    /// The job's `#![name]`.
    pub job_name: Option<String>,
    /// The savepoint that the job began from, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// What each subtask saved.
    #[serde(rename = "shares")]
    pub states: Vec<SubtaskState>,
}

/// A checkpoint of an earlier job, which a new job began from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// The earlier job's id.
    pub job_id: String,
    /// The checkpoint's number.
    pub number: u64,
    /// Where it was, as `--from` gave it.
    pub path: String,
}

impl Origin {
    /// The checkpoint at `path`, which has this manifest.
    pub fn of(manifest: &Manifest, path: &Path) -> Self {
        Self { job_id: manifest.job_id.clone(), number: manifest.number, path: path.display().to_string() }
    }

    /// Whether both are the same checkpoint, wherever they lie.
    pub fn is_same(&self, other: &Self) -> bool {
        self.job_id == other.job_id && self.number == other.number
    }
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
    /// For a source that has ended, how much it had to read. The progress display needs this, as the source is not opened again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_size: Option<(u64, Unit)>,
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
    /// The tables whose pairs are in runs, and not among those bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) tables: Vec<SavedTable>,
    /// The bytes themselves.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// In a checkpoint that is being taken, the check that the bytes must pass before it is published.
    #[serde(skip)]
    pub read_back: Option<ReadBack>,
    /// In a checkpoint that is being resumed, which of the bytes belong to each subtask.
    #[serde(skip)]
    pub(super) by_owner: OnceLock<Result<Vec<Vec<Range<usize>>>, String>>,
    /// In such a checkpoint, the answers that [`has_name`](Self::has_name) has given.
    #[serde(skip)]
    pub(super) names: Mutex<HashMap<Vec<u8>, bool>>,
}

impl StatePart {
    /// Gives `take` all the values of a part that has been read, in pieces that each consist of whole values.
    pub(super) fn for_each_piece(&self, take: &mut dyn FnMut(&[u8]) -> Result<(), Cause>) -> Result<(), Cause> {
        take(&self.bytes)?;
        for mut pieces in self.tables.iter().map(SavedTable::pieces) {
            while let Some(piece) = pieces.next()? {
                take(&piece)?;
            }
        }
        Ok(())
    }

    /// Whether any of its values has the encoded `name` of a field.
    pub(super) fn has_name(&self, name: &[u8]) -> Result<bool, Cause> {
        let mut names = lock(&self.names);
        if !names.contains_key(name) {
            let mut is_found = false;
            self.for_each_piece(&mut |piece| {
                is_found = is_found || contains(piece, name);
                Ok(())
            })?;
            names.insert(name.to_vec(), is_found);
        }
        Ok(names[name])
    }

    /// How many bytes all its values take in the checkpoint.
    pub fn size(&self) -> u64 {
        self.len + self.tables.iter().map(SavedTable::size).sum::<u64>()
    }
}

impl Manifest {
    /// The files of all its tables.
    pub(super) fn run_names(&self) -> BTreeSet<String> {
        let tables = self.states.iter().flat_map(|state| &state.parts).flat_map(|part| &part.tables);
        tables.flat_map(SavedTable::run_names).collect()
    }

    pub(super) fn render(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        Ok(format!("{TITLE} {VERSION} {:08x}\n{json}", crc32(0, json.as_bytes())))
    }

    /// The error says what is wrong with the text.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let header = text.strip_prefix(TITLE).and_then(|rest| rest.split_once('\n'));
        let fields = header.and_then(|(line, json)| Some((line.trim_start().split_once(' ')?, json)));
        let ((version, checksum), json) = fields.ok_or("it does not begin as a manifest does")?;
        if !version.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
            return Err(format!("its format is version {version}, and this release of dataflow reads 1 and {VERSION}"));
        }
        if checksum != format!("{:08x}", crc32(0, json.as_bytes())) {
            return Err("its checksum is wrong".into());
        }
        serde_json::from_str(json).map_err(|error| error.to_string())
    }
}
