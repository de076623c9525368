//! The sink behind `print()`.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write as _};
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Sink, Stopping, Subtask, Writer};

const BUFFER_BYTES: usize = 64 * 1024;

/// How long records may keep coming, once nobody reads them, before the job is ended without waiting for them.
const WIND_DOWN: Duration = Duration::from_millis(500);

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
        Ok(Printer { prefix, lines: String::new(), closed_at: None, subtask: subtask.clone() })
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
    closed_at: Option<Instant>,
    subtask: Subtask,
}

impl Printer {
    fn print(&mut self) -> Result<(), Cause> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let printed = match self.closed_at {
            None => io::stdout().lock().write_all(self.lines.as_bytes()),
            Some(_) => Ok(()),
        };
        self.lines.clear();
        match printed {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.closed_at = Some(Instant::now());
                self.subtask.stop_job();
                Ok(())
            }
            Err(error) => Err(format!("cannot write to the standard output: {error}").into()),
            Ok(()) if self.closed_at.is_some_and(|closed| closed.elapsed() > WIND_DOWN) => Err(Stopping.into()),
            Ok(()) => Ok(()),
        }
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
