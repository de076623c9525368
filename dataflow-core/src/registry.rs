//! The user's metrics of one job: which there are, and their values. `instruments` has the ends that write them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::sync::lock;

/// The labels that `/metrics` or Prometheus itself adds.
const TAKEN_LABELS: [&str; 7] = ["job_name", "operator", "id", "subtask", "le", "job", "instance"];

/// One subtask's metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// As the user gave it.
    pub name: String,
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    /// What it measures.
    pub kind: MetricKind,
    /// The node that made it.
    pub node: usize,
    /// The subtask that made it.
    pub subtask: usize,
}

/// What a series measures, and so what its words hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MetricKind {
    /// A count.
    Counter,
    /// The bits of a float.
    Gauge,
    /// The bits of the sum, then a count for each of these bounds, and one for the rest.
    Histogram(Vec<f64>),
}

impl MetricKind {
    pub(crate) const MAX_BOUNDS: usize = 1000;

    fn words(&self) -> usize {
        if let Self::Histogram(bounds) = self { bounds.len() + 2 } else { 1 }
    }
}

/// The name that `/metrics` gives a counter.
pub fn counter_name(name: &str) -> String {
    format!("{}_total", name.strip_suffix("_total").unwrap_or(name))
}

impl Series {
    /// The names that it takes up in `/metrics`.
    fn exposed_names(&self) -> Vec<String> {
        match self.kind {
            MetricKind::Counter => vec![self.name.clone(), counter_name(&self.name)],
            MetricKind::Gauge => vec![self.name.clone()],
            MetricKind::Histogram(_) => ["", "_bucket", "_sum", "_count"].map(|end| self.name.clone() + end).into(),
        }
    }

    fn check(&self) -> Result<(), String> {
        const RULE: &str = "must be ASCII letters, digits and `_`, and start with a letter";
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        if !is_name(&self.name) {
            return Err(format!("its name {RULE}"));
        }
        if self.name.starts_with("dataflow_") {
            return Err("names that start with `dataflow_` are kept for the job's own metrics".into());
        }
        for (index, (label, _)) in self.labels.iter().enumerate() {
            if !is_name(label) {
                return Err(format!("the label `{label}` {RULE}"));
            }
            if TAKEN_LABELS.contains(&label.as_str()) || self.labels[..index].iter().any(|(other, _)| other == label) {
                return Err(format!("it has a label `{label}` already; choose another name"));
            }
        }
        if let MetricKind::Histogram(bounds) = &self.kind {
            let are_valid = bounds.iter().all(|bound| bound.is_finite()) && bounds.is_sorted_by(|a, b| a < b);
            if !are_valid || bounds.len() > MetricKind::MAX_BOUNDS {
                return Err(format!("its bounds must be finite and rising, and at most {}", MetricKind::MAX_BOUNDS));
            }
        }
        Ok(())
    }

    /// Refuses a series that `/metrics` could not show beside `other`.
    fn check_against(&self, other: &Self) -> Result<(), String> {
        if self == other {
            return Err("this subtask has made it already".into());
        }
        if self.name == other.name {
            let is_alike = self.kind == other.kind;
            return if is_alike {
                Ok(())
            } else {
                Err("one of that name is of another kind, or has other bounds".into())
            };
        }
        let taken = other.exposed_names();
        match self.exposed_names().into_iter().find(|name| taken.contains(name)) {
            Some(name) => Err(format!("it and `{}` would both be shown as `{name}`; rename one", other.name)),
            None => Ok(()),
        }
    }
}

/// Some of a series' numbers. They fill whole cache lines, so that the subtasks of different threads share none.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Words([AtomicU64; Self::LEN]);

impl Words {
    const LEN: usize = 16;

    #[inline]
    pub fn at(all: &[Self], index: usize) -> &AtomicU64 {
        &all[index / Self::LEN].0[index % Self::LEN]
    }
}

/// A series, and its words at one moment.
pub type Sample = (Series, Vec<u64>);

/// All the series of a job.
#[derive(Default)]
pub struct Registry {
    own: Mutex<Vec<(Series, Arc<[Words]>)>>,
    /// What each other process of a cluster has last told.
    others: Mutex<BTreeMap<usize, Vec<Sample>>>,
}

impl Registry {
    pub(crate) fn add(&self, series: Series) -> Result<Arc<[Words]>, String> {
        series.check()?;
        let mut own = lock(&self.own);
        // Two names can clash only if one begins with the other.
        let is_related = |other: &Series| other.name.starts_with(&series.name) || series.name.starts_with(&other.name);
        own.iter().filter(|(other, _)| is_related(other)).try_for_each(|(other, _)| series.check_against(other))?;
        let words: Arc<[Words]> = (0..series.kind.words().div_ceil(Words::LEN)).map(|_| Words::default()).collect();
        own.push((series, Arc::clone(&words)));
        Ok(words)
    }

    /// The series of this process.
    pub fn own(&self) -> Vec<Sample> {
        let read = |(series, words): &(Series, Arc<[Words]>)| {
            (series.clone(), (0..series.kind.words()).map(|index| Words::at(words, index).load(Relaxed)).collect())
        };
        lock(&self.own).iter().map(read).collect()
    }

    /// Takes in the [`own`](Self::own) series of another process.
    pub fn hear(&self, process: usize, samples: Vec<Sample>) {
        lock(&self.others).insert(process, samples);
    }

    /// The series of all processes.
    pub fn all(&self) -> Vec<Sample> {
        let mut all = self.own();
        all.extend(lock(&self.others).values().flatten().cloned());
        all
    }
}
