//! A folder of finished parts.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Span, Subtask, Writer};

use super::output::Output;
use super::partial::{Leftovers, Partial, sync_folder_of, unwritable};
use super::parts::{Inheritance, SavedPart, SavedParts};
use super::stage::{SavedOutput, Stage};
use crate::compression::Compression;
use crate::format::Encode;

/// The sink that [`FileSink::rolling`](super::FileSink::rolling) makes.
///
/// Each subtask writes parts of its own, named `part-MILLISECONDS-SUBTASK.EXTENSION`, so that the order of their names
/// is the order in which they were begun. No part is empty, and none replaces an earlier run's.
///
/// In a job that takes checkpoints, a part that is due asks for one and is published by it, so the parts have each
/// record exactly once. Their names then have a random tag after the subtask, the same in every run.
#[derive(Debug)]
pub struct RollingSink<E> {
    folder: PathBuf,
    encoder: E,
    interval: Span,
    leftovers: Leftovers,
    /// If the job takes checkpoints.
    inheritance: Option<Inheritance>,
}

impl<E> RollingSink<E> {
    pub(super) fn new(folder: PathBuf, encoder: E, interval: Span) -> Self {
        Self { folder, encoder, interval, leftovers: Leftovers::default(), inheritance: None }
    }

    fn interval(&self) -> Result<Duration, Cause> {
        match u64::try_from(self.interval.as_millis()) {
            Ok(millis @ 1..) => Ok(Duration::from_millis(millis)),
            _ => Err(format!("the interval of `rolling` is {}, and must be at least 1 ms", self.interval).into()),
        }
    }
}

impl<T, E: Encode<T>> Sink<T> for RollingSink<E> {
    type Writer = PartWriter<E>;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.inheritance = Some(Inheritance::of(checkpoint)?);
        Ok(())
    }

    fn open(&mut self) -> Result<(), Cause> {
        self.interval()?;
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, error))?;
        let Some(inheritance) = &self.inheritance else { return Ok(()) };
        inheritance.check(&self.folder)?;
        sync_folder_of(&self.folder).map_err(|error| unwritable(&self.folder, error))
    }

    fn writer(&self, subtask: &Subtask) -> Result<PartWriter<E>, Cause> {
        let compression = match Compression::of(&self.folder) {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
        };
        let tag = self.inheritance.as_ref().map(|inheritance| format!("-{}", inheritance.tag)).unwrap_or_default();
        let mut writer = PartWriter {
            folder: self.folder.clone(),
            name_end: format!("{:03}{tag}.{}{compression}", subtask.index(), E::EXTENSION),
            encoder: self.encoder.clone(),
            interval: self.interval()?,
            leftovers: self.leftovers.clone(),
            last_stamp: 0,
            part: None,
            staging: None,
        };
        if let Some(inheritance) = &self.inheritance {
            writer.inherit(inheritance, subtask)?;
        }
        Ok(writer)
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.inheritance.as_ref().map_or(Ok(()), |it| it.commit(checkpoint, &self.folder, &self.leftovers))
    }

    fn leftovers(&self) -> Option<String> {
        self.leftovers.describe()
    }
}

pub struct PartWriter<E> {
    folder: PathBuf,
    name_end: String,
    encoder: E,
    interval: Duration,
    leftovers: Leftovers,
    /// The time in the last part's name. Names rise even if the clock is set back.
    last_stamp: u64,
    part: Option<Part<E>>,
    /// If the job takes checkpoints.
    staging: Option<Staging>,
}

struct Staging {
    subtask: Subtask,
    tag: String,
    /// The parts that the next checkpoint publishes, by name.
    complete: Vec<(String, Stage)>,
}

struct Part<E> {
    output: Output<E>,
    way_out: WayOut,
    due: Due,
}

enum WayOut {
    Rename(Partial),
    Checkpoint(String, Stage),
}

#[derive(Clone, Copy)]
enum Due {
    At(Instant),
    /// The interval is longer than the clock can count.
    Never,
    /// It has asked for a checkpoint, and takes records until that comes.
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

impl<E: Clone> PartWriter<E> {
    #[cold]
    fn begin<T>(&mut self) -> Result<Part<E>, Cause>
    where
        E: Encode<T>,
    {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        loop {
            self.last_stamp = now.max(self.last_stamp + 1);
            let name = format!("part-{:013}-{}", self.last_stamp, self.name_end);
            let destination = self.folder.join(&name);
            if Partial::path_for(&destination).exists() || destination.exists() {
                continue;
            }
            if self.staging.is_some() {
                return self.stage(name, SavedOutput::default());
            }
            let (partial, file) = match Partial::create(destination, &self.leftovers) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => continue,
                created => created.map_err(|error| unwritable(&self.folder, error))?,
            };
            let output = Output::new(self.encoder.clone(), file, Compression::of(&self.folder), partial.path())?;
            return Ok(Part { output, way_out: WayOut::Rename(partial), due: self.due() });
        }
    }

    fn due(&self) -> Due {
        Instant::now().checked_add(self.interval).map_or(Due::Never, Due::At)
    }

    fn stage<T>(&self, name: String, saved: SavedOutput) -> Result<Part<E>, Cause>
    where
        E: Encode<T>,
    {
        let destination = self.folder.join(&name);
        let compression = Compression::of(&destination);
        let (partial, file) =
            Partial::keep(destination, &self.leftovers).map_err(|error| unwritable(&self.folder, error))?;
        let (stage, output) = Stage::open(file, partial.path(), compression, self.encoder.clone(), saved)?;
        let output = output.ok_or("a complete part cannot be added to")?;
        Ok(Part { output, way_out: WayOut::Checkpoint(name, stage), due: self.due() })
    }

    /// An open part is completed now, but published only by the next checkpoint. Until then a restart finds it as this one did.
    fn inherit<T>(&mut self, inheritance: &Inheritance, subtask: &Subtask) -> Result<(), Cause>
    where
        E: Encode<T>,
    {
        inheritance.delete_strays(&self.folder, subtask)?;
        self.last_stamp = inheritance.last_stamp();
        self.staging = Some(Staging { subtask: subtask.clone(), tag: inheritance.tag.clone(), complete: Vec::new() });
        for SavedPart { name, output } in inheritance.open_parts(subtask) {
            self.part = Some(self.stage(name.clone(), output.clone())?);
            self.close()?;
            subtask.request_checkpoint();
        }
        Ok(())
    }

    fn close<T>(&mut self) -> Result<(), Cause>
    where
        E: Encode<T>,
    {
        let Some(Part { output, way_out, .. }) = self.part.take() else { return Ok(()) };
        match way_out {
            WayOut::Rename(partial) => {
                let _locked = output.close()?;
                partial.publish()
            }
            WayOut::Checkpoint(name, mut stage) => {
                stage.complete(output)?;
                self.staging.as_mut().ok_or("the job takes no checkpoints")?.complete.push((name, stage));
                Ok(())
            }
        }
    }
}

impl<T, E: Encode<T>> Writer<T> for PartWriter<E> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        match &mut self.part {
            Some(part) => part.output.write(&record),
            None => {
                let part = self.begin()?;
                self.part.insert(part).output.write(&record)
            }
        }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        let Some(part) = &mut self.part else { return Ok(()) };
        if matches!(part.due, Due::At(_)) && part.due.has_come() {
            let Some(staging) = &self.staging else { return self.close() };
            part.due = Due::AtNextCheckpoint;
            staging.subtask.request_checkpoint();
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
        if self.part.as_ref().is_some_and(|part| part.due.has_come()) {
            self.close()?;
        }
        let Some(Staging { tag, complete, .. }) = &mut self.staging else { return Ok(()) };
        let mut parts: Vec<SavedPart> =
            complete.drain(..).map(|(name, mut stage)| SavedPart { name, output: stage.prepare(draft) }).collect();
        if let Some(Part { output, way_out: WayOut::Checkpoint(name, stage), .. }) = &mut self.part {
            stage.mark(output)?;
            parts.push(SavedPart { name: name.clone(), output: stage.prepare(draft) });
        }
        draft.put(&SavedParts { tag: tag.clone(), last_stamp: self.last_stamp, parts })
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        // Other branches of the job may go on for long.
        if let Some(staging) = self.staging.as_ref().filter(|_| self.part.is_some()) {
            staging.subtask.request_checkpoint();
        }
        self.close()
    }
}
