//! Merges what a task's input channels say of their splits. [`dataflow_core::splits`] has the protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use dataflow_core::splits::{AfterBatch, NewSplit, Progress, SplitBatch, SplitEvent, SplitId, SplitKind, SplitUpdate};

use super::message::Header;
use crate::plan::ExecutionEdge;

/// The splits of all the inputs of a task. An *input* is one channel, or all the channels of a merged edge.
#[derive(Default)]
pub(super) struct InputSplits<'g> {
    inputs: Vec<Input<'g>>,
    /// How many inputs have yet to list their first splits.
    unlisted: usize,
    live: BTreeMap<SplitId, Split>,
    /// For each reader, the number of its latest split. An announcement may come again after the split's end.
    announced: BTreeMap<u64, u64>,

    /// What has not been passed on: announcements, and the splits that may have come further.
    announcements: Vec<SplitEvent>,
    moved: BTreeSet<SplitId>,
    /// Whether some of that must not be overtaken by records.
    is_urgent: bool,
    /// How many messages have been read since events were last passed on.
    messages: usize,
}

struct Input<'g> {
    edge: &'g ExecutionEdge,
    sender: usize,
    /// The senders of all this edge's inputs.
    senders: Range<usize>,
    is_listed: bool,
}

struct Split {
    /// For each input that brings the split, from `first_input` on, the latest batch that is complete there.
    paths: Vec<u64>,
    first_input: usize,
    is_in_order: bool,
    has_feedback: bool,
    /// The highest batch of which a part has come.
    newest_batch: u64,
    /// The progress that has come by one path and has not been passed on, and the latest that has been.
    waiting: BTreeSet<Progress>,
    passed_on: Progress,
}

impl<'g> InputSplits<'g> {
    /// Adds the inputs of an edge, and gives the number of the input of each of its `senders`.
    pub fn add_edge(&mut self, edge: &'g ExecutionEdge, senders: Range<usize>) -> Vec<usize> {
        let first = self.inputs.len();
        let inputs = if edge.delivery.is_merged() { 0..1 } else { senders.clone() };
        for sender in inputs.clone() {
            self.inputs.push(Input { edge, sender, senders: inputs.clone(), is_listed: false });
            self.unlisted += 1;
        }
        (0..senders.len()).map(|channel| first + channel.min(inputs.len() - 1)).collect()
    }

    /// Once all edges have been added: each input from a stage that makes new records is one split, and a table has none.
    pub fn list_results(&mut self) {
        for index in 0..self.inputs.len() {
            let Input { edge, sender, .. } = self.inputs[index];
            if edge.fills_table {
                self.note_listed(index);
            } else if !edge.carries_splits {
                let split = NewSplit { kind: SplitKind::Results, subtasks: sender..sender + 1, is_in_order: true };
                self.add(index, self.inputs[index].results_id(), split);
                self.note_listed(index);
            }
        }
    }

    /// Takes in a message, and gives the batch that its records are from. On a merged edge, `blocks_read` is how many
    /// blocks are complete with it.
    pub fn note(&mut self, input: usize, header: &mut Header, blocks_read: u64) -> Option<SplitBatch> {
        let SplitUpdate { current, events } = mem::take(&mut header.splits);
        let edge = self.inputs[input].edge;
        self.messages += 1;

        // Readers that share a source's blocks count their batches apart. Together their batches are the blocks.
        let block = header.block.map(|block| block.number + 1);
        let batch_or = |own, between_blocks| if edge.joins_readers { block.unwrap_or(between_blocks) } else { own };
        let number = batch_or(current.map_or(0, |batch| batch.number), blocks_read + 1);
        let split = if edge.carries_splits {
            current.map(|batch| self.inputs[input].own_id(batch.split))
        } else {
            header.has_records.then(|| self.inputs[input].results_id())
        };
        let current = split.and_then(|split| self.note_batch(split, number, header.has_records));

        for event in events {
            match event {
                SplitEvent::Added(id, split) => self.add(input, self.inputs[input].own_id(id), split),
                SplitEvent::Listed => self.note_listed(input),
                SplitEvent::Reached(id, mut progress) => {
                    if progress != Progress::END {
                        progress.batch = batch_or(progress.batch, blocks_read);
                    }
                    self.note_progress(input, self.inputs[input].own_id(id), progress);
                }
            }
        }
        if edge.joins_readers && edge.reports_batches && header.block.is_some_and(|block| block.ends) {
            self.note_progress_of_all(input, Progress::past(blocks_read));
        }
        current
    }

    /// Notes that one input is complete, while others are not.
    pub fn finish(&mut self, input: usize) {
        self.note_listed(input);
        self.note_progress_of_all(input, Progress::END);
    }

    /// Whether events may wait for more to join them. Each input repeats a split's progress, and passing all of it on
    /// at once saves a message to every later subtask.
    pub fn gathers_events(&self) -> bool {
        self.inputs.len() > 1
    }

    /// Whether the events must be passed on before the message with this header is read.
    pub fn must_precede(&self, next: &Header) -> bool {
        (self.is_urgent && (next.has_records || next.splits.current.is_some())) || self.messages >= self.inputs.len()
    }

    /// The events that have not been passed on.
    pub fn take_events(&mut self) -> Vec<SplitEvent> {
        (self.is_urgent, self.messages) = (false, 0);
        let mut events = mem::take(&mut self.announcements);
        while let Some(id) = self.moved.pop_first() {
            let split = self.live.get_mut(&id).expect("a split ends only here");
            split.take_progress(|progress| events.push(SplitEvent::Reached(id, progress)));
            if split.passed_on == Progress::END {
                self.live.remove(&id);
            }
        }
        events
    }

    fn add(&mut self, index: usize, id: SplitId, told: NewSplit) {
        let Input { edge, sender, ref senders, .. } = self.inputs[index];
        let (paths, subtasks) = if edge.delivery.is_merged() {
            (0..1, 0..edge.receivers)
        } else {
            let Range { start, end } = told.subtasks;
            (start.max(senders.start)..end.min(senders.end), edge.targets(start).start..edge.targets(end - 1).end)
        };
        let (is_in_order, has_feedback) = (told.is_in_order && paths.len() == 1, told.kind.feedback().is_some());
        if self.announced.get(&id.reader).is_none_or(|&latest| latest < id.number) {
            self.announced.insert(id.reader, id.number);
            let split = Split {
                paths: vec![0; paths.len()],
                first_input: index - (sender - paths.start),
                is_in_order,
                has_feedback,
                newest_batch: 0,
                waiting: BTreeSet::new(),
                passed_on: Progress::default(),
            };
            self.live.insert(id, split);
        } else if let Some(split) = self.live.get_mut(&id).filter(|split| has_feedback && !split.has_feedback) {
            // The first announcement came by way of another process.
            split.has_feedback = true;
        } else {
            return;
        }
        self.announcements.push(SplitEvent::Added(id, NewSplit { kind: told.kind, subtasks, is_in_order }));
        self.is_urgent = true;
    }

    fn note_listed(&mut self, input: usize) {
        if !mem::replace(&mut self.inputs[input].is_listed, true) {
            self.unlisted -= 1;
            if self.unlisted == 0 {
                self.announcements.push(SplitEvent::Listed);
                self.is_urgent = true;
            }
        }
    }

    fn note_batch(&mut self, id: SplitId, number: u64, has_records: bool) -> Option<SplitBatch> {
        let split = self.live.get_mut(&id)?;
        if !has_records && !split.is_in_order {
            // Earlier records may be on their way by another path, so this is no silence until they have come.
            split.waiting.insert(Progress { batch: number, then: AfterBatch::Silence(0) });
            return None;
        }
        let is_new = number > split.newest_batch;
        split.newest_batch = split.newest_batch.max(number);
        (has_records || is_new).then_some(SplitBatch { split: id, number, is_new })
    }

    fn note_progress(&mut self, input: usize, id: SplitId, progress: Progress) {
        let Some(split) = self.live.get_mut(&id) else { return };
        let Some(path) = input.checked_sub(split.first_input).and_then(|path| split.paths.get_mut(path)) else {
            return;
        };
        *path = progress.batch.max(*path);
        if progress.then != AfterBatch::Nothing {
            split.waiting.insert(progress);
            self.is_urgent |= split.is_in_order;
        }
        self.moved.insert(id);
    }

    fn note_progress_of_all(&mut self, input: usize, progress: Progress) {
        for id in self.live.keys().copied().collect::<Vec<_>>() {
            self.note_progress(input, id, progress);
        }
    }
}

impl Input<'_> {
    /// The task's name for a split that the sender has named.
    fn own_id(&self, id: SplitId) -> SplitId {
        SplitId { reader: self.edge.first_reader + if self.edge.joins_readers { 0 } else { id.reader }, ..id }
    }

    /// The task's name for the sender's results.
    fn results_id(&self) -> SplitId {
        self.own_id(SplitId { reader: self.sender as u64, number: 0 })
    }
}

impl Split {
    /// Gives, in order, the progress that all paths have made and that has not been passed on.
    fn take_progress(&mut self, mut pass_on: impl FnMut(Progress)) {
        let complete = self.paths.iter().copied().min().expect("a split has a path");
        let due = self.waiting.extract_if(..=Progress { batch: complete, ..Progress::END }, |_| true);
        for progress in due.chain([Progress::past(complete)]) {
            if progress > self.passed_on {
                self.passed_on = progress;
                pass_on(progress);
            }
        }
    }
}
