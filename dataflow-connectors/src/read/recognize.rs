//! Finds the files of a checkpoint among those that there are now.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use dataflow_core::Cause;

use super::identity::Identity;
use super::listing::{Listed, Pattern, folder_of};
use super::position::{Progress, SavedFile, Stage};
use crate::fingerprint::SAMPLE_BYTES;
use crate::text::unreadable;

pub(super) struct Recognized {
    pub saved: SavedFile,
    /// None if it is gone, and the job can do without it.
    pub file: Option<Listed>,
}

/// Pairs each saved file with one that starts with what was read of it, and refuses a loss that would show in the output.
pub(super) fn recognize(
    mut saved: Vec<SavedFile>,
    listed: &[Listed],
    pattern: &Pattern,
    follows: bool,
) -> Result<Vec<Recognized>, Cause> {
    if saved.is_empty() {
        return Ok(Vec::new());
    }
    saved.iter_mut().filter(|it| !it.progress.is_begun()).for_each(|it| it.progress = Progress::default());
    let mut files = listed.to_vec();
    if follows {
        files.extend(rotated_away(&saved, listed, pattern));
    }
    let (found, taken) = (vec![None; saved.len()], vec![false; files.len()]);
    let mut search = Search { saved: &saved, files: &files, listed: listed.len(), found, taken };
    search.by_key(|saved| saved.birth, |_, file| Identity::of(&file.path, &file.metadata).birth())?;
    let name = |index, file: &Listed| (index < listed.len()).then(|| pattern.name_of(&file.path));
    search.by_key(|saved| Some(saved.name.clone()), name)?;
    search.by_content()?;

    let (found, paths) = (search.found, listed.iter().map(|file| (pattern.name_of(&file.path), file)));
    let by_name: HashMap<String, &Listed> = paths.collect();
    let judge = |(saved, found): (SavedFile, Option<usize>)| {
        if found.is_none() {
            judge_loss(&saved, by_name.get(&saved.name).copied(), &pattern.path_of(&saved.name), follows)?;
        }
        Ok(Recognized { saved, file: found.map(|index| files[index].clone()) })
    };
    saved.into_iter().zip(found).map(judge).collect()
}

/// `heir` is the file that has its name now.
fn judge_loss(saved: &SavedFile, heir: Option<&Listed>, path: &Path, follows: bool) -> Result<(), Cause> {
    let Progress { stage, content, .. } = saved.progress;
    let is_harmless = match stage {
        _ if !saved.progress.is_begun() => true,
        Stage::Reading => false,
        Stage::CaughtUp | Stage::Finished => follows || heir.is_none(),
    };
    if is_harmless {
        if follows && stage != Stage::Finished {
            let file = path.display();
            tracing::warn!(target: "dataflow", %file, "a followed file is gone, with whatever was added to it since the checkpoint");
        }
        return Ok(());
    }
    let what = match (heir.map(|file| file.metadata.len()), content) {
        (None, _) => "it is gone, and only part of it had been read".to_owned(),
        (Some(len), Some(content)) if len < content.len => {
            format!(
                "it has been cut or replaced since the checkpoint, and has {len} bytes where it had {}",
                content.len
            )
        }
        (Some(_), _) => "it has been replaced, or changed in the part that was read, since the checkpoint".to_owned(),
    };
    let remedy = "put it back, or start over with an empty checkpoint folder";
    Err(format!("cannot resume reading {}: {what}; {remedy}", path.display()).into())
}

/// The other files in the folders of those that were being read, where rotation puts them.
fn rotated_away(saved: &[SavedFile], listed: &[Listed], pattern: &Pattern) -> Vec<Listed> {
    let open = saved.iter().filter(|saved| saved.progress.stage != Stage::Finished);
    let folders: BTreeSet<PathBuf> = open.map(|saved| folder_of(&pattern.path_of(&saved.name)).to_owned()).collect();
    let identity = |file: &Listed| Identity::of(&file.path, &file.metadata);
    let listed: HashSet<Identity> = listed.iter().map(identity).collect();
    let paths = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let files = paths.filter_map(|path| Some(Listed { metadata: fs::metadata(&path).ok()?, path }));
    files.filter(|file| file.metadata.is_file() && !listed.contains(&identity(file))).collect()
}

struct Search<'a> {
    saved: &'a [SavedFile],
    files: &'a [Listed],
    /// How many of the files the source names. The rest may be anybody's.
    listed: usize,
    /// For each saved file, which of the files it is.
    found: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Search<'_> {
    fn by_key<K: Eq + std::hash::Hash>(
        &mut self,
        of_saved: impl Fn(&SavedFile) -> Option<K>,
        of_file: impl Fn(usize, &Listed) -> Option<K>,
    ) -> Result<(), Cause> {
        let mut wanted: HashMap<K, Vec<usize>> = HashMap::new();
        for (index, saved) in self.saved.iter().enumerate().filter(|&(index, _)| self.found[index].is_none()) {
            of_saved(saved).into_iter().for_each(|key| wanted.entry(key).or_default().push(index));
        }
        for (index, file) in self.files.iter().enumerate() {
            if let Some(rivals) = of_file(index, file).and_then(|key| wanted.get(&key)) {
                // After a rotation two have one name, and the later is the one that still has it.
                self.offer(index, rivals.iter().rev().copied())?;
            }
        }
        Ok(())
    }

    /// Finds files that were renamed or copied. Each one's head is read once, however many are looked for.
    fn by_content(&mut self) -> Result<(), Cause> {
        let mut wanted: BTreeMap<usize, HashMap<u32, Vec<usize>>> = BTreeMap::new();
        for (index, saved) in self.saved.iter().enumerate().filter(|&(index, _)| self.found[index].is_none()) {
            if let Some(content) = saved.progress.content {
                let heads = wanted.entry(content.read.len.min(SAMPLE_BYTES) as usize).or_default();
                heads.entry(content.read.head).or_default().push(index);
            }
        }
        for (index, file) in self.files.iter().enumerate().filter(|_| !wanted.is_empty()) {
            let mut head = Vec::new();
            let mut read_head = || File::open(&file.path)?.take(SAMPLE_BYTES).read_to_end(&mut head);
            // One that cannot be read is not the one, and if the source names it, reading it will say why.
            if self.taken[index] || read_head().is_err() {
                continue;
            }
            let (mut hasher, mut hashed, mut rivals) = (Hasher::new(), 0, Vec::new());
            for (&len, heads) in wanted.range(..=head.len()) {
                hasher.update(&head[hashed..len]);
                hashed = len;
                rivals.extend(heads.get(&hasher.clone().finalize()).into_iter().flatten().copied());
            }
            // A longer file that merely starts like a finished one has records of its own.
            let saved = self.saved;
            rivals.retain(|&rival| match &saved[rival].progress {
                Progress { stage: Stage::Finished, content, .. } => {
                    content.is_some_and(|content| content.len == file.metadata.len())
                }
                _ => true,
            });
            self.offer(index, rivals.into_iter().rev())?;
        }
        Ok(())
    }

    /// Gives a file to the first of the saved ones that it fits.
    fn offer(&mut self, index: usize, rivals: impl Iterator<Item = usize>) -> Result<(), Cause> {
        let path = &self.files[index].path;
        for rival in rivals {
            if self.taken[index] || self.found[rival].is_some() {
                continue;
            }
            match File::open(path).and_then(|file| self.saved[rival].progress.fits(&file)) {
                Ok(true) => (self.found[rival], self.taken[index]) = (Some(index), true),
                Err(error) if index < self.listed => return Err(unreadable(path.display(), error)),
                _ => {}
            }
        }
        Ok(())
    }
}
