//! Single checkpoints outside the job's own folder: copying one out, and reading one to start a new job from.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::error::describe;

use super::folder::{Folder, MANIFEST, PARTIAL, create_durably, read_checkpoint, sync_folder};
use super::{Manifest, Origin};

/// Reads and verifies the savepoint or the single checkpoint at `path`.
pub fn read_savepoint(path: &Path) -> Result<Manifest, Cause> {
    if !path.join(MANIFEST).exists() {
        let reason = match Folder::unlocked(path).newest_path() {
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
    let manifest = Manifest::parse(&fs::read_to_string(path.join(MANIFEST)).ok()?).ok()?;
    Some(Origin::of(&manifest, path))
}

/// Copies the published `checkpoint` to `destination`, which appears whole and durable or not at all. `unique` tells the
/// unfinished copy from any other.
pub fn write_savepoint(checkpoint: &Path, destination: &Path, unique: &str) -> Result<(), Cause> {
    let write = || {
        let destination = std::path::absolute(destination)?;
        let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
            return Err(io::Error::other("the path must end in the name of a new folder"));
        };
        let is_free = match fs::read_dir(&destination) {
            Ok(mut entries) => entries.next().is_none(),
            Err(_) => !destination.try_exists()?,
        };
        if !is_free {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists, and a savepoint replaces nothing"));
        }
        create_durably(parent)?;
        let destination = parent.canonicalize()?.join(name);
        if Folder::unlocked(&checkpoint.join("..").canonicalize()?).would_delete(&destination) {
            return Err(io::Error::other("the job would take it for one of its own checkpoints, and delete it"));
        }
        let mut partial = destination.clone().into_os_string();
        partial.push(format!(".{unique}{PARTIAL}"));
        fs::create_dir(&partial)?;
        let copied = copy_files(checkpoint, partial.as_ref()).and_then(|()| fs::rename(&partial, &destination));
        copied.inspect_err(|_| _ = fs::remove_dir_all(&partial))?;
        sync_folder(parent)
    };
    write().map_err(|error| describe(format_args!("cannot write the savepoint `{}`", destination.display()), error))
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let mut original = File::open(entry.path())?;
        let mut copy = File::create_new(to.join(entry.file_name()))?;
        copy.set_permissions(original.metadata()?.permissions())?;
        io::copy(&mut original, &mut copy)?;
        copy.sync_all()?;
    }
    // A checkpoint is renamed before it is deleted, so one that is still there has lost no file during the listing.
    fs::metadata(from.join(MANIFEST))?;
    sync_folder(to)
}
