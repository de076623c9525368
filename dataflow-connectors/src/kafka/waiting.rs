//! Waiting for librdkafka, whose calls cannot be interrupted, for no longer than the job lives.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use dataflow_core::Subtask;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

/// A failing job wakes nobody, so a wait checks for a failure this often.
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Tells whether the job has failed. A wait may begin before the job has any subtask, so all clones share the first
/// subtask that one of them is given.
#[derive(Clone, Default)]
pub(super) struct Watch(Arc<OnceLock<Subtask>>);

impl Watch {
    pub fn follow(&self, subtask: &Subtask) {
        self.0.get_or_init(|| subtask.clone());
    }

    /// A handle on the job, once it runs.
    pub fn job(&self) -> Option<&Subtask> {
        self.0.get()
    }

    pub fn is_cancelled(&self) -> bool {
        self.job().is_some_and(Subtask::is_cancelled)
    }

    /// What another thread reports, unless the job fails or `patience` runs out first.
    pub fn receive<T>(&self, report: &Receiver<T>, patience: Duration) -> KafkaResult<T> {
        let began = Instant::now();
        loop {
            match report.recv_timeout(LOOK_AGAIN) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Disconnected) => return Err(KafkaError::Canceled),
                Err(_) if self.is_cancelled() => return Err(KafkaError::Canceled),
                Err(_) if began.elapsed() >= patience => return Err(KafkaError::Global(Code::OperationTimedOut)),
                Err(_) => {}
            }
        }
    }

    /// Makes a request on a thread of its own, which is left behind with its `client` if the wait ends first.
    pub fn request<C: Send + Sync + 'static, T: Send + 'static>(
        &self,
        client: &Arc<C>,
        patience: Duration,
        request: impl FnOnce(&C) -> KafkaResult<T> + Send + 'static,
    ) -> KafkaResult<T> {
        if self.is_cancelled() {
            return Err(KafkaError::Canceled);
        }
        let (client, (report, outcome)) = (Arc::clone(client), bounded(1));
        let thread = thread::Builder::new().name("kafka-request".into()).spawn(move || {
            let answer = request(&client);
            // The waiting thread then has the last handle on the client, and closes it before the job ends.
            drop(client);
            _ = report.send(answer);
        });
        thread.map_err(|_| KafkaError::Global(Code::CriticalSystemResource))?;
        self.receive(&outcome, patience)?
    }
}
