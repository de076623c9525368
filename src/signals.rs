//! Signals, for jobs run from a command line. Ctrl-C and SIGTERM stop a job, SIGUSR1 writes a savepoint, and SIGUSR2
//! drains.
//!
//! We take a signal only while a job runs, and only if it would otherwise end the process. A signal that is ignored, as
//! under `nohup`, or that the program handles is left alone.

use std::path::PathBuf;
use std::process;
use std::sync::{Arc, Mutex};

use dataflow_core::sync::lock;

use crate::control::Control;

/// The running jobs that take signals, each with the folder for its savepoints.
static JOBS: Mutex<Vec<(Arc<Control>, PathBuf)>> = Mutex::new(Vec::new());
/// Whether a signal has stopped the jobs, so that a second one is to end the process.
static IS_INTERRUPTED: Mutex<bool> = Mutex::new(false);

/// Makes a signal stop a job, until this is dropped.
pub(crate) struct Listening(Arc<Control>);

impl Listening {
    pub fn start(job: &Arc<Control>, savepoint_dir: PathBuf) -> Self {
        let mut jobs = lock(&JOBS);
        job.set_awaits_interrupt(system::take_signals());
        jobs.push((Arc::clone(job), savepoint_dir));
        *lock(&IS_INTERRUPTED) = false;
        Self(Arc::clone(job))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let mut jobs = lock(&JOBS);
        jobs.retain(|(job, _)| !Arc::ptr_eq(job, &self.0));
        self.0.set_awaits_interrupt(false);
        if jobs.is_empty() {
            system::release_signals();
        }
    }
}

fn interrupt() {
    let jobs = lock(&JOBS);
    if std::mem::replace(&mut lock(&IS_INTERRUPTED), true) || jobs.is_empty() {
        process::exit(130);
    }
    jobs.iter().for_each(|(job, _)| job.interrupt());
}

#[cfg(unix)]
fn drain() {
    lock(&JOBS).iter().for_each(|(job, _)| job.drain());
}

#[cfg(unix)]
fn write_savepoints() {
    for (job, folder) in lock(&JOBS).iter() {
        job.savepoint(dataflow_runtime::SavepointPath::Within(folder.clone()), |written| {
            let news = written.map(|path| format!("wrote the savepoint `{}`", path.display()));
            crate::observers::tell(&news.unwrap_or_else(|error| error.to_string()));
        });
    }
}

/// No library tells whether a signal already has a handler, or gives one back, so this calls `sigaction` itself.
#[cfg(unix)]
#[allow(unsafe_code)]
mod system {
    use std::io::{self, PipeWriter, Read};
    use std::os::fd::AsRawFd;
    use std::sync::OnceLock;
    use std::{mem, ptr, thread};

    use libc::{SA_RESTART, SIG_DFL, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, c_int, sighandler_t};

    const SIGNALS: [c_int; 4] = [SIGINT, SIGTERM, SIGUSR1, SIGUSR2];

    /// Leads from the handler to a thread that may take locks. None if that could not be started.
    static PIPE: OnceLock<Option<PipeWriter>> = OnceLock::new();

    extern "C" fn handle(signal: c_int) {
        if let Some(Some(pipe)) = PIPE.get() {
            // SAFETY: `write` is async-signal-safe, the pipe is never closed, and the byte outlives the call. It
            // succeeds, and so leaves `errno` alone, as the thread at the other end reads for ever.
            unsafe { libc::write(pipe.as_raw_fd(), ptr::from_ref(&(signal as u8)).cast(), 1) };
        }
    }

    fn ours() -> sighandler_t {
        handle as extern "C" fn(c_int) as sighandler_t
    }

    /// Gives a signal's handler, and replaces it if a `new` one is given.
    fn handler(signal: c_int, new: Option<sighandler_t>) -> sighandler_t {
        // SAFETY: all zeros is a valid `sigaction`, both pointers are valid or null, and a new handler is either the
        // default or `handle`.
        unsafe {
            let new =
                new.map(|handler| libc::sigaction { sa_sigaction: handler, sa_flags: SA_RESTART, ..mem::zeroed() });
            let mut old: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), &raw mut old);
            old.sa_sigaction
        }
    }

    fn listen() -> io::Result<PipeWriter> {
        let (mut reader, writer) = io::pipe()?;
        thread::Builder::new().name("dataflow-signals".into()).spawn(move || {
            let mut signal = [0];
            while reader.read_exact(&mut signal).is_ok() {
                // A handler that the program has set since may pass the signal on to ours, and still means to decide.
                if [ours(), SIG_DFL].contains(&handler(signal[0].into(), None)) {
                    match signal[0].into() {
                        SIGUSR1 => super::write_savepoints(),
                        SIGUSR2 => super::drain(),
                        _ => super::interrupt(),
                    }
                }
            }
        })?;
        Ok(writer)
    }

    /// Says whether a signal that stops the job is now ours.
    pub fn take_signals() -> bool {
        if PIPE.get_or_init(|| listen().ok()).is_some() {
            replace(SIG_DFL, ours());
        }
        [SIGINT, SIGTERM].into_iter().any(|signal| handler(signal, None) == ours())
    }

    pub fn release_signals() {
        replace(ours(), SIG_DFL);
    }

    fn replace(old: sighandler_t, new: sighandler_t) {
        for signal in SIGNALS.into_iter().filter(|&signal| handler(signal, None) == old) {
            handler(signal, Some(new));
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::sync::LazyLock;

    /// Says whether Ctrl-C is ours, which it is not if the program has a handler.
    pub fn take_signals() -> bool {
        static IS_OURS: LazyLock<bool> = LazyLock::new(|| ctrlc::try_set_handler(super::interrupt).is_ok());
        *IS_OURS
    }

    pub fn release_signals() {}
}
