//! A line of progress on the terminal, and a summary at the end.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::say;
use crate::Cause;
use crate::metrics::{CheckpointSnapshot, Monitor, Snapshot};

/// A job that ends sooner shows nothing.
const QUICK: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);
/// How many redraws the rates and the time left are taken over.
const MEMORY: usize = 25;
const BAR_STEPS: u64 = 1000;
const ERASE_LINE: &[u8] = b"\r\x1b[2K";

pub fn start(job: Monitor) -> Result<impl FnOnce(), Cause> {
    let ((running, until), watched) = (mpsc::channel(), job.clone());
    let drawing = thread::Builder::new().name("dataflow-progress".into()).spawn(move || draw(&watched, &until))?;
    Ok(move || {
        drop(running);
        let (_, last) = (drawing.join(), job.snapshot());
        if last.elapsed >= QUICK {
            say(&summary(&last));
            last.checkpoint.iter().for_each(|checkpoint| say(&last_checkpoint(checkpoint)));
        }
    })
}

/// Keeps the line up to date until the sender of `until` is dropped.
fn draw(job: &Monitor, until: &Receiver<()>) {
    let first = job.snapshot();
    let goes_on = |wait| until.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    if would_be_overwritten(&first) || !goes_on(QUICK) {
        return;
    }
    let bar = ProgressBar::with_draw_target(Some(BAR_STEPS), ProgressDrawTarget::stderr());
    let mut recent = VecDeque::from([Reading::of(&first)]);
    loop {
        let snapshot = job.snapshot();
        let (now, before) = (Reading::of(&snapshot), recent[0]);
        // `wide_msg` cuts the line to the terminal's width, so there is only ever one line to erase.
        let template =
            if now.progress.is_some() { "{bar:20.cyan/dim} {wide_msg}" } else { "{spinner:.cyan} {wide_msg}" };
        let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("━╸─");
        between_lines(true, || {
            bar.set_style(style);
            bar.set_message(now.describe(before) + &troubles(&snapshot));
            bar.update(|state| state.set_pos((now.progress.unwrap_or(0.0) * BAR_STEPS as f64) as u64));
        });
        recent.push_back(now);
        recent.drain(..recent.len().saturating_sub(MEMORY));
        if !goes_on(REDRAW) {
            return between_lines(false, || bar.finish_and_clear());
        }
    }
}

/// Draws while nobody prints. If that `leaves_line` on the terminal, the codes that erase it are left in the standard
/// output's line buffer. Whatever is printed next, by `print()` or by the user's `println!`, takes them along.
fn between_lines(leaves_line: bool, draw: impl FnOnce()) {
    let mut stdout = io::stdout().is_terminal().then(|| io::stdout().lock());
    let _ = stdout.as_mut().map(Write::flush);
    draw();
    let _ = stdout.filter(|_| leaves_line).map(|mut stdout| stdout.write_all(ERASE_LINE));
}

/// Whether text may reach the terminal that we cannot make way for: what the user types for the job, or what a program
/// such as `grep` makes of its `print()`.
fn would_be_overwritten(job: &Snapshot) -> bool {
    let has = |kind: &str| job.operators.iter().any(|operator| operator.kind == kind);
    (has("stdin_lines") && io::stdin().is_terminal()) || (has("print") && stdout_is_pipe())
}

#[cfg(unix)]
fn stdout_is_pipe() -> bool {
    use std::os::unix::fs::FileTypeExt;
    std::fs::metadata("/dev/stdout").is_ok_and(|metadata| metadata.file_type().is_fifo())
}

#[cfg(not(unix))]
fn stdout_is_pipe() -> bool {
    !io::stdout().is_terminal()
}

#[derive(Clone, Copy)]
struct Reading {
    elapsed: Duration,
    read: u64,
    written: u64,
    progress: Option<f64>,
}

impl Reading {
    fn of(job: &Snapshot) -> Self {
        Self {
            elapsed: job.elapsed,
            read: job.records_read(),
            written: job.records_written(),
            progress: job.progress(),
        }
    }

    fn describe(self, before: Self) -> String {
        let seconds = (self.elapsed - before.elapsed).as_secs_f64();
        let counted = |now: u64, then: u64, what: &str| {
            format!("{} {what} ({}/s)", short(now as f64), short((now - then) as f64 / seconds))
        };
        let read = counted(self.read, before.read, "read");
        let Some(progress) = self.progress else {
            return format!("{read}, {}", counted(self.written, before.written, "written"));
        };
        let pace = (progress - before.progress.unwrap_or(0.0)) / seconds;
        let left = match Duration::try_from_secs_f64((1.0 - progress) / pace) {
            _ if progress >= 1.0 => ", finishing".to_owned(),
            Ok(left) => format!(", {} left", HumanDuration(left)),
            Err(_) => String::new(),
        };
        format!("{:.0}%{left}, {read}", (progress * 100.0).floor())
    }
}

fn summary(job: &Snapshot) -> String {
    let (read, seconds) = (job.records_read(), job.elapsed.as_secs_f64());
    format!(
        "{} {} after {seconds:.1} s: {} read ({}/s), {} written{}",
        job.name.replace(char::is_control, " "),
        job.status.word(),
        HumanCount(read),
        short(read as f64 / seconds),
        HumanCount(job.records_written()),
        troubles(job),
    )
}

fn last_checkpoint(checkpoint: &CheckpointSnapshot) -> String {
    format!(
        "checkpoint {}: {}, took {} ms with a pause of {} ms, {:.1} s before the end",
        checkpoint.number,
        DecimalBytes(checkpoint.bytes),
        checkpoint.duration.as_millis(),
        checkpoint.pause.as_millis(),
        checkpoint.age.as_secs_f64(),
    )
}

fn troubles(job: &Snapshot) -> String {
    let counts = [(job.late(), "late"), (job.outliers(), "far ahead in time"), (job.bad_records(), "bad")]
        .into_iter()
        .filter(|&(count, _)| count > 0);
    counts.map(|(count, what)| format!(", {} {what}", HumanCount(count))).collect()
}

/// Such as `12.3M`.
fn short(number: f64) -> String {
    match [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'k')].into_iter().find(|&(unit, _)| number >= unit) {
        Some((unit, prefix)) => format!("{:.1}{prefix}", number / unit),
        None => format!("{number:.0}"),
    }
}
