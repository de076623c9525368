//! The recent past, from which rates and shares of time are taken. Its size does not grow with the job's age.

use std::collections::VecDeque;
use std::time::Duration;

use dataflow_runtime::metrics::{ChainSnapshot, OperatorSnapshot, Snapshot};

/// The time between records of the history.
pub const STEP: Duration = Duration::from_secs(1);
/// How many steps a rate is taken over.
const RECENT: usize = 5;
/// How many steps the charts go back.
const CHARTED: usize = 600;
/// The fewest records between two of an operator's `marks`.
const RECORDS_PER_MARK: u64 = 250;

pub struct History {
    first: Snapshot,
    /// Oldest first, and never empty.
    recent: VecDeque<Snapshot>,
    charted: VecDeque<Moment>,
    /// For each operator, the records that each subtask had been given at a few recent steps, oldest first. They reach
    /// further back on a slow stream, so that there are enough records since the first to judge skew by.
    marks: Vec<VecDeque<Vec<u64>>>,
}

/// Records in and out at one time.
struct Moment {
    elapsed: Duration,
    job: [u64; 2],
    operators: Vec<[u64; 2]>,
}

/// Records in and out a second, in the step that ended at `elapsed`.
pub struct Point {
    pub elapsed: Duration,
    pub rates: [f64; 2],
}

impl History {
    /// `first` is from before the job began.
    pub fn new(first: Snapshot) -> Self {
        let marks = first.operators.iter().map(|operator| [vec![0; operator.subtasks.len()]].into()).collect();
        Self { recent: [first.clone()].into(), charted: [Moment::of(&first)].into(), marks, first }
    }

    pub fn record(&mut self, snapshot: Snapshot) {
        let since_last = snapshot.elapsed.saturating_sub(self.charted[self.charted.len() - 1].elapsed);
        if since_last < STEP / 2 {
            // So short a step would make a spike in the chart, so the job's end replaces the moment before it.
            if !snapshot.status.has_ended() || since_last.is_zero() {
                return;
            }
            self.charted.truncate((self.charted.len() - 1).max(1));
        }
        self.charted.push_back(Moment::of(&snapshot));
        self.charted.drain(..self.charted.len().saturating_sub(CHARTED + 1));
        for (marks, operator) in self.marks.iter_mut().zip(&snapshot.operators) {
            if operator.records_in().abs_diff(marks[marks.len() - 1].iter().sum()) >= RECORDS_PER_MARK {
                marks.push_back(operator.subtasks.iter().map(|subtask| subtask.records_in).collect());
                marks.drain(..marks.len().saturating_sub(RECENT));
            }
        }
        self.recent.push_back(snapshot);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
    }

    /// The last few seconds of a running job, or the whole of one that has ended.
    pub fn period<'a>(&'a self, now: &'a Snapshot) -> Period<'a> {
        match now.status.has_ended() {
            true => Period { then: &self.first, now, marks: &[] },
            false => Period { then: &self.recent[0], now, marks: &self.marks },
        }
    }

    /// What the sources read and the sinks were given.
    pub fn of_job(&self) -> Vec<Point> {
        self.points(|moment| moment.job)
    }

    pub fn of_operator(&self, id: usize) -> Option<Vec<Point>> {
        (1..=self.first.operators.len()).contains(&id).then(|| self.points(|moment| moment.operators[id - 1]))
    }

    fn points(&self, counts: impl Fn(&Moment) -> [u64; 2]) -> Vec<Point> {
        let steps = self.charted.iter().zip(self.charted.iter().skip(1));
        let point = |(then, now): (&Moment, &Moment)| Point {
            elapsed: now.elapsed,
            rates: [0, 1].map(|side| rate(counts(then)[side], counts(now)[side], now.elapsed - then.elapsed)),
        };
        steps.map(point).collect()
    }
}

impl Moment {
    fn of(job: &Snapshot) -> Self {
        let operators = job.operators.iter().map(|operator| [operator.records_in(), operator.records_out()]);
        Self { elapsed: job.elapsed, job: [job.records_read(), job.records_written()], operators: operators.collect() }
    }
}

/// The stretch of time between two snapshots of one job.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    pub then: &'a Snapshot,
    pub now: &'a Snapshot,
    marks: &'a [VecDeque<Vec<u64>>],
}

/// The parts of a [`Period`] that one subtask of a chain spent in each way. They add up to less than 1 once it has ended.
#[derive(Clone, Copy)]
pub struct Shares {
    pub busy: f64,
    pub backpressured: f64,
    pub idle: f64,
}

impl Period<'_> {
    pub fn length(self) -> Duration {
        self.now.elapsed.saturating_sub(self.then.elapsed)
    }

    /// How much `count` rose in a second.
    pub fn rate(self, count: impl Fn(&Snapshot) -> u64) -> f64 {
        rate(count(self.then), count(self.now), self.length())
    }

    /// The records that each subtask was given. If the period has few, the latest before it count too.
    pub fn latest_records(self, operator: &OperatorSnapshot) -> Vec<u64> {
        let before = |subtask: usize| self.marks.get(operator.id - 1).map_or(0, |marks| marks[0][subtask]);
        operator.subtasks.iter().enumerate().map(|(index, it)| it.records_in.saturating_sub(before(index))).collect()
    }

    /// One for each subtask.
    pub fn shares(self, chain: &ChainSnapshot) -> Vec<Shares> {
        let subtasks = chain.subtasks.iter().zip(&self.then.chains[chain.id - 1].subtasks);
        let shares = subtasks.map(|(now, then)| {
            let spent = [now.busy - then.busy, now.backpressured - then.backpressured, now.idle - then.idle];
            let whole = self.length().max(spent.iter().sum()).max(Duration::from_nanos(1));
            let [busy, backpressured, idle] = spent.map(|time| time.div_duration_f64(whole));
            Shares { busy, backpressured, idle }
        });
        shares.collect()
    }
}

fn rate(then: u64, now: u64, length: Duration) -> f64 {
    if length.is_zero() { 0.0 } else { now.saturating_sub(then) as f64 / length.as_secs_f64() }
}
