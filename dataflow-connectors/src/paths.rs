//! What both the file source and the file sinks need to know of a path.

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
