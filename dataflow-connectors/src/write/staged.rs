//! A partial file that takes part in checkpoints. Each one saves how long the file is, and a restart cuts it back to that.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dataflow_runtime::{Cause, Draft};
use serde::{Deserialize, Serialize};

use super::output::Output;
use super::partial::{sync_folder_of, unwritable};
use crate::compression::{Compression, Extent};
use crate::fingerprint::Fingerprint;
use crate::format::{Carried, Encode};

/// It is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedOutput {
    pub records: u64,
    extent: Extent,
    fingerprint: Fingerprint,
    carried: Carried,
    /// Whether it has its ending, and lacks only its final name.
    pub is_complete: bool,
}

impl SavedOutput {
    /// Whether the file at `path` is there. It is an error if it lacks any of what was saved.
    pub fn is_at(&self, path: &Path) -> Result<bool, Cause> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            opened => opened.map_err(|error| unwritable(path, error))?,
        };
        let examined = file.metadata().and_then(|metadata| Ok((metadata.len(), self.fingerprint.fits(&file)?)));
        match examined.map_err(|error| unwritable(path, error))? {
            (len, _) if len < self.extent.stored => {
                Err(self.lost(path, &format!("it has been cut from {} bytes to {len}", self.extent.stored)))
            }
            (len, fits) if !fits || (self.is_complete && len > self.extent.stored) => {
                Err(self.lost(path, "it has been changed"))
            }
            _ => Ok(true),
        }
    }

    /// Refuses unless the file at `path` has all that was saved.
    pub fn check(&self, path: &Path) -> Result<(), Cause> {
        if self.is_empty() || self.is_at(path)? { Ok(()) } else { Err(self.lost(path, "it is gone")) }
    }

    fn is_empty(&self) -> bool {
        self.extent.stored == 0 && !self.is_complete
    }

    fn lost(&self, path: &Path, what: &str) -> Cause {
        let (path, records) = (path.display(), self.records);
        let remedy = "put it back, or start over with an empty checkpoint folder";
        format!("cannot resume writing {path}: {what}, and the checkpoint counts on its {records} records; {remedy}")
            .into()
    }
}

#[derive(Debug)]
pub(super) struct Stage {
    file: Arc<File>,
    path: PathBuf,
    saved: SavedOutput,
    /// Whether a checkpoint has yet to wait for the disk to have what is saved, and the file's name.
    has_new_bytes: bool,
    has_new_name: bool,
}

impl Stage {
    /// Goes on from `saved`, which has been checked, dropping what was written after it. A complete file has no output.
    pub fn open<T, E: Encode<T>>(
        file: File,
        path: &Path,
        compression: Compression,
        mut encoder: E,
        saved: SavedOutput,
    ) -> Result<(Self, Option<Output<E>>), Cause> {
        let mut output = None;
        if !saved.is_complete {
            let cut_back =
                file.set_len(saved.extent.stored).and_then(|()| io::Seek::seek(&mut &file, io::SeekFrom::End(0)));
            let written_to = cut_back.and_then(|_| file.try_clone()).map_err(|error| unwritable(path, error))?;
            if saved.records > 0 {
                let restored = encoder.restore(&saved.carried, &file);
                restored.map_err(|cause| format!("cannot resume writing {}: {cause}", path.display()))?;
            }
            output = Some(Output::after(saved.records, saved.extent, encoder, written_to, compression, path)?);
        }
        let has_new_name = saved.is_empty();
        Ok((Self { file: Arc::new(file), path: path.to_owned(), saved, has_new_bytes: false, has_new_name }, output))
    }

    /// Notes where the file would go on from.
    pub fn mark<T, E: Encode<T>>(&mut self, output: &mut Output<E>) -> Result<(), Cause> {
        if output.records() == self.saved.records {
            return Ok(());
        }
        let carried = output.carry()?;
        self.note(output.records(), output.settle()?, carried, false)
    }

    /// Gives the file its ending.
    pub fn complete<T, E: Encode<T>>(&mut self, output: Output<E>) -> Result<(), Cause> {
        let records = output.records();
        self.note(records, output.end()?.1, Carried::Nothing, true)
    }

    fn note(&mut self, records: u64, extent: Extent, carried: Carried, is_complete: bool) -> Result<(), Cause> {
        let fingerprint = || match Fingerprint::of(&self.file, extent.stored)? {
            Some(fingerprint) if self.file.metadata()?.len() == extent.stored => Ok(fingerprint),
            _ => Err(tampered()),
        };
        let fingerprint = fingerprint().map_err(|error| unwritable(&self.path, error))?;
        self.saved = SavedOutput { records, extent, fingerprint, carried, is_complete };
        self.has_new_bytes = true;
        Ok(())
    }

    /// What was last noted. The checkpoint will not count until that is on the disk.
    pub fn prepare(&mut self, draft: &mut Draft) -> SavedOutput {
        let (has_new_bytes, has_new_name) = (mem::take(&mut self.has_new_bytes), mem::take(&mut self.has_new_name));
        let (file, path, len) = (Arc::clone(&self.file), self.path.clone(), self.saved.extent.stored);
        draft.before_publishing(move || {
            let secure = || {
                if has_new_bytes {
                    file.sync_data()?;
                }
                if has_new_name {
                    sync_folder_of(&path)?;
                }
                // A deleted file can still be written to, and nobody would ever see it.
                match fs::metadata(&path) {
                    Ok(metadata) if metadata.len() >= len => Ok(()),
                    Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                    _ => Err(tampered()),
                }
            };
            secure().map_err(|error| unwritable(&path, error))
        });
        self.saved.clone()
    }
}

fn tampered() -> io::Error {
    io::Error::other("something else has deleted, cut or changed it")
}
