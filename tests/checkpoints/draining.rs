//! A drain that is cut short, and a stop that must not be taken for one.

use std::iter;

use crossbeam_channel::{Sender, bounded};
use dataflow::prelude::*;
use dataflow::{Cause, Intake, Poll, Polled, Reader, Subtask};
use tempfile::tempdir;

use crate::common::{eventually, within_deadline};
use crate::ordeal::saving_to;

/// Two endless inputs. The end of the first shows in `ends`, and `take` is given the shares of the second.
fn endless(ends: Collected<u8>, take: impl Fn(usize) -> Result<(), String> + Send + Sync + 'static) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        #[parallelism(1)] range(0_u64..) -> #[parallelism(1)] process {
            record(_n, _ctx) => {},
            end(ctx) => ctx.emit(1_u8),
        } -> ends;
        generate(|share, _| iter::repeat(share)) -> try_for_each(|share| take(share));
    }
}

/// Otherwise the job would go on for good without the input that the drain had reached.
#[test]
fn a_job_whose_drain_had_ended_only_some_sources_completes_it_when_it_resumes() {
    within_deadline(|| {
        let (folder, ends) = (tempdir().unwrap(), Collected::new());
        let ((arrive, arrived), (open_gate, gate)) = (bounded(1), bounded::<()>(0));
        let hold_second_share = move |share| {
            if share == 1 {
                _ = (arrive.try_send(()), gate.recv());
            }
            Ok(())
        };
        let running = endless(ends.clone(), hold_second_share).spawn_with(saving_to(folder.path(), 2));
        arrived.recv().unwrap();
        running.drain();
        eventually("the first input ends", || ends.take() == [1]);
        running.stop();
        drop(open_gate);
        running.join().unwrap();

        let resume = || endless(ends.clone(), |_| Err("it read on".into())).run_with(saving_to(folder.path(), 3));
        assert!(!resume().unwrap().had_finished());
        assert!(resume().unwrap().had_finished() && ends.take().is_empty());
    });
}

/// An empty source, which finds that it is empty just as the job is stopped. It says when it waits for that.
struct EndsAtStop(Sender<()>);

struct EndsAtStopReader(Sender<()>, Subtask);

impl Source for EndsAtStop {
    type Batch = Vec<u8>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<u8>>, Cause> {
        Ok(Reader::polled(EndsAtStopReader(self.0.clone(), subtask.clone())))
    }
}

impl Replay for EndsAtStop {
    type Position = u8;

    fn resume(&mut self, _: Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }

    fn position(&self) -> Result<u8, Cause> {
        Ok(0)
    }
}

impl Poll<Vec<u8>> for EndsAtStopReader {
    fn poll(&mut self, _: &mut Intake<'_, Vec<u8>>) -> Result<Polled, Cause> {
        Ok(Polled::End)
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        self.0.send(())?;
        eventually("the job is stopped", || self.1.is_stopping());
        Ok(0)
    }
}

#[test]
fn a_source_that_ends_just_as_the_job_is_stopped_does_not_drain_the_next_run() {
    within_deadline(|| {
        let (folder, (waits, is_waiting)) = (tempdir().unwrap(), bounded(1));
        // On one worker, the range is not read while the other source waits.
        let job = || {
            let empty = EndsAtStop(waits.clone());
            dataflow! {
                #![checkpointed]
                empty -> discard();
                let count = range(0..100_000) -> window_all(until_end()) -> count() -> collect();
            }
        };
        let running = job().spawn_with(saving_to(folder.path(), 1).batch_size(64));
        is_waiting.recv().unwrap();
        running.stop();
        assert!(running.join().is_err_and(|error| error.is_stopped()));
        assert_eq!(job().run_with(saving_to(folder.path(), 1)).unwrap().count, [100_000]);
    });
}
