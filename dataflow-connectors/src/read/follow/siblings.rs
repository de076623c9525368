//! The other files in the folder of a followed file, where rotation puts its earlier generations.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::compression::Compression;
use crate::identity::Identity;
use crate::read::listing::Listed;

/// The extensions that rotation tools add when they compress a log. We can read the first two.
const COMPRESSED: [&str; 6] = ["gz", "zst", "xz", "bz2", "lz4", "zip"];

/// One listing of a folder. A file's metadata is fetched only when it is asked for.
pub(super) struct Siblings {
    folder: PathBuf,
    /// In the order of their names. A file that is gone or not regular has None.
    files: Vec<(String, OnceCell<Option<Listed>>)>,
    by_identity: OnceCell<HashMap<Identity, Listed>>,
    is_stale: Cell<bool>,
}

impl Siblings {
    /// A folder that cannot be listed has no files.
    pub fn of(folder: &Path) -> Self {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> =
            entries.filter_map(|it| Some((it.file_name().into_string().ok()?, OnceCell::new()))).collect();
        files.sort_unstable_by(|(a, _), (b, _)| String::cmp(a, b));
        Self { folder: folder.to_owned(), files, by_identity: OnceCell::new(), is_stale: Cell::new(false) }
    }

    /// Whether a file has turned out to be gone since the listing. It may be there under a name that the listing lacks.
    pub fn is_stale(&self) -> bool {
        self.is_stale.get()
    }

    pub fn find(&self, identity: &Identity) -> Option<&Listed> {
        self.by_identity.get_or_init(|| self.all().map(|file| (file.identity(), file.clone())).collect()).get(identity)
    }

    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.starting_with("")
    }

    /// The files whose names are [related](is_related) to `original`.
    pub fn related_to<'a>(&'a self, original: &'a Path) -> impl Iterator<Item = &'a Listed> {
        self.starting_with(stem_of(original)).filter(move |file| is_related(original, &file.path))
    }

    fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Listed> {
        let first = self.files.partition_point(|(name, _)| name.as_str() < prefix);
        let files = self.files[first..].iter().take_while(move |(name, _)| name.starts_with(prefix));
        files.filter_map(|file| self.examine(file))
    }

    fn examine<'a>(&self, (name, file): &'a (String, OnceCell<Option<Listed>>)) -> Option<&'a Listed> {
        let examine = || {
            let (path, file) = (self.folder.join(name), Listed::regular(self.folder.join(name)));
            self.is_stale.set(self.is_stale() || (file.is_none() && path.symlink_metadata().is_err()));
            file
        };
        file.get_or_init(examine).as_ref()
    }

    /// Whether `file` is compressed, and the file that it is being made from is still there.
    pub fn is_being_compressed(&self, file: &Path) -> bool {
        let plain = without_compression(name_of(file));
        let found = self.files.binary_search_by(|(name, _)| name.as_str().cmp(plain));
        plain != name_of(file) && found.is_ok_and(|index| self.examine(&self.files[index]).is_some())
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn stem_of(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn without_compression(name: &str) -> &str {
    name.rsplit_once('.').filter(|(_, extension)| COMPRESSED.contains(extension)).map_or(name, |(plain, _)| plain)
}

/// Whether `other` has a name that a copy of `original` might have: for `app.log`, any that starts with `app` and a
/// separator, such as `app.log.1`, `app-2024-05-01.log` or `app.old`.
pub(in crate::read) fn is_related(original: &Path, other: &Path) -> bool {
    let rest = name_of(other).strip_prefix(stem_of(original));
    rest.is_some_and(|rest| rest.starts_with(|next: char| !next.is_alphanumeric()))
}

/// The paths of the files of which `copy` might be a rotated copy. For `app-1.log.gz` they include `app.log` and
/// `app-1.log`.
pub(super) fn originals_of(copy: &Path) -> impl Iterator<Item = PathBuf> {
    let (name, plain) = (name_of(copy), without_compression(name_of(copy)));
    let extension = plain.rfind('.').map_or("", |dot| &plain[dot..]);
    let prefixes = name.match_indices(|next: char| !next.is_alphanumeric()).map(move |(end, _)| &name[..end]);
    let names = prefixes.flat_map(move |prefix| [prefix.to_owned(), format!("{prefix}{extension}")]);
    names.filter(move |original| original != name).map(|original| copy.with_file_name(original))
}

/// Whether `other` is named as an earlier generation of `original`, before any compression.
///
/// That is `original` with a number or a date after it, as in `app.log.2` or `app.log-20240501`. A name such as
/// `app-2.log` may be another program's log, so it counts only if it differs in its digits alone from `example`, the
/// name that a known generation was given.
pub(super) fn is_generation_of(original: &Path, other: &Path, example: Option<&Path>) -> bool {
    let name = without_compression(name_of(other));
    let is_numbered = name.strip_prefix(name_of(original)).is_some_and(|suffix| {
        let is_stamp = suffix.bytes().all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(&byte));
        is_stamp && suffix.starts_with(['.', '-', '_']) && suffix.contains(|it: char| it.is_ascii_digit())
    });
    let words = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "");
    let example = example.map(|example| without_compression(name_of(example)));
    is_numbered
        || (name != name_of(original) && example.is_some_and(|it| it != name_of(original) && words(it) == words(name)))
}

/// Whether `copy` holds the bytes of `original` in a compressed form.
pub(in crate::read) fn is_archive_of(original: &Path, copy: &Path) -> bool {
    Compression::of(original) == Compression::None && Compression::of(copy) != Compression::None
}

/// Decompresses a file into a temporary one that has no name, so that it can be read at any offset.
pub(in crate::read) fn unpack(path: &Path) -> io::Result<File> {
    let archive = File::open(path)?;
    let modified = archive.metadata()?.modified();
    let mut text = Compression::of(path).decompress(archive)?;
    let mut file = crate::paths::temporary_file()?;
    io::copy(&mut text, &mut file)?;
    modified.map_or(Ok(()), |modified| file.set_modified(modified))?;
    Ok(file)
}
