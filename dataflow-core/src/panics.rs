//! Turning a panic in a user's function into the job's error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::{fmt, mem, thread};

use crate::error::Cause;

thread_local! {
    /// Whether a panic here will be reported as an error, and so need not be printed too.
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: RefCell<Option<String>> = const { RefCell::new(None) };
    /// The innermost node that the panic has unwound through.
    static CULPRIT: Cell<Option<usize>> = const { Cell::new(None) };
    /// The word of the function on an edge that it has unwound through.
    static ON_EDGE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// A panic that was caught.
#[derive(Debug)]
pub struct Panic {
    /// The innermost node that it unwound through.
    pub node: Option<usize>,
    on_edge: Option<&'static str>,
    message: String,
    location: Option<String>,
    /// Whether it is an error from [`fail`], and no fault of any code.
    is_failure: bool,
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_failure {
            return f.write_str(&self.message);
        }
        self.on_edge.iter().try_for_each(|word| write!(f, "its `{word}` "))?;
        match &self.location {
            Some(location) => write!(f, "panicked at {location}: {}", self.message),
            None => write!(f, "panicked: {}", self.message),
        }
    }
}

impl std::error::Error for Panic {}

/// Runs a connector's or a user's code, and turns a panic into its error.
pub fn catch_cause<R>(run: impl FnOnce() -> Result<R, Cause>) -> Result<R, Cause> {
    catch(run).unwrap_or_else(|panic| Err(panic.into()))
}

/// Runs `run`, and catches a panic without printing it.
pub fn catch<R>(run: impl FnOnce() -> R) -> Result<R, Panic> {
    install_hook();
    let was_catching = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(run));
    CATCHING.set(was_catching);
    outcome.map_err(|payload| {
        let failure = payload.downcast_ref::<Failure>().map(|failure| failure.0.as_str());
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        Panic {
            node: CULPRIT.take(),
            on_edge: ON_EDGE.take(),
            message: failure.or(text).unwrap_or("no message").to_owned(),
            location: LOCATION.take(),
            is_failure: failure.is_some(),
        }
    })
}

struct Failure(String);

/// Fails `node` from a place that cannot return an error, by unwinding to the nearest [`catch`].
#[cold]
pub fn fail(node: usize, cause: &Cause) -> ! {
    if cfg!(panic = "abort") {
        eprintln!("error: {cause}");
    }
    CULPRIT.set(Some(node));
    panic::resume_unwind(Box::new(Failure(cause.to_string())))
}

/// Only the hook learns where a panic happened. It leaves other threads' panics to the hook before it, and ours too
/// when a backtrace was asked for or the process is about to abort.
fn install_hook() {
    static INSTALL: Once = Once::new();
    if thread::panicking() {
        return;
    }
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let catching = cfg!(panic = "unwind") && CATCHING.get();
            if catching {
                CULPRIT.set(None);
                ON_EDGE.set(None);
                LOCATION.set(info.location().map(ToString::to_string));
            }
            if !catching || Backtrace::capture().status() == BacktraceStatus::Captured {
                previous(info);
            }
        }));
    });
}

/// Names a node as the culprit if a panic unwinds through it. Until then it costs nothing, even in a fused loop.
pub struct Blame(pub usize);

impl Blame {
    /// The node's function has returned.
    #[inline(always)]
    pub fn lift(self) {
        mem::forget(self);
    }
}

impl Drop for Blame {
    #[inline]
    fn drop(&mut self) {
        accuse(self.0);
    }
}

#[cold]
fn accuse(node: usize) {
    if thread::panicking() && CULPRIT.get().is_none() {
        CULPRIT.set(Some(node));
    }
}

/// Calls one of `node`'s functions.
#[inline(always)]
pub fn call<A, R>(node: usize, arguments: A, function: impl FnOnce(A) -> R) -> R {
    let blame = Blame(node);
    let result = function(arguments);
    blame.lift();
    result
}

/// Calls a function that is on an edge, and so in no node of the plan. A panic is that of the node which the edge leads
/// to, and names `word`.
#[inline(always)]
pub fn on_edge<R>(word: &'static str, function: impl FnOnce() -> R) -> R {
    struct Note(&'static str);
    impl Drop for Note {
        fn drop(&mut self) {
            ON_EDGE.set(Some(self.0));
        }
    }
    let note = Note(word);
    let result = function();
    mem::forget(note);
    result
}
