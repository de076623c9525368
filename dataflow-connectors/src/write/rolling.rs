//! A folder of finished parts.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Span, Subtask, Writer};

use super::format::WriteFormat;
use super::output::Output;
use super::partial::{Leftovers, PartialFile, sync_folder_of};
use super::parts::{RestoredParts, SavedPart, SavedParts};
use super::staged::{SavedOutput, Staged};
use crate::compression::Compression;
use crate::failure::unwritable;

/// How many digits the time in a part's name has.
const STAMP_DIGITS: usize = 13;

/// The sink that [`FileSink::rolling`](super::FileSink::rolling) makes.
///
/// Each subtask writes parts of its own, named `part-MILLISECONDS-SUBTASK.EXTENSION`, so that the order of their names
/// is the order in which they were begun. No part is empty, and none replaces an earlier run's.
///
/// In a job that takes checkpoints, a part that is due asks for one and is published by it, so the parts have each
/// record exactly once. Their names then have a random tag after the subtask, the same in every run.
#[derive(Debug)]
pub struct RollingSink<F> {
    folder: PathBuf,
    format: F,
    interval: Span,
    leftovers: Leftovers,
    /// `Some` whenever the job takes checkpoints.
    restored: Option<RestoredParts>,
}

impl<F> RollingSink<F> {
    pub(super) fn new(folder: PathBuf, format: F, interval: Span) -> Self {
        Self { folder, format, interval, leftovers: Leftovers::default(), restored: None }
    }

    /// The extension of each part, such as `csv` or `csv.gz`.
    fn extension<T>(&self) -> String
    where
        F: WriteFormat<T>,
    {
        match Compression::of(&self.folder) {
            Compression::None => F::EXTENSION.to_owned(),
            Compression::Gzip => format!("{}.gz", F::EXTENSION),
            Compression::Zstd => format!("{}.zst", F::EXTENSION),
        }
    }

    fn interval(&self) -> Result<Duration, Cause> {
        match u64::try_from(self.interval.as_millis()) {
            Ok(millis @ 1..) => Ok(Duration::from_millis(millis)),
            _ => Err(format!("the interval of `rolling` is {}, and must be at least 1 ms", self.interval).into()),
        }
    }
}

impl<T, F: WriteFormat<T>> Sink<T> for RollingSink<F> {
    type Writer = PartWriter<F>;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.restored = Some(RestoredParts::of(checkpoint)?);
        Ok(())
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        let Some(restored) = &mut self.restored else { return Ok(None) };
        let open: Vec<String> =
            restored.parts().filter(|part| !part.output.is_complete).map(|part| part.name.clone()).collect();
        restored.forget_published(&self.folder)?;
        for SavedPart { name, output } in restored.parts() {
            output.check_format(&PartialFile::path_for(&self.folder.join(name)), self.format.clone())?;
        }
        let mut repeats =
            "writes parts of its own, which repeat any records that the earlier job wrote after the savepoint"
                .to_owned();
        let copied: u64 = restored.parts().map(|part| part.output.records).sum();
        if copied > 0 {
            repeats += &format!("; it also copies {copied} records from parts that the earlier job has not published");
        }
        for name in open.iter().filter(|&name| !restored.parts().any(|part| part.name == *name)) {
            if !self.folder.join(name).exists() {
                repeats += &format!("; `{name}` was open and is not here, so it is left to the earlier job to publish");
            }
        }
        Ok(Some(repeats))
    }

    fn open(&mut self) -> Result<(), Cause> {
        self.interval()?;
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(self.folder.display(), error))?;
        let Some(restored) = &mut self.restored else { return Ok(()) };
        restored.open(&self.folder)?;
        sync_folder_of(&self.folder).map_err(|error| unwritable(self.folder.display(), error))
    }

    fn writer(&self, subtask: &Subtask) -> Result<PartWriter<F>, Cause> {
        let tag = self.restored.as_ref().map(|restored| format!("-{}", restored.tag)).unwrap_or_default();
        let mut writer = PartWriter {
            folder: self.folder.clone(),
            name_end: format!("{:03}{tag}.{}", subtask.index(), self.extension()),
            format: self.format.clone(),
            interval: self.interval()?,
            leftovers: self.leftovers.clone(),
            last_stamp: 0,
            part: None,
            checkpointing: None,
        };
        if let Some(restored) = &self.restored {
            writer.restore(restored, subtask)?;
        }
        Ok(writer)
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.restored.as_ref().map_or(Ok(()), |restored| restored.commit(checkpoint, &self.folder, &self.leftovers))
    }

    fn output_path(&self) -> Option<PathBuf> {
        Some(self.folder.join(format!("part-{}-[0-9]*.{}", "[0-9]".repeat(STAMP_DIGITS), self.extension())))
    }

    fn leftovers(&self) -> Option<String> {
        self.leftovers.describe()
    }
}

pub struct PartWriter<F> {
    folder: PathBuf,
    /// What follows the time in the name of each part.
    name_end: String,
    format: F,
    interval: Duration,
    leftovers: Leftovers,
    /// The time in the last part's name. Names rise even if the clock is set back.
    last_stamp: u64,
    part: Option<OpenPart<F>>,
    /// `Some` whenever the job takes checkpoints.
    checkpointing: Option<Checkpointing>,
}

struct Checkpointing {
    subtask: Subtask,
    tag: String,
    earlier_tags: BTreeSet<String>,
    /// The parts that the next checkpoint publishes, each with its final name.
    complete: Vec<(String, Staged)>,
}

struct OpenPart<F> {
    /// Declared before `partial`, so that the last write has ended when the lock is released.
    output: Output<F>,
    partial: PartialFile,
    /// The part's final name.
    name: String,
    /// `Some` whenever the job takes checkpoints.
    staged: Option<Staged>,
    due: Due,
}

/// When a part is to be closed.
#[derive(Clone, Copy)]
enum Due {
    At(Instant),
    /// The interval is longer than the clock can count.
    Never,
    /// The part has asked for a checkpoint, and takes records until that comes.
    AtNextCheckpoint,
}

impl Due {
    fn has_come(self) -> bool {
        match self {
            Self::At(time) => time <= Instant::now(),
            Self::Never => false,
            Self::AtNextCheckpoint => true,
        }
    }
}

impl<F: Clone> PartWriter<F> {
    #[cold]
    fn begin_part<T>(&mut self) -> Result<OpenPart<F>, Cause>
    where
        F: WriteFormat<T>,
    {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        loop {
            self.last_stamp = now.max(self.last_stamp + 1);
            let name = format!("part-{:0STAMP_DIGITS$}-{}", self.last_stamp, self.name_end);
            let destination = self.folder.join(&name);
            if PartialFile::path_for(&destination).exists() || destination.exists() {
                continue;
            }
            match PartialFile::create(destination, &self.leftovers) {
                Ok(partial) => return self.open_part(name, partial, SavedOutput::default()),
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
                Err(error) => return Err(unwritable(self.folder.display(), error)),
            }
        }
    }

    fn open_part<T>(&self, name: String, partial: PartialFile, saved: SavedOutput) -> Result<OpenPart<F>, Cause>
    where
        F: WriteFormat<T>,
    {
        let (format, compression) = (self.format.clone(), Compression::of(name.as_ref()).on_threads(1));
        let (staged, output) = if self.checkpointing.is_some() {
            let (staged, output) = Staged::open(&partial, compression, format, saved)?;
            (Some(staged), output.ok_or("a complete part cannot be added to")?)
        } else {
            (None, Output::create(format, &partial, compression)?)
        };
        let due = Instant::now().checked_add(self.interval).map_or(Due::Never, Due::At);
        Ok(OpenPart { output, partial, name, staged, due })
    }

    /// Completes this subtask's share of the parts that were open. Only the next checkpoint publishes them, so a crash
    /// before it leaves them for the next run to complete again.
    fn restore<T>(&mut self, restored: &RestoredParts, subtask: &Subtask) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        self.last_stamp = restored.last_stamp();
        self.checkpointing = Some(Checkpointing {
            subtask: subtask.clone(),
            tag: restored.tag.clone(),
            earlier_tags: restored.earlier_tags.clone(),
            complete: Vec::new(),
        });
        for part @ SavedPart { name, output } in restored.share_of(subtask) {
            subtask.request_checkpoint();
            if restored.is_inherited {
                self.copy_part(part, &restored.tag)?;
                continue;
            }
            let partial = PartialFile::reopen(self.folder.join(name), output.len(), &self.leftovers);
            let partial = partial.map_err(|error| unwritable(self.folder.join(name).display(), error))?;
            self.part = Some(self.open_part(name.clone(), partial, output.clone())?);
            self.close_part()?;
        }
        if restored.has_strays() {
            subtask.request_checkpoint();
        }
        Ok(())
    }

    /// Copies what a checkpoint counts of another job's part into a complete part with this job's `tag`.
    fn copy_part<T>(&mut self, SavedPart { name, output }: &SavedPart, tag: &str) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        let path = PartialFile::path_for(&self.folder.join(name));
        let original = match File::open(&path) {
            // The other job has just published it.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(|error| unwritable(path.display(), error))?,
        };
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        let name = format!("{}-{tag}.{extension}", stem.rsplit_once('-').map_or(stem, |(start, _)| start));
        let copy = PartialFile::copy_of(original, output.len(), self.folder.join(&name), &self.leftovers);
        let copy = copy.map_err(|error| unwritable(self.folder.join(&name).display(), error))?;
        if !output.is_complete {
            self.part = Some(self.open_part(name, copy, output.clone())?);
            return self.close_part();
        }
        let (staged, _) = Staged::open(&copy, Compression::None.on_threads(1), self.format.clone(), output.clone())?;
        if let Some(checkpointing) = &mut self.checkpointing {
            checkpointing.complete.push((name, staged));
        }
        Ok(())
    }

    fn close_part<T>(&mut self) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        let Some(OpenPart { partial, output, name, staged, .. }) = self.part.take() else { return Ok(()) };
        let Some((mut staged, checkpointing)) = staged.zip(self.checkpointing.as_mut()) else {
            output.finish()?;
            partial.sync()?;
            return partial.publish();
        };
        staged.complete(output)?;
        checkpointing.complete.push((name, staged));
        Ok(())
    }
}

impl<T, F: WriteFormat<T>> Writer<T> for PartWriter<F> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        match &mut self.part {
            Some(part) => part.output.write(&record),
            None => {
                let part = self.begin_part()?;
                self.part.insert(part).output.write(&record)
            }
        }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        let Some(part) = &mut self.part else { return Ok(()) };
        if matches!(part.due, Due::At(_)) && part.due.has_come() {
            let Some(checkpointing) = &self.checkpointing else { return self.close_part() };
            part.due = Due::AtNextCheckpoint;
            checkpointing.subtask.request_checkpoint();
        }
        part.output.flush()
    }

    fn next_flush(&self) -> Option<Instant> {
        if let Due::At(time) = self.part.as_ref()?.due { Some(time) } else { None }
    }

    fn unpublished(&self) -> u64 {
        self.part.as_ref().map_or(0, |part| part.output.records())
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        if self.part.as_ref().is_some_and(|part| part.due.has_come() || draft.is_savepoint()) {
            self.close_part()?;
        }
        let Some(Checkpointing { tag, earlier_tags, complete, .. }) = &mut self.checkpointing else { return Ok(()) };
        let mut parts: Vec<SavedPart> =
            complete.drain(..).map(|(name, mut staged)| SavedPart { name, output: staged.prepare(draft) }).collect();
        if let Some(OpenPart { output, name, staged: Some(staged), .. }) = &mut self.part {
            staged.mark(output)?;
            parts.push(SavedPart { name: name.clone(), output: staged.prepare(draft) });
        }
        draft.put(&SavedParts {
            tag: tag.clone(),
            earlier_tags: earlier_tags.clone(),
            last_stamp: self.last_stamp,
            parts,
        })
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        // The last part should not wait for other branches of the job, which may go on for long.
        if let Some(checkpointing) = self.checkpointing.as_ref().filter(|_| self.part.is_some()) {
            checkpointing.subtask.request_checkpoint();
        }
        self.close_part()
    }
}
