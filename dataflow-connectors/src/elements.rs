//! A source made of a user's iterator.

use std::any::type_name;
use std::{array, iter, ops, slice, vec};

use dataflow_core::{Cause, Reader, Replay, Source, Subtask};

use crate::function::TakenOnce;
use crate::taken::Taken;

/// The items of `iterable`, in order, from one subtask. The iterator may block.
pub fn elements<I: IntoIterator<Item: Send> + Send>(iterable: I) -> Elements<I> {
    Elements { iterable: TakenOnce::new(iterable), taken: Taken::default() }
}

/// The source that [`elements`] makes.
pub struct Elements<I> {
    iterable: TakenOnce<I>,
    taken: Taken,
}

impl<I: IntoIterator<Item: Send> + Send> Source for Elements<I> {
    type Batch = Vec<I::Item>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let iterable = self.iterable.take()?;
        if never_waits::<I::IntoIter>() {
            return self.taken.polled(iterable);
        }
        Ok(Reader::blocking(subtask, move |feed| self.taken.emit_all(iterable, feed)))
    }
}

/// Its items must be the same on every run.
impl<I: IntoIterator<Item: Send> + Send> Replay for Elements<I> {
    type Position = u64;

    fn resume(&mut self, positions: Vec<u64>) -> Result<(), Cause> {
        self.taken = Taken::new(positions.into_iter().max().unwrap_or(0));
        Ok(())
    }

    fn position(&self) -> Result<u64, Cause> {
        Ok(self.taken.get())
    }
}

/// Whether `I` is one of the standard iterators over memory. These need no thread of their own, which would cost a lock
/// for each item. No trait says so, and the names are only compared with one another.
fn never_waits<I>() -> bool {
    let known = [
        type_name::<vec::IntoIter<u8>>(),
        type_name::<array::IntoIter<u8, 0>>(),
        type_name::<slice::Iter<'_, u8>>(),
        type_name::<iter::Copied<slice::Iter<'_, u8>>>(),
        type_name::<iter::Cloned<slice::Iter<'_, u8>>>(),
        type_name::<ops::Range<u8>>(),
        type_name::<ops::RangeInclusive<u8>>(),
    ];
    known
        .iter()
        .filter_map(|name| name.rfind('<').map(|last| &name[..=last]))
        .any(|kind| type_name::<I>().starts_with(kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_polled<I: IntoIterator>(_: I) -> bool {
        never_waits::<I::IntoIter>()
    }

    #[test]
    fn only_iterators_over_memory_run_on_the_worker() {
        assert!(
            is_polled(vec![String::new()]) && is_polled(["a"]) && is_polled([1].iter().copied()) && is_polled(0..3)
        );
        assert!(!is_polled((0..3).map(|n| n + 1)) && !is_polled(std::sync::mpsc::channel::<u8>().1));
        assert!(!is_polled([1].iter().chain(&[2]).copied()));
    }
}
