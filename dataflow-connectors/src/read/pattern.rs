//! All the paths of one source.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use dataflow_core::Cause;
use dataflow_core::bucket::is_url;
use dataflow_core::error::permanent;

use super::listing::{Listed, PathPattern};
use crate::identity::Birth;

/// One path or several, which are either all local or all in buckets.
#[derive(Clone)]
pub(super) struct Pattern {
    /// There is at least one.
    paths: Vec<PathPattern>,
    /// Whether `2.csv` comes before `10.csv`. It does, except in a job that was begun when it did not.
    pub numeric_order: bool,
}

impl Pattern {
    pub fn new(paths: &[PathBuf]) -> Result<Self, Cause> {
        let Some(first) = paths.first() else {
            return Err(permanent("its list of paths is empty; give it at least one file, folder or glob"));
        };
        if let Some(other) = paths.iter().find(|other| is_url(other) != is_url(first)) {
            return Err(permanent(format!(
                "only one of {} and {} is in a bucket; give each a source of its own, and read a `Vec` of those",
                first.display(),
                other.display()
            )));
        }
        let paths = paths.iter().map(|path| PathPattern::new(path)).collect::<Result<_, _>>()?;
        Ok(Self { paths, numeric_order: true })
    }

    pub fn is_in_bucket(&self) -> bool {
        self.paths[0].is_in_bucket()
    }

    pub fn paths(&self) -> &[PathPattern] {
        &self.paths
    }

    /// The path, if there is only one.
    pub fn only(&self) -> Option<&PathPattern> {
        self.paths.first().filter(|_| self.paths.len() == 1)
    }

    /// Tells a later run whether any of the input has been moved.
    pub fn folder_births(&self) -> Vec<Birth> {
        let mut seen = HashSet::new();
        self.paths.iter().filter_map(PathPattern::folder_birth).filter(|&birth| seen.insert(birth)).collect()
    }

    /// What a checkpoint calls one of its files. Among several paths that is the file's whole path, which stays the same
    /// when the list changes.
    pub fn name_of(&self, path: &Path) -> String {
        self.only().map_or_else(|| path.to_string_lossy().into_owned(), |only| only.name_of(path))
    }

    /// The reverse of `name_of`.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.only().map_or_else(|| name.into(), |only| only.path_of(name))
    }

    /// See [`PathPattern::files`].
    pub fn files(&self) -> Result<Vec<Listed>, Cause> {
        self.gather(PathPattern::files)
    }

    /// See [`PathPattern::files_so_far`].
    pub fn files_so_far(&self) -> Result<Vec<Listed>, Cause> {
        self.gather(PathPattern::files_so_far)
    }

    /// The files that there are now.
    pub fn list(&self) -> Result<Vec<Listed>, Cause> {
        self.gather(PathPattern::list)
    }

    /// The files of one path after another. A file that several paths lead to belongs to the first of them.
    fn gather(&self, list: fn(&PathPattern, bool) -> Result<Vec<Listed>, Cause>) -> Result<Vec<Listed>, Cause> {
        if let Some(only) = self.only() {
            return list(only, self.numeric_order);
        }
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for path in &self.paths {
            let mut files = list(path, self.numeric_order)?;
            files.retain(|file| !seen.contains(&file.identity()));
            seen.extend(files.iter().map(Listed::identity));
            all.extend(files);
        }
        Ok(all)
    }
}
