//! Deals files to subtasks, and for `.follow()` keeps looking for more.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Opening};

use super::Settings;
use super::identity::Identity;
use super::listing::{Listed, Pattern};
use super::position::{Place, Progress, SavedFile, Stage};
use super::recognize::Recognized;
use super::resumable::{Descriptors, Resumable};
use crate::compression::Compression;
use crate::text::unreadable;

/// How often a followed file, and its folder, is looked at.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A large folder is listed less often, so that listing takes about a two-hundredth of the time.
const IDLE_PER_LISTING: u32 = 200;
const LONGEST_GAP: Duration = Duration::from_secs(2);

pub(super) struct Watch {
    pattern: Pattern,
    follows: bool,
    takes_checkpoints: bool,
    next_listing: Instant,
    /// Files are known by identity, so that one that is renamed is not read again.
    known: HashMap<Identity, Known>,
    /// Each file by its number, as far as its reader has last noted.
    ledger: BTreeMap<usize, SavedFile>,
    next_number: usize,
    /// No two splits have one name, even if their files had.
    split_names: HashSet<String>,
    /// For each subtask, the files that it has yet to pick up.
    dealt: Vec<Vec<Dealt>>,
    /// For each subtask, how many splits it has been dealt.
    split_counts: Vec<usize>,
    next_subtask: usize,
    /// In a cluster, this process and how many there are. It keeps no account of the others' files.
    process: usize,
    processes: usize,
    descriptors: Descriptors,
    timed: bool,
}

struct Known {
    path: PathBuf,
    number: usize,
    /// None for a pipe, and for a file that an earlier run finished.
    file: Option<Resumable>,
    /// None for a file that an earlier run finished.
    owner: Option<Owner>,
}

#[derive(Clone, Copy)]
struct Owner {
    number: usize,
    subtask: usize,
    split: usize,
}

pub(super) struct Dealt {
    pub path: PathBuf,
    /// To [`note`](Watch::note) its progress under.
    pub number: usize,
    pub name: String,
    /// None for a pipe.
    pub file: Option<Resumable>,
    pub place: Place,
    /// The length of a compressed file that an earlier run caught up with. Unless it grows, it need not be unpacked.
    pub exhausted_at: Option<u64>,
    /// The same subtask's split that had this name before a rotation, and whose records come first.
    pub successor_of: Option<usize>,
}

impl Watch {
    pub fn new(
        mut files: Vec<Listed>,
        recognized: Vec<Recognized>,
        pattern: Pattern,
        settings: &Settings,
        opening: &Opening,
    ) -> Result<Self, Cause> {
        let mut watch = Self {
            pattern,
            follows: settings.follow,
            takes_checkpoints: settings.takes_checkpoints,
            next_listing: Instant::now() + LOOK_EVERY,
            known: HashMap::new(),
            ledger: BTreeMap::new(),
            next_number: 0,
            split_names: recognized.iter().filter_map(|it| it.saved.split.clone()).collect(),
            dealt: (0..opening.parallelism()).map(|_| Vec::new()).collect(),
            split_counts: vec![0; opening.parallelism()],
            next_subtask: 0,
            process: opening.process(),
            processes: opening.processes(),
            descriptors: Descriptors::default(),
            timed: opening.is_timed(),
        };
        if !watch.follows {
            let begun: HashSet<&Path> = recognized.iter().filter_map(|it| Some(&*it.file.as_ref()?.path)).collect();
            files.retain(|file| !begun.contains(&*file.path));
        }
        watch.resume(recognized, settings)?;
        watch.update(files)?;
        Ok(watch)
    }

    /// The files that are new to `subtask`, in the order of their split numbers.
    pub fn take(&mut self, subtask: usize) -> Result<Vec<Dealt>, Cause> {
        if self.follows
            && self.process == 0
            && let start = Instant::now()
            && start >= self.next_listing
        {
            self.update(self.pattern.list()?)?;
            self.next_listing = start + (start.elapsed() * IDLE_PER_LISTING).clamp(LOOK_EVERY / 2, LONGEST_GAP);
        }
        Ok(mem::take(&mut self.dealt[subtask]))
    }

    pub fn note(&mut self, number: usize, progress: Progress) {
        self.ledger.entry(number).and_modify(|saved| saved.progress = progress);
    }

    /// A predecessor comes before its successor.
    pub fn saved(&self) -> Vec<SavedFile> {
        self.ledger.values().cloned().collect()
    }

    /// Knows the files under the names that they had, so that the next `update` sees any rotation since.
    fn resume(&mut self, recognized: Vec<Recognized>, settings: &Settings) -> Result<(), Cause> {
        let mut owners = HashMap::new();
        for Recognized { mut saved, file } in recognized {
            let Some(listed) = file else {
                if !self.follows && saved.progress.is_begun() {
                    self.enter(saved);
                }
                continue;
            };
            let identity = Identity::of(&listed.path, &listed.metadata);
            if !self.follows {
                saved.name = self.pattern.name_of(&listed.path);
            }
            let (path, split) = (self.pattern.path_of(&saved.name), saved.split.clone());
            let known = if saved.progress.stage == Stage::Finished {
                settings.meter.add_bytes(if self.process == 0 { listed.metadata.len() } else { 0 });
                Known { path, number: self.enter(saved), file: None, owner: None }
            } else {
                let predecessor = saved.successor_of.as_ref().and_then(|split| owners.get(split)).copied();
                Known { path, ..self.deal(listed, saved, predecessor)? }
            };
            owners.extend(split.zip(known.owner));
            if self.follows {
                self.known.insert(identity, known);
            }
        }
        Ok(())
    }

    fn update(&mut self, files: Vec<Listed>) -> Result<(), Cause> {
        let mut owners: HashMap<PathBuf, Owner> = HashMap::new();
        for (path, owner) in self.known.values().filter_map(|known| Some((&known.path, known.owner?))) {
            // After several rotations, the latest file that had the name is the one to wait for.
            let latest = owners.entry(path.clone()).or_insert(owner);
            if owner.number > latest.number {
                *latest = owner;
            }
        }
        let mut seen = HashSet::new();
        for listed in files {
            let identity = Identity::of(&listed.path, &listed.metadata);
            seen.insert(identity.clone());
            match self.known.get_mut(&identity) {
                Some(known) => {
                    known.file.iter().for_each(|file| file.is_at(&listed.path, listed.metadata.len()));
                    if known.path != listed.path {
                        self.ledger.entry(known.number).and_modify(|it| it.name = self.pattern.name_of(&listed.path));
                        known.path = listed.path;
                    }
                }
                None => {
                    let predecessor = owners.get(&listed.path).copied();
                    let saved = SavedFile { name: self.pattern.name_of(&listed.path), ..SavedFile::default() };
                    let known = self.deal(listed, saved, predecessor)?;
                    if self.follows {
                        self.known.insert(identity, known);
                    }
                }
            }
        }
        self.known.retain(|identity, known| {
            let is_needed = seen.contains(identity)
                || known.file.as_ref().is_some_and(|file| {
                    file.is_gone();
                    !file.is_abandoned()
                });
            if !is_needed && let Some(split) = self.ledger.remove(&known.number).and_then(|saved| saved.split) {
                self.split_names.remove(&split);
            }
            is_needed
        });
        Ok(())
    }

    fn deal(&mut self, listed: Listed, mut saved: SavedFile, predecessor: Option<Owner>) -> Result<Known, Cause> {
        if self.takes_checkpoints {
            listed.check_replayable()?;
        }
        let Listed { path, metadata } = listed;
        let file = metadata.is_file().then(|| Resumable::new(&path, &metadata, self.follows, &self.descriptors));
        let file = file.transpose().map_err(|error| unreadable(path.display(), error))?;
        let subtask = predecessor.map_or_else(
            || {
                // Followed files stay in process 0.
                let next = self.next_subtask + if self.follows { self.processes } else { 1 };
                let next = if next < self.dealt.len() { next } else { 0 };
                mem::replace(&mut self.next_subtask, next)
            },
            |predecessor| predecessor.subtask,
        );
        let name = saved.split.get_or_insert_with(|| self.name_split(&path)).clone();
        saved.successor_of = predecessor.and_then(|predecessor| self.ledger.get(&predecessor.number)?.split.clone());
        saved.birth = Identity::of(&path, &metadata).birth().filter(|_| self.follows);
        let Progress { stage, place, content } = saved.progress.clone();
        let is_exhausted = self.follows && stage == Stage::CaughtUp && Compression::of(&path) != Compression::None;
        let number = self.enter(saved);
        self.dealt[subtask].push(Dealt {
            path: path.clone(),
            number,
            name,
            file: file.clone(),
            place,
            exhausted_at: content.filter(|_| is_exhausted).map(|content| content.len),
            // On a timed stream the watermarks choose what is read next, and might never choose the predecessor.
            successor_of: predecessor.filter(|_| !self.timed).map(|predecessor| predecessor.split),
        });
        if subtask % self.processes != self.process {
            self.ledger.remove(&number);
            self.dealt[subtask].clear();
        }
        self.split_counts[subtask] += 1;
        Ok(Known { path, number, file, owner: Some(Owner { number, subtask, split: self.split_counts[subtask] - 1 }) })
    }

    fn enter(&mut self, saved: SavedFile) -> usize {
        self.ledger.insert(self.next_number, saved);
        self.next_number += 1;
        self.next_number - 1
    }

    fn name_split(&mut self, path: &Path) -> String {
        let (mut name, mut count) = (path.display().to_string(), 1);
        while !self.split_names.insert(name.clone()) {
            count += 1;
            name = format!("{} ({count})", path.display());
        }
        name
    }
}
