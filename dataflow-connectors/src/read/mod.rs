//! The source of every kind of file.
//!
//! There are two ways to share files out. In `blocks`, all subtasks work through one file after another. In `splits`,
//! each file belongs to one subtask and has a watermark of its own. A checkpoint holds the same `position` for
//! both, and `recognize` finds its files again.

mod blocks;
mod identity;
mod input;
mod listing;
mod pipe;
mod position;
mod recognize;
mod resumable;
mod shared;
mod sizer;
mod splits;
mod watch;

use std::collections::HashSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use dataflow_core::{Cause, Meter, Opening, Reader, Replay, Source, Subtask};

use self::blocks::{BlockReader, Sequence};
pub use self::input::Input;
pub(crate) use self::listing::folder_of;
use self::listing::{Listed, Pattern};
use self::pipe::Wakers;
use self::position::SavedFile;
pub use self::position::{FilePositions, Place};
use self::recognize::recognize;
use self::shared::Lengths;
use self::sizer::Sizer;
use self::splits::SplitReader;
use self::watch::Watch;
use crate::format::{Decode, Readable};
use crate::text::{BLOCK_BYTES, MAX_RECORD_BYTES};
use crate::{lock, require_alike};

/// Reads a file, a folder, a glob or a pipe in format `F`, in parallel and in order.
///
/// Several files are read in the order of their names, or on a timed stream interleaved by watermark. A name that ends
/// in `.gz` or `.zst` is decompressed. In a folder, names that start with `.` or `_` or end in `.partial` are left out.
pub struct FileSource<F: Readable> {
    format: F,
    settings: Settings,
    /// From `resume` until `open`.
    saved: Vec<SavedFile>,
    /// Chosen in `open`.
    sharing: Option<Sharing<F::Cutter>>,
}

struct Settings {
    path: PathBuf,
    ordered: bool,
    follow: bool,
    takes_checkpoints: bool,
    /// Set if several processes divide the files.
    shared: Option<Lengths>,
    max_record: usize,
    block_size: usize,
    wakers: Wakers,
    meter: Meter,
}

enum Sharing<C> {
    Blocks(Mutex<Sequence<C>>),
    Splits(Mutex<Watch>),
}

impl<F: Readable> FileSource<F> {
    pub(crate) fn new(path: &Path, format: F) -> Self {
        let settings = Settings {
            path: path.to_owned(),
            ordered: true,
            follow: false,
            takes_checkpoints: false,
            shared: None,
            max_record: MAX_RECORD_BYTES,
            block_size: BLOCK_BYTES,
            wakers: Wakers::default(),
            meter: Meter::default(),
        };
        Self { format, settings, saved: Vec::new(), sharing: None }
    }

    pub(crate) fn map_format<G: Readable>(self, change: impl FnOnce(F) -> G) -> FileSource<G> {
        FileSource { format: change(self.format), settings: self.settings, saved: self.saved, sharing: None }
    }

    /// The files that there are at the start, as far as they concern this process.
    fn list(&mut self, pattern: &Pattern, opening: &Opening) -> Result<Vec<Listed>, Cause> {
        match (self.settings.follow, opening.processes(), opening.process()) {
            (false, 1, _) => pattern.files(),
            (false, ..) => shared::agree(pattern, opening).map(|(files, lengths)| {
                self.settings.shared = Some(lengths);
                files
            }),
            (true, _, 0) => pattern.files_so_far(),
            // Processes would see a rotation at different moments, and disagree on whose file is whose.
            (true, ..) => {
                self.saved.clear();
                Ok(Vec::new())
            }
        }
    }

    pub(crate) fn format_mut(&mut self) -> &mut F {
        &mut self.format
    }

    /// Lets later stages take the blocks in any order.
    pub fn unordered(mut self) -> Self {
        self.settings.ordered = false;
        self
    }

    /// Reads from the start, then keeps reading as files grow, appear and are rotated, like `tail -F`. Each file keeps
    /// its own order.
    pub fn follow(mut self) -> Self {
        self.settings.follow = true;
        self
    }

    /// The longest record to accept, 64 MiB by default and at most 1 GiB. A longer one fails the job.
    pub fn max_record_size(mut self, bytes: usize) -> Self {
        self.settings.max_record = bytes;
        self
    }

    /// How much a subtask takes at a time, 128 KiB by default. A block grows past this to hold a whole record.
    pub fn block_size(mut self, bytes: usize) -> Self {
        self.settings.block_size = bytes.clamp(1, MAX_RECORD_BYTES);
        self
    }
}

impl<F: Decode> Source for FileSource<F> {
    type Batch = F::Batch;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        require_alike(opening, "`follow`", self.settings.follow.to_string())?;
        require_alike(opening, "`block_size`", self.settings.block_size.to_string())?;
        require_alike(opening, "`max_record_size`", self.settings.max_record.to_string())?;
        self.settings.meter = opening.meter();
        let pattern = Pattern::new(&self.settings.path)?;
        let files = self.list(&pattern, opening)?;
        let Settings { follow, ordered, takes_checkpoints, meter, .. } = &self.settings;
        if *takes_checkpoints {
            files.iter().try_for_each(|file| file.check_replayable())?;
        }
        let begun = recognize(mem::take(&mut self.saved), &files, &pattern, *follow)?;
        if !*follow && opening.process() == 0 && files.iter().all(|file| file.metadata.is_file()) {
            meter.expect_bytes(files.iter().map(|file| file.metadata.len()).sum());
        }
        self.sharing = Some(if *follow || (opening.is_timed() && files.len() > 1) {
            Sharing::Splits(Mutex::new(Watch::new(files, begun, pattern, &self.settings, opening)?))
        } else {
            if *ordered {
                opening.read_in_blocks()
            } else {
                opening.read_in_unordered_blocks()
            }
            Sharing::Blocks(Mutex::new(Sequence::new(files, begun, pattern, meter)))
        });
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, F::Batch>, Cause> {
        self.settings.wakers.add(subtask);
        let sizer = Sizer::new(self.settings.block_size);
        Ok(match self.sharing.as_ref().ok_or("the source was not opened")? {
            Sharing::Blocks(sequence) => Reader::polled(BlockReader::new(self, sequence, sizer, subtask)),
            Sharing::Splits(watch) => Reader::polled(SplitReader::new(self, watch, sizer, subtask)),
        })
    }
}

impl<F: Decode> Replay for FileSource<F> {
    type Position = FilePositions;

    fn resume(&mut self, positions: Vec<FilePositions>) -> Result<(), Cause> {
        self.settings.takes_checkpoints = true;
        // Several processes may each have saved the same file.
        let mut known = HashSet::new();
        for FilePositions { mut files } in positions {
            let key = |file: &SavedFile| (file.name.clone(), file.split.clone());
            files.retain(|file| !known.contains(&key(file)));
            known.extend(files.iter().map(key));
            self.saved.extend(files);
        }
        Ok(())
    }

    fn position(&self) -> Result<FilePositions, Cause> {
        let files = match self.sharing.as_ref().ok_or("the source was not opened")? {
            Sharing::Blocks(sequence) => lock(sequence).saved(&self.format)?,
            Sharing::Splits(watch) => lock(watch).saved(),
        };
        Ok(FilePositions { files })
    }
}
