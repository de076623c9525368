//! Columns that are stored in the names of a file's folders, as Hive, Spark and DuckDB write them.

use std::path::Path;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::paths::NULL_VALUE;

/// How writers spell a null in a folder's name.
const NULLS: [&str; 2] = [NULL_VALUE, "NULL"];

/// The name and value of each folder in `path` that is named like `year=2023`, outermost first.
pub(super) fn partition_columns(path: &Path) -> Vec<(String, Option<Arc<str>>)> {
    let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(text.into());
    let folders = path.parent().into_iter().flat_map(Path::iter);
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('=')).filter(|(name, _)| !name.is_empty());
    pairs.map(|(name, value)| (decode(name).into(), (!NULLS.contains(&value)).then(|| decode(value).into()))).collect()
}
