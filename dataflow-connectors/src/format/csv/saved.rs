//! What a checkpoint holds of a file's layout, which cannot be found again from the middle of the file.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::layout::{Layout, Options};
use super::number::SeenMarks;
use super::rows::Dialect;
use crate::format::names::keys_of;
use crate::text::Line;

/// It is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedLayout {
    delimiter: u8,
    padded: bool,
    header: Option<SavedHeader>,
    seen: SeenMarks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedHeader {
    line: u64,
    names: Vec<String>,
}

impl SavedLayout {
    pub(super) fn of(layout: &Layout) -> Self {
        let Dialect { delimiter, padded, .. } = layout.dialect;
        let header = layout.header.as_ref().map(|it| SavedHeader { line: it.line.number(), names: it.names.to_vec() });
        Self { delimiter, padded, header, seen: layout.numbers.seen() }
    }

    pub(super) fn dialect(&self, options: Options) -> Dialect {
        options.dialect(self.delimiter, self.padded)
    }

    /// Columns are matched with fields again, since the record's type may have changed. `line` is any line of the file.
    pub(super) fn restore<T: DeserializeOwned>(self, line: &Line, options: Options) -> Layout {
        let dialect = self.dialect(options);
        let layout = match self.header {
            Some(SavedHeader { line: number, names }) => {
                let keys = keys_of::<T>(&names);
                Layout::with_header::<T>(dialect, line.numbered(number), names, keys, options)
            }
            None => Layout::new(dialect, options),
        };
        layout.numbers.recall(self.seen);
        layout
    }
}
