//! A partial file that takes part in checkpoints. Each checkpoint saves its length, and a restart cuts it back to that.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dataflow_core::Cause;
use dataflow_core::bucket::Location;
use dataflow_core::connector::AsyncPhase;
use dataflow_core::error::permanent;
use serde::{Deserialize, Serialize};

use super::format::{FormatState, SavedState, WriteFormat, other_format};
use super::object::{PartialObject, SavedObject};
use super::output::Output;
use super::partial::{PartialFile, check_name, open_if_present, sync_folder_of, tampered};
use super::staging::Staging;
use super::unpublished::Unpublished;
use crate::compression::{Compressing, Extent};
use crate::failure::unwritable;
use crate::fingerprint::Fingerprint;

/// What a checkpoint holds of one file. It is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedOutput {
    pub records: u64,
    extent: Extent,
    fingerprint: Fingerprint,
    /// `Some` if it is in a bucket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<SavedObject>,
    #[serde(rename = "carried")]
    format_state: SavedState,
    /// Whether the file has its ending, and lacks only its final name.
    pub is_complete: bool,
}

impl SavedOutput {
    /// How many bytes of the file the checkpoint counts on.
    pub fn len(&self) -> u64 {
        self.extent.stored
    }

    /// Whether there is a file at `path`. It is an error if that file lacks any of what was saved.
    pub fn is_at(&self, path: &Path) -> Result<bool, Cause> {
        let Some(file) = open_if_present(path)? else { return Ok(false) };
        let examined = file.metadata().and_then(|metadata| Ok((metadata.len(), self.fingerprint.fits(&file)?)));
        match examined.map_err(|error| unwritable(path.display(), error))? {
            (len, _) if len < self.len() => {
                Err(self.lost(path, &format!("it has been cut from {} bytes to {len}", self.len())))
            }
            (len, fits) if !fits || (self.is_complete && len > self.len()) => {
                Err(self.lost(path, "it has been changed"))
            }
            _ => Ok(true),
        }
    }

    /// Whether the file has been given its final name, and still has all that was saved.
    pub fn is_published_at(&self, destination: &Path) -> bool {
        !self.is_empty() && !PartialFile::path_for(destination).exists() && self.is_at(destination).unwrap_or(false)
    }

    /// Refuses unless the file at `path` has all that was saved.
    pub fn check(&self, path: &Path) -> Result<(), Cause> {
        if self.is_empty() || self.is_at(path)? { Ok(()) } else { Err(self.lost(path, "it is gone")) }
    }

    /// Refuses unless `format` can go on with the file at `path`, which has all that was saved. It changes nothing.
    pub fn check_format<T, F: WriteFormat<T>>(&self, path: &Path, mut format: F) -> Result<(), Cause> {
        match File::open(path) {
            Ok(file) if !self.is_complete => self.restore_format(&mut format, &file, path),
            _ => Ok(()),
        }
    }

    pub fn restore_format<T>(&self, format: &mut impl WriteFormat<T>, file: &File, path: &Path) -> Result<(), Cause> {
        if self.records == 0 {
            return Ok(());
        }
        let restored = format.restore(&FormatState(self.format_state.clone()), file);
        restored.map_err(|cause| format!("cannot resume writing {}: {cause}", path.display()).into())
    }

    /// Prepares `format` to go on with a file in a bucket. The file is downloaded only if the format may look at it.
    pub fn restore_from_pieces<T, F: WriteFormat<T>>(
        &self,
        format: &mut F,
        staging: &Staging,
        path: &Path,
    ) -> Result<(), Cause> {
        if self.is_complete || self.records == 0 {
            return Ok(());
        }
        if F::READS_BACK && self.has_sent_parts() {
            return Err(format!("cannot resume writing {}: {}", path.display(), other_format()).into());
        }
        let file = staging.download(self.object.as_ref().filter(|_| F::READS_BACK));
        self.restore_format(format, &file.map_err(|error| unwritable(path.display(), error))?, path)
    }

    /// Whether some of its bytes are in a multipart upload, which belongs to one key and cannot be read.
    pub fn has_sent_parts(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.progress.has_sent_parts())
    }

    /// Whether it counts on a multipart upload that has since been completed or aborted.
    pub fn has_lost_upload(&self, destination: &Location) -> Result<bool, Cause> {
        let is_lost = self.object.as_ref().map_or(Ok(false), |object| object.progress.is_lost_at(destination));
        is_lost.map_err(|error| unwritable(destination, error))
    }

    /// The error for that. `otherwise` says what else may have become of the upload, and what to do.
    pub fn lost_upload(&self, destination: &Location, otherwise: &str) -> Cause {
        permanent(format!(
            "cannot resume writing {destination}: its multipart upload is gone, and the checkpoint counts on its {} \
             records; if a lifecycle rule has aborted it, start over with an empty checkpoint folder; {otherwise}",
            self.records
        ))
    }

    /// Whether a run that resumes from it has nothing to keep.
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && !self.is_complete
    }

    pub fn lost(&self, path: &Path, what: &str) -> Cause {
        let (path, records) = (path.display(), self.records);
        let remedy = "put it back, or start over with an empty checkpoint folder";
        permanent(format!(
            "cannot resume writing {path}: {what}, and the checkpoint counts on its {records} records; {remedy}"
        ))
    }
}

/// What the next checkpoint is to save of a partial file.
#[derive(Debug)]
pub(super) struct Staged {
    saved: SavedOutput,
    place: Place,
}

#[derive(Debug)]
enum Place {
    File(StagedFile),
    Object(Box<PartialObject>),
}

#[derive(Debug)]
struct StagedFile {
    /// Whether the next checkpoint must wait for the disk to have the saved bytes, and the file's name.
    has_new_bytes: bool,
    has_new_name: bool,
    /// For the checkpoint's own thread, which syncs the file.
    file: Arc<File>,
    path: PathBuf,
}

impl Staged {
    /// Goes on from `saved`, which has been checked, and drops what was written after it. There is no [`Output`] if the
    /// file is complete.
    pub fn open<T, F: WriteFormat<T>>(
        partial: &Unpublished,
        compression: Compressing,
        mut format: F,
        mut saved: SavedOutput,
    ) -> Result<(Self, Option<Output<F>>), Cause> {
        let path = partial.path();
        let place = match partial {
            Unpublished::File(partial) => {
                if !saved.is_complete {
                    let mut file = partial.file();
                    file.set_len(saved.len()).map_err(|error| partial.unwritable(error))?;
                    saved.restore_format(&mut format, file, path)?;
                    // The format may have moved the file's cursor.
                    file.seek(SeekFrom::End(0)).map_err(|error| partial.unwritable(error))?;
                }
                let (file, path, has_new_name) = (partial.share(), path.to_owned(), saved.is_empty());
                Place::File(StagedFile { has_new_bytes: false, has_new_name, file, path })
            }
            Unpublished::Object(object) => {
                format.use_bucket();
                saved.restore_from_pieces(&mut format, object.staging()?, path)?;
                // The pieces differ from the saved ones if they are copies of another job's.
                saved.object = Some(object.save(false)?);
                Place::Object(Box::new(object.clone()))
            }
        };
        let output =
            || Output::new(format, compression.compress(partial.appender(), saved.extent), path, saved.records);
        let output = (!saved.is_complete).then(output).transpose()?;
        Ok((Self { saved, place }, output))
    }

    /// Flushes `output`, and notes the point from which a later run would continue.
    pub fn mark<T, F: WriteFormat<T>>(&mut self, output: &mut Output<F>) -> Result<(), Cause> {
        if output.records() == self.saved.records {
            return Ok(());
        }
        let FormatState(format_state) = output.save_format()?;
        self.note(output.records(), output.flush_and_wait()?, format_state, false)
    }

    /// Writes the file's ending, and notes that the file is complete.
    pub fn complete<T, F: WriteFormat<T>>(&mut self, output: Output<F>) -> Result<(), Cause> {
        let records = output.records();
        self.note(records, output.finish()?, SavedState::Nothing, true)
    }

    fn note(&mut self, records: u64, extent: Extent, format_state: SavedState, is_complete: bool) -> Result<(), Cause> {
        let (fingerprint, object) = match &mut self.place {
            Place::File(file) => (file.note(extent.stored)?, None),
            Place::Object(object) => (Fingerprint::default(), Some(object.save(is_complete)?)),
        };
        self.saved = SavedOutput { records, extent, fingerprint, object, format_state, is_complete };
        Ok(())
    }

    /// Returns what was last noted. A checkpoint must not count until the work has made that durable.
    pub fn prepare(&mut self) -> (SavedOutput, AsyncPhase) {
        let work = match &mut self.place {
            Place::File(file) => file.sync(self.saved.len()),
            Place::Object(object) => object.store_pieces(),
        };
        (self.saved.clone(), work)
    }
}

impl StagedFile {
    /// Notes that the file has grown to `len`.
    fn note(&mut self, len: u64) -> Result<Fingerprint, Cause> {
        self.has_new_bytes = true;
        let fingerprint = || match Fingerprint::of(&self.file, len)? {
            Some(fingerprint) if self.file.metadata()?.len() == len => Ok(fingerprint),
            _ => Err(tampered()),
        };
        fingerprint().map_err(|error| unwritable(self.path.display(), error))
    }

    fn sync(&mut self, len: u64) -> AsyncPhase {
        let (has_new_bytes, has_new_name) = (mem::take(&mut self.has_new_bytes), mem::take(&mut self.has_new_name));
        let (file, path) = (Arc::clone(&self.file), self.path.clone());
        Box::new(move || {
            let make_durable = || {
                if has_new_bytes {
                    file.sync_data()?;
                }
                if has_new_name {
                    sync_folder_of(&path)?;
                }
                check_name(&file, &path)?;
                if file.metadata()?.len() < len { Err(tampered()) } else { Ok(()) }
            };
            make_durable().map_err(|error| unwritable(path.display(), error))
        })
    }
}
