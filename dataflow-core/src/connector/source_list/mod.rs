//! Several sources of one type, read as one.
//!
//! Each *member* is read by one subtask, as if the member had a parallelism of 1. So its records keep their order, it has
//! a watermark of its own, and only one process opens it. The only member of a list of one is read by all the subtasks.
//!
//! A checkpoint keeps each member's position under the member's name, so the list may change between runs.

mod reader;

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use serde::{Deserialize, Serialize};

use self::reader::ListReader;
use super::{BoxSource, Meter, Opening, Reader, ReaderThreads, RecordHasher, Replay, Source, Unit};
use crate::batch::Lend;
use crate::error::Cause;
use crate::subtask::Subtask;

/// One source that reads all of a list, each with its own watermark and position.
///
/// A job makes one of any `Vec` of sources that starts a pipeline. Make it yourself, with `from` or `collect`, to pass a
/// list where a [`Source`] is wanted.
pub struct SourceList<S: Source> {
    members: Vec<Member<S>>,
    /// The names in the checkpoint that no member has.
    unclaimed: Vec<String>,
    is_timed: bool,
    hasher: RecordHasher<<S::Batch as Lend>::Owned>,
    member_hashers: Vec<RecordHasher<<S::Batch as Lend>::Owned>>,
}

struct Member<S> {
    source: S,
    /// Members with the same `input_name` are numbered, which only a job without checkpoints allows.
    name: String,
    /// Whether this process answers for it, and whether it has opened it. It does not open one that had ended.
    is_own: bool,
    is_open: bool,
    opens_to_check: bool,
    reads_in_blocks: bool,
    /// How many of its readers in this process have yet to reach their end.
    readers: AtomicUsize,
    has_ended: AtomicBool,
    /// Where it reports, once it is open.
    meter: Meter,
    /// Its size, if it had ended before this run.
    size: Option<(u64, Unit)>,
}

impl<S> Member<S> {
    fn note_reader_ended(&self) {
        if self.readers.fetch_sub(1, SeqCst) == 1 {
            self.has_ended.store(true, SeqCst);
        }
    }
}

/// Where one process is with the members of a [`SourceList`] that it reads.
#[derive(Serialize, Deserialize)]
pub struct ListPosition<P> {
    members: Vec<MemberPosition<P>>,
}

#[derive(Serialize, Deserialize)]
struct MemberPosition<P> {
    name: String,
    has_ended: bool,
    /// Empty if it had ended before this run. It is no `Option`, as a position may itself be saved as "nothing".
    position: Vec<P>,
    /// Only once it has ended.
    #[serde(default)]
    size: Option<(u64, Unit)>,
}

impl<S: Source> FromIterator<S> for SourceList<S> {
    fn from_iter<I: IntoIterator<Item = S>>(sources: I) -> Self {
        let mut seen: HashMap<Option<String>, usize> = HashMap::new();
        let members = sources.into_iter().map(|source| {
            let given = source.input_name();
            let count = *seen.entry(given.clone()).and_modify(|count| *count += 1).or_insert(1);
            let name = match given {
                Some(name) if count == 1 => name,
                Some(name) => format!("{name} ({count})"),
                None => unnamed(count),
            };
            let (is_own, is_open, opens_to_check, reads_in_blocks, readers, has_ended) = Default::default();
            let (meter, size) = Default::default();
            Member { source, name, is_own, is_open, opens_to_check, reads_in_blocks, readers, has_ended, meter, size }
        });
        let (unclaimed, is_timed, hasher, member_hashers) = Default::default();
        Self { members: members.collect(), unclaimed, is_timed, hasher, member_hashers }
    }
}

impl<S: Source> From<Vec<S>> for SourceList<S> {
    fn from(sources: Vec<S>) -> Self {
        sources.into_iter().collect()
    }
}

impl<S: Source> fmt::Debug for SourceList<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members.iter().map(|member| &member.name)).finish()
    }
}

impl<S: Source> SourceList<S> {
    /// Whether all subtasks read the one member.
    fn is_shared(&self) -> bool {
        S::PARALLEL && self.members.len() == 1
    }

    /// Refuses members that only their order tells apart, as a change of the list would swap their positions.
    fn require_distinct_names(&self) -> Result<(), Cause> {
        let mut places = HashMap::new();
        for (place, member) in (1..).zip(&self.members) {
            let given = member.source.input_name();
            let Some(earlier) = places.insert(given.clone().unwrap_or_else(|| unnamed(1)), place) else { continue };
            let fault = given.map_or_else(|| "have no name".to_owned(), |name| format!("are both called `{name}`"));
            return Err(format!(
                "sources {earlier} and {place} of this list {fault}, so a checkpoint could not tell their positions \
                 apart; give each a name of its own with `.named(\"..\")`"
            )
            .into());
        }
        Ok(())
    }
}

/// What a list calls the member that is number `count` among those without a name.
fn unnamed(count: usize) -> String {
    format!("source {count}")
}

impl<S: Source> Source for SourceList<S> {
    type Batch = S::Batch;

    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        let names: Vec<String> = self.members.iter().map(|member| member.name.clone()).collect();
        let first = opening.agree(|| Ok(names.clone()))?;
        if first != names {
            return Err(format!("its list is {names:?} here and {first:?} in process 0; start them all alike").into());
        }
        if let Some(name) = self.unclaimed.iter().find(|name| !opening.drops_state(name)) {
            return Err(format!(
                "the checkpoint has the position of `{name}`, which is no longer in this list; put it back, or to drop \
                 the position, run with `--drop-state {name:?}`"
            )
            .into());
        }
        let is_shared = self.is_shared();
        self.is_timed = opening.is_timed();
        for (index, member) in self.members.iter_mut().enumerate() {
            member.is_own = is_shared || index % opening.parallelism() % opening.processes() == opening.process();
            let may_open = member.opens_to_check || !opening.is_trial();
            member.is_open = member.is_own && may_open && !*member.has_ended.get_mut();
            if !member.is_open {
                let reports = if is_shared { opening.process() == 0 } else { member.is_own };
                if let Some(size) = member.size.filter(|_| reports) {
                    opening.meter().add_part(None).set_complete(size);
                }
                continue;
            }
            if is_shared {
                member.meter = opening.meter();
                let subtasks = (opening.process()..opening.parallelism()).step_by(opening.processes());
                *member.readers.get_mut() = subtasks.len();
                member.source.open(opening)?;
            } else {
                let mut alone = opening.alone(Some(&member.name));
                member.meter = alone.meter();
                member.source.open(&mut alone)?;
                (*member.readers.get_mut(), member.reads_in_blocks) = (1, alone.blocks().is_some());
            }
        }
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, S::Batch>, Cause> {
        self.member_hashers.iter().for_each(|hasher| hasher.set(self.hasher.get()));
        let is_shared = self.is_shared();
        let (first, reading) = if is_shared { (0, subtask.clone()) } else { (subtask.index(), subtask.alone()) };
        let (mut readers, mut threads) = (Vec::new(), ReaderThreads::default());
        for member in self.members.iter().skip(first).step_by(subtask.parallelism()).filter(|member| member.is_open) {
            let (reader, own_threads) = member.source.reader(&reading)?.into_parts();
            readers.push((member, reader));
            threads.extend(own_threads);
        }
        Ok(Reader::from_parts(Box::new(ListReader::new(readers, subtask, is_shared, self.is_timed)), threads))
    }

    fn close(&self) -> Result<(), Cause> {
        self.members.iter().filter(|member| member.is_open).try_for_each(|member| member.source.close())
    }

    /// A later run may have a longer list.
    fn remembers_its_end(&self) -> bool {
        true
    }

    fn boxed(self) -> BoxSource<<S::Batch as Lend>::Owned>
    where
        Self: 'static,
    {
        BoxSource::replaying(self.members.into_iter().map(|member| member.source.boxed()).collect::<SourceList<_>>())
    }
}

#[diagnostic::do_not_recommend]
impl<S: Replay> Replay for SourceList<S> {
    type Position = ListPosition<S::Position>;

    fn resume(&mut self, positions: Vec<Self::Position>) -> Result<(), Cause> {
        self.require_distinct_names()?;
        let mut saved: HashMap<String, (bool, Vec<S::Position>, _)> = HashMap::new();
        for MemberPosition { name, has_ended, position, size } in positions.into_iter().flat_map(|it| it.members) {
            let (have_all_ended, positions, known_size) = saved.entry(name).or_insert((true, Vec::new(), None));
            *have_all_ended &= has_ended;
            positions.extend(position);
            *known_size = size.or(*known_size);
        }
        for member in &mut self.members {
            let (has_ended, positions, size) = saved.remove(&member.name).unwrap_or_default();
            if has_ended && !member.source.remembers_its_end() {
                (*member.has_ended.get_mut(), member.size) = (true, size);
            } else {
                member.source.resume(positions)?;
                member.opens_to_check = member.source.opens_to_check();
            }
        }
        self.unclaimed = saved.into_keys().collect();
        self.unclaimed.sort();
        self.member_hashers = self.members.iter().map(|member| member.source.record_hasher()).collect();
        Ok(())
    }

    fn position(&self) -> Result<Self::Position, Cause> {
        let members = self.members.iter().filter(|member| member.is_own).map(|member| {
            let position = member.is_open.then(|| member.source.position()).transpose()?.into_iter().collect();
            let has_ended = member.has_ended.load(SeqCst);
            let size = member.size.or_else(|| member.meter.size()).filter(|_| has_ended);
            Ok(MemberPosition { name: member.name.clone(), has_ended, position, size })
        });
        Ok(ListPosition { members: members.collect::<Result<_, Cause>>()? })
    }

    fn acknowledge(&self, position: Self::Position) -> Result<(), Cause> {
        for (member, saved) in self.members.iter().filter(|member| member.is_own).zip(position.members) {
            saved.position.into_iter().try_for_each(|position| member.source.acknowledge(position))?;
        }
        Ok(())
    }

    /// `open` finds the members that are gone, and leaves closed those that a check must not open.
    fn opens_to_check(&self) -> bool {
        true
    }

    fn record_hasher(&self) -> RecordHasher<<S::Batch as Lend>::Owned> {
        self.hasher.clone()
    }
}
