//! The open sinks of one job.
//!
//! A job's sinks commit one after another. A sink whose rows were locked by another's transaction has put its batch off,
//! and would wait for ever if its turn came first. So it commits that transaction itself.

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

pub(super) fn of(job_id: &str) -> Vec<Arc<Opened>> {
    lock(&SINKS).iter().filter(|(job, _)| job == job_id).filter_map(|(_, sink)| sink.upgrade()).collect()
}
