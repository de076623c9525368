//! How a job fails.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io, iter, num};

/// A result whose error is, unless stated, this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a user's function, a source or a sink returns it. `?` makes one from an error or a string.
pub type Cause = Box<dyn StdError + Send + Sync>;

/// Why a job did not run to its end. It prints as a sentence, also when returned from `main`.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    origin: Option<Origin>,
    cause: Arc<dyn StdError + Send + Sync>,
    /// What the sinks left behind.
    leftovers: Vec<String>,
    is_permanent: bool,
}

/// The stage that failed.
#[derive(Clone)]
pub struct Origin {
    /// Its index in the plan.
    pub node: usize,
    /// Its name.
    pub operator: String,
    /// Where it is written.
    pub place: Place,
    /// The subtask that failed, unless the failure is the whole stage's.
    pub subtask: Option<usize>,
}

impl Error {
    #[doc(hidden)]
    pub fn new(origin: Option<Origin>, cause: Cause) -> Self {
        let is_permanent = has_cause::<Permanent>(&*cause);
        // The mark is taken off, so that the cause can still be downcast.
        let cause = cause.downcast::<Permanent>().map_or_else(|cause| cause, |marked| marked.0);
        Self(Box::new(Details { origin, cause: cause.into(), leftovers: Vec::new(), is_permanent }))
    }

    #[doc(hidden)]
    pub fn permanent(mut self) -> Self {
        self.0.is_permanent = true;
        self
    }

    /// Marks a failure to resume as permanent, unless it is one of I/O, which may pass.
    #[doc(hidden)]
    pub fn refused(self) -> Self {
        if has_cause::<io::Error>(self.cause()) { self } else { self.permanent() }
    }

    #[doc(hidden)]
    pub fn with_leftovers(mut self, leftovers: impl Iterator<Item = String>) -> Self {
        self.0.leftovers.extend(leftovers);
        self
    }

    #[doc(hidden)]
    pub fn node(&self) -> Option<usize> {
        self.0.origin.as_ref().map(|origin| origin.node)
    }

    /// The cause, and its own causes.
    #[doc(hidden)]
    pub fn reason(&self) -> String {
        let mut told = self.0.cause.to_string();
        for source in std::iter::successors(self.0.cause.source(), |&cause| cause.source()) {
            // Some errors print their source and some leave that to the caller.
            let reason = source.to_string();
            if !told.contains(&reason) {
                told = format!("{told}: {reason}");
            }
        }
        told
    }

    /// Whether nothing went wrong, but the job was stopped when it had only part of its result.
    pub fn is_stopped(&self) -> bool {
        self.0.cause.is::<Stopping>()
    }

    /// Whether running the job again cannot help, as with a refused resume, a wrong setting, or a cause that was marked
    /// as [`permanent`]. A supervised job is then not restarted.
    pub fn is_permanent(&self) -> bool {
        self.0.is_permanent
    }

    /// The name of the source, operator or sink that failed.
    pub fn operator(&self) -> Option<&str> {
        self.0.origin.as_ref().map(|origin| origin.operator.as_str())
    }

    /// Where that stage is written.
    pub fn place(&self) -> Option<Place> {
        self.0.origin.as_ref().map(|origin| origin.place)
    }

    /// The subtask that failed, counted from 0.
    pub fn subtask(&self) -> Option<usize> {
        self.0.origin.as_ref().and_then(|origin| origin.subtask)
    }

    /// The error that the stage gave, for downcasting.
    pub fn cause(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.0.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Origin { operator, place, subtask, .. }) = &self.0.origin {
            write!(f, "`{operator}` at {place} failed")?;
            if let Some(subtask) = subtask {
                write!(f, " in subtask {subtask}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(&self.reason())?;
        self.0.leftovers.iter().try_for_each(|leftover| write!(f, "; {leftover}"))
    }
}

/// The same sentence as `Display`, since this is what a failed `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    /// The error that the stage gave. If that only adds words to an I/O error, this is the I/O error itself.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let causes = iter::successors(Some(&*self.0.cause), |cause| Some(&*cause.downcast_ref::<Described>()?.source));
        Some(causes.last()?)
    }
}

/// An error behind words that say what was being done, such as "cannot read `in.csv`". Unlike a formatted string,
/// it keeps the error for [`Error::source`](StdError::source) to give.
pub fn describe(doing: impl fmt::Display, source: impl Into<Cause>) -> Cause {
    let source = source.into();
    reword(format!("{doing}: {source}"), source)
}

/// As [`describe`], for a `message` that is the whole sentence.
pub fn reword(message: String, source: impl Into<Cause>) -> Cause {
    Box::new(Described { message, source: source.into() })
}

#[derive(Debug)]
struct Described {
    message: String,
    source: Cause,
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Described {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.source)
    }
}

/// Marks an error as one that no retry can cure, so that a supervised job which fails with it is not restarted.
pub fn permanent(cause: impl Into<Cause>) -> Cause {
    Box::new(Permanent(cause.into()))
}

/// As [`Error::refused`], for a cause.
pub fn refused(cause: Cause) -> Cause {
    if has_cause::<io::Error>(&*cause) { cause } else { permanent(cause) }
}

fn has_cause<E: StdError + 'static>(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&cause| cause.source()).any(|cause| cause.is::<E>())
}

#[derive(Debug)]
struct Permanent(Cause);

impl fmt::Display for Permanent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for Permanent {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}

/// Lets a `main` that returns [`Result`] use `?` for its own small chores too.
macro_rules! error_from {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::new(None, cause.into())
            }
        }
    )*};
}
error_from!(Cause, String, &str, Stopping, io::Error, num::ParseIntError, num::ParseFloatError);

/// The job is stopping, so a source or a sink should return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopping;

impl fmt::Display for Stopping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the job was stopped before the end of its input")
    }
}

impl StdError for Stopping {}

/// Says that the job has failed. The job has stored the error, so this is empty and costs nothing to return.
#[derive(Clone, Copy, Debug)]
pub struct Halt;

/// `Ok` if the job goes on.
pub type Flow = Result<(), Halt>;

/// A place in the user's source code. It prints as `file:line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file's path, as the compiler was given it.
    pub file: &'static str,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
