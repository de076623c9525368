//! A job as a program with a command line: signals, and how it ends when it fails.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;

use crate::common::{at, within_deadline};
use crate::program::program;

/// Copies its input's lines to its standard error.
fn echo(options: Options) -> dataflow::Result<()> {
    dataflow! { stdin_lines() -> for_each(|line| eprintln!("{line}")); }.run_with(options).map(drop)
}

/// A program that runs [`echo`].
struct Echo(Child, BufReader<std::process::ChildStderr>);

impl Echo {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let mut echo = Self(child, stderr);
        echo.assert_answers();
        echo
    }

    fn assert_answers(&mut self) {
        std::io::Write::write_all(self.0.stdin.as_mut().unwrap(), b"hello\n").unwrap();
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        assert_eq!(line, "hello\n");
    }

    fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }

    /// Checks that the signals which were sent have not stopped the job, and that it ends well with its input.
    fn assert_goes_on(mut self) {
        thread::sleep(Duration::from_millis(100));
        self.assert_answers();
        assert!(self.0.wait().unwrap().success());
    }
}

#[allow(unsafe_code)]
fn set_handler(signal: libc::c_int, handler: libc::sighandler_t) {
    // SAFETY: the handlers of these tests only ignore a signal, or count it in an atomic.
    unsafe { libc::signal(signal, handler) };
}

#[test]
fn ignored_signals_stay_ignored() {
    let command = program("", |options| {
        [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].into_iter().for_each(|signal| set_handler(signal, libc::SIG_IGN));
        echo(options)
    });
    within_deadline(|| {
        let echo = Echo::start(command);
        ["HUP", "INT", "TERM"].into_iter().for_each(|name| echo.signal(name));
        echo.assert_goes_on();
    });
}

#[test]
fn a_signal_that_the_program_handles_is_left_to_it() {
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        HANDLED.fetch_add(1, SeqCst);
    }
    let command = program("", |options| {
        set_handler(libc::SIGTERM, count as extern "C" fn(libc::c_int) as libc::sighandler_t);
        echo(options)?;
        if HANDLED.load(SeqCst) == 1 { Ok(()) } else { Err("the handler was not called".into()) }
    });
    within_deadline(|| {
        let echo = Echo::start(command);
        echo.signal("TERM");
        echo.assert_goes_on();
    });
}

#[test]
fn a_hangup_ends_the_process_as_it_would_without_a_job() {
    let command = program("", |options| {
        set_handler(libc::SIGHUP, libc::SIG_DFL);
        echo(options)
    });
    within_deadline(|| {
        let mut echo = Echo::start(command);
        let _input = echo.0.stdin.take();
        echo.signal("HUP");
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&echo.0.wait().unwrap()), Some(libc::SIGHUP));
    });
}

/// Fails at its first record, while its source waits for ever.
fn stuck() -> Job<'static> {
    dataflow! {
        source(|out| {
            out.emit(1)?;
            loop { thread::park() }
        }) -> try_map(|_: u8| Err::<u8, _>("no good")) -> discard();
    }
}

#[test]
fn a_failure_ends_the_program_even_while_a_source_blocks() {
    let mut command = program("", |options| stuck().run_with(options).map(drop));
    within_deadline(move || {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        assert!(said.starts_with("Error: `try_map`") && said.contains("no good"), "{said}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
    });
}

#[test]
fn join_gives_a_failure_even_while_a_source_blocks() {
    let error = within_deadline(|| stuck().spawn_with(at(2)).join().unwrap_err());
    assert_eq!(error.cause().to_string(), "no good");
}
