//! One subtask of a rolling sink: its open parts, and when they end.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use dataflow_core::connector::AsyncPhase;
use dataflow_core::{Cause, Draft, Ending, Subtask, Writer};

use super::folder::PartFolder;
use super::format::WriteFormat;
use super::markers::Markers;
use super::output::Output;
use super::partition::{EndOf, PartitionOf, folder_name};
use super::parts::{RestoredParts, SavedPart, SavedParts};
use super::staged::{SavedOutput, Staged};
use super::staging::Fence;
use super::unpublished::Unpublished;
use crate::compression::Compression;
use crate::offload::{WAITING_THREADS, in_parallel};

/// How many digits the time in a part's name has.
pub(super) const STAMP_DIGITS: usize = 13;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub interval: Duration,
    pub part_size: u64,
    pub open_parts: usize,
}

pub struct PartWriter<F, P, E> {
    folder: Arc<dyn PartFolder>,
    /// What follows the time in the name of each part.
    name_end: String,
    limits: Limits,
    format: F,
    partition: Arc<P>,
    end: Arc<E>,
    /// The time in the last part's name. Names rise even if the clock is set back.
    last_stamp: u64,
    open: Vec<OpenPart<F>>,
    /// Where in `open` the part with each key is.
    places: HashMap<Vec<u8>, usize, foldhash::fast::RandomState>,
    /// The key of the last record, and where its part was then.
    key: Vec<u8>,
    last_place: usize,
    records: u64,
    /// When all the parts are to be published. They share one time, so that they need one checkpoint.
    due: Due,
    has_evicted: bool,
    markers: Markers,
    /// `Some` whenever the job takes checkpoints.
    checkpointing: Option<Checkpointing>,
}

struct Checkpointing {
    subtask: Subtask,
    tag: String,
    earlier_tags: BTreeSet<String>,
    /// The parts that the next checkpoint publishes.
    complete: Vec<SavedPart>,
    /// What is left to do before those parts are durable. Each entry keeps a file open.
    syncs: Vec<AsyncPhase>,
    /// Only subtask 0 has one, since every run has that subtask.
    fence: Option<Fence>,
}

struct OpenPart<F> {
    /// Declared before `partial`, so that the last write has ended when the lock is released.
    output: Output<F>,
    partial: Unpublished,
    /// The part's final name.
    name: String,
    /// `Some` whenever the job takes checkpoints.
    staged: Option<Staged>,
    key: Vec<u8>,
    /// When its folder ends, if the sink marks folders.
    end: Option<i64>,
    /// How many records the writer had had before the part's first, and before its last.
    first_record: u64,
    last_record: u64,
}

#[derive(Clone, Copy)]
enum Due {
    /// No record has come since the parts were last published.
    Unset,
    At(Instant),
    /// The interval is longer than the clock can count.
    Never,
    /// The parts have asked for a checkpoint, and take records until that comes.
    AtNextCheckpoint,
}

impl Due {
    fn has_come(self) -> bool {
        match self {
            Self::At(time) => time <= Instant::now(),
            Self::Unset | Self::Never => false,
            Self::AtNextCheckpoint => true,
        }
    }
}

impl<F> OpenPart<F> {
    fn folder(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// Without checkpoints this publishes the part. With them it gives what the next one needs.
    fn close<T>(self) -> Result<Option<(SavedPart, AsyncPhase)>, Cause>
    where
        F: WriteFormat<T>,
    {
        let Self { partial, output, name, staged, .. } = self;
        let Some(mut staged) = staged else {
            output.finish()?;
            partial.sync()?;
            return partial.publish().map(|()| None);
        };
        staged.complete(output)?;
        let (output, sync) = staged.prepare();
        Ok(Some((SavedPart { name, output }, sync)))
    }
}

impl<F: Clone, P, E> PartWriter<F, P, E> {
    pub(super) fn new(
        folder: Arc<dyn PartFolder>,
        name_end: String,
        limits: Limits,
        format: F,
        partition: &Arc<P>,
        end: &Arc<E>,
    ) -> Self {
        Self {
            folder,
            name_end,
            limits,
            format,
            partition: Arc::clone(partition),
            end: Arc::clone(end),
            last_stamp: 0,
            open: Vec::new(),
            places: HashMap::default(),
            key: Vec::new(),
            last_place: 0,
            records: 0,
            due: Due::Unset,
            has_evicted: false,
            markers: Markers::default(),
            checkpointing: None,
        }
    }

    /// Completes this subtask's share of the parts that were open. Only the next checkpoint publishes them, so a crash
    /// before it leaves them for the next run to complete again.
    pub(super) fn restore<T>(&mut self, restored: &RestoredParts, subtask: &Subtask) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        self.last_stamp = restored.last_stamp();
        self.checkpointing = Some(Checkpointing {
            subtask: subtask.clone(),
            tag: restored.tag.clone(),
            earlier_tags: restored.earlier_tags.clone(),
            complete: Vec::new(),
            syncs: Vec::new(),
            fence: if subtask.index() == 0 { self.folder.fence()? } else { None },
        });
        for saved in restored.share_of(subtask) {
            saved.unmarked.iter().try_for_each(|(folder, &end)| self.markers.expect(folder, end))?;
            for part in saved.parts.iter().filter(|part| restored.is_inherited || !part.output.is_complete) {
                subtask.request_checkpoint();
                self.make_room()?;
                if restored.is_inherited {
                    self.copy_part(part, &restored.tag)?;
                } else {
                    self.open.push(self.open_part(
                        part.name.clone(),
                        self.folder.reopen(part)?,
                        part.output.clone(),
                    )?);
                }
            }
        }
        if restored.has_strays() {
            subtask.request_checkpoint();
        }
        self.close(|_| true)
    }

    /// Copies what a checkpoint counts of another job's part into a part with this job's `tag`. A multipart upload
    /// cannot be copied or renamed, so a part that has one is taken over under its own name.
    fn copy_part<T>(&mut self, part: &SavedPart, tag: &str) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        // A folder's name may have a dot too.
        let file_name = part.name.rfind('/').unwrap_or(0);
        let (stem, extension) =
            part.name.split_at(part.name[file_name..].find('.').map_or(part.name.len(), |dot| file_name + dot));
        let name = if part.output.has_sent_parts() {
            part.name.clone()
        } else {
            format!("{}-{tag}{extension}", stem.rsplit_once('-').map_or(stem, |(start, _)| start))
        };
        let Some(copy) = self.folder.copy(part, &name)? else { return Ok(()) };
        if !part.output.is_complete {
            self.open.push(self.open_part(name, copy, part.output.clone())?);
            return Ok(());
        }
        let (mut staged, _) =
            Staged::open(&copy, Compression::None.on_threads(1), self.format.clone(), part.output.clone())?;
        let (output, sync) = staged.prepare();
        self.note_complete(SavedPart { name, output }, sync);
        Ok(())
    }

    fn note_complete(&mut self, part: SavedPart, sync: AsyncPhase) {
        if let Some(Checkpointing { complete, syncs, .. }) = &mut self.checkpointing {
            complete.push(part);
            syncs.push(sync);
        }
    }

    /// Begins a part for `self.key`, and says where it is.
    #[cold]
    fn begin_part<T>(&mut self, end: Option<i64>) -> Result<usize, Cause>
    where
        F: WriteFormat<T>,
    {
        let folder = folder_name(&self.key)?;
        end.map_or(Ok(()), |end| self.markers.expect(&folder, end))?;
        if self.open.len() >= self.limits.open_parts && !mem::replace(&mut self.has_evicted, true) {
            let (folder, limit) = (self.folder.path().display().to_string(), self.limits.open_parts);
            let told = "a subtask writes to more folders than it may have open, so its parts are small; raise \
                        `max_open_files`, or put a `key_by` on the folder before the sink";
            tracing::warn!(target: "dataflow", %folder, limit, "{told}");
        }
        self.make_room()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let (name, partial) = loop {
            self.last_stamp = now.max(self.last_stamp + 1);
            let slash = if folder.is_empty() { "" } else { "/" };
            let name = format!("{folder}{slash}part-{:0STAMP_DIGITS$}-{}", self.last_stamp, self.name_end);
            if let Some(partial) = self.folder.begin(&name)? {
                break (name, partial);
            }
        };
        let part = OpenPart { key: self.key.clone(), end, ..self.open_part(name, partial, SavedOutput::default())? };
        self.places.insert(self.key.clone(), self.open.len());
        self.open.push(part);
        if matches!(self.due, Due::Unset) {
            self.due = Instant::now().checked_add(self.limits.interval).map_or(Due::Never, Due::At);
        }
        Ok(self.open.len() - 1)
    }

    fn open_part<T>(&self, name: String, partial: Unpublished, saved: SavedOutput) -> Result<OpenPart<F>, Cause>
    where
        F: WriteFormat<T>,
    {
        let (mut format, compression) = (self.format.clone(), Compression::of(name.as_ref()).on_threads(1));
        format.use_partition(Path::new(&name));
        let (staged, output) = if self.checkpointing.is_some() {
            let (staged, output) = Staged::open(&partial, compression, format, saved)?;
            (Some(staged), output.ok_or("a complete part cannot be added to")?)
        } else {
            (None, Output::create(format, &partial, compression)?)
        };
        let (first_record, last_record) = (self.records, self.records);
        Ok(OpenPart { output, partial, name, staged, key: Vec::new(), end: None, first_record, last_record })
    }

    /// Sees to it that one more file may be opened.
    fn make_room<T>(&mut self) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        if self.open.len() >= self.limits.open_parts {
            let oldest = self.open.iter().map(|part| part.last_record).min();
            self.close(|part| Some(part.last_record) == oldest)?;
        }
        match &mut self.checkpointing {
            Some(Checkpointing { syncs, .. }) if self.open.len() + syncs.len() >= self.limits.open_parts => {
                run_all(mem::take(syncs))
            }
            _ => Ok(()),
        }
    }

    /// Ends the chosen parts.
    fn close<T>(&mut self, is_chosen: impl Fn(&OpenPart<F>) -> bool) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        let mut chosen = Vec::new();
        for place in (0..self.open.len()).rev() {
            if is_chosen(&self.open[place]) {
                let part = self.open.swap_remove(place);
                self.places.remove(&part.key);
                if let Some(moved) = self.open.get(place).and_then(|moved| self.places.get_mut(&moved.key)) {
                    *moved = place;
                }
                chosen.push(part);
            }
        }
        for closed in in_parallel(chosen.into_iter(), WAITING_THREADS, OpenPart::close) {
            if let Some((part, sync)) = closed? {
                self.note_complete(part, sync);
            }
        }
        Ok(())
    }

    /// Ends the chosen parts, and has all that have ended published soon, along with the markers that are due.
    fn publish<T>(&mut self, is_chosen: impl Fn(&OpenPart<F>) -> bool) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        self.close(is_chosen)?;
        if self.open.is_empty() {
            self.due = Due::Unset;
        }
        match &self.checkpointing {
            Some(Checkpointing { complete, subtask, .. }) => {
                if !complete.is_empty() || self.markers.has_passed_any() {
                    subtask.request_checkpoint();
                }
                Ok(())
            }
            None => self.take_complete_folders().iter().try_for_each(|folder| self.folder.mark(folder)),
        }
    }

    fn take_complete_folders(&mut self) -> Vec<String> {
        self.markers.take_passed(|folder| self.open.iter().all(|part| part.folder() != folder))
    }

    fn take_record<T>(&mut self, record: &T) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
        P: PartitionOf<T>,
        E: EndOf<T>,
    {
        if P::IS_SET {
            self.key.clear();
            self.partition.write_key(record, &mut self.key)?;
        }
        let end = self.end.end(record);
        if self.open.get(self.last_place).is_none_or(|part| P::IS_SET && part.key != self.key) {
            self.last_place = match self.places.get(&self.key) {
                Some(&place) => place,
                None => self.begin_part(end)?,
            };
        }
        let part = &mut self.open[self.last_place];
        if let Some(end) = end.filter(|&end| Some(end) != part.end) {
            self.markers.expect(part.folder(), end)?;
        }
        let number = self.records;
        (part.last_record, self.records) = (number, number + 1);
        part.output.write(record)?;
        if part.output.size() >= self.limits.part_size {
            self.publish(|part| part.last_record == number)?;
        }
        Ok(())
    }
}

fn run_all(syncs: Vec<AsyncPhase>) -> Result<(), Cause> {
    in_parallel(syncs.into_iter(), WAITING_THREADS, |sync| sync()).into_iter().collect()
}

impl<T, F: WriteFormat<T>, P: PartitionOf<T>, E: EndOf<T>> Writer<T> for PartWriter<F, P, E> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.take_record(&record)
    }

    fn on_watermark(&mut self, watermark: i64) -> Result<(), Cause> {
        match self.markers.advance(watermark) {
            Some(ends) => self.publish(|part| part.end.is_some_and(|end| ends.contains(&end))),
            None => Ok(()),
        }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        if matches!(self.due, Due::At(_)) && self.due.has_come() {
            let Some(checkpointing) = &self.checkpointing else { return self.publish(|_| true) };
            self.due = Due::AtNextCheckpoint;
            checkpointing.subtask.request_checkpoint();
        }
        // Nobody reads a partial file, so it is not worth waking the threads of many for a few bytes each.
        if let [part] = &mut self.open[..] { part.output.flush() } else { Ok(()) }
    }

    fn next_flush(&self) -> Option<Instant> {
        if let Due::At(time) = self.due { Some(time) } else { None }
    }

    fn unpublished(&self) -> u64 {
        self.open.iter().map(|part| self.records - part.first_record).max().unwrap_or(0)
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        if self.checkpointing.is_none() {
            return Ok(());
        }
        if self.due.has_come() || draft.is_savepoint() {
            self.close(|_| true)?;
            self.due = Due::Unset;
        }
        let complete_folders = self.take_complete_folders();
        let Some(Checkpointing { tag, earlier_tags, complete, syncs, fence, .. }) = &mut self.checkpointing else {
            return Ok(());
        };
        let (mut parts, mut syncs) = (mem::take(complete), mem::take(syncs));
        for OpenPart { output, name, staged, .. } in &mut self.open {
            let Some(staged) = staged else { continue };
            staged.mark(output)?;
            let (output, sync) = staged.prepare();
            parts.push(SavedPart { name: name.clone(), output });
            syncs.push(sync);
        }
        draft.before_publishing(|| run_all(syncs));
        if let Some(fence) = fence {
            draft.before_publishing(fence.check());
        }
        draft.put(&SavedParts {
            tag: tag.clone(),
            earlier_tags: earlier_tags.clone(),
            last_stamp: self.last_stamp,
            parts,
            unmarked: self.markers.unmarked().clone(),
            complete_folders,
        })
    }

    fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
        if ending == Ending::Finished {
            self.markers.advance(i64::MAX);
        }
        // The last parts should not wait for other branches of the job, which may go on for long.
        self.publish(|_| true)
    }
}
