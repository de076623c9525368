//! Gives the splits of a task's input channels numbers of the task's own. [`dataflow_core::splits`] has the protocol.

use std::collections::BTreeMap;
use std::mem;

use dataflow_core::splits::{SplitEvent, SplitId, SplitKind, SplitUpdate, UNLISTED};

/// The splits of all the inputs of a task. An *input* is one channel, or all the channels of a merged edge, whose
/// senders number their splits alike.
pub(super) struct InputSplits {
    inputs: Vec<Input>,
    last_id: SplitId,
    /// What the task announces before any record.
    first_events: Vec<(SplitId, SplitEvent)>,
}

struct Input {
    /// Whether its messages name their splits. If not, it is one split, which has the sender's number [`UNLISTED`].
    carries_splits: bool,
    /// The task's number for each live split, by the sender's.
    ids: BTreeMap<SplitId, SplitId>,
    /// The highest number that the sender has announced. On a merged edge, each announcement comes several times.
    last_announced: SplitId,
    open_channels: usize,
}

impl InputSplits {
    pub fn new() -> Self {
        Self { inputs: Vec::new(), last_id: UNLISTED, first_events: Vec::new() }
    }

    /// Adds an input of so many channels, and gives its number.
    pub fn add_input(&mut self, channels: usize, carries_splits: bool) -> usize {
        self.last_id += 1;
        let kind = if carries_splits { SplitKind::Unlisted } else { SplitKind::Channel };
        self.first_events.push((self.last_id, SplitEvent::Added(kind)));
        let ids = [(UNLISTED, self.last_id)].into();
        self.inputs.push(Input { carries_splits, ids, last_announced: UNLISTED, open_channels: channels });
        self.inputs.len() - 1
    }

    /// The announcement of the task's inputs, the first time that it is asked for.
    pub fn take_announcement(&mut self) -> Option<SplitUpdate> {
        let mut events = Some(mem::take(&mut self.first_events)).filter(|events| !events.is_empty())?;
        events.push((UNLISTED, SplitEvent::Ended));
        Some(SplitUpdate { current: None, events })
    }

    /// What a message from `input` says, in the task's numbers.
    pub fn translate(&mut self, input: usize, told: SplitUpdate, has_records: bool) -> SplitUpdate {
        let input = &mut self.inputs[input];
        let current = if input.carries_splits { told.current } else { has_records.then_some(UNLISTED) };
        let current = current.and_then(|id| input.ids.get(&id).copied());
        let events = told.events.into_iter().filter_map(|(id, event)| {
            let own = match event {
                SplitEvent::Added(_) if id <= input.last_announced => None,
                SplitEvent::Added(_) => {
                    (input.last_announced, self.last_id) = (id, self.last_id + 1);
                    input.ids.insert(id, self.last_id);
                    Some(self.last_id)
                }
                SplitEvent::Ended => input.ids.remove(&id),
                SplitEvent::Watermark(_) | SplitEvent::Silent(_) => input.ids.get(&id).copied(),
            };
            Some((own?, event))
        });
        SplitUpdate { current, events: events.collect() }
    }

    /// Notes that a channel of `input` is complete. If it was the last, that ends the input's splits.
    pub fn finish_channel(&mut self, input: usize, update: &mut SplitUpdate) {
        let input = &mut self.inputs[input];
        input.open_channels -= 1;
        if input.open_channels == 0 {
            update.events.extend(mem::take(&mut input.ids).into_values().map(|id| (id, SplitEvent::Ended)));
        }
    }
}
