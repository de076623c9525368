//! Finds the files of a checkpoint among those that there are now.
//!
//! A file is accepted only if it starts with the bytes that were read. Candidates are tried in this order:
//!
//! 1. The same file, by its birth, under any name.
//! 2. The file with the same name, which may be a longer copy.
//! 3. Any file, if births tell nothing. Otherwise only the copy that the rotation of a followed file has left.
//! 4. For a followed file, a compressed file with a related name.
//!
//! An object in a bucket is accepted only if it has the same name and the same version.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use dataflow_core::Cause;
use dataflow_core::error::permanent;
use zlib_rs::crc32::crc32;

use super::Mode;
use super::follow::{SIGNATURE_BYTES, is_archive_of, is_related, unpack};
use super::listing::{Listed, files_in};
use super::pattern::Pattern;
use super::position::{FileProgress, SavedFile, Status};
use crate::compression::Compression;
use crate::failure::unreadable;
use crate::fingerprint::SAMPLE_BYTES;
use crate::identity::{Birth, Identity, nanos_of};
use crate::paths::folder_of;

pub(super) struct Recognized {
    pub saved: SavedFile,
    /// None if it is gone, and the job can do without it.
    pub file: Option<Listed>,
    /// The text of `file`, if a followed file has been compressed since the checkpoint.
    pub unpacked: Option<File>,
}

/// Pairs each saved file with a file that starts with what was read of it, and refuses a loss that would show in the
/// output. `has_moved` says that the input is in another folder than at the checkpoint, so that births tell nothing.
pub(super) fn recognize(
    mut saved: Vec<SavedFile>,
    listed: &[Listed],
    pattern: &Pattern,
    mode: Mode,
    has_moved: bool,
) -> Result<Vec<Recognized>, Cause> {
    if saved.is_empty() {
        return Ok(Vec::new());
    }
    for saved in &mut saved {
        // A file that was not begun may have been changed at will. Only a followed one is looked for by its first bytes.
        let has_first_bytes = mode == Mode::Follow && saved.progress.content.is_some_and(|it| it.read.len > 0);
        if !saved.progress.is_begun() && !has_first_bytes {
            saved.progress = FileProgress::default();
        }
        if has_moved {
            // The copies have new times too.
            saved.modified = None;
        }
    }
    let mut files = listed.to_vec();
    if mode == Mode::Follow {
        files.extend(rotated_away(&saved, listed, pattern));
    }
    let heirs: HashMap<String, &Listed> = listed.iter().map(|file| (pattern.name_of(&file.path), file)).collect();
    if pattern.is_in_bucket() {
        return saved.into_iter().map(|saved| recognize_object(saved, &heirs, pattern, mode)).collect();
    }
    let (found, taken) = (vec![None; saved.len()], vec![false; files.len()]);
    let mut search = Search { saved: &saved, files: &files, listed: listed.len(), found, taken };
    let has_birth = |saved: &SavedFile| saved.birth.is_some() && !has_moved;
    let births: HashSet<Birth> = files.iter().filter_map(|file| file.identity().birth()).collect();
    let still_exists = |saved: &SavedFile| saved.birth.is_some_and(|birth| births.contains(&birth));

    search.by_key(|saved| saved.birth, |_, file| file.identity().birth())?;
    // A file that is dropped into a watched folder is new, even if it is just like one that had its name.
    let may_be_replaced =
        |saved: &SavedFile| !(mode == Mode::Watch && has_birth(saved) && saved.progress.status == Status::Finished);
    let name = |index, file: &Listed| (index < listed.len()).then(|| pattern.name_of(&file.path));
    search.by_key(|saved| may_be_replaced(saved).then(|| saved.name.clone()), name)?;
    search.by_content(
        |saved| !has_birth(saved) || (mode == Mode::Follow && (heirs.contains_key(&saved.name) || still_exists(saved))),
        |saved, file| !has_birth(saved) || may_be_rotated_copy(saved, &pattern.path_of(&saved.name), file),
    )?;

    let archives = files.iter().filter(|file| mode == Mode::Follow && Compression::of(&file.path) != Compression::None);
    let archives: Vec<&Listed> = archives.collect();
    let found = search.found;
    let judge = |(mut saved, found): (SavedFile, Option<usize>)| {
        let (path, heir) = (pattern.path_of(&saved.name), heirs.get(&saved.name).copied());
        let (file, unpacked) = match found {
            Some(index) => (Some(files[index].clone()), None),
            None => find_archive(&saved, &path, &archives)?.unzip(),
        };
        match &file {
            None => judge_loss(&saved, heir, &path, mode)?,
            // The file that it was is still there, and its bytes are in another.
            Some(file) => saved.was_truncated |= still_exists(&saved) && saved.birth != file.identity().birth(),
        }
        Ok(Recognized { saved, file, unpacked })
    };
    saved.into_iter().zip(found).map(judge).collect()
}

fn recognize_object(
    saved: SavedFile,
    heirs: &HashMap<String, &Listed>,
    pattern: &Pattern,
    mode: Mode,
) -> Result<Recognized, Cause> {
    let heir = heirs.get(&saved.name).copied();
    let file = heir.filter(|heir| heir.metadata.version() == saved.version).cloned();
    if file.is_none() {
        judge_loss(&saved, heir, &pattern.path_of(&saved.name), mode)?;
    }
    Ok(Recognized { saved, file, unpacked: None })
}

/// Whether a rotation may have copied the followed file at `path` to `file`, going by names and times alone.
fn may_be_rotated_copy(saved: &SavedFile, path: &Path, file: &Listed) -> bool {
    let is_since = |time: io::Result<_>| time.ok().and_then(nanos_of).is_none_or(|time| Some(time) >= saved.modified);
    if !is_related(path, &file.path) {
        return is_since(file.metadata.created()) && is_since(file.metadata.modified());
    }
    // An earlier generation may start with the same header.
    is_since(file.metadata.modified()) || saved.progress.content.is_some_and(|it| it.read.len >= SIGNATURE_BYTES as u64)
}

/// The one of `archives` that the followed file at `path` has been compressed to, and its text.
fn find_archive(saved: &SavedFile, path: &Path, archives: &[&Listed]) -> Result<Option<(Listed, File)>, Cause> {
    let Some(content) = saved.progress.content else { return Ok(None) };
    let is_candidate = |file: &&Listed| {
        let is_same = saved.birth.is_some() && saved.birth == file.identity().birth();
        is_archive_of(path, &file.path)
            && (is_same || (is_related(path, &file.path) && may_be_rotated_copy(saved, path, file)))
    };
    for file in archives.iter().copied().filter(is_candidate) {
        let mut head = vec![0; content.read.len.min(SAMPLE_BYTES) as usize];
        let text = File::open(&file.path).and_then(|opened| Compression::of(&file.path).decompress(opened));
        if text.and_then(|mut text| text.read_exact(&mut head)).is_err() || crc32(0, &head) != content.read.head {
            continue;
        }
        let fitting = unpack(&file.path).and_then(|text| {
            let fits = saved.progress.fits(&text)? && has_no_more(&saved.progress, text.metadata()?.len());
            Ok(fits.then_some(text))
        });
        if let Some(text) = fitting.map_err(|error| unreadable(file.path.display(), error))? {
            return Ok(Some((file.clone(), text)));
        }
    }
    Ok(None)
}

/// A longer file that merely starts like a finished one has records of its own.
fn has_no_more(progress: &FileProgress, len: u64) -> bool {
    progress.status != Status::Finished || progress.content.is_some_and(|content| content.len == len)
}

/// Refuses unless the job can do without a file that was not found. `heir` is the file that has its name now.
fn judge_loss(saved: &SavedFile, heir: Option<&Listed>, path: &Path, mode: Mode) -> Result<(), Cause> {
    let FileProgress { status, content, .. } = saved.progress;
    let is_harmless = match status {
        _ if !saved.progress.is_begun() => true,
        Status::Reading => false,
        Status::CaughtUp | Status::Finished => mode != Mode::Bounded || heir.is_none(),
    };
    if is_harmless {
        if mode == Mode::Follow && status != Status::Finished {
            let file = path.display();
            tracing::warn!(target: "dataflow", %file, "a followed file is gone, with whatever was added to it since the checkpoint");
        }
        return Ok(());
    }
    let what = match (heir.map(|file| file.metadata.len()), content) {
        (None, _) if path.is_file() => "the source no longer names it, and only part of it had been read".to_owned(),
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
    Err(permanent(format!("cannot resume reading {}: {what}; {remedy}", path.display())))
}

/// The other files in the folders of those that were being read, where rotation puts them.
fn rotated_away(saved: &[SavedFile], listed: &[Listed], pattern: &Pattern) -> Vec<Listed> {
    let open = saved.iter().filter(|saved| saved.progress.status != Status::Finished);
    let folders: BTreeSet<PathBuf> = open.map(|saved| folder_of(&pattern.path_of(&saved.name)).to_owned()).collect();
    let listed: HashSet<Identity> = listed.iter().map(Listed::identity).collect();
    let files = folders.iter().flat_map(|folder| files_in(folder)).filter(|file| !listed.contains(&file.identity()));
    let mut files: Vec<Listed> = files.collect();
    // Of several generations that start alike, the earliest is the one that was being read.
    files.sort_by_key(|file| file.stamp().modified);
    files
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
    fn by_content(
        &mut self,
        is_sought: impl Fn(&SavedFile) -> bool,
        may_be: impl Fn(&SavedFile, &Listed) -> bool,
    ) -> Result<(), Cause> {
        let mut wanted: BTreeMap<usize, HashMap<u32, Vec<usize>>> = BTreeMap::new();
        for (index, saved) in self.saved.iter().enumerate().filter(|&(index, _)| self.found[index].is_none()) {
            if let Some(content) = saved.progress.content.filter(|_| is_sought(saved)) {
                let heads = wanted.entry(content.read.len.min(SAMPLE_BYTES) as usize).or_default();
                heads.entry(content.read.head).or_default().push(index);
            }
        }
        for (index, file) in self.files.iter().enumerate().filter(|_| !wanted.is_empty()) {
            let mut head = Vec::new();
            let mut read_head = || File::open(&file.path)?.take(SAMPLE_BYTES).read_to_end(&mut head);
            // One that cannot be read is not the one, and if the source names it, reading it will say why.
            if self.taken[index] || !file.metadata.is_file() || read_head().is_err() {
                continue;
            }
            let (mut checksum, mut hashed, mut rivals) = (0, 0, Vec::new());
            for (&len, heads) in wanted.range(..=head.len()) {
                checksum = crc32(checksum, &head[hashed..len]);
                hashed = len;
                rivals.extend(heads.get(&checksum).into_iter().flatten().copied());
            }
            let saved = self.saved;
            rivals.retain(|&rival| {
                has_no_more(&saved[rival].progress, file.metadata.len()) && may_be(&saved[rival], file)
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
