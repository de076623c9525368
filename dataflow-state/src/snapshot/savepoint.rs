//! Single checkpoints outside the job's own folder: copying one out, and reading one to start a new job from.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::bucket::{Location, is_url};
use dataflow_core::error::describe;

use super::local::{LocalFolder, MANIFEST, PARTIAL, PREFIX, create_durably, read_checkpoint, sync_folder};
use super::transfer::{RUNS, copy_file, read_manifest, read_remote, upload, with_local_copy};
use super::{Manifest, Origin};

/// Reads and verifies the savepoint or the single checkpoint at `path`.
pub fn read_savepoint(path: &Path) -> Result<Manifest, Cause> {
    if let Some(url) = Location::parse(path)? {
        return read_remote(&url);
    }
    if !path.join(MANIFEST).exists() {
        let reason = match LocalFolder::unlocked(path).newest_path() {
            Ok(Some(newest)) => format!("it is a folder of checkpoints; name one, such as `{}`", newest.display()),
            _ if path.exists() => format!("it has no `{MANIFEST}`"),
            _ => "it does not exist".to_owned(),
        };
        return Err(format!("`{}` is not a savepoint or a checkpoint: {reason}", path.display()).into());
    }
    read_checkpoint(path).map_err(|(file, reason)| format!("cannot read `{}`: {reason}", file.display()).into())
}

/// Which checkpoint is at `path`, if its manifest can be read. None of its state is.
pub fn read_origin(path: &Path) -> Option<Origin> {
    let manifest = match Location::parse(path).ok()? {
        Some(url) => read_manifest(&url).ok()?.1,
        None => Manifest::parse(&fs::read_to_string(path.join(MANIFEST)).ok()?).ok()?,
    };
    Some(Origin::of(&manifest, path))
}

/// Copies the published `checkpoint` to `destination`, which appears whole and durable or not at all. `unique` tells the
/// unfinished copy from any other.
pub fn write_savepoint(checkpoint: &Path, destination: &Path, unique: &str) -> Result<(), Cause> {
    let url = Location::parse(destination)?;
    let copy = |local: &Path| {
        // This checks all but the blocks of the runs, which are checked as they are copied.
        let copied = read_savepoint(local).map_err(io::Error::other).and_then(|_| match &url {
            Some(url) => copy_to_bucket(local, url, checkpoint),
            None => copy_to_folder(local, destination, unique),
        });
        copied.map_err(|error| describe(format_args!("cannot write the savepoint `{}`", destination.display()), error))
    };
    match Location::parse(checkpoint)? {
        Some(checkpoint) => with_local_copy(&checkpoint, copy),
        None => copy(checkpoint),
    }
}

fn copy_to_bucket(local: &Path, destination: &Location, original: &Path) -> io::Result<()> {
    check_destination(destination.list()?.is_empty(), original.parent().unwrap_or(original), &destination.path())?;
    upload(local, destination)
}

fn check_destination(is_free: bool, checkpoints: &Path, destination: &Path) -> io::Result<()> {
    if !is_free {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists, and a savepoint replaces nothing"));
    }
    if LocalFolder::unlocked(checkpoints).would_delete(destination)
        || (is_url(destination) && destination.starts_with(checkpoints.join(RUNS)))
    {
        return Err(io::Error::other("the job would take it for one of its own checkpoints, and delete it"));
    }
    Ok(())
}

fn copy_to_folder(checkpoint: &Path, destination: &Path, unique: &str) -> io::Result<()> {
    let destination = std::path::absolute(destination)?;
    let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
        return Err(io::Error::other("the path must end in the name of a new folder"));
    };
    let is_free = match fs::read_dir(&destination) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => !destination.try_exists()?,
    };
    create_durably(parent)?;
    let destination = parent.canonicalize()?.join(name);
    check_destination(is_free, &checkpoint.join("..").canonicalize()?, &destination)?;
    // If a kill leaves this in the job's own folder, the next run takes it for an unfinished checkpoint and deletes it.
    let partial = parent.join(format!("{PREFIX}copy.{unique}{PARTIAL}"));
    fs::create_dir(&partial)?;
    let copied = copy_files(checkpoint, &partial).and_then(|()| fs::rename(&partial, &destination));
    copied.inspect_err(|_| _ = fs::remove_dir_all(&partial))?;
    sync_folder(parent)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let mut copy = File::create_new(to.join(entry.file_name()))?;
        copy.set_permissions(fs::metadata(entry.path())?.permissions())?;
        copy_file(&entry.path(), &mut copy)?;
        copy.sync_all()?;
    }
    // A checkpoint is renamed before it is deleted, so one that is still there has lost no file during the listing.
    fs::metadata(from.join(MANIFEST))?;
    sync_folder(to)
}
