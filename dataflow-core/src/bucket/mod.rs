//! Objects in S3, Google Cloud Storage and Azure Blob Storage, behind calls that block.
//!
//! The file connectors and the checkpoint folder use only what is here. Without the feature `object-store` there is no
//! `client`, so every URL is refused and no [`Location`] can be made.

#[cfg(feature = "object-store")]
mod client;
#[cfg(feature = "object-store")]
mod completion;
mod download;
mod upload;

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "object-store")]
use self::client::connect;
pub use self::download::{Download, ReadAhead};
pub use self::upload::{Progress, Upload};
use crate::error::{Cause, permanent};

const SCHEMES: [&str; 3] = ["s3", "gs", "az"];

/// A request that is under way. Calling it waits for the answer.
pub type Pending<T> = Box<dyn FnOnce() -> io::Result<T> + Send>;

/// One bucket. An unmet [`Condition`] is an error of the kind `AlreadyExists`.
trait Store: Send + Sync {
    fn head(&self, key: &str) -> io::Result<Entry>;
    fn list(&self, prefix: &str) -> io::Result<Vec<Entry>>;
    fn get(&self, key: &str) -> io::Result<(Vec<u8>, Version)>;
    fn fetch(&self, key: &str, range: Range<u64>, version: &Version) -> Pending<Vec<u8>>;
    fn put(&self, key: &str, bytes: Arc<Vec<u8>>, condition: &Condition) -> Pending<Version>;
    fn delete(&self, keys: Vec<String>) -> io::Result<()>;

    /// Begins an object that is sent in parts, and that nobody sees before it is completed. Gives the upload's id.
    fn begin_upload(&self, key: &str) -> io::Result<String>;
    /// Replaces any part with the same `index`, and gives the new part's tag.
    fn put_part(&self, key: &str, id: &str, index: usize, bytes: Vec<u8>) -> Pending<String>;
    /// Fails unless the first parts have these `tags`. Only S3 heeds the condition.
    fn complete_upload(&self, key: &str, id: &str, tags: Vec<String>, condition: &Condition) -> io::Result<()>;
    fn abort_upload(&self, key: &str, id: &str);
}

/// An object's key, length and version.
type Entry = (String, u64, Version);

#[cfg(not(feature = "object-store"))]
fn connect(_scheme: &str, _bucket: &str) -> io::Result<Arc<dyn Store>> {
    Err(io::Error::other("it is a URL, which needs the feature `object-store` of `dataflow-dsl`"))
}

/// Tells an object from those that had its key before. The default stands for whichever is there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    e_tag: Option<String>,
    /// Google's conditional writes go by this number.
    generation: Option<String>,
}

impl Version {
    /// The same text whether it came from a listing or from the object.
    pub fn tag(&self) -> &str {
        self.e_tag.as_deref().unwrap_or_default().trim_matches('"')
    }
}

/// What must be at a key for a write to take place.
#[derive(Clone, Debug)]
pub enum Condition {
    /// Anything or nothing.
    None,
    /// No object.
    Absent,
    /// This very object.
    Is(Version),
}

/// Whether `path` starts like `s3://`, with any scheme. No file is meant by such a path.
pub fn is_url(path: &Path) -> bool {
    let is_scheme =
        |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    path.to_string_lossy().split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// The key of an object, or what the keys in a folder start with.
#[derive(Clone)]
pub struct Location {
    store: Arc<dyn Store>,
    /// Such as `s3://bucket`.
    root: Arc<str>,
    /// Without a slash at either end. It is empty for the whole bucket.
    key: String,
}

impl Location {
    /// None for a path of a file system. It sends no request.
    pub fn parse(path: &Path) -> Result<Option<Self>, Cause> {
        let url = path.to_string_lossy();
        let Some((scheme, rest)) = url.split_once("://").filter(|_| is_url(path)) else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // These two refusals do not repeat the URL, which may have a secret. A lone `?` is a wildcard.
        let has_query = rest.split_once('?').is_some_and(|(_, query)| query.contains('&') || query.starts_with("sig="));
        if bucket.contains(['@', ':']) || has_query || (!SCHEMES.contains(&scheme) && rest.contains(['@', '?'])) {
            let form = "only `s3://`, `gs://` or `az://`, a bucket and a key";
            let remedy = "set credentials and endpoints in the environment";
            return Err(permanent(format!(
                "cannot use a `{scheme}://` URL with a user, a port or a query; a URL has {form}, so {remedy}"
            )));
        }
        let key = key.strip_suffix('/').unwrap_or(key);
        let is_bad_step = |step: &str| ["", ".", ".."].contains(&step) || step.contains(|c: char| c.is_ascii_control());
        let connected = if !SCHEMES.contains(&scheme) {
            Err(io::Error::other("only URLs that start with `s3://`, `gs://` or `az://` can stand for a path"))
        } else if bucket.is_empty()
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        {
            Err(io::Error::other("it does not start with the name of a bucket"))
        } else if !key.is_empty() && key.split('/').any(is_bad_step) {
            Err(io::Error::other("a key cannot have `//`, `.`, `..` or a control character"))
        } else {
            connect(scheme, bucket)
        };
        let store = connected.map_err(|error| permanent(format!("cannot use {url}: {error}")))?;
        Ok(Some(Self { store, root: format!("{scheme}://{bucket}").into(), key: key.to_owned() }))
    }

    fn at(&self, key: String) -> Self {
        Self { store: Arc::clone(&self.store), root: Arc::clone(&self.root), key }
    }

    /// `name` may have slashes, or be empty.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        let slash = if self.key.is_empty() || name.is_empty() { "" } else { "/" };
        self.at(format!("{}{slash}{name}", self.key))
    }

    /// The folder and the last name. None for the whole bucket.
    pub fn split(&self) -> Option<(Self, &str)> {
        let (folder, name) = self.key.rsplit_once('/').unwrap_or(("", &self.key));
        (!name.is_empty()).then(|| (self.at(folder.to_owned()), name))
    }

    /// The URL.
    pub fn path(&self) -> PathBuf {
        self.to_string().into()
    }

    /// The object that has this key, if any does.
    pub fn head(&self) -> io::Result<Option<Object>> {
        if self.key.is_empty() {
            return Ok(None);
        }
        let found = if_found(self.store.head(&self.key))?;
        Ok(found.map(|(_, len, version)| Object { location: self.clone(), len, version }))
    }

    /// The objects in this folder at any depth, each with its name below the folder.
    pub fn list(&self) -> io::Result<Vec<(String, Object)>> {
        let prefix = if self.key.is_empty() { String::new() } else { format!("{}/", self.key) };
        let named = |(key, len, version): Entry| {
            Some((key.strip_prefix(&prefix)?.to_owned(), Object { location: self.at(key), len, version }))
        };
        Ok(self.store.list(&self.key)?.into_iter().filter_map(named).collect())
    }

    /// The whole of a small object.
    pub fn get(&self) -> io::Result<Option<(Vec<u8>, Version)>> {
        if_found(self.store.get(&self.key))
    }

    /// Writes an object in one request. An unmet condition is an error of the kind `AlreadyExists`.
    pub fn put(&self, bytes: Vec<u8>, condition: &Condition) -> io::Result<Version> {
        let bytes = Arc::new(bytes);
        match self.store.put(&self.key, Arc::clone(&bytes), condition)() {
            // A request whose answer was lost is sent again, and then meets its own object. A store may also hang
            // up on it.
            Err(error) if !matches!(condition, Condition::None) => match self.head().ok().flatten() {
                Some(found) if found.len == bytes.len() as u64 && found.fetch(0..found.len)()? == *bytes => {
                    Ok(found.version)
                }
                _ => Err(error),
            },
            put => put,
        }
    }

    /// Starts to write an object in one request, whatever is at its key.
    pub fn start_put(&self, bytes: Vec<u8>) -> Pending<()> {
        let put = self.store.put(&self.key, Arc::new(bytes), &Condition::None);
        Box::new(|| put().map(drop))
    }

    /// Fails unless this key could be written. It leaves nothing behind.
    pub fn check_writable(&self) -> io::Result<()> {
        self.store.begin_upload(&self.key).map(|id| self.store.abort_upload(&self.key, &id))
    }

    /// Whether a later run can count on the parts of an unfinished [`Upload`]. Azure drops those after a week, or when
    /// anything else writes the key.
    pub fn keeps_parts(&self) -> bool {
        !self.root.starts_with("az:")
    }

    /// Deletes those of the objects in this folder that have these `names`.
    pub fn delete<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
        let keys: Vec<String> = names.into_iter().map(|name| self.join(name).key).collect();
        if keys.is_empty() { Ok(()) } else { self.store.delete(keys) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.root, if self.key.is_empty() { "" } else { "/" }, self.key)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An object as it was when it was found. Reading it fails once it has been replaced.
#[derive(Clone, Debug)]
pub struct Object {
    /// Where it is.
    pub location: Location,
    /// How many bytes it has.
    pub len: u64,
    /// Which of the objects that have had its key it is.
    pub version: Version,
}

impl Object {
    /// Starts to download a range, which must lie within the object.
    pub fn fetch(&self, range: Range<u64>) -> Pending<Vec<u8>> {
        if range.is_empty() {
            return Box::new(|| Ok(Vec::new()));
        }
        self.location.store.fetch(&self.location.key, range, &self.version)
    }
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn unmet_condition() -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, "something else has written it in the meantime")
}
