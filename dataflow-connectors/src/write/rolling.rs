//! A folder of finished parts.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use dataflow_runtime::{Cause, Ending, Sink, Span, Subtask, Writer};

use super::output::Output;
use super::partial::{Leftovers, Partial, unwritable};
use crate::compression::Compression;
use crate::format::Encode;

/// The sink that [`FileSink::rolling`](super::FileSink::rolling) makes.
///
/// Each subtask writes parts of its own, named `part-MILLISECONDS-SUBTASK.EXTENSION`, so that the order of their names
/// is the order in which they were begun. No part is empty, and none replaces an earlier run's.
#[derive(Debug)]
pub struct RollingSink<E> {
    folder: PathBuf,
    encoder: E,
    interval: Span,
    leftovers: Leftovers,
}

impl<E> RollingSink<E> {
    pub(super) fn new(folder: PathBuf, encoder: E, interval: Span) -> Self {
        Self { folder, encoder, interval, leftovers: Leftovers::default() }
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

    fn open(&mut self) -> Result<(), Cause> {
        self.interval()?;
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, error))
    }

    fn writer(&self, subtask: &Subtask) -> Result<PartWriter<E>, Cause> {
        let compression = match Compression::of(&self.folder) {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
        };
        Ok(PartWriter {
            folder: self.folder.clone(),
            name_end: format!("{:03}.{}{compression}", subtask.index(), E::EXTENSION),
            encoder: self.encoder.clone(),
            interval: self.interval()?,
            leftovers: self.leftovers.clone(),
            last_stamp: 0,
            part: None,
        })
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
    last_stamp: u128,
    part: Option<Part<E>>,
}

struct Part<E> {
    output: Output<E>,
    partial: Partial,
    /// None if the interval is longer than the clock can count.
    due: Option<Instant>,
}

impl<E: Clone> PartWriter<E> {
    #[cold]
    fn begin(&mut self) -> Result<Part<E>, Cause> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        loop {
            self.last_stamp = now.max(self.last_stamp + 1);
            let destination = self.folder.join(format!("part-{:013}-{}", self.last_stamp, self.name_end));
            if Partial::path_for(&destination).exists() || destination.exists() {
                continue;
            }
            let (partial, file) = match Partial::create(destination, &self.leftovers) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => continue,
                created => created.map_err(|error| unwritable(&self.folder, error))?,
            };
            let output = Output::new(self.encoder.clone(), file, Compression::of(&self.folder), partial.path())?;
            return Ok(Part { output, partial, due: Instant::now().checked_add(self.interval) });
        }
    }

    fn publish<T>(&mut self) -> Result<(), Cause>
    where
        E: Encode<T>,
    {
        let Some(Part { output, partial, .. }) = self.part.take() else { return Ok(()) };
        let _locked = output.close()?;
        partial.publish()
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
        match &mut self.part {
            Some(part) if part.due.is_some_and(|due| due <= Instant::now()) => self.publish(),
            Some(part) => part.output.flush(),
            None => Ok(()),
        }
    }

    fn next_flush(&self) -> Option<Instant> {
        self.part.as_ref()?.due
    }

    fn unpublished(&self) -> u64 {
        self.part.as_ref().map_or(0, |part| part.output.records())
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        self.publish()
    }
}
