//! The source of every kind of file.
//!
//! There are two ways to share files out. In `blocks`, all subtasks work through one file after another. In `splits`,
//! each file belongs to one subtask and has a watermark of its own; the `enumerator` assigns those files, and with
//! `follow` or `watch` it keeps looking for more. A checkpoint holds the same `position` for both ways, and
//! `recognize` finds its files again. What the bytes mean is left to a `format`.

mod blocks;
mod enumerator;
mod follow;
mod format;
mod handle;
mod input;
mod listing;
mod metadata;
mod objects;
mod outputs;
mod paths;
mod pattern;
mod pipe;
mod position;
mod recognize;
mod shared;
mod sizer;
mod splits;
mod table;
mod watch;
mod whole;

use std::collections::HashSet;
use std::mem;
use std::path::PathBuf;
use std::sync::Mutex;

use dataflow_core::error::permanent;
use dataflow_core::{BoxSource, Cause, Lend, Meter, Opening, Reader, Replay, Source, Subtask};

use self::blocks::{BlockReader, Sequence};
use self::enumerator::Enumerator;
pub use self::format::{BlockFormat, Readable, TextFormat};
pub use self::input::Input;
use self::listing::Listed;
use self::outputs::OwnOutputs;
pub use self::paths::{PathArgument, Paths};
use self::pattern::Pattern;
use self::pipe::Wakers;
use self::position::SavedFile;
pub use self::position::{FilePositions, ReadPosition, SavedLayout};
pub(crate) use self::position::{SavedHeader, SeenMarks};
use self::recognize::recognize;
use self::shared::Lengths;
pub(crate) use self::shared::Turns;
use self::sizer::Sizer;
use self::splits::SplitReader;
use crate::failure::unreadable;
use crate::identity::Birth;
use crate::text::{BLOCK_BYTES, Decoding, MAX_RECORD_BYTES};
use crate::{lock, require_alike};

/// Reads a file, a folder, a glob or a pipe in format `F`, in parallel and in order. With the feature `object-store`, the
/// path may start with `s3://`, `gs://` or `az://`.
///
/// Several files are read in the order of their names, with `2.csv` before `10.csv`, or on a timed stream interleaved by
/// watermark. A name that ends in `.gz` or `.zst` is decompressed. A folder or a glob leaves out names that start with
/// `.` or `_` or end in `.partial`.
///
/// An array, a slice or a `Vec` of such paths is read in its own order, and a file that it names twice is read once.
pub struct FileSource<F: Readable> {
    format: F,
    settings: Settings,
    /// The positions that `resume` was given, until `open` takes them.
    saved: Vec<FilePositions>,
    opened: Option<Opened<F::Cutter>>,
}

struct Settings {
    paths: Vec<PathBuf>,
    ordered: bool,
    mode: Mode,
    decoding: Decoding,
    takes_checkpoints: bool,
    is_timed: bool,
    /// Set if several processes divide the files.
    shared: Option<Lengths>,
    /// Set with `shared`, as for a file that begins with block 0.
    turns: Option<Turns>,
    max_record: usize,
    block_size: usize,
    wakers: Wakers,
    meter: Meter,
}

impl Settings {
    /// The source's paths, for messages.
    fn name(&self) -> String {
        self.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// Reads the files that there are at the start, and ends.
    Bounded,
    Follow,
    Watch,
}

/// What `open` has found and chosen.
struct Opened<C> {
    pattern: Pattern,
    folders: Vec<Birth>,
    is_resumed: bool,
    is_first_process: bool,
    /// The files that there were, until the first reader is made. Only then have the sinks said where they write.
    files: Mutex<Option<Vec<Listed>>>,
    sharing: Sharing<C>,
}

enum Sharing<C> {
    Blocks(Box<Mutex<Sequence<C>>>),
    Splits(Box<Mutex<Enumerator>>),
}

impl<F: Readable> FileSource<F> {
    pub(crate) fn new(paths: Vec<PathBuf>, format: F) -> Self {
        let settings = Settings {
            paths,
            ordered: true,
            mode: Mode::Bounded,
            decoding: Decoding::default(),
            takes_checkpoints: false,
            is_timed: false,
            shared: None,
            turns: None,
            max_record: MAX_RECORD_BYTES,
            block_size: BLOCK_BYTES,
            wakers: Wakers::default(),
            meter: Meter::default(),
        };
        Self { format, settings, saved: Vec::new(), opened: None }
    }

    pub(crate) fn map_format<G: Readable>(self, change: impl FnOnce(F) -> G) -> FileSource<G> {
        FileSource { format: change(self.format), settings: self.settings, saved: self.saved, opened: None }
    }

    /// The files that there are at the start, as far as they concern this process.
    fn list(&mut self, pattern: &Pattern, opening: &Opening) -> Result<Vec<Listed>, Cause> {
        match (self.settings.mode, opening.processes(), opening.process()) {
            (Mode::Bounded, 1, _) => pattern.files(),
            (Mode::Bounded, ..) => shared::agree(pattern, opening).map(|(files, lengths)| {
                let (parallelism, processes, process) = (opening.parallelism(), opening.processes(), opening.process());
                let turns = Turns { first_block: 0, size: self.settings.block_size, parallelism, processes, process };
                (self.settings.shared, self.settings.turns) = (Some(lengths), Some(turns));
                files
            }),
            (_, _, 0) => pattern.files_so_far(),
            // Only process 0 follows or watches, because processes would see a rotation at different moments.
            _ => {
                self.saved.clear();
                Ok(Vec::new())
            }
        }
    }

    pub(crate) fn format_mut(&mut self) -> &mut F {
        &mut self.format
    }

    pub(crate) fn decoding_mut(&mut self) -> &mut Decoding {
        &mut self.settings.decoding
    }

    /// Lets later stages take the blocks in any order.
    pub fn unordered(mut self) -> Self {
        self.settings.ordered = false;
        self
    }

    /// Reads from the start, then keeps reading as files grow, appear and are rotated, like `tail -F`. Each file keeps
    /// its own order.
    pub fn follow(mut self) -> Self {
        self.settings.mode = Mode::Follow;
        self
    }

    /// Reads the files that there are, then each whole file that is dropped among them. A file is read once, to its
    /// end, and then holds no watermark back.
    pub fn watch(mut self) -> Self {
        self.settings.mode = Mode::Watch;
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

impl<F: TextFormat> FileSource<F> {
    /// The text's encoding, in place of UTF-8. `label` is one of the [Encoding Standard], such as `"windows-1252"`,
    /// `"gbk"`, `"shift_jis"` or `"utf-16"`. A file that starts with a byte-order mark is read as that says.
    ///
    /// Bytes that are not valid in the encoding fail the job with their line, unless `.lossy()`.
    ///
    /// [Encoding Standard]: https://encoding.spec.whatwg.org/#names-and-labels
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.settings.decoding.label = Some(label.into());
        self
    }

    /// Replaces invalid bytes before the format sees them, for a format that cannot do so itself.
    pub(crate) fn decode_lossily(mut self) -> Self {
        self.settings.decoding.lossy = true;
        self.settings.decoding.label.get_or_insert_with(|| "utf-8".to_owned());
        self
    }
}

impl<F: BlockFormat> FileSource<F> {
    fn opened(&self) -> Result<&Opened<F::Cutter>, Cause> {
        Ok(self.opened.as_ref().ok_or("the source was not opened")?)
    }

    /// The files of all the earlier run's processes. Several may each have saved the same file.
    fn take_saved_files(&mut self, pattern: &Pattern) -> Vec<SavedFile> {
        let (mut known, mut all) = (HashSet::new(), Vec::new());
        for saved in mem::take(&mut self.saved) {
            let mut files = saved.into_files(pattern);
            let key = |file: &SavedFile| (file.name.clone(), file.split.clone());
            files.retain(|file| !known.contains(&key(file)));
            known.extend(files.iter().map(key));
            all.extend(files);
        }
        all
    }

    /// Shares out the files that `open` found, without the job's own output.
    fn start(&self, mut files: Vec<Listed>, subtask: &Subtask) -> Result<(), Cause> {
        let (opened, settings) = (self.opened()?, &self.settings);
        let (outputs, had_files) = (OwnOutputs::new(subtask, &opened.pattern), !files.is_empty());
        outputs.remove_from(&mut files)?;
        if settings.mode == Mode::Bounded {
            if had_files && files.is_empty() && outputs.shares_folder() && !opened.is_resumed {
                let told = "all its files are named like this job's own output, which a job does not read; write to \
                            another folder";
                return Err(unreadable(settings.name(), told));
            }
            if opened.is_first_process && files.iter().all(|file| file.metadata.is_file()) {
                settings.meter.expect_bytes(files.iter().map(|file| file.metadata.len()).sum());
            }
        }
        match &opened.sharing {
            Sharing::Blocks(sequence) => lock(sequence).start(files, &settings.meter),
            Sharing::Splits(enumerator) => lock(enumerator).start(files, outputs, settings)?,
        }
        Ok(())
    }
}

impl<F: BlockFormat> Source for FileSource<F> {
    type Batch = F::Batch;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        let (mode, encoding) = (self.settings.mode, self.settings.decoding.encoding()?);
        let mut pattern = Pattern::new(&self.settings.paths)?;
        if mode == Mode::Follow && pattern.is_in_bucket() {
            let told = "`.follow()` is for files that grow, and an object cannot; use `.watch()` on its folder";
            return Err(permanent(unreadable(self.settings.name(), told)));
        }
        if mode == Mode::Follow && !F::CAN_FOLLOW {
            let told = "`.follow()` is for text, and this format is binary; use `.watch()` on a folder of whole files";
            return Err(permanent(unreadable(self.settings.name(), told)));
        }
        require_alike(opening, "`follow`", (mode == Mode::Follow).to_string())?;
        require_alike(opening, "`watch`", (mode == Mode::Watch).to_string())?;
        require_alike(opening, "`encoding`", encoding.map_or("none", |encoding| encoding.name()).to_owned())?;
        require_alike(opening, "`block_size`", self.settings.block_size.to_string())?;
        require_alike(opening, "`max_record_size`", self.settings.max_record.to_string())?;
        (self.settings.meter, self.settings.is_timed) = (opening.meter(), opening.is_timed());
        self.format.join_job(opening);

        pattern.numeric_order = self.saved.iter().all(|saved| saved.numeric_order || saved.files.is_empty());
        let files = self.list(&pattern, opening)?;
        if self.settings.takes_checkpoints {
            files.iter().try_for_each(|file| file.check_replayable())?;
        }
        let (folders, is_resumed) = (pattern.folder_births(), !self.saved.is_empty());
        // The processes of a cluster may each have a copy of the input, and must all recognise the same files in it.
        let has_moved = self.settings.shared.is_some() || self.saved.first().is_some_and(|it| it.has_moved(&folders));
        let recognized = recognize(self.take_saved_files(&pattern), &files, &pattern, mode, has_moved)?;

        let sharing = if mode != Mode::Bounded || (opening.is_timed() && files.len() > 1) {
            Sharing::Splits(Box::new(Mutex::new(Enumerator::new(
                recognized,
                pattern.clone(),
                &self.settings,
                opening,
            )?)))
        } else {
            if self.settings.ordered {
                opening.read_in_blocks()
            } else {
                opening.read_in_unordered_blocks()
            }
            Sharing::Blocks(Box::new(Mutex::new(Sequence::new(recognized, pattern.clone()))))
        };
        let (files, is_first_process) = (Mutex::new(Some(files)), opening.process() == 0);
        self.opened = Some(Opened { pattern, folders, is_resumed, is_first_process, files, sharing });
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, F::Batch>, Cause> {
        let opened = self.opened()?;
        // The lock keeps the other subtasks from reading before the files are shared out.
        if let Some(files) = lock(&opened.files).take() {
            self.start(files, subtask)?;
        }
        self.settings.wakers.add(subtask);
        let sizer = Sizer::new(self.settings.block_size);
        Ok(match &opened.sharing {
            Sharing::Blocks(sequence) => Reader::polled(BlockReader::new(self, sequence, sizer, subtask)),
            Sharing::Splits(enumerator) => Reader::polled(SplitReader::new(self, enumerator, sizer, subtask)),
        })
    }

    fn input_name(&self) -> Option<String> {
        Some(self.settings.name())
    }

    fn boxed(self) -> BoxSource<<F::Batch as Lend>::Owned>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

impl<F: BlockFormat> Replay for FileSource<F> {
    type Position = FilePositions;

    fn resume(&mut self, positions: Vec<FilePositions>) -> Result<(), Cause> {
        (self.settings.takes_checkpoints, self.saved) = (true, positions);
        Ok(())
    }

    fn opens_to_check(&self) -> bool {
        true
    }

    fn position(&self) -> Result<FilePositions, Cause> {
        let opened = self.opened()?;
        let files = match &opened.sharing {
            Sharing::Blocks(sequence) => lock(sequence).saved(&self.format)?,
            Sharing::Splits(enumerator) => lock(enumerator).table.saved(),
        };
        Ok(FilePositions::new(files, &opened.pattern, &opened.folders))
    }
}
