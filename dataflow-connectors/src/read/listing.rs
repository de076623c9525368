//! Which files a path names.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use dataflow_core::Cause;
use dataflow_core::bucket::Location;
use glob::MatchOptions;

use super::metadata::Metadata;
use super::objects::Objects;
use crate::failure::unreadable;
use crate::identity::{Birth, Identity, Stamp};
use crate::paths::{PARTIAL, folder_of};

/// A file, a pipe, a folder or a glob.
#[derive(Clone)]
pub(super) struct PathPattern {
    path: PathBuf,
    /// Whether the path has wildcards, and no file or folder has exactly that name.
    is_glob: bool,
    /// The part of the path that all its files share.
    base: PathBuf,
    /// `Some` if the path is a URL.
    objects: Option<Objects>,
}

#[derive(Clone)]
pub(super) struct Listed {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Listed {
    /// None unless there is a regular file at `path`.
    pub fn regular(path: PathBuf) -> Option<Self> {
        Some(Self { metadata: Metadata::File(fs::metadata(&path).ok().filter(fs::Metadata::is_file)?), path })
    }

    pub fn identity(&self) -> Identity {
        match &self.metadata {
            Metadata::File(metadata) => Identity::of(&self.path, metadata),
            Metadata::Object(object) => Identity::of_object(object),
        }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { len: self.metadata.len(), modified: self.metadata.modified().ok() }
    }

    pub fn check_replayable(&self) -> Result<(), Cause> {
        if self.metadata.is_file() {
            return Ok(());
        }
        let told = "it is a pipe or a device, which cannot be read again after a crash, and the job takes checkpoints; \
                    save it to a file first, or run with `--no-checkpoints`";
        Err(unreadable(self.path.display(), told))
    }
}

impl PathPattern {
    pub fn new(path: &Path) -> Result<Self, Cause> {
        if let Some(url) = Location::parse(path)? {
            let (path, objects) = (url.path(), Objects::new(url)?);
            let (is_glob, base) = (has_wildcards(&path), objects.base().path());
            return Ok(Self { path, is_glob, base, objects: Some(objects) });
        }
        let is_glob = has_wildcards(path) && !path.exists();
        if is_glob {
            glob::Pattern::new(&path.to_string_lossy())
                .map_err(|error| format!("{} is neither a file nor a glob: {}", path.display(), error.msg))?;
        }
        let is_fixed = |part: &&Path| !is_glob || !has_wildcards(part) || part.is_dir();
        let base = path.ancestors().find(is_fixed).unwrap_or(path).to_owned();
        Ok(Self { path: path.to_owned(), is_glob, base, objects: None })
    }

    pub fn is_in_bucket(&self) -> bool {
        self.objects.is_some()
    }

    /// Whether the path names one file or pipe, and is not a folder or a glob.
    pub fn is_one_file(&self) -> bool {
        self.objects.as_ref().map_or_else(|| !self.is_glob && !self.path.is_dir(), |objects| objects.is_one_object)
    }

    /// The folder that has all its files.
    pub fn folder(&self) -> &Path {
        if self.objects.as_ref().map_or_else(|| self.base.is_dir(), |objects| !objects.is_one_object) {
            &self.base
        } else if self.base.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder_of(&self.base)
        }
    }

    /// Tells a later run whether the input has been moved.
    pub fn folder_birth(&self) -> Option<Birth> {
        Identity::of(self.folder(), &fs::metadata(self.folder()).ok()?).birth()
    }

    /// What a checkpoint calls one of its files: the same on every system, and wherever the folder is.
    pub fn name_of(&self, path: &Path) -> String {
        self.below_base(path).map(OsStr::to_string_lossy).collect::<Vec<_>>().join("/")
    }

    /// The reverse of `name_of`.
    pub fn path_of(&self, name: &str) -> PathBuf {
        path_below(&self.base, name)
    }

    /// What the names of its files are relative to.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The files in the order of their names. Only a folder may have none.
    pub fn files(&self, numeric_order: bool) -> Result<Vec<Listed>, Cause> {
        if !self.is_glob && !self.is_in_bucket() {
            fs::metadata(&self.path).map_err(|error| unreadable(self.path.display(), error))?;
        }
        let files = self.list(numeric_order)?;
        if self.is_glob && files.is_empty() {
            return Err(format!("no file matches {}", self.path.display()).into());
        }
        if let Some(objects) = &self.objects {
            return if files.is_empty() { objects.check_exists().map(|()| files) } else { Ok(files) };
        }
        for Listed { path, .. } in files.iter().filter(|file| file.metadata.is_file()) {
            File::open(path).map_err(|error| unreadable(path.display(), error))?;
        }
        Ok(files)
    }

    /// For a source that waits for files. Their folder must exist, since a typing mistake would wait for ever.
    pub fn files_so_far(&self, numeric_order: bool) -> Result<Vec<Listed>, Cause> {
        let folder = self.path.ancestors().skip(1).find(|folder| !(self.is_glob && has_wildcards(folder)));
        if let Some(folder) = folder.filter(|folder| !folder.as_os_str().is_empty() && !self.is_in_bucket()) {
            fs::metadata(folder).map_err(|error| unreadable(folder.display(), error))?;
        }
        self.list(numeric_order)
    }

    /// The files that there are now, in the order of their names.
    pub fn list(&self, numeric_order: bool) -> Result<Vec<Listed>, Cause> {
        let mut walk = Walk::default();
        if let Some(objects) = &self.objects {
            walk.files = objects.list()?;
            walk.files.retain(|file| !self.skips(&file.path));
        } else if self.is_glob {
            let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
            for matched in glob::glob_with(&self.glob(), options)? {
                match matched {
                    Ok(path) if self.skips(&path) => {}
                    Ok(path) => walk.add(path)?,
                    Err(error) if self.skips(error.path()) || error.error().kind() == ErrorKind::NotFound => {}
                    Err(error) => return Err(unreadable(error.path().to_owned().display(), io::Error::from(error))),
                }
            }
        } else {
            walk.add(self.path.clone())?;
        }
        if numeric_order {
            walk.files.sort_by_cached_key(|file| numeric_key(&file.path));
        } else {
            walk.files.sort_by(|a, b| a.path.cmp(&b.path));
        }
        // `**` matches both a folder and the files in it.
        walk.files.dedup_by(|a, b| a.path == b.path);
        Ok(walk.files)
    }

    /// Whether a match of the glob is, or lies below, a name that a folder would leave out. The glob can ask for such a
    /// name by spelling out what marks it, as `_*` and `*.partial` do.
    fn skips(&self, matched: &Path) -> bool {
        let is_asked_for = |name: &OsStr| {
            self.below_base(&self.path).any(|part| {
                let is_spelled_out = (is_hidden(part) || !is_hidden(name)) && (is_partial(part) || !is_partial(name));
                is_spelled_out
                    && glob::Pattern::new(&part.to_string_lossy()).is_ok_and(|it| it.matches(&name.to_string_lossy()))
            })
        };
        self.below_base(matched).any(|name| (is_hidden(name) || is_partial(name)) && !is_asked_for(name))
    }

    /// The names in `path` that follow the base.
    fn below_base<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a OsStr> + use<'a> {
        let is_step = |part: &Component<'_>| *part != Component::CurDir;
        path.components().filter(is_step).skip(self.base.components().filter(is_step).count()).map(Component::as_os_str)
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
            self.files.push(Listed { path: path.to_owned(), metadata: Metadata::File(metadata) });
        } else if self.folders_seen.insert(path.canonicalize()?) {
            for entry in fs::read_dir(path)? {
                let child = entry?.path();
                if !child.file_name().is_some_and(|name| is_hidden(name) || is_partial(name)) {
                    children.push(child);
                }
            }
        }
        Ok(children)
    }
}

/// The file that a checkpoint calls `name`.
pub(super) fn path_below(base: &Path, name: &str) -> PathBuf {
    if name.is_empty() { base.to_owned() } else { base.join(name) }
}

/// The regular files in a folder, hidden ones too. A folder that cannot be listed has none.
pub(super) fn files_in(folder: &Path) -> impl Iterator<Item = Listed> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| Listed::regular(entry.path()))
}

/// Bytes that sort as the path should: folder by folder, and with each run of digits as a number.
fn numeric_key(path: &Path) -> Vec<u8> {
    let mut key = Vec::new();
    for name in path.iter().map(OsStr::as_encoded_bytes) {
        for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            if run[0].is_ascii_digit() {
                // The `0` keeps numbers where digits are among other characters. Of two numbers, the longer is larger.
                let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
                key.extend([b'0', u8::try_from(digits.len()).unwrap_or(u8::MAX)]);
                key.extend(digits);
            } else {
                key.extend(run);
            }
        }
        // The name itself decides between `01` and `1`.
        key.push(0);
        key.extend(name);
        key.push(0);
    }
    key
}

pub(super) fn has_wildcards(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// As in Flink, which also leaves out markers such as `_SUCCESS`.
fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

fn is_partial(name: &OsStr) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == PARTIAL)
}
