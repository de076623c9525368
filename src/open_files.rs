//! The limit on open files. State on disk keeps up to sixty or so open for each subtask of each large operator, and the usual
//! soft limit is 1,024.

/// Raises the process's soft limit towards its hard one, as the runtimes of Java and Go do. If that is refused, a job
/// that runs out of files says so.
#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library has no call for this")]
pub(crate) fn raise_limit() {
    const ENOUGH: libc::rlim_t = 1 << 16;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call is given a pointer to a valid `rlimit`, and does not keep it.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 && limit.rlim_cur < ENOUGH {
            limit.rlim_cur = ENOUGH.min(limit.rlim_max);
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

#[cfg(not(unix))]
pub(crate) fn raise_limit() {}
