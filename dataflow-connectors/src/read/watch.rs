//! Deals files to subtasks, and for `.follow()` keeps looking for more.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use dataflow_runtime::{Cause, Opening};

use super::listing::{Listed, Pattern};
use super::resumable::{Descriptors, Identity, Resumable};
use crate::text::unreadable;

/// How often a followed file, and its folder, is looked at.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A large folder is listed less often, so that listing takes about a two-hundredth of the time.
const IDLE_PER_LISTING: u32 = 200;
const LONGEST_GAP: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    /// What to keep listing, if the source follows.
    pattern: Option<Pattern>,
    next_listing: Instant,
    /// Files are known by identity, so that one that is renamed is not read again.
    known: HashMap<Identity, Known>,
    /// For each subtask, the files that it has yet to pick up.
    dealt: Vec<Vec<Dealt>>,
    /// For each subtask, how many splits it has been dealt.
    split_counts: Vec<usize>,
    next_subtask: usize,
    descriptors: Descriptors,
    timed: bool,
}

struct Known {
    path: PathBuf,
    /// None for a pipe.
    file: Option<Resumable>,
    subtask: usize,
    split: usize,
}

pub(super) struct Dealt {
    pub path: PathBuf,
    /// None for a pipe.
    pub file: Option<Resumable>,
    /// The same subtask's split that had this name before a rotation, and whose records come first.
    pub successor_of: Option<usize>,
}

impl Watch {
    pub fn new(files: Vec<Listed>, pattern: Option<Pattern>, opening: &Opening) -> Result<Self, Cause> {
        let mut watch = Self {
            pattern,
            next_listing: Instant::now() + LOOK_EVERY,
            known: HashMap::new(),
            dealt: (0..opening.parallelism()).map(|_| Vec::new()).collect(),
            split_counts: vec![0; opening.parallelism()],
            next_subtask: 0,
            descriptors: Descriptors::default(),
            timed: opening.is_timed(),
        };
        watch.update(files)?;
        Ok(watch)
    }

    /// The files that are new to `subtask`, in the order of their split numbers.
    pub fn take(&mut self, subtask: usize) -> Result<Vec<Dealt>, Cause> {
        if let Some(pattern) = &self.pattern
            && let start = Instant::now()
            && start >= self.next_listing
        {
            self.update(pattern.list()?)?;
            self.next_listing = start + (start.elapsed() * IDLE_PER_LISTING).clamp(LOOK_EVERY / 2, LONGEST_GAP);
        }
        Ok(mem::take(&mut self.dealt[subtask]))
    }

    fn update(&mut self, files: Vec<Listed>) -> Result<(), Cause> {
        let owners: HashMap<PathBuf, (usize, usize)> =
            self.known.values().map(|known| (known.path.clone(), (known.subtask, known.split))).collect();
        let mut seen = HashSet::new();
        for listed in files {
            let identity = Identity::of(&listed.path, &listed.metadata);
            seen.insert(identity.clone());
            match self.known.get_mut(&identity) {
                Some(known) => {
                    known.file.iter().for_each(|file| file.is_at(&listed.path, listed.metadata.len()));
                    known.path = listed.path;
                }
                None => {
                    let predecessor = owners.get(&listed.path).copied();
                    let known = self.deal(listed, predecessor)?;
                    if self.pattern.is_some() {
                        self.known.insert(identity, known);
                    }
                }
            }
        }
        self.known.retain(|identity, known| match &known.file {
            _ if seen.contains(identity) => true,
            Some(file) => {
                file.is_gone();
                !file.is_abandoned()
            }
            None => false,
        });
        Ok(())
    }

    fn deal(&mut self, Listed { path, metadata }: Listed, predecessor: Option<(usize, usize)>) -> Result<Known, Cause> {
        let file =
            metadata.is_file().then(|| Resumable::new(&path, &metadata, self.pattern.is_some(), &self.descriptors));
        let file = file.transpose().map_err(|error| unreadable(path.display(), error))?;
        let subtask = predecessor.map_or_else(
            || {
                let next = (self.next_subtask + 1) % self.dealt.len();
                mem::replace(&mut self.next_subtask, next)
            },
            |(subtask, _)| subtask,
        );
        // On a timed stream the watermarks choose what is read next, and might never choose the predecessor.
        let successor_of = predecessor.filter(|_| !self.timed).map(|(_, split)| split);
        self.dealt[subtask].push(Dealt { path: path.clone(), file: file.clone(), successor_of });
        self.split_counts[subtask] += 1;
        Ok(Known { path, file, subtask, split: self.split_counts[subtask] - 1 })
    }
}
