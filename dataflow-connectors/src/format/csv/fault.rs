//! Why a row is not a record.

use std::error::Error;
use std::fmt::{self, Display};

/// The most characters of a user's text to repeat in a message.
const EXCERPT_CHARS: usize = 60;

/// Boxed, so that a field's result fits in registers.
#[derive(Debug)]
pub(super) struct Fault(Box<(Problem, Option<usize>)>);

#[derive(Debug)]
pub(super) enum Problem {
    /// With this row alone.
    Row(String),
    /// With the whole file, so that `.keep_bad()` would only put every row, or the wrong ones, aside.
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

/// A user's text for a message: in backticks, short, and with no control characters.
pub(super) fn excerpt(text: &str) -> String {
    let mut shown = String::from("`");
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == EXCERPT_CHARS => return shown + "…`",
            _ if character.is_control() => shown.extend(character.escape_debug()),
            _ => shown.push(character),
        }
    }
    shown + "`"
}
