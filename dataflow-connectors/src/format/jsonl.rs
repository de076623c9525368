//! JSON Lines: one value on each line.

use std::marker::PhantomData;
use std::path::Path;

use dataflow_core::Cause;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::json::write_json;
use super::on_bad::FailOnBad;
use super::text::{LineFormat, ReadText, read_text};
use crate::read::FileSource;
use crate::write::{EncodeFn, FileSink, WriteFormat, write_file};

/// A `T` for each line of a file, a folder, a glob or a pipe, through serde. Blank lines are skipped.
///
/// A bad record fails the job with its file, line and cause, unless `.keep_bad()`.
pub fn read_jsonl<T>(path: impl AsRef<Path>) -> FileSource<ReadJsonl<T>> {
    read_text(path, JsonLine(PhantomData))
}

/// Writes each record as a line of JSON, through serde. JSON has no NaN or infinity, so those fail the job.
pub fn write_jsonl(path: impl AsRef<Path>) -> FileSink<WriteJsonl> {
    write_file(path, WriteJsonl)
}

/// The format of [`read_jsonl`].
pub type ReadJsonl<T, B = FailOnBad> = ReadText<JsonLine<T>, B>;

/// Reads a line of JSON as a `T`.
pub struct JsonLine<T>(PhantomData<fn() -> T>);

impl<T: DeserializeOwned> LineFormat for JsonLine<T> {
    type Record = T;

    #[inline]
    fn decode(&self, line: &str) -> Result<Option<T>, Cause> {
        serde_json::from_str(line).map(Some).map_err(|error| explain(&error, line).into())
    }
}

#[cold]
fn explain(error: &serde_json::Error, line: &str) -> String {
    // serde_json saw only this line, so the line number in its message is always 1.
    let told = error.to_string();
    let what = told.strip_suffix(&format!(" at line 1 column {}", error.column())).unwrap_or(&told);
    let is_document = matches!(line.trim(), "{" | "[") || line.starts_with("[{");
    let remark =
        if is_document { "; each line must hold one whole record, so this may be JSON, not JSON Lines" } else { "" };
    format!("column {}: {what}{remark}", error.column().max(1))
}

/// The format of [`write_jsonl`].
#[derive(Clone, Copy, Debug)]
pub struct WriteJsonl;

impl<T: Serialize> WriteFormat<T> for WriteJsonl {
    const EXTENSION: &'static str = "jsonl";
    const ENCODE_STATELESS: Option<EncodeFn<T>> = Some(add_json);

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        add_json(record, out)
    }
}

#[inline]
fn add_json<T: Serialize>(record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
    write_json(record, out)?;
    out.push(b'\n');
    Ok(())
}
