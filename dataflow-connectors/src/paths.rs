//! What both the file source and the file sinks need to know of a path.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// The extension of a file that is not whole.
pub(crate) const PARTIAL: &str = "partial";

/// How a folder such as `shop=7` spells a null.
pub(crate) const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The folder that holds `path`, which is `.` for a bare name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` names a descriptor of this process. It leads to whatever the shell opened, which is not ours to replace.
pub(crate) fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
}

/// A file that has no name, in the system's temporary folder.
pub(crate) fn temporary_file() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!("dataflow-{}", dataflow_core::random::unique_id()));
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.read(true).write(true).create_new(true).open(&path)?;
    fs::remove_file(&path).map(|()| file)
}
