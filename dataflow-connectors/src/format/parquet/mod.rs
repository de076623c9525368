//! Parquet, through serde. The `parquet` crate turns pages into Arrow arrays and back, and the code here turns those
//! arrays into records and back.

mod partition;
mod read;
mod time_type;
mod write;

pub use read::{ReadParquet, read_parquet};
pub use write::{WriteParquet, write_parquet};

/// The most rows that go between Arrow's arrays and the file at a time.
const BATCH_ROWS: usize = 4096;

/// A batch of wide rows ends at about this many bytes, however few rows that is. Each of the leaf `columns` costs some
/// time for each batch, so a batch must grow with them, or the time for a row would be quadratic in their number.
fn batch_bytes(columns: usize) -> usize {
    (4 << 20) + columns * (4 << 10)
}
