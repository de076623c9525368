//! Where each worker's time goes.
//!
//! A worker only says what it is doing, and another thread looks now and then. Reading the clock at every change of
//! task would cost the fastest jobs several percent.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use dataflow_core::sync::lock;

use crate::job::JobState;
use crate::plan::View;

/// The pause between looks, in microseconds. It is random, so that it cannot fall in step with the job.
const PAUSE: std::ops::Range<u64> = 5_000..15_000;

/// Shares out the job's time until the sender of `until` is dropped.
pub(super) fn sample(job: &JobState, until: &Receiver<()>) {
    let view = job.plan.view();
    let (upstream, gauges) = (upstream(job, &view), &job.gauges);
    let mut last_look = Instant::now();
    while until.recv_timeout(Duration::from_micros(fastrand::u64(PAUSE))) == Err(RecvTimeoutError::Timeout) {
        let activities = gauges.activities.iter().map(|activity| activity.read());
        let activities: Vec<_> = activities.map(|seen| seen.map(|(at, waits)| (view.shown_as[at], waits))).collect();
        let passed = last_look.elapsed();
        last_look += passed;
        for (index, (chain, subtasks)) in view.chains.iter().zip(lock(&gauges.times).iter_mut()).enumerate() {
            let first_worker = job.first_worker(chain.spec);
            let tasks = subtasks.iter_mut().zip(&activities[first_worker..]).zip(&gauges.tasks[chain.spec]);
            let own = job.member().among(job.member().process, [tasks]);
            for ((times, activity), _) in own.filter(|(_, task)| !lock(task).has_ended) {
                *match *activity {
                    Some((running, false)) if running == index => &mut times.busy,
                    Some((running, _)) if upstream[running][index] => &mut times.backpressured,
                    _ => &mut times.idle,
                } += passed;
            }
        }
    }
}

/// For each chain that users see, which of them lead to it, itself included.
fn upstream(job: &JobState, view: &View<'_>) -> Vec<Vec<bool>> {
    let chains = view.chains.len();
    let mut upstream: Vec<Vec<bool>> = (0..chains).map(|to| (0..chains).map(|from| from == to).collect()).collect();
    for edge in job.plan.spec().edges {
        let inherited = upstream[view.shown_as[edge.from]].clone();
        upstream[view.shown_as[edge.to]].iter_mut().zip(inherited).for_each(|(own, inherited)| *own |= inherited);
    }
    upstream
}
