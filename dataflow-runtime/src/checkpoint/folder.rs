//! A job's checkpoints on disk.
//!
//! Each is written as `checkpoint-N.partial`, and counts once that has been renamed. So whatever is wrong with one that
//! has its name is damage, and is never taken for a crash. `latest` is there to notice that one has gone altogether.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::manifest::{Manifest, Part, Share};
use crate::Cause;

/// How many published checkpoints stay.
const KEPT: usize = 3;

const PREFIX: &str = "checkpoint-";
const PARTIAL: &str = ".partial";
const LATEST: &str = "latest";
const MANIFEST: &str = "manifest";
const FINISHED: &str = " finished";

pub(super) struct Folder {
    path: PathBuf,
    /// Held by process 0 for all.
    lock: Option<File>,
}

/// The checkpoint to start from.
pub(super) struct Found {
    pub manifest: Manifest,
    /// Whether the job ended with it, and its sinks have published everything.
    pub is_final: bool,
}

impl Folder {
    /// Makes the folder if need be, and keeps other jobs out of it.
    pub fn lock(path: &Path) -> Result<Self, Cause> {
        let create = || {
            let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
            let missing: Vec<&Path> = missing.collect();
            fs::create_dir_all(path)?;
            missing.into_iter().try_for_each(|made| sync_folder(&made.join("..")))?;
            File::options().create(true).truncate(false).write(true).open(path.join("lock"))
        };
        let lock = create().map_err(cannot("use", path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), lock: Some(lock) }),
            Err(TryLockError::Error(error)) => Err(cannot("lock", path)(error)),
            Err(TryLockError::WouldBlock) => {
                Err(format!("another job is using the checkpoint folder `{}`", path.display()).into())
            }
        }
    }

    /// The folder that process 0 has locked.
    pub fn shared(path: &Path) -> Self {
        Self { path: path.to_owned(), lock: None }
    }

    /// Reads the checkpoint that process 0 has found.
    pub fn read_shared(&self, number: u64) -> Result<Manifest, Cause> {
        self.read_checkpoint(number).map_err(|(path, reason)| not_shared(&path, &reason))
    }

    /// Makes sure that what another process has written is here for all to resume from.
    pub fn check_shared(&self, number: u64, process: usize) -> Result<(), Cause> {
        let path = state_file(&self.partial(number), process);
        File::open(&path).map(drop).map_err(|error| not_shared(&path, &error.to_string()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn published(&self, number: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{number}"))
    }

    fn partial(&self, number: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{number}{PARTIAL}"))
    }

    /// The numbers of the checkpoints whose names end in `suffix`, in order.
    fn list(&self, suffix: &str) -> Result<Vec<u64>, Cause> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(cannot("read", &self.path))? {
            let name = entry.map_err(cannot("read", &self.path))?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(suffix));
            numbers.extend(number.and_then(|number| number.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Whether the user has deleted `latest`, which is how a job goes back to an older checkpoint.
    pub fn has_gone_back(&self) -> bool {
        !self.path.join(LATEST).exists()
    }

    /// Reads and verifies the newest checkpoint, if there is any.
    pub fn read(&self) -> Result<Option<Found>, Cause> {
        let (numbers, latest) = (self.list("")?, self.read_latest()?);
        let Some(number) = numbers.last().copied().max(latest.map(|(number, _)| number)) else { return Ok(None) };
        let manifest = self.read_checkpoint(number).map_err(|(path, reason)| {
            let remedy = match numbers.iter().rfind(|&&older| older < number) {
                Some(older) => format!("delete `{PREFIX}{number}` and `{LATEST}` to resume from checkpoint {older}"),
                None => "delete the folder to start afresh".to_owned(),
            };
            format!(
                "cannot resume from `{}`: {reason}; restore it from a copy, or {remedy}, which may repeat output",
                path.display()
            )
        })?;
        Ok(Some(Found { manifest, is_final: latest == Some((number, true)) }))
    }

    fn read_latest(&self) -> Result<Option<(u64, bool)>, Cause> {
        let path = self.path.join(LATEST);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(cannot("read", &path))?,
        };
        let finished = text.trim_end().strip_suffix(FINISHED);
        match finished.unwrap_or(text.trim_end()).parse() {
            Ok(number) => Ok(Some((number, finished.is_some()))),
            Err(_) => {
                Err(format!("`{}` is damaged; delete it to resume from the newest checkpoint", path.display()).into())
            }
        }
    }

    fn read_checkpoint(&self, number: u64) -> Result<Manifest, (PathBuf, String)> {
        let path = self.published(number).join(MANIFEST);
        let parsed =
            fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| Manifest::parse(&text));
        let mut manifest = parsed.map_err(|reason| (path.clone(), reason))?;
        if manifest.number != number {
            return Err((path, format!("it is the manifest of checkpoint {}", manifest.number)));
        }
        for Share { operator, parts, .. } in &mut manifest.shares {
            for part in parts {
                let path = state_file(&self.published(number), part.file);
                read_part(&path, part)
                    .map_err(|error| (path, format!("the state of `{operator}` is damaged: {error}")))?;
            }
        }
        Ok(manifest)
    }

    /// Removes what a killed run left unpublished.
    pub fn sweep(&self) -> Result<(), Cause> {
        let partials = self.list(PARTIAL)?.into_iter().map(|number| self.partial(number));
        partials.into_iter().try_for_each(|path| fs::remove_dir_all(&path).map_err(cannot("remove", &path)))
    }

    /// Writes the parts of one process durably, and notes in each where it lies.
    pub fn write_state(&self, number: u64, process: usize, shares: &mut [Share]) -> Result<(), Cause> {
        let (folder, mut offset) = (self.partial(number), 0);
        let path = state_file(&folder, process);
        let mut write = || {
            fs::create_dir_all(&folder)?;
            let mut file = File::create(&path)?;
            for part in shares.iter_mut().flat_map(|share| &mut share.parts) {
                (part.file, part.offset, part.len) = (process, offset, part.bytes.len() as u64);
                part.crc32 = crc32fast::hash(&part.bytes);
                file.write_all(&part.bytes)?;
                offset += part.len;
            }
            file.sync_all()
        };
        write().map_err(cannot("write", &path))
    }

    /// Makes a checkpoint count, once all its state is written.
    pub fn publish(&self, manifest: &Manifest) -> Result<(), Cause> {
        let (partial, published) = (self.partial(manifest.number), self.published(manifest.number));
        write_file(&partial.join(MANIFEST), &manifest.render()?)?;
        sync_folder(&partial).map_err(cannot("write", &partial))?;
        self.rename(&partial, &published)?;
        self.note_latest(manifest.number, false)
    }

    /// Must come before any sink commits checkpoint `number`.
    pub fn note_latest(&self, number: u64, is_final: bool) -> Result<(), Cause> {
        let partial = self.path.join(format!("{LATEST}{PARTIAL}"));
        write_file(&partial, &format!("{number}{}\n", if is_final { FINISHED } else { "" }))?;
        self.rename(&partial, &self.path.join(LATEST))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<(), Cause> {
        fs::rename(from, to).and_then(|()| sync_folder(&self.path)).map_err(cannot("write", to))
    }

    /// Deletes all but the newest few.
    pub fn prune(&self) -> Result<(), Cause> {
        for &number in self.list("")?.iter().rev().skip(KEPT) {
            // Half of one must not look like a damaged whole.
            let (published, partial) = (self.published(number), self.partial(number));
            let removed = fs::rename(&published, &partial).and_then(|()| fs::remove_dir_all(&partial));
            removed.map_err(cannot("remove", &published))?;
        }
        Ok(())
    }
}

/// Closing would not be enough while another thread starts a program, which has a copy of each open file until it runs.
impl Drop for Folder {
    fn drop(&mut self) {
        self.lock.iter().for_each(|lock| _ = lock.unlock());
    }
}

fn state_file(checkpoint: &Path, process: usize) -> PathBuf {
    checkpoint.join(format!("state-{process}"))
}

fn read_part(path: &Path, part: &mut Part) -> io::Result<()> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() < part.offset.saturating_add(part.len) {
        return Err(io::Error::other("the file is too short"));
    }
    file.seek(SeekFrom::Start(part.offset))?;
    part.bytes.try_reserve_exact(part.len as usize)?;
    file.take(part.len).read_to_end(&mut part.bytes)?;
    if crc32fast::hash(&part.bytes) == part.crc32 { Ok(()) } else { Err(io::Error::other("its checksum is wrong")) }
}

fn write_file(path: &Path, text: &str) -> Result<(), Cause> {
    let written =
        File::create(path).and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()));
    written.map_err(cannot("write", path))
}

/// Makes the names in a folder durable. Some systems have no way to.
fn sync_folder(path: &Path) -> io::Result<()> {
    let cannot = [ErrorKind::InvalidInput, ErrorKind::PermissionDenied, ErrorKind::Unsupported];
    match File::open(path).and_then(|folder| folder.sync_all()) {
        Err(error) if cannot.contains(&error.kind()) => Ok(()),
        synced => synced,
    }
}

fn not_shared(path: &Path, reason: &str) -> Cause {
    let remedy = "`--checkpoint-dir` must be one folder on a file system that all processes share";
    format!("cannot read `{}`, which another process has: {reason}; {remedy}", path.display()).into()
}

fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Cause {
    move |error| format!("cannot {verb} `{}` for the job's checkpoints: {error}", path.display()).into()
}
