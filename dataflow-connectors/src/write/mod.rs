//! The sinks of every kind of file. A file has its final name only once it is whole and on the disk.
//!
//! In a job that takes checkpoints, each record reaches a file exactly once:
//!
//! 1. A writer appends to `NAME.partial`, and holds a lock on that file (`partial`).
//! 2. A checkpoint saves the file's length and fingerprint, and counts only once those bytes are on the disk (`staged`).
//! 3. A complete file is renamed after the checkpoint that says it is complete (`single`, `parts`).
//! 4. A run that resumes checks the fingerprint, and cuts the file back to the saved length.
//! 5. If the file is still locked then, a process of the earlier run is frozen and may wake and write. So the new run
//!    goes on in a copy, which takes over the name. The frozen process is left with a file that has no name.
//!
//! In a bucket, the steps are those of `staging`.

mod bucket_folder;
mod folder;
mod format;
mod local_folder;
mod markers;
mod object;
mod output;
mod part_writer;
mod partial;
mod partition;
mod parts;
mod rolling;
mod single;
mod single_object;
mod staged;
mod staging;
mod unpublished;
mod write_behind;

#[cfg(feature = "parquet")]
pub(crate) use format::SavedColumns;
pub(crate) use format::{EncodeFn, SavedState, other_format};
pub use format::{FormatState, WriteFormat};
pub use partition::{Partition, Unset};
pub use rolling::RollingSink;
pub use single::{FileSink, write_file};
