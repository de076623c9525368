//! Which files a path names.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use dataflow_core::Cause;
use glob::MatchOptions;

use crate::text::unreadable;
use crate::write::PARTIAL;

/// A file, a pipe, a folder or a glob.
pub(super) struct Pattern {
    path: PathBuf,
    /// Whether it has wildcards, and nothing has it as its very name.
    is_glob: bool,
    /// The part of the path that all its files share.
    base: PathBuf,
}

#[derive(Clone)]
pub(super) struct Listed {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Listed {
    pub fn check_replayable(&self) -> Result<(), Cause> {
        if self.metadata.is_file() {
            return Ok(());
        }
        let told = "it is a pipe or a device, which cannot be read again after a crash, and the job takes checkpoints; \
                    save it to a file first, or run with `--no-checkpoints`";
        Err(unreadable(self.path.display(), told))
    }
}

impl Pattern {
    pub fn new(path: &Path) -> Result<Self, Cause> {
        let is_glob = has_wildcards(path) && !path.exists();
        if is_glob {
            glob::Pattern::new(&path.to_string_lossy())
                .map_err(|error| format!("{} is neither a file nor a glob: {}", path.display(), error.msg))?;
        }
        let is_fixed = |part: &&Path| !is_glob || !has_wildcards(part) || part.is_dir();
        let base = path.ancestors().find(is_fixed).unwrap_or(path).to_owned();
        Ok(Self { path: path.to_owned(), is_glob, base })
    }

    /// What a checkpoint calls one of its files: the same on every system, and wherever the folder is.
    pub fn name_of(&self, path: &Path) -> String {
        let is_step = |part: &Component<'_>| *part != Component::CurDir;
        let below = path.components().filter(is_step).skip(self.base.components().filter(is_step).count());
        below.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    /// The reverse of `name_of`.
    pub fn path_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.base.clone() } else { self.base.join(name) }
    }

    /// The files in the order of their names. Only a folder may have none.
    pub fn files(&self) -> Result<Vec<Listed>, Cause> {
        if !self.is_glob {
            fs::metadata(&self.path).map_err(|error| unreadable(self.path.display(), error))?;
        }
        let files = self.list()?;
        if self.is_glob && files.is_empty() {
            return Err(format!("no file matches {}", self.path.display()).into());
        }
        for Listed { path, .. } in files.iter().filter(|file| file.metadata.is_file()) {
            File::open(path).map_err(|error| unreadable(path.display(), error))?;
        }
        Ok(files)
    }

    /// For a source that waits for files. Their folder must exist, since a typing mistake would wait for ever.
    pub fn files_so_far(&self) -> Result<Vec<Listed>, Cause> {
        let folder = self.path.ancestors().skip(1).find(|folder| !(self.is_glob && has_wildcards(folder)));
        if let Some(folder) = folder.filter(|folder| !folder.as_os_str().is_empty()) {
            fs::metadata(folder).map_err(|error| unreadable(folder.display(), error))?;
        }
        self.list()
    }

    /// The files that there are now, in the order of their names.
    pub fn list(&self) -> Result<Vec<Listed>, Cause> {
        let mut walk = Walk::default();
        if self.is_glob {
            let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
            let wants_partial = is_partial(&self.path);
            for matched in glob::glob_with(&self.glob(), options)? {
                let path = matched?;
                if wants_partial || !is_partial(&path) {
                    walk.add(path)?;
                }
            }
        } else {
            walk.add(self.path.clone())?;
        }
        walk.files.sort_by(|a, b| a.path.cmp(&b.path));
        // `**` matches both a folder and the files in it.
        walk.files.dedup_by(|a, b| a.path == b.path);
        Ok(walk.files)
    }

    /// The glob, in which a folder that exists stands for itself, even with brackets in its name.
    fn glob(&self) -> String {
        let folder = self.path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
        let rest = self.path.strip_prefix(folder).unwrap_or(&self.path);
        Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(rest).to_string_lossy().into_owned()
    }
}

#[derive(Default)]
struct Walk {
    files: Vec<Listed>,
    /// Links can lead in a circle.
    folders_seen: HashSet<PathBuf>,
}

impl Walk {
    fn add(&mut self, path: PathBuf) -> Result<(), Cause> {
        match self.visit(&path) {
            Ok(children) => children.into_iter().try_for_each(|child| self.add(child)),
            // It was deleted or renamed a moment ago.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(unreadable(path.display(), error)),
        }
    }

    /// Lists a file, or returns what a folder holds.
    fn visit(&mut self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let metadata = fs::metadata(path)?;
        let mut children = Vec::new();
        if !metadata.is_dir() {
            self.files.push(Listed { path: path.to_owned(), metadata });
        } else if self.folders_seen.insert(path.canonicalize()?) {
            for entry in fs::read_dir(path)? {
                let child = entry?.path();
                if !child.file_name().is_some_and(is_hidden) && !is_partial(&child) {
                    children.push(child);
                }
            }
        }
        Ok(children)
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn has_wildcards(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// As in Flink, which also leaves out markers such as `_SUCCESS`.
fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == PARTIAL)
}
