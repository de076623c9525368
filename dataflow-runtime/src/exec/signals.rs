//! Ctrl-C and SIGTERM, for jobs run from a command line.

use std::process;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use super::{Control, lock};

static JOBS: Mutex<Vec<Weak<Control>>> = Mutex::new(Vec::new());

/// Makes a signal stop the job. A second one, or one when no job runs, ends the process as it would have without us.
pub(crate) fn stop_on_interrupt(job: &Arc<Control>) {
    // This fails only if the program has a handler of its own, which then decides.
    static IS_HANDLED: LazyLock<bool> = LazyLock::new(|| ctrlc::set_handler(interrupt).is_ok());
    if !*IS_HANDLED {
        return;
    }
    let mut jobs = lock(&JOBS);
    jobs.retain(|job| job.strong_count() > 0);
    jobs.push(Arc::downgrade(job));
}

/// Whether the next signal will go to the job.
pub(crate) fn awaits_interrupt(job: &Arc<Control>) -> bool {
    lock(&JOBS).iter().any(|known| known.as_ptr() == Arc::as_ptr(job))
}

/// Makes signals pass the job by, now that it has ended.
pub(crate) fn forget(job: &Arc<Control>) {
    lock(&JOBS).retain(|known| known.as_ptr() != Arc::as_ptr(job));
}

fn interrupt() {
    let jobs: Vec<Arc<Control>> = lock(&JOBS).drain(..).filter_map(|job| job.upgrade()).collect();
    if jobs.is_empty() {
        process::exit(130);
    }
    for job in jobs {
        job.interrupted.store(true, SeqCst);
        job.stop();
    }
}
