//! What a checkpoint holds of a file source. Every type here is part of the checkpoint format.

use std::fs::File;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use super::listing::{Listed, path_below};
use super::pattern::Pattern;
use crate::compression::Compression;
use crate::fingerprint::Fingerprint;
use crate::identity::Birth;
use crate::positioned::read_range;
use crate::text::TextPosition;

const ENDING_BYTES: u64 = 64;

/// How far a [`FileSource`](super::FileSource) has read each of its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePositions {
    pub(super) files: Vec<SavedFile>,
    /// Whether the job reads `2.csv` before `10.csv`. Version 1 did not, and a job keeps the order that it began with.
    #[serde(default)]
    pub(super) numeric_order: bool,
    /// The folder that has the files. If the folder has not been moved, their births identify them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) folder: Option<Birth>,
    /// The same for the further folders of a source with several paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) more_folders: Vec<Birth>,
    /// Version 1 did not say, and had only one path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) naming: Option<Naming>,
}

/// What the names of the saved files are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Naming {
    /// The source has one path, and they are relative to this part of it.
    Below(String),
    /// It has several, and they are whole paths.
    Whole,
}

impl FilePositions {
    pub(super) fn new(files: Vec<SavedFile>, pattern: &Pattern, folders: &[Birth]) -> Self {
        let naming = pattern.only().map_or(Naming::Whole, |only| Naming::Below(only.base().to_string_lossy().into()));
        let (folder, more_folders) = (folders.first().copied(), folders.iter().skip(1).copied().collect());
        Self { files, numeric_order: pattern.numeric_order, folder, more_folders, naming: Some(naming) }
    }

    /// Whether a folder that had some of the files is not among those that there are `now`.
    pub(super) fn has_moved(&self, now: &[Birth]) -> bool {
        self.folder.iter().chain(&self.more_folders).any(|then| !now.contains(then))
    }

    /// The files, under the names that `pattern` gives them. Those differ if one path has become several, or the reverse.
    pub(super) fn into_files(mut self, pattern: &Pattern) -> Vec<SavedFile> {
        for file in &mut self.files {
            let path = match (&self.naming, pattern.only()) {
                (Some(Naming::Below(base)), None) => path_below(Path::new(base), &file.name),
                (None, None) => pattern.paths()[0].path_of(&file.name),
                (Some(Naming::Whole), Some(only)) if Path::new(&file.name).starts_with(only.base()) => {
                    (&file.name).into()
                }
                _ => continue,
            };
            file.name = pattern.name_of(&path);
        }
        self.files
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedFile {
    /// Its path below the source's folder, so that the folder can be moved. Empty if the source names it alone.
    /// If the source has several paths, it is the whole path.
    pub name: String,
    /// What its watermark is saved under, if it is a split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// The split that had its name before a rotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor_of: Option<String>,
    /// None where the file system does not tell, and for files that the processes of a cluster divide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub birth: Option<Birth>,
    /// For an object in a bucket, which has no birth and no fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// For a followed file: rotated files that were last changed by this time, in nanoseconds, have been dealt with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<u64>,
    /// For a followed file: the whole of the file that had its name before a rotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Fingerprint>,
    /// Whether it is the copy of a followed file that has been truncated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_truncated: bool,
    pub progress: FileProgress,
}

impl SavedFile {
    /// A file that has just been found, and has not been begun.
    pub fn new(file: &Listed, pattern: &Pattern) -> Self {
        let (birth, version) = (file.identity().birth(), file.metadata.version());
        Self { name: pattern.name_of(&file.path), birth, version, ..Self::default() }
    }

    /// Notes that this file has been found again, as `file`.
    pub fn move_to(&mut self, file: &Listed, pattern: &Pattern) {
        self.name = pattern.name_of(&file.path);
        self.birth = self.birth.and(file.identity().birth());
        self.version = file.metadata.version();
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct FileProgress {
    #[serde(rename = "stage")]
    pub status: Status,
    #[serde(rename = "place")]
    pub position: ReadPosition,
    /// None for an object, before a file is opened, and if it has been deleted or truncated under its reader.
    pub content: Option<Content>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Status {
    #[default]
    Reading,
    /// The file is followed, and has no more for now.
    CaughtUp,
    Finished,
}

/// Where a format continues reading in a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum ReadPosition {
    #[default]
    Start,
    Text(TextPosition),
    Csv {
        text: TextPosition,
        layout: Box<SavedLayout>,
    },
    /// After so many rows.
    Rows(u64),
    /// At a frame of a binary format. `offset` counts bytes after decompression, and `header` has the file's header.
    Binary {
        offset: u64,
        header: Vec<u8>,
    },
}

/// The layout of a CSV file, which cannot be found again from the middle of the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedLayout {
    pub(crate) delimiter: u8,
    pub(crate) padded: bool,
    pub(crate) header: Option<SavedHeader>,
    pub(crate) seen: SeenMarks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SavedHeader {
    pub line: u64,
    pub names: Vec<String>,
}

/// Which decimal marks the numbers of a CSV file have shown so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SeenMarks {
    pub decimal_comma: bool,
    pub doubtful_point: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Content {
    /// Covers what has been read and no more, so that a bad record further on can be mended.
    pub read: Fingerprint,
    pub len: u64,
    /// The checksum of its last bytes. A file that is shorter and still ends with them was mended, not cut.
    ending: u32,
}

impl ReadPosition {
    /// How many bytes of the file at `path` come before this position. None for Parquet and within a compressed file.
    pub(super) fn stored_offset(&self, path: &Path) -> Option<u64> {
        let offset = match self {
            Self::Start => return Some(0),
            Self::Rows(_) => return None,
            Self::Text(text) | Self::Csv { text, .. } => text.offset,
            Self::Binary { offset, .. } => *offset,
        };
        (Compression::of(path) == Compression::None).then_some(offset)
    }
}

impl FileProgress {
    /// `file` is the open file at `path`, or None if that is gone.
    pub fn of(status: Status, position: ReadPosition, path: &Path, file: Option<&File>) -> io::Result<Self> {
        // Where the position does not tell which of the stored bytes have been read, all of them count.
        let read = position.stored_offset(path).filter(|_| status != Status::Finished);
        let content = file.map(|file| Content::of(file, read)).transpose()?.flatten();
        Ok(Self { status, position: if status == Status::Finished { ReadPosition::Start } else { position }, content })
    }

    /// For a file that is done with, and that can no longer be read to take its fingerprint.
    pub fn finished() -> Self {
        Self { status: Status::Finished, ..Self::default() }
    }

    /// Whether any of the job's records may have come from it.
    pub fn is_begun(&self) -> bool {
        match self.status {
            Status::Finished => self.content.is_none_or(|content| content.len > 0),
            _ => !matches!(self.position, ReadPosition::Start),
        }
    }

    /// Whether reading can go on in `file`.
    pub fn fits(&self, file: &File) -> io::Result<bool> {
        let Some(content) = self.content else { return Ok(!self.is_begun()) };
        let len = file.metadata()?.len();
        Ok(content.read.fits(file)? && (len >= content.len || ending(file, len)? == Some(content.ending)))
    }
}

impl Content {
    /// `read` is how many of its bytes have been read, or None for all.
    pub fn of(file: &File, read: Option<u64>) -> io::Result<Option<Self>> {
        let len = file.metadata()?.len();
        let taken = Fingerprint::of(file, read.unwrap_or(len))?.zip(ending(file, len)?);
        Ok(taken.map(|(read, ending)| Self { read, len, ending }))
    }
}

fn ending(file: &File, len: u64) -> io::Result<Option<u32>> {
    let mut bytes = Vec::new();
    Ok(read_range(file, len.saturating_sub(ENDING_BYTES)..len, &mut bytes)?.then(|| crc32(0, &bytes)))
}
