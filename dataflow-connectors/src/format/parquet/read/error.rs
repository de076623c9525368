//! Why a row is not a record.

use std::fmt::{self, Display};

use crate::format::excerpt::{excerpt, list_names};

/// Boxed, so that a value's result fits in registers.
#[derive(Debug)]
pub(super) struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    /// The names of the column and of the columns that it is nested in, innermost first.
    path: Vec<String>,
    is_missing_field: bool,
}

impl Error {
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), path: Vec::new(), is_missing_field: false }))
    }

    #[cold]
    pub fn in_column(mut self, name: &str) -> Self {
        self.0.path.push(name.to_owned());
        self
    }

    /// The whole message. `columns` are all those that the file has.
    pub fn explain(&self, columns: &[String]) -> String {
        let path: Vec<&str> = self.0.path.iter().rev().map(String::as_str).collect();
        match path[..] {
            [] if self.0.is_missing_field => format!("{self}; the file has the columns {}", list_names(columns)),
            [] => self.to_string(),
            _ => format!("column {}: {self}", excerpt(&path.join("."))),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn missing_field(name: &'static str) -> Self {
        let mut error = Self::new(format_args!("missing field `{name}`"));
        error.0.is_missing_field = true;
        error
    }
}
