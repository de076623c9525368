//! Several readers of one split each, combined into one reader with several splits.

use super::{Intake, Poll, Polled};
use crate::batch::Batch;
use crate::error::Cause;

/// Stops one of several readers, and adds its last records to those of the others in `batch`.
pub(super) fn stop_into<B: Batch>(reader: &mut dyn Poll<B>, batch: &mut B) {
    let mut last = B::default();
    reader.stop(&mut last);
    last.records().for_each(|record| batch.push(record));
}

/// Each reader with the name of its split.
pub(super) struct MultiSplit<'a, B>(pub Vec<(String, Box<dyn Poll<B> + 'a>)>);

impl<B: Batch> Poll<B> for MultiSplit<'_, B> {
    fn start(&mut self) -> Result<(), Cause> {
        self.0.iter_mut().try_for_each(|(_, reader)| reader.start())
    }

    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        self.0[intake.split()].1.poll(intake)
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        Ok(self.0.len())
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(self.0.get(split)?.0.clone())
    }

    fn barrier(&mut self, number: u64) -> Result<(), Cause> {
        self.0.iter_mut().try_for_each(|(_, reader)| reader.barrier(number))
    }

    fn pause(&mut self) -> Result<(), Cause> {
        self.0.iter_mut().try_for_each(|(_, reader)| reader.pause())
    }

    fn unread_split(&self) -> Option<usize> {
        self.0.iter().position(|(_, reader)| reader.unread_split().is_some())
    }

    fn stop(&mut self, batch: &mut B) {
        for (_, reader) in &mut self.0 {
            stop_into(&mut **reader, batch);
        }
    }

    fn is_caught_up(&self) -> bool {
        self.0.iter().all(|(_, reader)| reader.is_caught_up())
    }
}
