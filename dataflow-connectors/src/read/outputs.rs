//! Keeps a job from reading its own output.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use dataflow_core::bucket::is_url;
use dataflow_core::{Cause, Subtask};

use super::listing::Listed;
use super::pattern::Pattern;
use crate::failure::unreadable;
use crate::identity::Identity;
use crate::paths::{folder_of, is_descriptor};

/// Where the sinks of a source's job write.
#[derive(Default)]
pub(super) struct OwnOutputs {
    /// Single files, as their sinks name them.
    files: Vec<PathBuf>,
    /// Those of the single files that were empty at the start, as the standard output is after `> out.txt`.
    empty: Vec<Identity>,
    /// Folders by their canonical paths, each with the names that a sink gives to its files there.
    folders: Vec<(PathBuf, glob::Pattern)>,
    /// The canonical paths of the folders that the source searches.
    bases: Vec<PathBuf>,
    /// The files that the source names one by one, which it reads even among a sink's parts.
    named: HashSet<PathBuf>,
}

impl OwnOutputs {
    pub fn new(subtask: &Subtask, source: &Pattern) -> Self {
        let mut outputs = Self::default();
        for path in source.paths() {
            if path.is_one_file() {
                outputs.named.insert(path.base().to_owned());
            } else {
                outputs.bases.push(canonical(path.folder()).unwrap_or_default());
            }
        }
        let searches = !outputs.bases.is_empty();
        // `print` is not asked for its path, and the job's own functions may print too.
        for path in subtask.output_paths().into_iter().chain(["/dev/stdout".into()]) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.contains('*') {
                // A job may replace a file that it reads by name, as the sink renames its output only at the end.
                if is_descriptor(&path) || searches {
                    let empty = Listed::regular(path.clone()).filter(|file| file.metadata.len() == 0);
                    outputs.empty.extend(empty.map(|file| file.identity()));
                    outputs.files.push(path);
                }
            } else if let (Ok(folder), Ok(names)) = (canonical(folder_of(&path)), glob::Pattern::new(&name)) {
                // If the input lies in a folder that is claimed whole, nothing would be left to read.
                let hides_all = name == "*" && outputs.bases.iter().any(|base| base.starts_with(&folder));
                if searches && !hides_all {
                    outputs.folders.push((folder, names));
                }
            }
        }
        outputs
    }

    /// Leaves out the parts of rolling sinks, and refuses the file of a single sink. That file may be an earlier run's
    /// output, which must not be read, or an input, whose records would be lost if it were left out and then replaced.
    pub fn remove_from(&self, files: &mut Vec<Listed>) -> Result<(), Cause> {
        files.retain(|file| !self.empty.contains(&file.identity()));
        for output in &self.files {
            let identity = Listed::regular(output.clone()).map(|output| output.identity());
            let is_output = |file: &&Listed| match &identity {
                Some(identity) => file.identity() == *identity,
                None => file.metadata.object().is_some() && file.path == *output,
            };
            if let Some(file) = files.iter().find(is_output) {
                let told = "it is also this job's output, and a job does not read its own output; delete it if it is \
                            from an earlier run, or write to a path that the source does not name";
                return Err(unreadable(file.path.display(), told));
            }
        }
        if !self.folders.is_empty() {
            // Files of one folder come together, so each folder is resolved about once.
            let (mut folder, mut resolved) = (PathBuf::new(), PathBuf::new());
            files.retain(|file| {
                if folder_of(&file.path) != folder {
                    folder = folder_of(&file.path).to_owned();
                    resolved = canonical(&folder).unwrap_or_default();
                }
                self.named.contains(&file.path)
                    || !self.is_in_folder_of_parts(&resolved.join(file.path.file_name().unwrap_or_default()))
            });
        }
        Ok(())
    }

    fn is_in_folder_of_parts(&self, canonical: &Path) -> bool {
        self.folders.iter().any(|(folder, names)| {
            let name = canonical.strip_prefix(folder).ok().and_then(|below| below.iter().next());
            name.is_some_and(|name| names.matches(&name.to_string_lossy()))
        })
    }

    /// Whether a rolling sink writes into a folder that the source reads.
    pub fn shares_folder(&self) -> bool {
        self.folders.iter().any(|(folder, _)| self.bases.contains(folder))
    }
}

/// A bucket has no links, so a URL stands for itself.
fn canonical(folder: &Path) -> io::Result<PathBuf> {
    if is_url(folder) { Ok(folder.to_owned()) } else { folder.canonicalize() }
}
