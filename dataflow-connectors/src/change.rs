//! What happens to the rows of a database's table.

use serde::{Deserialize, Serialize};

/// One change to a table whose rows are `T`s. Applying a stream's changes in order to an empty table gives the table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Change<T> {
    /// A row that was there when the source began.
    Snapshot(T),
    /// A new row.
    Insert(T),
    /// A row that has changed, perhaps only in columns that `T` does not have.
    Update {
        /// The row as it was.
        before: T,
        /// The row as it is.
        after: T,
    },
    /// A row that has gone, as it last was.
    Delete(T),
    /// All rows have gone.
    Truncate,
}

impl<T> Change<T> {
    /// The row that this change takes out of the table: that of a `Delete`, or the old one of an `Update`.
    pub fn before(self) -> Option<T> {
        self.into_rows().0
    }

    /// The row that this change puts in the table: that of a `Snapshot` or an `Insert`, or the new one of an `Update`.
    pub fn after(self) -> Option<T> {
        self.into_rows().1
    }

    /// Both [`before`](Self::before) and [`after`](Self::after). A `Truncate` has neither.
    pub fn into_rows(self) -> (Option<T>, Option<T>) {
        match self {
            Self::Snapshot(row) | Self::Insert(row) => (None, Some(row)),
            Self::Update { before, after } => (Some(before), Some(after)),
            Self::Delete(row) => (Some(row), None),
            Self::Truncate => (None, None),
        }
    }
}
