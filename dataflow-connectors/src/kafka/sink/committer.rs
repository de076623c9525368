//! Which transactions one process writes, and when.
//!
//! Each process has a transactional id, and each id a *marker*: the number of the last checkpoint whose records were
//! written under it. An id has a marker before any checkpoint names it, and every checkpoint moves it on, with records
//! or without. So a run that resumes from checkpoint `n` finds `n` or `n - 1` under each id there, and knows whether to
//! write those records. Anything else means that it cannot know, and it fails.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use dataflow_core::{Cause, Checkpoint, Subtask};

use super::Request;
use super::parcel::{Label, Parcel};
use super::transaction::{Transactor, Unanswered};
use crate::kafka::client::Phase;
use crate::kafka::start_anew;
use crate::kafka::waiting::Watch;
use crate::lock;

pub(super) struct Committer {
    pub request: Request,
    /// The number of the checkpoint that this run resumes from, or 0.
    resumed: u64,
    /// The ids in that checkpoint, each under its process's first subtask.
    earlier_ids: BTreeMap<usize, String>,
    /// For a process whose first subtask was not the first of any then.
    new_id: String,
    own_id: OnceLock<String>,
    first_subtask: Mutex<Option<usize>>,
    watch: Watch,
    /// The latest to be used. Connecting is slow, and a job in one process only ever needs one.
    transactor: Mutex<Option<Transactor>>,
}

impl Committer {
    pub fn resume(request: Request, checkpoint: &Checkpoint<'_>) -> Result<Self, Cause> {
        let mut earlier_ids = BTreeMap::new();
        for label in checkpoint.values::<Label>() {
            let Label { topic, transactional_id, subtask, .. } = label?;
            if topic != request.settings.topic {
                return Err(format!(
                    "the checkpoint has output for the Kafka topic `{topic}`, but the sink now writes `{}`; \
                    to change the topic, stop the job in good order, {}",
                    request.settings.topic,
                    start_anew("sink")
                )
                .into());
            }
            if !earlier_ids.values().any(|id| *id == transactional_id) {
                earlier_ids.insert(subtask, transactional_id);
            }
        }
        // The random part tells apart the processes, and two sinks of one job.
        let random = RandomState::new().hash_one(());
        let new_id = format!("{}-{}-{random:016x}", request.transaction_prefix, checkpoint.job_id());
        let (own_id, first_subtask, watch, transactor) = Default::default();
        Ok(Self {
            request,
            resumed: checkpoint.number(),
            earlier_ids,
            new_id,
            own_id,
            first_subtask,
            watch,
            transactor,
        })
    }

    /// Checks the topic, with the connection that subtask 0 will need. This fences nobody yet.
    pub fn open(&self) -> Result<(), Cause> {
        let transactor = Transactor::new(&self.request.settings, &self.watch, self.id_for(0))?;
        lock(&self.transactor).insert(transactor).reach(Phase::Starting)
    }

    pub fn enrol(&self, subtask: &Subtask) {
        self.watch.follow(subtask);
        let mut first = lock(&self.first_subtask);
        *first = Some(subtask.index().min(first.unwrap_or(usize::MAX)));
    }

    /// The id of this process, whose writers have all been made.
    pub fn own_id(&self) -> &str {
        self.own_id.get_or_init(|| self.id_for(lock(&self.first_subtask).unwrap_or(0)).to_owned())
    }

    /// Sees to it that this process's id has a marker before checkpoint `number` names it.
    pub fn claim_id(&self, number: u64) -> Result<(), Cause> {
        self.with(self.own_id(), |transactor| match transactor.marker()? {
            None if self.own_id() == self.new_id => transactor.commit(number - 1, std::iter::empty()),
            Some(marker) if marker == number - 1 => Ok(()),
            marker => Err(self.misfit(self.own_id(), marker, number - 1)),
        })
    }

    pub fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        if checkpoint.number() == self.resumed {
            // Subtask 0's comes last, as it stays in use.
            self.earlier_ids.values().rev().try_for_each(|id| self.commit_under(id, checkpoint))
        } else {
            // A process may have none of the sink's subtasks.
            self.own_id.get().map_or(Ok(()), |id| self.commit_under(id, checkpoint))
        }
    }

    fn commit_under(&self, id: &str, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let number = checkpoint.number();
        self.with(id, |transactor| match transactor.marker()? {
            Some(marker) if marker == number => Ok(()),
            Some(marker) if marker + 1 == number => {
                let is_foreign = |parcel: &Parcel| parcel.transactional_id != id;
                transactor.commit(number, checkpoint.values().filter(|parcel| !parcel.as_ref().is_ok_and(is_foreign)))
            }
            marker => Err(self.misfit(id, marker, number)),
        })
    }

    fn id_for(&self, first_subtask: usize) -> &str {
        self.earlier_ids.get(&first_subtask).unwrap_or(&self.new_id)
    }

    /// Does `work` under `id`. It begins by looking at the marker, so it can be repeated if it gets stuck.
    fn with(&self, id: &str, work: impl Fn(&mut Transactor) -> Result<(), Cause>) -> Result<(), Cause> {
        let (settings, mut kept, began) = (&self.request.settings, lock(&self.transactor), Instant::now());
        loop {
            let transactor = match kept.take().filter(|transactor| transactor.id == id) {
                Some(transactor) => kept.insert(transactor),
                None => kept.insert(Transactor::new(settings, &self.watch, id)?),
            };
            match work(transactor) {
                Err(cause) if cause.is::<Unanswered>() && began.elapsed() < settings.outage_timeout() => *kept = None,
                outcome => return outcome,
            }
        }
    }

    fn misfit(&self, id: &str, marker: Option<u64>, number: u64) -> Cause {
        let settings = &self.request.settings;
        let trouble = match marker {
            Some(marker) if marker > number => format!(
                "{settings} already has the records of checkpoint {marker}, so going on from checkpoint {number} would \
                repeat some: the checkpoint folder is an old copy. Use the current one, or to accept the repeats"
            ),
            Some(marker) => format!(
                "{settings} has records only up to checkpoint {marker}, so going on from checkpoint {number} would \
                leave a gap: the brokers have lost data, or the offset of the group `{id}` was changed. To accept the gap"
            ),
            None => format!(
                "cannot tell whether {settings} has the records of checkpoint {number}: the group `{id}`, which marks \
                that, has no offset. It has expired, or the topic or the cluster is another. To go on without writing them"
            ),
        };
        format!("{trouble}, {}", start_anew("sink")).into()
    }
}
