//! The open sinks of one job.
//!
//! A job's sinks send their batches one after another, and none can commit until the checkpoint has been published. So a
//! sink that needs a row which another has locked would wait for ever. It rolls the other's transaction back, whose rows
//! have passed their checks by then. Every batch is thus checked before the checkpoint counts.
//!
//! The other sink sends its batch again when it commits. If its turn comes first, it commits the open transactions itself.

use std::sync::{Arc, Mutex, Weak};

use super::Opened;
use crate::lock;

/// Each sink with the id of its job.
static SINKS: Mutex<Vec<(String, Weak<Opened>)>> = Mutex::new(Vec::new());

pub(super) fn register(job_id: &str, sink: &Arc<Opened>) {
    let mut sinks = lock(&SINKS);
    sinks.retain(|(_, sink)| sink.strong_count() > 0);
    sinks.push((job_id.to_owned(), Arc::downgrade(sink)));
}

/// The other sinks of the job that `own` belongs to.
pub(super) fn beside(own: &Opened) -> Vec<Arc<Opened>> {
    let sinks = lock(&SINKS);
    let is_own = |sink: &Weak<Opened>| std::ptr::eq(sink.as_ptr(), own);
    let job_id = sinks.iter().find(|(_, sink)| is_own(sink)).map(|(job, _)| job);
    let others = sinks.iter().filter(|(job, sink)| Some(job) == job_id && !is_own(sink));
    others.filter_map(|(_, sink)| sink.upgrade()).collect()
}
