//! A job's checkpoints on disk.
//!
//! A checkpoint is published in these steps, each of which is durable before the next:
//!
//! 1. Each process writes its state to the folder `checkpoint-N.RUN.partial`. `RUN` is drawn anew for each run, so a
//!    process that wakes from a freeze cannot write into a checkpoint of a later run. The runs of large tables are
//!    linked into that folder, so each checkpoint is whole, and deleting one never harms another.
//! 2. Process 0 adds the manifest, and renames the folder to `checkpoint-N`. From now on the checkpoint counts, so
//!    whatever is wrong with it later is damage, and is never taken for a crash.
//! 3. It notes the number in `lock`. A user who goes back to an older checkpoint leaves that file alone, so the number
//!    is not used again.
//! 4. It notes the number in `latest`, by which a later run notices that the checkpoint has gone altogether.
//!
//! Only then may a sink commit the checkpoint.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use dataflow_core::Cause;
use dataflow_core::error::describe;
use dataflow_core::sync::lock;
use zlib_rs::crc32::crc32;

use super::folder::Newest;
use super::manifest::{Manifest, StatePart, SubtaskState};

/// How many published checkpoints stay, unless the user says otherwise.
pub const KEPT: usize = 3;

pub(super) const PREFIX: &str = "checkpoint-";
pub(super) const PARTIAL: &str = ".partial";
pub(super) const LATEST: &str = "latest";
const LOCK: &str = "lock";
pub(super) const MANIFEST: &str = "manifest";
const FINISHED: &str = " finished";

/// Deleting a file of this size takes long enough to keep a sink waiting for the next checkpoint, so a thread does it.
const SLOW_TO_DELETE: u64 = 4 << 20;

pub(super) struct LocalFolder {
    path: PathBuf,
    /// Tells this run's unpublished checkpoints from those of other runs.
    run_id: String,
    /// Process 0 holds the lock for all processes.
    lock: Option<File>,
    /// The thread that is deleting an old checkpoint.
    deleting: Mutex<Option<JoinHandle<Result<(), Cause>>>>,
}

impl LocalFolder {
    /// Makes the folder if need be, and keeps other jobs out of it.
    pub fn lock(path: &Path, run_id: String) -> Result<Self, Cause> {
        check_path(path)?;
        let create = || {
            create_durably(path)?;
            File::options().create(true).truncate(false).read(true).write(true).open(path.join(LOCK))
        };
        let lock = create().map_err(cannot("use", path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), run_id, lock: Some(lock), deleting: Mutex::default() }),
            Err(TryLockError::Error(error)) => Err(cannot("lock", path)(error)),
            Err(TryLockError::WouldBlock) => {
                Err(format!("another job is using the checkpoint folder `{}`", path.display()).into())
            }
        }
    }

    /// The folder that process 0 has locked.
    pub fn shared(path: &Path, run_id: String) -> Self {
        Self { path: path.to_owned(), run_id, lock: None, deleting: Mutex::default() }
    }

    /// A folder that is only to be read. It need not exist, and a job may be using it.
    pub fn unlocked(path: &Path) -> Self {
        Self::shared(path, String::new())
    }

    pub fn read_shared(&self, number: u64) -> Result<Manifest, Cause> {
        self.read_checkpoint(number).map_err(|(path, reason)| not_shared(&path, &reason))
    }

    pub fn check_shared(&self, number: u64, process: usize) -> Result<(), Cause> {
        let path = state_file(&self.partial(number), process);
        File::open(&path).map(drop).map_err(|error| not_shared(&path, &error.to_string()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn published(&self, number: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{number}"))
    }

    fn partial(&self, number: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{number}.{}{PARTIAL}", self.run_id))
    }

    /// What follows [`PREFIX`] in the name of each checkpoint, published or not.
    fn list(&self) -> Result<Vec<String>, Cause> {
        let mut names = Vec::new();
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.lock.is_none() => return Ok(names),
            entries => entries.map_err(cannot("read", &self.path))?,
        };
        for entry in entries {
            let name = entry.map_err(cannot("read", &self.path))?.file_name();
            names.extend(name.to_str().and_then(|name| name.strip_prefix(PREFIX)).map(str::to_owned));
        }
        Ok(names)
    }

    /// The numbers of the published checkpoints, in order.
    fn published_numbers(&self) -> Result<Vec<u64>, Cause> {
        let mut numbers: Vec<u64> = self.list()?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn has_gone_back(&self) -> bool {
        !self.path.join(LATEST).exists()
    }

    pub fn is_unused(&self) -> Result<bool, Cause> {
        Ok(self.newest_path()?.is_none() && self.read_latest()?.is_none())
    }

    pub(super) fn newest_path(&self) -> Result<Option<PathBuf>, Cause> {
        Ok(self.published_numbers()?.last().map(|&number| self.published(number)))
    }

    /// Whether pruning or sweeping could remove `path`.
    pub(super) fn would_delete(&self, path: &Path) -> bool {
        let name = path.strip_prefix(&self.path).ok().and_then(|inside| inside.iter().next());
        name.is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
    }

    pub fn read(&self) -> Result<Option<Newest>, Cause> {
        loop {
            let before = self.newest_path()?;
            match self.read_newest() {
                // Without the lock, a running job may prune the checkpoint while it is being read.
                Err(_) if self.lock.is_none() && self.newest_path()? != before => {}
                read => return read,
            }
        }
    }

    fn read_newest(&self) -> Result<Option<Newest>, Cause> {
        let (numbers, latest) = (self.published_numbers()?, self.read_latest()?);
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
        Ok(Some(Newest { manifest, is_final: latest == Some((number, true)) }))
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
        let manifest = read_checkpoint(&self.published(number))?;
        if manifest.number != number {
            let path = self.published(number).join(MANIFEST);
            return Err((path, format!("it is the manifest of checkpoint {}", manifest.number)));
        }
        Ok(manifest)
    }

    pub fn sweep(&self) -> Result<(), Cause> {
        let names = self.list()?.into_iter().filter(|name| name.ends_with(PARTIAL));
        let partials = names.map(|name| self.path.join(format!("{PREFIX}{name}")));
        partials.into_iter().try_for_each(|path| fs::remove_dir_all(&path).map_err(cannot("remove", &path)))
    }

    pub fn write_state(
        &self,
        number: u64,
        earlier: Option<u64>,
        process: usize,
        states: &mut [SubtaskState],
    ) -> Result<(), Cause> {
        let folder = self.partial(number);
        let path = state_file(&folder, process);
        let mut write = || {
            fs::create_dir_all(&folder)?;
            let mut file = File::create(&path)?;
            write_parts(&mut file, process, states)?;
            file.sync_all()
        };
        write().map_err(cannot("write", &path))?;
        let earlier = earlier.map(|earlier| self.published(earlier));
        let mut tables = states.iter_mut().flat_map(|state| &mut state.parts).flat_map(|part| &mut part.tables);
        let published = tables.try_for_each(|table| table.publish(&folder, earlier.as_deref(), process));
        published.map_err(|(path, error)| cannot("write", &path)(error))
    }

    pub fn publish(&self, manifest: &Manifest) -> Result<(), Cause> {
        let (partial, published) = (self.partial(manifest.number), self.published(manifest.number));
        write_file(&partial.join(MANIFEST), &manifest.render()?)?;
        sync_folder(&partial).map_err(cannot("write", &partial))?;
        self.rename(&partial, &published)?;
        self.note_latest(manifest.number, false)
    }

    pub fn note_latest(&self, number: u64, is_final: bool) -> Result<(), Cause> {
        self.note_highest(number)?;
        let partial = self.path.join(format!("{LATEST}{PARTIAL}"));
        write_file(&partial, &format!("{number}{}\n", if is_final { FINISHED } else { "" }))?;
        self.rename(&partial, &self.path.join(LATEST))
    }

    pub fn note_highest(&self, number: u64) -> Result<(), Cause> {
        let Some(mut lock) = self.lock.as_ref() else { return Ok(()) };
        if self.read_highest()? >= Some(number) {
            return Ok(());
        }
        // A higher number is never shorter, so it covers the old one.
        let written = lock.rewind().and_then(|()| lock.write_all(format!("{number}\n").as_bytes()));
        written.and_then(|()| lock.sync_data()).map_err(cannot("write", &self.path.join(LOCK)))
    }

    fn read_highest(&self) -> Result<Option<u64>, Cause> {
        let (Some(mut lock), mut bytes) = (self.lock.as_ref(), Vec::new()) else { return Ok(None) };
        lock.rewind().and_then(|()| lock.read_to_end(&mut bytes)).map_err(cannot("read", &self.path.join(LOCK)))?;
        Ok(str::from_utf8(&bytes).ok().and_then(|text| text.trim_end().parse().ok()))
    }

    pub fn next_number(&self, resumed: u64) -> Result<u64, Cause> {
        let highest = match self.read_highest()? {
            _ if resumed == 0 => return Ok(1),
            Some(highest) => highest.max(resumed),
            None if self.read_latest()?.is_some() => resumed,
            // Release 0.2 noted no number, and kept too few checkpoints for a user to go back further than this.
            None => resumed + KEPT as u64,
        };
        Ok(highest + 1)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<(), Cause> {
        fs::rename(from, to).and_then(|()| sync_folder(&self.path)).map_err(cannot("write", to))
    }

    pub fn prune(&self, kept: usize) -> Result<(), Cause> {
        for &number in self.published_numbers()?.iter().rev().skip(kept) {
            self.await_deletion()?;
            // Half of one must not look like a damaged whole.
            let (published, partial) = (self.published(number), self.partial(number));
            fs::rename(&published, &partial).map_err(cannot("remove", &published))?;
            let is_large = fs::metadata(state_file(&partial, 0)).is_ok_and(|state| state.len() >= SLOW_TO_DELETE);
            let delete = move || fs::remove_dir_all(&partial).map_err(cannot("remove", &published));
            match is_large.then(|| thread::Builder::new().name("dataflow-prune".into()).spawn(delete.clone())) {
                Some(Ok(thread)) => *lock(&self.deleting) = Some(thread),
                _ => delete()?,
            }
        }
        Ok(())
    }

    fn await_deletion(&self) -> Result<(), Cause> {
        lock(&self.deleting).take().and_then(|thread| thread.join().ok()).unwrap_or(Ok(()))
    }
}

/// Closing would not be enough while another thread starts a program, which has a copy of each open file until it runs.
impl Drop for LocalFolder {
    fn drop(&mut self) {
        // What cannot be deleted now is swept by the next run.
        self.await_deletion().ok();
        self.lock.iter().for_each(|lock| _ = lock.unlock());
    }
}

/// Refuses a path at which a job would start afresh, though its user most likely means to resume.
fn check_path(path: &Path) -> Result<(), Cause> {
    let shown = path.display().to_string();
    let begins_as_manifest = |text: String| text.starts_with(super::manifest::TITLE);
    if fs::read_to_string(path.join(MANIFEST)).is_ok_and(begins_as_manifest) {
        let remedy = "give `--checkpoint-dir` the folder that holds it, or start a new job from it with `--from`";
        return Err(format!("`{shown}` is a single checkpoint; {remedy}").into());
    }
    Ok(())
}

/// Reads the checkpoint in `folder`, wherever that lies. The error has the file at fault, and what is wrong with it.
pub(super) fn read_checkpoint(folder: &Path) -> Result<Manifest, (PathBuf, String)> {
    let path = folder.join(MANIFEST);
    let parsed = fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| Manifest::parse(&text));
    let (mut manifest, mut runs) = (parsed.map_err(|reason| (path, reason))?, HashMap::new());
    for SubtaskState { operator, parts, .. } in &mut manifest.states {
        let damaged =
            |(path, error): (PathBuf, io::Error)| (path, format!("the state of `{operator}` is damaged: {error}"));
        for part in parts {
            let path = state_file(folder, part.file);
            read_part(&path, part).map_err(|error| damaged((path, error)))?;
            part.tables.iter_mut().try_for_each(|table| table.open(folder, &mut runs)).map_err(damaged)?;
        }
    }
    Ok(manifest)
}

/// Makes a folder and any missing ones above it, so that they last through a power cut.
pub(super) fn create_durably(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists());
    let missing: Vec<&Path> = missing.collect();
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(|made| sync_folder(&made.join("..")))
}

fn state_file(checkpoint: &Path, process: usize) -> PathBuf {
    checkpoint.join(state_name(process))
}

pub(super) fn state_name(process: usize) -> String {
    format!("state-{process}")
}

/// Writes the file of one process, and notes in each part where it lies.
pub(super) fn write_parts(file: &mut impl Write, process: usize, states: &mut [SubtaskState]) -> io::Result<()> {
    let mut offset = 0;
    for part in states.iter_mut().flat_map(|state| &mut state.parts) {
        (part.file, part.offset, part.len) = (process, offset, part.bytes.len() as u64);
        part.crc32 = crc32(0, &part.bytes);
        file.write_all(&part.bytes)?;
        offset += part.len;
    }
    Ok(())
}

fn read_part(path: &Path, part: &mut StatePart) -> io::Result<()> {
    let mut file = File::open(path)?;
    if file.metadata()?.len() < part.offset.saturating_add(part.len) {
        return Err(io::Error::other("the file is too short"));
    }
    file.seek(SeekFrom::Start(part.offset))?;
    part.bytes.try_reserve_exact(part.len as usize)?;
    file.take(part.len).read_to_end(&mut part.bytes)?;
    if crc32(0, &part.bytes) == part.crc32 { Ok(()) } else { Err(io::Error::other("its checksum is wrong")) }
}

fn write_file(path: &Path, text: &str) -> Result<(), Cause> {
    let written =
        File::create(path).and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()));
    written.map_err(cannot("write", path))
}

/// Makes the names in a folder durable. Some systems have no way to.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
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

pub(super) fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Cause {
    move |error| describe(format_args!("cannot {verb} `{}` for the job's checkpoints", path.display()), error)
}
