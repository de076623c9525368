//! Reading an iterator so that another run can go on with it, for `elements` and `generate`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dataflow_core::{Cause, Feed, Intake, Polled, Reader};

/// How many items of an iterator are in the job. A run that resumes skips as many. Each has a cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Taken(AtomicU64);

impl Taken {
    pub fn new(items: u64) -> Self {
        Self(items.into())
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Only the iterator's reader adds, and a checkpoint looks only once that is still.
    #[inline]
    fn add(&self, items: usize) {
        self.0.store(self.get() + items as u64, Relaxed);
    }

    fn skip<I: IntoIterator>(&self, iterable: I) -> Result<I::IntoIter, Cause> {
        let (mut items, taken) = (iterable.into_iter(), self.get());
        if taken > 0 && items.nth(usize::try_from(taken - 1)?).is_none() {
            return Err(format!(
                "an earlier run read {taken} items, and there are now fewer; they must be the same on every run"
            )
            .into());
        }
        Ok(items)
    }

    /// Reads the rest on the worker's own thread.
    pub fn polled<'a, I: IntoIterator<IntoIter: 'a>>(&'a self, iterable: I) -> Result<Reader<'a, Vec<I::Item>>, Cause> {
        let mut kept = Some(self.skip(iterable)?);
        Ok(Reader::polled(move |intake: &mut Intake<'_, Vec<I::Item>>| {
            let wanted = intake.wanted();
            let batch = intake.batch();
            // On the stack, the iterator's state can stay in registers.
            if let Some(mut items) = kept.take() {
                batch.extend(items.by_ref().take(wanted));
                kept = Some(items);
            }
            self.add(batch.len());
            Ok(if batch.len() < wanted { Polled::End } else { Polled::Records })
        }))
    }

    /// Reads the rest into a feed.
    pub fn emit_all<T>(&self, iterable: impl IntoIterator<Item = T>, feed: &Feed<Vec<T>>) -> Result<(), Cause> {
        let emit = |item| {
            feed.emit_with(|batch| {
                batch.push(item);
                self.add(1);
            })
        };
        Ok(self.skip(iterable)?.try_for_each(emit)?)
    }
}
