//! A folder of finished parts.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dataflow_core::bucket::{Location, is_url};
use dataflow_core::{Cause, Checkpoint, Sink, Span, Subtask};

use super::bucket_folder::BucketFolder;
use super::folder::PartFolder;
use super::format::WriteFormat;
use super::local_folder::LocalFolder;
use super::part_writer::{Limits, PartWriter, STAMP_DIGITS};
use super::partial::Leftovers;
use super::partition::{EndOf, PartitionOf, Unset};
use super::parts::{RestoredParts, new_tag};
use crate::compression::Compression;

/// Unless the user sets a limit, the subtasks share this many open parts, and none has fewer than the second number.
const OPEN_PARTS: usize = 256;
const OPEN_PARTS_OF_SUBTASK: usize = 8;

/// The sink that [`FileSink::rolling`](super::FileSink::rolling) and
/// [`FileSink::partition_by`](super::FileSink::partition_by) make.
///
/// Each subtask writes parts of its own, named `part-MILLISECONDS-SUBTASK.EXTENSION`, so that the order of their names
/// is the order in which they were begun. No part is empty, and none replaces an earlier run's.
///
/// In a job that takes checkpoints, a part that is due asks for one and is published by it, so the parts have each
/// record exactly once. Their names then have a random tag after the subtask, the same in every run.
pub struct RollingSink<F, P = Unset, E = Unset> {
    format: F,
    partition: Arc<P>,
    end: Arc<E>,
    common: Common,
}

/// What does not depend on the sink's types.
#[derive(Debug)]
struct Common {
    path: PathBuf,
    interval: Span,
    max_part_size: u64,
    max_open_files: Option<usize>,
    leftovers: Leftovers,
    /// None until the sink is opened.
    folder: Option<Arc<dyn PartFolder>>,
    /// `Some` whenever the job takes checkpoints.
    restored: Option<RestoredParts>,
}

impl<F: fmt::Debug, P, E> fmt::Debug for RollingSink<F, P, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RollingSink")
            .field("format", &self.format)
            .field("common", &self.common)
            .finish_non_exhaustive()
    }
}

impl<F> RollingSink<F> {
    pub(super) fn new(path: PathBuf, format: F, interval: Span) -> Self {
        let common = Common {
            path,
            interval,
            max_part_size: u64::MAX,
            max_open_files: None,
            leftovers: Leftovers::default(),
            folder: None,
            restored: None,
        };
        Self { format, partition: Arc::new(Unset), end: Arc::new(Unset), common }
    }
}

impl<F, E> RollingSink<F, Unset, E> {
    /// Puts each record in the folder that the function names, as a [`Partition`](super::Partition). With
    /// `|sale: &Sale| (("date", sale.date), ("shop", sale.shop))`, the folders are like `date=2024-05-01/shop=7`.
    pub fn partition_by<P>(self, partition: P) -> RollingSink<F, P, E> {
        RollingSink { format: self.format, partition: Arc::new(partition), end: self.end, common: self.common }
    }
}

impl<F, P> RollingSink<F, P> {
    /// On a timed stream, gives a folder an empty file `_SUCCESS` once the watermark has passed it and its parts are
    /// published. The function gives the end of a record's folder: the first millisecond that is not in it.
    ///
    /// The sink then runs as one subtask. This call must be written inside the `dataflow!` block.
    pub fn success_at<E>(self, end: E) -> RollingSink<F, P, E> {
        RollingSink { format: self.format, partition: self.partition, end: Arc::new(end), common: self.common }
    }
}

impl<F, P, E> RollingSink<F, P, E> {
    /// Has each subtask publish its parts `interval` after the first record that is in any of them.
    pub fn rolling(mut self, interval: impl Into<Span>) -> Self {
        self.common.interval = interval.into();
        self
    }

    /// Also ends a part with the record that brings it to this many bytes, counted before compression.
    pub fn max_part_size(mut self, bytes: u64) -> Self {
        self.common.max_part_size = bytes;
        self
    }

    /// How many parts each subtask may have open. To begin another, it ends the one that has gone longest without a
    /// record. By default the subtasks share 256, and each has at least 8.
    pub fn max_open_files(mut self, files: usize) -> Self {
        self.common.max_open_files = Some(files);
        self
    }
}

impl Common {
    /// The extension of each part, such as `csv` or `csv.gz`.
    fn extension(&self, of_format: &str) -> String {
        match Compression::of(&self.path) {
            Compression::None => of_format.to_owned(),
            Compression::Gzip => format!("{of_format}.gz"),
            Compression::Zstd => format!("{of_format}.zst"),
        }
    }

    fn limits(&self, parallelism: usize) -> Result<Limits, Cause> {
        let Ok(millis @ 1..) = u64::try_from(self.interval.as_millis()) else {
            return Err(format!("the interval of `rolling` is {}, and must be at least 1 ms", self.interval).into());
        };
        let open_parts = self.max_open_files.unwrap_or((OPEN_PARTS / parallelism).max(OPEN_PARTS_OF_SUBTASK));
        if open_parts == 0 || self.max_part_size == 0 {
            let setting = if open_parts == 0 { "max_open_files" } else { "max_part_size" };
            return Err(format!("its `{setting}` is 0, and must be at least 1").into());
        }
        Ok(Limits { interval: Duration::from_millis(millis), part_size: self.max_part_size, open_parts })
    }

    /// Changes nothing.
    fn find_folder(&self, reads_back: bool) -> Result<Arc<dyn PartFolder>, Cause> {
        Ok(match Location::parse(&self.path)? {
            Some(folder) => Arc::new(BucketFolder::new(folder, self.restored.as_ref().map(|it| &*it.tag), reads_back)?),
            None => Arc::new(LocalFolder::new(&self.path, &self.leftovers)),
        })
    }

    fn folder(&self) -> Result<&Arc<dyn PartFolder>, Cause> {
        Ok(self.folder.as_ref().ok_or("the folder was not opened")?)
    }
}

impl<T, F: WriteFormat<T>, P: PartitionOf<T>, E: EndOf<T>> Sink<T> for RollingSink<F, P, E> {
    type Writer = PartWriter<F, P, E>;

    /// Only a writer that has all of a folder's records knows when they are all published.
    const PARALLEL: bool = !E::IS_SET;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.common.restored = Some(RestoredParts::of(checkpoint)?);
        Ok(())
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        let folder = self.common.find_folder(F::READS_BACK)?;
        let Some(restored) = &mut self.common.restored else { return Ok(None) };
        let open: Vec<String> =
            restored.parts().filter(|part| !part.output.is_complete).map(|part| part.name.clone()).collect();
        restored.forget_published(&*folder)?;
        for part in restored.parts().filter(|part| !part.output.is_complete) {
            let (mut format, path) = (self.format.clone(), folder.path().join(&part.name));
            format.use_partition(part.name.as_ref());
            folder.stored(part)?.map_or(Ok(()), |file| part.output.restore_format(&mut format, &file, &path))?;
        }
        let mut repeats =
            "writes parts of its own, which repeat any records that the earlier job wrote after the savepoint"
                .to_owned();
        let copied: u64 = restored.parts().map(|part| part.output.records).sum();
        if copied > 0 {
            repeats += &format!("; it also copies {copied} records from parts that the earlier job has not published");
        }
        if restored.parts().any(|part| part.output.has_sent_parts()) {
            repeats += "; it takes over uploads of the earlier job, which cannot go on after that";
        }
        for name in open.iter().filter(|&name| !restored.parts().any(|part| part.name == *name)) {
            if !folder.has(name)? {
                repeats += &format!("; `{name}` was open and is not here, so it is left to the earlier job to publish");
            }
        }
        Ok(Some(repeats))
    }

    fn open(&mut self) -> Result<(), Cause> {
        let common = &mut self.common;
        common.limits(1)?;
        let folder = common.folder.insert(common.find_folder(F::READS_BACK)?);
        folder.create()?;
        common.restored.as_mut().map_or(Ok(()), |restored| restored.open(&**folder))
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let Self { format, partition, end, common } = self;
        // In a bucket, only a tag keeps two jobs from choosing the same name.
        let tag = common.restored.as_ref().map(|it| it.tag.clone()).or_else(|| is_url(&common.path).then(new_tag));
        let tag = tag.map(|tag| format!("-{tag}")).unwrap_or_default();
        let name_end = format!("{:03}{tag}.{}", subtask.index(), common.extension(F::EXTENSION));
        let (folder, limits) = (common.folder()?.clone(), common.limits(subtask.parallelism())?);
        let mut writer = PartWriter::new(folder, name_end, limits, format.clone(), partition, end);
        if let Some(restored) = &common.restored {
            writer.restore(restored, subtask)?;
        }
        Ok(writer)
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.common.restored.as_ref().map_or(Ok(()), |restored| restored.commit(checkpoint, &**self.common.folder()?))
    }

    fn needs_watermarks(&self) -> bool {
        E::IS_SET
    }

    fn output_path(&self) -> Option<PathBuf> {
        let parts = format!("part-{}-[0-9]*.{}", "[0-9]".repeat(STAMP_DIGITS), self.common.extension(F::EXTENSION));
        Some(self.common.path.join(if P::IS_SET { "*=*" } else { &parts }))
    }

    fn leftovers(&self) -> Option<String> {
        self.common.leftovers.describe()
    }
}
