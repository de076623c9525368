//! Copies single checkpoints out of a bucket and into one. They are read from a local copy, as any other checkpoint is.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Download, Location, ReadAhead, Upload};
use dataflow_core::error::describe;

use super::Manifest;
use super::bucket::BucketFolder;
use super::local::{MANIFEST, read_checkpoint, state_name};
use crate::disk::{Run, WorkingFolder};

/// The folder, beside a job's checkpoints, of the runs that they share.
pub(super) const RUNS: &str = "runs";

/// Reads and verifies a savepoint or a single checkpoint.
pub(super) fn read_remote(checkpoint: &Location) -> Result<Manifest, Cause> {
    // The runs are held open, so they outlast their names.
    with_local_copy(checkpoint, |copy| {
        read_checkpoint(copy).map_err(|(file, reason)| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            format!("cannot read `{name}` of `{checkpoint}`: {reason}").into()
        })
    })
}

/// The text of a checkpoint's manifest, and what it says.
pub(super) fn read_manifest(checkpoint: &Location) -> Result<(String, Manifest), Cause> {
    let object = checkpoint.join(MANIFEST);
    let Some((bytes, _)) = object.get().map_err(|error| unreadable(&object, error))? else {
        let reason = match BucketFolder::shared(checkpoint.clone(), String::new()).newest_path() {
            Ok(Some(newest)) => format!("it is a folder of checkpoints; name one, such as `{}`", newest.display()),
            _ => format!("it has no `{MANIFEST}`"),
        };
        return Err(format!("`{checkpoint}` is not a savepoint or a checkpoint: {reason}").into());
    };
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let manifest = Manifest::parse(&text).map_err(|reason| format!("cannot read `{object}`: {reason}"))?;
    Ok((text, manifest))
}

/// Gives `take` a temporary folder that has the whole checkpoint.
pub(super) fn with_local_copy<T>(
    checkpoint: &Location,
    take: impl FnOnce(&Path) -> Result<T, Cause>,
) -> Result<T, Cause> {
    let (text, manifest) = read_manifest(checkpoint)?;
    let working = WorkingFolder::new(std::env::temp_dir());
    let copy = working.create_folder()?;
    fs::write(copy.join(MANIFEST), text).map_err(|error| unreadable(checkpoint, error))?;

    let parts = manifest.states.iter().flat_map(|state| &state.parts);
    let states: BTreeSet<String> = parts.map(|part| state_name(part.file)).collect();
    let shared_runs = checkpoint.split().map(|(folder, _)| folder.join(RUNS));
    for name in states.into_iter().chain(manifest.run_names()) {
        let download = || {
            // A savepoint has its runs itself.
            let found = match (checkpoint.join(&name).head()?, &shared_runs) {
                (None, Some(runs)) => runs.join(&name).head()?,
                (found, _) => found,
            };
            let Some(object) = found else { return Ok(None) };
            io::copy(&mut Download::new(object, 0, ReadAhead::FAR), &mut File::create(copy.join(&name))?).map(Some)
        };
        let copied = download().map_err(|error| unreadable(&checkpoint.join(&name), error))?;
        copied.ok_or_else(|| format!("cannot read `{checkpoint}`: its `{name}` is gone"))?;
    }
    take(&copy)
}

/// Copies a local checkpoint to a new folder. The manifest goes last, so a part of it is never taken for the whole.
pub(super) fn upload(checkpoint: &Path, destination: &Location) -> io::Result<()> {
    let mut names = fs::read_dir(checkpoint)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name != MANIFEST);
    names.into_iter().chain([MANIFEST.into()]).try_for_each(|name| {
        let mut upload = Upload::new(destination.join(&name.to_string_lossy()));
        copy_file(&checkpoint.join(name), &mut upload)?;
        upload.finish(&Condition::Absent)
    })
}

/// Copies one file of a checkpoint. A run may have lain unread for months and the copy may soon be the only one, so its
/// blocks are checked on the way.
pub(super) fn copy_file(path: &Path, copy: &mut impl Write) -> io::Result<()> {
    if path.extension().is_some_and(|extension| extension == Run::EXTENSION) {
        Run::open(path)?.copy_to(copy)
    } else {
        io::copy(&mut File::open(path)?, copy).map(drop)
    }
}

fn unreadable(object: &Location, error: io::Error) -> Cause {
    describe(format_args!("cannot read `{object}`"), error)
}
