//! Cutting bytes into blocks of whole records, which subtasks can then decode apart.

mod buffer;
mod digits;
mod encoding;
mod framing;
mod inflow;
mod line;
mod magic;
mod marks;
mod position;
mod ranges;
mod row_ranges;
mod stream;
mod utf8;

use std::fmt::Display;

use dataflow_core::Cause;

pub(crate) use buffer::{keep_rest, read_once, shift};
pub(crate) use digits::{all_digits, leading_digits};
pub(crate) use encoding::{Decoding, is_utf16};
pub(crate) use framing::Framing;
pub(crate) use inflow::Truncated;
pub use line::Line;
pub(crate) use line::Locator;
pub(crate) use magic::{MAGIC_BYTES, refuse_compressed};
pub(crate) use marks::Marks;
pub use position::TextPosition;
pub(crate) use position::shrank;
pub use ranges::{LineRange, RangeCutter};
pub(crate) use row_ranges::Guess;
pub use row_ranges::{RowCutter, RowRange};
pub(crate) use stream::More;
pub use stream::Stream;
pub(crate) use utf8::{Utf8, invalid_utf8};

/// The size that blocks grow to. A block of this size fits a core's own cache.
pub(crate) const BLOCK_BYTES: usize = 128 * 1024;

/// The default limit on one record.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

/// The most that a limit may be raised to. A batch of text holds 4 GiB, and `.lossy()` can triple a line.
pub(crate) const HIGHEST_LIMIT: usize = 1 << 30;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What an input had when asked for its next block.
pub enum Cut<B> {
    /// Whole records. `size` is in the unit that they were asked for in.
    Block {
        block: B,
        size: usize,
    },
    /// No whole record yet. Ask again at once.
    Busy,
    /// No whole record, and no more bytes for now.
    Pending,
    End,
}

impl<B> Cut<B> {
    pub(crate) fn map<C>(self, change: impl FnOnce(B) -> C) -> Cut<C> {
        match self {
            Self::Block { block, size } => Cut::Block { block: change(block), size },
            Self::Busy => Cut::Busy,
            Self::Pending => Cut::Pending,
            Self::End => Cut::End,
        }
    }
}

/// The error for a record at `place` that is longer than `limit`.
pub(crate) fn too_long(place: impl Display, limit: usize, remark: &str) -> Cause {
    let limit = if limit >= 1 << 20 && limit.is_multiple_of(1 << 20) {
        format!("{} MiB", limit >> 20)
    } else {
        format!("{limit} bytes")
    };
    format!("{place}: the record is longer than the limit of {limit}, which `.max_record_size(bytes)` sets{remark}")
        .into()
}
