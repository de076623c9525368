//! Files that the processes of a cluster divide. All must see the same ones, and cut them at the same places.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use dataflow_core::{Cause, Opening};

use super::listing::Listed;
use super::pattern::Pattern;
use crate::failure::unreadable;
use crate::fingerprint::Fingerprint;

/// How much of each file is read: what it held when process 0 listed it, however it grows.
pub(super) type Lengths = HashMap<PathBuf, u64>;

/// Which blocks of one file this process reads, for a format that must know before it cuts them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub(crate) struct Turns {
    /// The number of the file's first block, among all the source's.
    pub first_block: u64,
    /// The size that blocks are asked for in, once they have grown.
    pub size: usize,
    pub parallelism: usize,
    pub processes: usize,
    pub process: usize,
}

#[cfg(feature = "parquet")]
impl Turns {
    /// Whether this process reads a block, counted from the file's first. Blocks are dealt to the subtasks in turn.
    pub fn owns(self, block: u64) -> bool {
        ((self.first_block + block) % self.parallelism as u64) as usize % self.processes == self.process
    }
}

/// The files that process 0 sees, once this process has found the same bytes in each.
pub(super) fn agree(pattern: &Pattern, opening: &Opening) -> Result<(Vec<Listed>, Lengths), Cause> {
    if pattern.is_in_bucket() {
        return agree_on_objects(pattern, opening);
    }
    let describe = |Listed { path, metadata }: Listed| {
        if !metadata.is_file() {
            let told = "it is a pipe or a device, which several processes cannot divide; give the source \
                        `#[parallelism(1)]` to read it in process 0";
            return Err(unreadable(path.display(), told));
        }
        let taken = File::open(&path).and_then(|file| Fingerprint::of(&file, metadata.len()));
        let taken = taken.and_then(|taken| taken.ok_or_else(crate::text::shrank));
        Ok((pattern.name_of(&path), taken.map_err(|error| unreadable(path.display(), error))?))
    };
    let agreed: Vec<(String, Fingerprint)> = opening.agree(|| pattern.files()?.into_iter().map(describe).collect())?;

    let mut own: HashMap<String, Listed> =
        pattern.files()?.into_iter().map(|file| (pattern.name_of(&file.path), file)).collect();
    let (mut files, mut lengths) = (Vec::new(), Lengths::new());
    for (name, fingerprint) in agreed {
        let is_same = |file: &Listed| {
            file.metadata.is_file() && File::open(&file.path).and_then(|file| fingerprint.fits(&file)).unwrap_or(false)
        };
        let file = own.remove(&name).filter(is_same).ok_or_else(|| {
            let told = "it is missing here, or differs from the file that process 0 has; keep the input on a shared \
                        file system, or give the source `#[parallelism(1)]` to read it in process 0";
            unreadable(pattern.path_of(&name).display(), told)
        })?;
        lengths.insert(file.path.clone(), fingerprint.len);
        files.push(file);
    }
    Ok((files, lengths))
}

/// The objects that process 0 sees, once this process has found the same version of each.
fn agree_on_objects(pattern: &Pattern, opening: &Opening) -> Result<(Vec<Listed>, Lengths), Cause> {
    let describe = |file: &Listed| (pattern.name_of(&file.path), file.metadata.version());
    let agreed: Vec<_> = opening.agree(|| Ok(pattern.files()?.iter().map(describe).collect()))?;
    let mut own: HashMap<_, Listed> = pattern.files()?.into_iter().map(|file| (describe(&file), file)).collect();
    let find = |described: &(String, Option<String>)| {
        let told = "it is missing here, or differs from the object that process 0 has listed";
        own.remove(described).ok_or_else(|| unreadable(pattern.path_of(&described.0).display(), told))
    };
    let files: Vec<Listed> = agreed.iter().map(find).collect::<Result<_, _>>()?;
    let lengths = files.iter().map(|file| (file.path.clone(), file.metadata.len())).collect();
    Ok((files, lengths))
}

/// Fills every buffer, so that where blocks end does not depend on how a file system hands out bytes.
pub(super) struct ReadFull<R>(pub R);

impl<R: Read> Read for ReadFull<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}
