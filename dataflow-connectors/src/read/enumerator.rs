//! Finds the files of a source that reads in splits, and assigns them to its subtasks.
//!
//! The subtasks share one enumerator behind a lock, and whichever comes by when a scan is due does that scan. A scan
//! assigns all its files before the lock is released, so each subtask reports its share in its next `Poll::splits`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Opening};

use super::follow::FollowScanner;
use super::handle::Descriptors;
use super::listing::Listed;
use super::outputs::OwnOutputs;
use super::pattern::Pattern;
use super::position::{SavedFile, Status};
use super::recognize::Recognized;
use super::table::{FileTable, Order, SplitFile};
use super::watch::{STABLE_AFTER, WatchScanner};
use super::{Mode, Settings};

/// How often a followed file, and a followed or watched folder, is looked at.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A large folder is scanned less often, so that scanning takes about a two-hundredth of the time.
const IDLE_PER_SCAN: u32 = 200;
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// Each listing of a bucket is paid for.
const SHORTEST_GAP_IN_BUCKET: Duration = Duration::from_secs(1);

/// The readers wait during a scan, so even in a huge folder scanning takes no more than a fifth of the time.
const LEAST_IDLE_PER_SCAN: u32 = 5;

pub(super) struct Enumerator {
    pub table: FileTable,
    pattern: Pattern,
    outputs: OwnOutputs,
    scanner: Scanner,
    next_scan: Instant,
    /// Whether the job has been drained, so that no more files are assigned.
    is_drained: bool,
}

enum Scanner {
    /// The files are listed once, at the start. `resumed` are those that an earlier run had.
    Bounded {
        descriptors: Descriptors,
        resumed: HashSet<PathBuf>,
    },
    Follow(FollowScanner),
    Watch(WatchScanner),
    /// Another process of the cluster follows or watches the files.
    Elsewhere,
}

impl Enumerator {
    /// Takes over the files of an earlier run. [`start`](Self::start) must follow.
    pub fn new(
        recognized: Vec<Recognized>,
        pattern: Pattern,
        settings: &Settings,
        opening: &Opening,
    ) -> Result<Self, Cause> {
        let split_names = recognized.iter().filter_map(|file| file.saved.split.clone()).collect();
        let mut table = FileTable::new(opening, settings.mode != Mode::Bounded, split_names);
        if opening.process() == 0 {
            let finished = recognized.iter().filter(|file| file.saved.progress.status == Status::Finished);
            settings.meter.add_bytes(finished.filter_map(|it| Some(it.file.as_ref()?.metadata.len())).sum());
        }
        let scanner = match settings.mode {
            Mode::Bounded => resume_bounded(recognized, &pattern, &mut table),
            _ if opening.process() > 0 => Scanner::Elsewhere,
            Mode::Follow => Scanner::Follow(FollowScanner::new(recognized, &pattern, settings, &mut table)?),
            Mode::Watch => Scanner::Watch(WatchScanner::new(recognized, &pattern, opening.is_timed(), &mut table)?),
        };
        let (outputs, next_scan) = (OwnOutputs::default(), Instant::now() + LOOK_EVERY);
        Ok(Self { table, pattern, outputs, scanner, next_scan, is_drained: false })
    }

    /// Assigns the `files` that there are at the start.
    pub fn start(&mut self, files: Vec<Listed>, outputs: OwnOutputs, settings: &Settings) -> Result<(), Cause> {
        self.outputs = outputs;
        let Scanner::Bounded { descriptors, resumed } = &mut self.scanner else { return self.take_all(files, false) };
        for file in files.into_iter().filter(|file| !resumed.contains(&file.path)) {
            let mut saved = SavedFile::new(&file, &self.pattern);
            saved.birth.take_if(|_| settings.shared.is_some());
            assign_whole(file, saved, descriptors, &mut self.table);
        }
        *resumed = HashSet::new();
        Ok(())
    }

    /// Assigns every file that there is now, and later none.
    pub fn drain(&mut self) -> Result<(), Cause> {
        if !self.is_drained && self.scans() {
            self.take_all(self.list()?, true)?;
        }
        self.is_drained = true;
        Ok(())
    }

    /// A scan that leaves no file for a later one, unless the file is still being written.
    fn take_all(&mut self, files: Vec<Listed>, is_last: bool) -> Result<(), Cause> {
        match &mut self.scanner {
            Scanner::Follow(scanner) if is_last => scanner.drain(files, &self.pattern, &mut self.table),
            Scanner::Follow(scanner) => scanner.scan(files, &self.pattern, &mut self.table),
            Scanner::Watch(scanner) => {
                scanner.scan(files, false, &self.pattern, &mut self.table)?;
                if scanner.has_arrivals() {
                    std::thread::sleep(STABLE_AFTER);
                    let mut files = self.pattern.list()?;
                    self.outputs.remove_from(&mut files)?;
                    scanner.scan(files, true, &self.pattern, &mut self.table)?;
                }
                Ok(())
            }
            Scanner::Bounded { .. } | Scanner::Elsewhere => Ok(()),
        }
    }

    pub fn scan_if_due(&mut self) -> Result<(), Cause> {
        if self.scans() && Instant::now() >= self.next_scan { self.scan() } else { Ok(()) }
    }

    pub fn scan(&mut self) -> Result<(), Cause> {
        let (began, files) = (Instant::now(), self.list()?);
        match &mut self.scanner {
            Scanner::Follow(scanner) => scanner.scan(files, &self.pattern, &mut self.table)?,
            Scanner::Watch(scanner) => scanner.scan(files, false, &self.pattern, &mut self.table)?,
            _ => {}
        }
        let took = began.elapsed();
        let shortest_gap = if self.pattern.is_in_bucket() { SHORTEST_GAP_IN_BUCKET } else { LOOK_EVERY / 2 };
        self.next_scan =
            began + (took * IDLE_PER_SCAN).clamp(shortest_gap, LONGEST_GAP).max(took * LEAST_IDLE_PER_SCAN);
        Ok(())
    }

    fn scans(&self) -> bool {
        match self.scanner {
            // Even after a drain, a file may be rotated before it has been read.
            Scanner::Follow(_) => true,
            Scanner::Watch(_) => !self.is_drained,
            Scanner::Bounded { .. } | Scanner::Elsewhere => false,
        }
    }

    fn list(&self) -> Result<Vec<Listed>, Cause> {
        let mut files = self.pattern.list()?;
        self.outputs.remove_from(&mut files)?;
        Ok(files)
    }
}

fn resume_bounded(recognized: Vec<Recognized>, pattern: &Pattern, table: &mut FileTable) -> Scanner {
    let (descriptors, mut resumed) = (Descriptors::default(), HashSet::new());
    for Recognized { mut saved, file, .. } in recognized {
        if let Some(file) = &file {
            saved.move_to(file, pattern);
            resumed.insert(file.path.clone());
        }
        match file {
            Some(file) if saved.progress.status != Status::Finished => assign_whole(file, saved, &descriptors, table),
            None if !saved.progress.is_begun() => {}
            _ => _ = table.add(saved),
        }
    }
    Scanner::Bounded { descriptors, resumed }
}

fn assign_whole(file: Listed, saved: SavedFile, descriptors: &Descriptors, table: &mut FileTable) {
    let split = SplitFile::whole(&file, false, descriptors);
    table.assign(file.path, split, saved, Order::default());
}
