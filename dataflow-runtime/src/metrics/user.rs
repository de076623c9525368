//! The values of the user's own counters, gauges and histograms.

use std::fmt;

use dataflow_core::registry::{MetricKind, Series};

use crate::job::JobState;

/// The user's metrics at one moment, over all processes. They print as a line for each name and set of labels.
#[derive(Clone, Debug, Default)]
pub struct UserMetrics(Vec<UserMetric>);

/// One subtask's counter, gauge or histogram.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UserMetric {
    /// The name that it was made with.
    pub name: String,
    /// The names and values of its labels, sorted by name.
    pub labels: Vec<(String, String)>,
    /// The id in the plan of the operator that made it.
    pub operator: usize,
    /// The subtask that made it.
    pub subtask: usize,
    /// What it holds.
    pub value: MetricValue,
}

/// What a metric holds.
#[derive(Clone, Debug, PartialEq)]
pub enum MetricValue {
    /// That of a `Counter`.
    Counter(u64),
    /// That of a `Gauge`.
    Gauge(f64),
    /// That of a `Histogram`.
    Histogram(Buckets),
}

/// What a histogram has counted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buckets {
    /// The highest value of each bucket but the last, which has no bound.
    pub bounds: Vec<f64>,
    /// How many values fell in each bucket, and in no earlier one.
    pub counts: Vec<u64>,
    /// The sum of all values.
    pub sum: f64,
}

impl Buckets {
    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The lowest bound that at least this `share` of the values, from 0 to 1, do not exceed. It is infinite if no
    /// bound is that high, and `None` if there were no values.
    pub fn quantile_bound(&self, share: f64) -> Option<f64> {
        let (wanted, mut seen) = ((share * self.count() as f64).max(1.0), 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen as f64 >= wanted
        })?;
        Some(self.bounds.get(bucket).copied().unwrap_or(f64::INFINITY))
    }
}

impl MetricValue {
    fn of(kind: MetricKind, words: &[u64]) -> Self {
        let float = f64::from_bits(words[0]);
        match kind {
            MetricKind::Counter => Self::Counter(words[0]),
            MetricKind::Gauge => Self::Gauge(float),
            MetricKind::Histogram(bounds) => Self::Histogram(Buckets { bounds, counts: words[1..].into(), sum: float }),
        }
    }

    fn plus(mut self, other: Self) -> Self {
        match (&mut self, other) {
            (Self::Counter(total), Self::Counter(count)) => *total = total.wrapping_add(count),
            (Self::Gauge(total), Self::Gauge(value)) => *total += value,
            (Self::Histogram(total), Self::Histogram(more)) => {
                total.counts.iter_mut().zip(more.counts).for_each(|(total, count)| *total += count);
                total.sum += more.sum;
            }
            // Metrics of one name are of one kind.
            _ => {}
        }
        self
    }
}

impl UserMetrics {
    pub(crate) fn of(job: &JobState) -> Self {
        let samples = job.gauges.user_metrics.all();
        if samples.is_empty() {
            return Self::default();
        }
        let vertices = job.plan.view().vertices;
        let metrics = samples.into_iter().filter_map(|(Series { name, labels, kind, node, subtask }, words)| {
            let operator = vertices.iter().find(|vertex| vertex.node == node)?.id;
            Some(UserMetric { name, labels, operator, subtask, value: MetricValue::of(kind, &words) })
        });
        let mut metrics: Vec<UserMetric> = metrics.collect();
        metrics.sort_by_cached_key(|it| (it.name.clone(), it.labels.clone(), it.operator, it.subtask));
        Self(metrics)
    }

    /// Every subtask's metrics, sorted by name and then by labels.
    pub fn all(&self) -> &[UserMetric] {
        &self.0
    }

    /// For each name and set of labels, the metrics that have them, and the sum of their values.
    pub fn groups(&self) -> impl Iterator<Item = (&[UserMetric], MetricValue)> {
        let groups = self.0.chunk_by(|a, b| a.name == b.name && a.labels == b.labels);
        groups.filter_map(|group| Some((group, total(group.iter())?)))
    }

    /// The sum of the counters of this name, over all subtasks and labels.
    pub fn counter(&self, name: &str) -> Option<u64> {
        if let MetricValue::Counter(count) = self.named(name)? { Some(count) } else { None }
    }

    /// The sum of the gauges of this name, over all subtasks and labels.
    pub fn gauge(&self, name: &str) -> Option<f64> {
        if let MetricValue::Gauge(value) = self.named(name)? { Some(value) } else { None }
    }

    /// The histograms of this name as one, over all subtasks and labels.
    pub fn histogram(&self, name: &str) -> Option<Buckets> {
        if let MetricValue::Histogram(buckets) = self.named(name)? { Some(buckets) } else { None }
    }

    fn named(&self, name: &str) -> Option<MetricValue> {
        total(self.0.iter().filter(|metric| metric.name == name))
    }
}

fn total<'m>(metrics: impl Iterator<Item = &'m UserMetric>) -> Option<MetricValue> {
    metrics.map(|metric| metric.value.clone()).reduce(MetricValue::plus)
}

impl fmt::Display for UserMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (group, total) in self.groups() {
            f.write_str(&group[0].name)?;
            group[0].labels.iter().try_for_each(|(label, value)| write!(f, " {label}={value:?}"))?;
            match total {
                MetricValue::Counter(count) => writeln!(f, ": {count}")?,
                MetricValue::Gauge(value) if group.len() == 1 => writeln!(f, ": {value}")?,
                MetricValue::Gauge(value) => writeln!(f, ": {value}, summed over {} subtasks", group.len())?,
                MetricValue::Histogram(all) => writeln!(f, ": {} values with a sum of {}", all.count(), all.sum)?,
            }
        }
        Ok(())
    }
}
