//! The sink behind `print()`.

use std::fmt::{Display, Write as _};
use std::io::{self, Stdout, Write as _};

use dataflow_core::{Cause, Sink, Subtask, Writer};

use crate::closed_pipe::StopOnClose;
use crate::failure::unwritable;

const BUFFER_BYTES: usize = 64 * 1024;

/// Prints a line for each record behind Flink's prefix: `label> `, `2> ` or `label:2> `.
///
/// Lines are never interleaved. When the standard output is closed, as by `| head`, it stops the job.
#[derive(Clone, Debug)]
pub struct Print {
    label: String,
}

impl Print {
    /// With `""` for no label.
    pub fn new(label: impl Display) -> Self {
        Self { label: label.to_string() }
    }
}

impl<T: Display> Sink<T> for Print {
    type Writer = Printer;

    fn writer(&self, subtask: &Subtask) -> Result<Printer, Cause> {
        let prefix = prefix(&self.label, subtask.index(), subtask.parallelism());
        Ok(Printer { prefix, lines: String::new(), out: StopOnClose::new(io::stdout(), subtask) })
    }
}

fn prefix(label: &str, subtask: usize, parallelism: usize) -> String {
    match (label, parallelism) {
        ("", 1) => String::new(),
        (label, 1) => format!("{label}> "),
        ("", _) => format!("{}> ", subtask + 1),
        (label, _) => format!("{label}:{}> ", subtask + 1),
    }
}

pub struct Printer {
    prefix: String,
    /// Whole lines only.
    lines: String,
    out: StopOnClose<Stdout>,
}

impl Printer {
    fn print(&mut self) -> Result<(), Cause> {
        let printed = self.out.write_all(self.lines.as_bytes());
        self.lines.clear();
        printed.map_err(|error| unwritable("to the standard output", error))
    }
}

impl<T: Display> Writer<T> for Printer {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.lines.push_str(&self.prefix);
        write!(self.lines, "{record}")?;
        self.lines.push('\n');
        if self.lines.len() >= BUFFER_BYTES { self.print() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.print()
    }
}

#[cfg(test)]
mod tests {
    use super::prefix;

    #[test]
    fn prefixes_are_flinks() {
        assert_eq!([prefix("", 0, 1), prefix("tag", 0, 1)], ["", "tag> "]);
        assert_eq!([prefix("", 1, 2), prefix("tag", 1, 2)], ["2> ", "tag:2> "]);
    }
}
