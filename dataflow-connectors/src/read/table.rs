//! The files of a source that reads in splits: which subtask has each, and how far it has got.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::mem;
use std::path::{Path, PathBuf};

use dataflow_core::Opening;
use dataflow_core::bucket::Object;

use super::follow::FollowedFile;
use super::handle::Descriptors;
use super::listing::Listed;
use super::position::{FileProgress, ReadPosition, SavedFile, Status};
use super::whole::WholeFile;

/// Numbers the files of a source in the order in which they were found.
pub(super) type FileId = u64;

/// How the bytes of a split are read.
#[derive(Clone)]
pub(super) enum SplitFile {
    Whole(WholeFile),
    Followed(FollowedFile),
    Object(Object),
    Pipe,
}

impl SplitFile {
    /// For a file that is read once, to its end.
    pub fn whole(file: &Listed, is_watched: bool, descriptors: &Descriptors) -> Self {
        match file.metadata.object() {
            Some(object) => Self::Object(object.clone()),
            None if file.metadata.is_file() => Self::Whole(WholeFile::new(file, is_watched, descriptors)),
            None => Self::Pipe,
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_) | Self::Object(_))
    }
}

/// A file that a subtask is to read as one split.
pub(super) struct Assignment {
    pub id: FileId,
    /// For messages. It also tells how the file is compressed.
    pub path: PathBuf,
    pub split_name: String,
    pub file: SplitFile,
    pub position: ReadPosition,
    pub order: Order,
}

/// Where a file's records belong among those of other files. On a timed stream the watermarks choose instead.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    /// The file that had this name before a rotation.
    pub after: Option<FileId>,
    /// The file that has had this name since, if that was assigned first.
    pub before: Option<FileId>,
}

pub(super) struct FileTable {
    /// Each file as far as its reader has last noted, and its subtask.
    files: BTreeMap<FileId, (SavedFile, usize)>,
    next_id: FileId,
    /// No two splits have one name, even if their files had.
    split_names: HashSet<String>,
    /// For each subtask, the files that it has yet to pick up.
    queues: Vec<VecDeque<Assignment>>,
    next_subtask: usize,
    /// In a cluster, this process and how many there are. The table does not hold the files of other processes.
    process: usize,
    processes: usize,
    /// Whether all files go to the subtasks of process 0.
    stays_in_first_process: bool,
}

impl FileTable {
    /// `split_names` are those of the files that an earlier run saved.
    pub fn new(opening: &Opening, stays_in_first_process: bool, split_names: HashSet<String>) -> Self {
        Self {
            files: BTreeMap::new(),
            next_id: 0,
            split_names,
            queues: (0..opening.parallelism()).map(|_| VecDeque::new()).collect(),
            next_subtask: 0,
            process: opening.process(),
            processes: opening.processes(),
            stays_in_first_process,
        }
    }

    /// Adds a file that needs no reading.
    pub fn add(&mut self, saved: SavedFile) -> FileId {
        self.files.insert(self.next_id, (saved, 0));
        self.next_id += 1;
        self.next_id - 1
    }

    /// Adds a file and gives it to a subtask: the one that has its neighbours in `order`, or else the next in turn.
    pub fn assign(&mut self, path: PathBuf, file: SplitFile, mut saved: SavedFile, order: Order) -> FileId {
        let neighbour = order.after.or(order.before).and_then(|id| self.files.get(&id));
        let subtask = neighbour.map(|&(_, subtask)| subtask).unwrap_or_else(|| self.subtask_in_turn());
        let split_name = saved.split.get_or_insert_with(|| self.name_split(&path)).clone();
        saved.successor_of = order.after.and_then(|id| self.get(id)?.split.clone());
        let (id, position) = (self.next_id, saved.progress.position.clone());
        self.next_id += 1;
        if subtask % self.processes == self.process {
            self.files.insert(id, (saved, subtask));
            self.queues[subtask].push_back(Assignment { id, path, split_name, file, position, order });
        }
        id
    }

    fn subtask_in_turn(&mut self) -> usize {
        let next = self.next_subtask + if self.stays_in_first_process { self.processes } else { 1 };
        mem::replace(&mut self.next_subtask, if next < self.queues.len() { next } else { 0 })
    }

    fn name_split(&mut self, path: &Path) -> String {
        let (mut name, mut count) = (path.display().to_string(), 1);
        while !self.split_names.insert(name.clone()) {
            count += 1;
            name = format!("{} ({count})", path.display());
        }
        name
    }

    /// The files that `subtask` has yet to pick up, in the order in which they were assigned.
    pub fn queue(&mut self, subtask: usize) -> &mut VecDeque<Assignment> {
        &mut self.queues[subtask]
    }

    pub fn get(&self, id: FileId) -> Option<&SavedFile> {
        self.files.get(&id).map(|(saved, _)| saved)
    }

    pub fn update(&mut self, id: FileId, change: impl FnOnce(&mut SavedFile)) {
        if let Some((saved, _)) = self.files.get_mut(&id) {
            change(saved);
        }
    }

    pub fn set_progress(&mut self, id: FileId, progress: FileProgress) {
        self.update(id, |saved| saved.progress = progress);
    }

    pub fn is_finished(&self, id: FileId) -> bool {
        self.get(id).is_none_or(|saved| saved.progress.status == Status::Finished)
    }

    pub fn remove(&mut self, id: FileId) {
        if let Some(split) = self.files.remove(&id).and_then(|(saved, _)| saved.split) {
            self.split_names.remove(&split);
        }
    }

    /// What a checkpoint saves. A predecessor comes before its successor.
    pub fn saved(&self) -> Vec<SavedFile> {
        self.files.values().map(|(saved, _)| saved.clone()).collect()
    }
}
