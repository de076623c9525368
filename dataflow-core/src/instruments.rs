//! Counters, gauges and histograms of the user's own.
//!
//! Each belongs to one subtask and is not `Sync`, so it has one writer, and an update is a plain load and store. It
//! finds its job through the thread that makes it, since a `#[local]` is given no context.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Cause;
use crate::error::permanent;
use crate::registry::{MetricKind, Registry, Series, Words};

thread_local! {
    /// The subtask that this thread is setting up.
    static OWNER: RefCell<Option<Owner>> = const { RefCell::new(None) };
}

/// A subtask, as one that metrics belong to.
#[derive(Clone)]
pub struct Owner {
    /// That of its job.
    pub registry: Arc<Registry>,
    /// Its node in the plan.
    pub node: usize,
    /// Its number among the node's subtasks.
    pub subtask: usize,
}

impl Owner {
    /// Runs `build`, and takes the metrics that it makes on this thread.
    pub fn of<T>(self, build: impl FnOnce() -> T) -> T {
        struct Restore(Option<Owner>);

        impl Drop for Restore {
            fn drop(&mut self) {
                OWNER.set(self.0.take());
            }
        }

        let _restore = Restore(OWNER.replace(Some(self)));
        build()
    }
}

/// The writer's end of a series.
struct Instrument {
    words: Arc<[Words]>,
    not_sync: PhantomData<Cell<()>>,
}

impl Instrument {
    fn new(name: &str, labels: &[(&str, &str)], kind: MetricKind) -> Result<Self, Cause> {
        let Owner { registry, node, subtask } = OWNER.with_borrow(Clone::clone).ok_or_else(|| {
            let example = "`#[local(m = Counter::new(..)?)]`";
            permanent(format!("the metric `{name}` must be made as a subtask is set up, as in {example}"))
        })?;
        let mut labels: Vec<_> = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        labels.sort();
        let series = Series { name: name.to_owned(), labels, kind, node, subtask };
        let words = registry.add(series);
        let words = words.map_err(|reason| permanent(format!("cannot make the metric `{name}`: {reason}")))?;
        Ok(Self { words, not_sync: PhantomData })
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        Words::at(&self.words, index)
    }

    #[inline]
    fn add(&self, index: usize, count: u64) {
        let word = self.word(index);
        word.store(word.load(Relaxed).wrapping_add(count), Relaxed);
    }

    /// Adds to the first word, which holds the bits of a float.
    #[inline]
    fn add_float(&self, amount: f64) {
        let word = self.word(0);
        word.store((f64::from_bits(word.load(Relaxed)) + amount).to_bits(), Relaxed);
    }
}

impl fmt::Debug for Instrument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// A count that only rises, such as that of refunds. Make it in a `#[local]`, one for each subtask.
#[derive(Debug)]
pub struct Counter(Instrument);

impl Counter {
    /// Starts at 0. In `/metrics` its name ends in `_total`.
    ///
    /// # Errors
    /// If Prometheus could not take the name, another metric has it, or no subtask is being set up on this thread.
    pub fn new(name: &str) -> Result<Self, Cause> {
        Self::with_labels(name, &[])
    }

    /// One of several counters of a name, which their labels tell apart.
    pub fn with_labels(name: &str, labels: &[(&str, &str)]) -> Result<Self, Cause> {
        Instrument::new(name, labels, MetricKind::Counter).map(Self)
    }

    /// Adds 1.
    #[inline]
    pub fn increment(&self) {
        self.add(1);
    }

    /// Adds `count`.
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.add(0, count);
    }
}

/// A number that rises and falls, such as the size of a cache. Make it in a `#[local]`, one for each subtask.
#[derive(Debug)]
pub struct Gauge(Instrument);

impl Gauge {
    /// Starts at 0.
    ///
    /// # Errors
    /// As [`Counter::new`].
    pub fn new(name: &str) -> Result<Self, Cause> {
        Self::with_labels(name, &[])
    }

    /// One of several gauges of a name, which their labels tell apart.
    pub fn with_labels(name: &str, labels: &[(&str, &str)]) -> Result<Self, Cause> {
        Instrument::new(name, labels, MetricKind::Gauge).map(Self)
    }

    /// Replaces its value.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.word(0).store(value.to_bits(), Relaxed);
    }

    /// Adds `amount`, which may be negative.
    #[inline]
    pub fn add(&self, amount: f64) {
        self.0.add_float(amount);
    }
}

/// Counts values by their size, such as latencies. Make it in a `#[local]`, one for each subtask.
#[derive(Debug)]
pub struct Histogram {
    instrument: Instrument,
    bounds: Box<[f64]>,
}

impl Histogram {
    /// Has a bucket for the values up to and including each of `bounds`, and one for those above the last.
    ///
    /// # Errors
    /// As [`Counter::new`], and unless the bounds are finite and rising.
    pub fn new(name: &str, bounds: impl IntoIterator<Item = f64>) -> Result<Self, Cause> {
        Self::with_labels(name, &[], bounds)
    }

    /// One of several histograms of a name, which their labels tell apart. All must have the same bounds.
    pub fn with_labels(
        name: &str,
        labels: &[(&str, &str)],
        bounds: impl IntoIterator<Item = f64>,
    ) -> Result<Self, Cause> {
        // One too many is enough to refuse, and `bounds` may never end.
        let bounds: Vec<f64> = bounds.into_iter().take(MetricKind::MAX_BOUNDS + 1).collect();
        let instrument = Instrument::new(name, labels, MetricKind::Histogram(bounds.clone()))?;
        Ok(Self { instrument, bounds: bounds.into() })
    }

    /// Counts `value`, and adds it to the sum. NaN has no bucket, and is left out.
    #[inline]
    pub fn record(&self, value: f64) {
        if !value.is_nan() {
            self.instrument.add(1 + self.bounds.partition_point(|&bound| bound < value), 1);
            self.instrument.add_float(value);
        }
    }
}
