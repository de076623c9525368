//! What observers read: each task's watermarks and keys, each source's meter, and where each worker's time goes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use dataflow_core::connector::Reported;
use dataflow_core::instruments::Owner;
use dataflow_core::registry::Registry;
use dataflow_core::sync::lock;
use dataflow_core::{Meter, Subtask};
use serde::{Deserialize, Serialize};

use crate::plan::{Member, Plan};

/// A watermark that has moved on and off for this long has shown how long it pauses.
const SHOWS_RHYTHM: Duration = Duration::from_secs(1);
/// A pause is forgotten when none like it has come for so many times its length.
const REMEMBERED_FOR: u32 = 3;

pub(crate) struct Gauges {
    /// These are kept even with no observer, for the job's report.
    pub user_metrics: Arc<Registry>,
    /// One for each node.
    pub meters: Vec<Meter>,
    /// One for each worker.
    pub activities: Vec<CachePadded<Activity>>,
    /// For each chain, for each subtask. Empty if the job has no observer.
    pub tasks: Vec<Vec<TaskGauges>>,
    /// For each chain that users see, for each subtask.
    pub times: Mutex<Vec<Vec<Times>>>,
    /// The number of the checkpoint that this run started from.
    pub resumed_from: OnceLock<u64>,
}

/// A reader holds the lock only to copy the readings, so the task never waits for long.
pub(crate) type TaskGauges = Mutex<Readings>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Readings {
    pub clocks: Vec<ClockReading>,
    pub holder: HolderReading,
    /// One for each of its nodes that has state.
    pub keys: Vec<KeyCount>,
    /// Whether the task has ended, with its input or by a stop.
    pub has_ended: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ClockReading {
    pub watermark: i64,
    pub is_idle: bool,
    #[serde(skip, default = "Instant::now")]
    pub moved_at: Instant,
    /// Set once the watermark has first moved.
    #[serde(skip)]
    rhythm: Option<Rhythm>,
}

/// The longest of a watermark's recent pauses.
#[derive(Clone, Copy)]
struct Rhythm {
    first_moved_at: Instant,
    pause: Duration,
    pause_ended_at: Instant,
}

/// The split with the lowest watermark, if the task takes timestamps from splits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct HolderReading {
    pub name: Option<Arc<str>>,
    is_silent: bool,
    /// Each process times the silence by its own clock.
    #[serde(skip)]
    pub silent_since: Option<Instant>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct KeyCount {
    pub node: usize,
    pub keys: u64,
    #[serde(skip, default = "Instant::now")]
    pub counted_at: Instant,
}

/// How one subtask of a chain has spent its life, from about a hundred looks a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Times {
    /// Its thread ran its operators, or keyed and sent what they gave. A function that blocks counts as busy.
    pub busy: Duration,
    /// It could not go on: its thread ran a chain downstream of it, or waited for room in a queue downstream.
    pub backpressured: Duration,
    /// It waited for input: its thread slept, or ran a chain that is not downstream of it.
    pub idle: Duration,
}

/// One process's share of the gauges, for the others of its cluster to show as their own.
#[derive(Serialize, Deserialize)]
pub(crate) struct GaugesStatus {
    /// For each of the process's tasks, chain by chain.
    tasks: Vec<Readings>,
    times: Vec<Times>,
    /// For each node.
    meters: Vec<Reported>,
}

impl Gauges {
    pub fn new(plan: &Plan, is_observed: bool) -> Self {
        let (mut tasks, mut times) = (Vec::new(), Vec::new());
        if is_observed {
            let unmoved = ClockReading { watermark: i64::MIN, is_idle: false, moved_at: Instant::now(), rhythm: None };
            for chain in plan.spec().chains {
                let clocks = vec![unmoved; chain.clocks];
                let first = Readings { clocks, holder: HolderReading::default(), keys: Vec::new(), has_ended: false };
                tasks.push((0..plan.parallelism(chain.head)).map(|_| Mutex::new(first.clone())).collect());
            }
            times.extend(plan.view().chains.iter().map(|chain| vec![Times::default(); chain.parallelism]));
        }
        Self {
            user_metrics: Arc::default(),
            meters: plan.spec().nodes.iter().map(|_| Meter::default()).collect(),
            activities: (0..plan.slots()).map(|_| CachePadded::default()).collect(),
            tasks,
            times: Mutex::new(times),
            resumed_from: OnceLock::new(),
        }
    }

    /// Whether any process has an observer.
    pub fn is_observed(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// What the user's metrics of one subtask belong to.
    pub fn owner(&self, subtask: &Subtask) -> Owner {
        Owner { registry: Arc::clone(&self.user_metrics), node: subtask.node(), subtask: subtask.index() }
    }

    /// None if no process has an observer.
    pub fn status(&self, member: Member) -> Option<GaugesStatus> {
        self.is_observed().then(|| GaugesStatus {
            tasks: member.among(member.process, &self.tasks).map(|task| lock(task).clone()).collect(),
            times: member.among(member.process, lock(&self.times).iter()).copied().collect(),
            meters: self.meters.iter().map(Meter::reported).collect(),
        })
    }

    /// Takes in the status of the process `sender`.
    pub fn merge(&self, member: Member, sender: usize, status: GaugesStatus) {
        for (task, told) in member.among(sender, &self.tasks).zip(status.tasks) {
            let known = &mut *lock(task);
            known.clocks.iter_mut().zip(told.clocks).for_each(|(own, told)| own.set(told.watermark, told.is_idle));
            known.holder.set(told.holder.name, told.holder.is_silent);
            (known.keys, known.has_ended) = (told.keys, told.has_ended);
        }
        member.among(sender, lock(&self.times).iter_mut()).zip(status.times).for_each(|(own, told)| *own = told);
        self.meters.iter().zip(status.meters).for_each(|(meter, reported)| meter.hear(sender, reported));
    }
}

impl ClockReading {
    pub fn set(&mut self, watermark: i64, is_idle: bool) {
        self.is_idle = is_idle;
        if self.watermark == watermark {
            return;
        }
        let now = Instant::now();
        let pause = if self.rhythm.is_some() { now - self.moved_at } else { Duration::ZERO };
        let rhythm = self.rhythm.get_or_insert(Rhythm { first_moved_at: now, pause, pause_ended_at: now });
        if pause >= rhythm.pause / 2 || now - rhythm.pause_ended_at > REMEMBERED_FOR * rhythm.pause {
            (rhythm.pause, rhythm.pause_ended_at) = (pause, now);
        }
        (self.watermark, self.moved_at) = (watermark, now);
    }

    /// The longest of its recent pauses, once it has moved for long enough to tell.
    pub fn usual_pause(&self) -> Option<Duration> {
        self.rhythm.filter(|rhythm| self.moved_at - rhythm.first_moved_at >= SHOWS_RHYTHM).map(|rhythm| rhythm.pause)
    }
}

impl HolderReading {
    pub fn set(&mut self, name: Option<Arc<str>>, is_silent: bool) {
        let silent_since = is_silent.then(|| self.silent_since.unwrap_or_else(Instant::now));
        *self = Self { name, is_silent, silent_since };
    }
}

impl Readings {
    pub fn set_keys(&mut self, node: usize, keys: u64) {
        self.keys.retain(|count| count.node != node);
        self.keys.push(KeyCount { node, keys, counted_at: Instant::now() });
    }
}

/// What one worker is doing, which only that worker writes: 0 for nothing, else twice one more than the innermost chain
/// on its stack, plus 1 if that waits for room in a queue.
#[derive(Default)]
pub(crate) struct Activity(AtomicUsize);

/// Goes back to the activity before it when dropped.
pub(crate) struct ActivityGuard<'a> {
    activity: &'a Activity,
    before: usize,
}

impl Activity {
    #[inline]
    pub fn run(&self, chain: usize) -> ActivityGuard<'_> {
        self.begin(2 * (chain + 1))
    }

    /// The chain that is running has found a queue full.
    #[inline]
    pub fn wait_for_room(&self) -> ActivityGuard<'_> {
        self.begin(self.0.load(Relaxed) | 1)
    }

    #[inline]
    fn begin(&self, code: usize) -> ActivityGuard<'_> {
        let before = self.0.load(Relaxed);
        self.0.store(code, Relaxed);
        ActivityGuard { activity: self, before }
    }

    /// The innermost chain, and whether it waits for room.
    pub fn read(&self) -> Option<(usize, bool)> {
        let code = self.0.load(Relaxed);
        Some(((code / 2).checked_sub(1)?, code % 2 == 1))
    }
}

impl Drop for ActivityGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.activity.0.store(self.before, Relaxed);
    }
}
