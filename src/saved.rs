//! Looking into a checkpoint or a savepoint.

use std::fmt;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use dataflow_core::bucket::is_url;
use dataflow_state::snapshot::{Folder, Manifest, SavedOperator, read_savepoint};

use crate::{Options, Result};

/// A checkpoint or a savepoint, opened to be looked at. It prints as the table of `--inspect`.
///
/// It needs none of the job's types, and changes nothing, so the job may be running.
pub struct Saved {
    path: PathBuf,
    manifest: Manifest,
    operators: Vec<SavedOperator>,
}

impl Saved {
    /// Reads a savepoint, a single checkpoint, or the newest checkpoint in a job's folder.
    ///
    /// # Errors
    /// If there is none at `path`, or it is damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let newest = if path.is_dir() || is_url(path) { Folder::unlocked(path)?.read()? } else { None };
        let manifest = newest.map_or_else(|| read_savepoint(path), |newest| Ok(newest.manifest))?;
        Ok(Self { path: path.to_owned(), operators: manifest.operators()?, manifest })
    }

    /// The checkpoint's number.
    pub fn number(&self) -> u64 {
        self.manifest.number
    }

    /// The sources, sinks and stages with state, in the order of their names.
    pub fn operators(&self) -> &[SavedOperator] {
        &self.operators
    }

    /// Writes the state of one of the [`operators`](Self::operators) as JSON Lines.
    ///
    /// # Errors
    /// If none has that name, or `out` fails.
    pub fn write_json_lines(&self, operator: &str, mut out: impl Write) -> Result<()> {
        let names: Vec<&str> = self.operators.iter().map(|operator| operator.name.as_str()).collect();
        if !names.contains(&operator) {
            let (path, names) = (self.path.display(), names.join("`, `"));
            return Err(format!("`{path}` has no state that is saved as `{operator}`; it has `{names}`").into());
        }
        self.manifest.write_json_lines(operator, &mut out)?;
        Ok(out.flush()?)
    }
}

impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Manifest { number, job_id, job_name, .. } = &self.manifest;
        let name = job_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        writeln!(f, "checkpoint {number} of job {job_id}{name}, in `{}`", self.path.display())?;
        let width = self.operators.iter().map(|it| it.name.chars().count()).fold("operator".len(), usize::max);
        write!(f, "{:width$}  {:>12}  {:>14}  holds", "operator", "keys", "bytes")?;
        self.operators.iter().try_for_each(|SavedOperator { name, keys, bytes, holds, .. }| {
            let keys = keys.map_or_else(|| "-".to_owned(), |keys| keys.to_string());
            let holds = if holds.is_empty() { "-".to_owned() } else { holds.join("; ") };
            write!(f, "\n{name:width$}  {keys:>12}  {bytes:>14}  {holds}")
        })
    }
}

impl fmt::Debug for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saved").field("path", &self.path).field("operators", &self.operators).finish_non_exhaustive()
    }
}

/// Does what `--inspect` asks: prints the table, or the state of `operator`.
pub(crate) fn print(options: &Options, operator: Option<&str>) -> Result<()> {
    // As when the job runs, its own checkpoints come before the savepoint that it began from.
    let folder = options.checkpoint_dir.as_deref();
    let has_own = folder.is_some_and(|folder| !Folder::unlocked(folder).and_then(|it| it.is_unused()).unwrap_or(false));
    let path = options.from.as_deref().filter(|_| !has_own).or(folder);
    let saved = Saved::open(path.ok_or("`--inspect` needs `--checkpoint-dir DIR` or `--from PATH`")?)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = match operator {
        Some(operator) => saved.write_json_lines(operator, out),
        None => writeln!(out, "{saved}").and_then(|()| out.flush()).map_err(Into::into),
    };
    match printed {
        // Whoever closed the pipe has seen enough.
        Err(error) if error.cause().downcast_ref().is_some_and(|it: &io::Error| it.kind() == ErrorKind::BrokenPipe) => {
            Ok(())
        }
        printed => printed,
    }
}
