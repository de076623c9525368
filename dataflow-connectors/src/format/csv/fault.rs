//! Why a row is not a record.

use std::error::Error;
use std::fmt::{self, Display};

/// Boxed, so that a field's result fits in registers.
#[derive(Debug)]
pub(super) struct Fault(Box<(Problem, Option<usize>)>);

#[derive(Debug)]
pub(super) enum Problem {
    /// Only this row is wrong.
    Row(String),
    /// The whole file is in doubt. This fails the job even with `.keep_bad()`, which would set the wrong rows aside.
    File(String),
    MissingColumn(&'static str),
}

impl Fault {
    #[cold]
    pub fn new(problem: Problem) -> Self {
        Self(Box::new((problem, None)))
    }

    #[cold]
    pub fn row(what: impl Display) -> Self {
        Self::new(Problem::Row(what.to_string()))
    }

    #[cold]
    pub fn file(what: impl Display) -> Self {
        Self::new(Problem::File(what.to_string()))
    }

    #[cold]
    pub fn in_column(mut self, column: usize) -> Self {
        self.0.1.get_or_insert(column);
        self
    }

    pub fn problem(&self) -> &Problem {
        &self.0.0
    }

    /// Counted from 0.
    pub fn column(&self) -> Option<usize> {
        self.0.1
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problem() {
            Problem::Row(what) | Problem::File(what) => f.write_str(what),
            Problem::MissingColumn(name) => write!(f, "there is no column `{name}`"),
        }
    }
}

impl Error for Fault {}

impl serde::de::Error for Fault {
    fn custom<T: Display>(what: T) -> Self {
        Self::row(what)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(Problem::MissingColumn(name))
    }
}

impl serde::ser::Error for Fault {
    fn custom<T: Display>(what: T) -> Self {
        Self::row(what)
    }
}
