//! The progress display, on a terminal that util-linux's `script` makes and an emulator reads.

use std::env;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use dataflow::prelude::*;

use crate::common::{eventually, with_enough_time, within_deadline};
use crate::program::program;

/// How many milliseconds a program's job is to take, if not [`USUAL`].
const LASTS: &str = "DATAFLOW_TEST_LASTS";
const USUAL: Duration = Duration::from_secs(2);

/// Takes the time of one record in a hundred.
fn dawdle() {
    sleep(env::var(LASTS).map_or(USUAL, |millis| Duration::from_millis(millis.parse().unwrap())) / 100);
}

/// As [`on_terminal`], for a run that lasted until `words` were drawn.
fn once_drawn(mut command: Command, words: &str) -> (String, Vec<String>) {
    with_enough_time(USUAL, |lasts| {
        let (written, lines) = on_terminal(command.env(LASTS, lasts.as_millis().to_string()), "");
        if written.contains(words) { Ok((written, lines)) } else { Err(written) }
    })
}

/// All that `command` wrote to a terminal, and the lines that are left on it, without the test harness's first.
fn on_terminal(command: &Command, redirection: &str) -> (String, Vec<String>) {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let mut script = Command::new("script");
    script.args(["-qec", &format!("stty cols 100 rows 500; {line}{redirection}"), "/dev/null"]).stdin(Stdio::null());
    script.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("TERM", "xterm");
    let output = within_deadline(move || script.env_remove("NO_COLOR").output().unwrap());
    assert!(output.status.success(), "{output:?}");
    let mut terminal = vt100::Parser::new(500.try_into().unwrap(), 100.try_into().unwrap(), 0);
    terminal.process(&output.stdout);
    let screen = terminal.screen().contents();
    let lines = screen.lines().map(str::trim_end).filter(|line| !line.is_empty() && *line != "running 1 test");
    (String::from_utf8_lossy(&output.stdout).into_owned(), lines.map(str::to_owned).collect())
}

/// Takes its time, printing all the while in both ways.
fn chatty(options: Options) -> dataflow::Result<()> {
    let job = dataflow! {
        #![name("chatty")]
        #![parallelism(1)]
        let numbers = range(0..100) -> inspect(|_| dawdle()) -> split { n if n < 75 => a, _ => b };
        numbers.a -> print();
        numbers.b -> for_each(|n| println!("{n}"));
    };
    job.run_with(options).map(drop)
}

fn assert_only_numbers(lines: &[String]) {
    let numbers = lines.iter().map(|line| line.parse::<u32>().unwrap_or_else(|_| panic!("garbled: {line:?}")));
    assert_eq!(crate::common::sorted(numbers.collect()), (0..100).collect::<Vec<u32>>());
}

#[test]
fn a_bounded_job_has_a_bar_with_the_time_left_and_only_its_output_and_summary_stay() {
    let (written, mut lines) = once_drawn(program("", chatty), " left, ");
    assert!(written.contains('━'), "{written}");
    let summary = lines.pop().unwrap();
    assert!(summary.starts_with("chatty finished after ") && summary.contains(": 100 read ("), "{summary}");
    assert_only_numbers(&lines);
}

#[test]
fn output_that_comes_back_through_a_pipe_is_not_garbled() {
    let (_, mut lines) = on_terminal(&program("", chatty), "| cat");
    assert_eq!(lines.extract_if(.., |line| line.starts_with("chatty finished")).count(), 1);
    assert_only_numbers(&lines);
}

#[test]
fn a_source_of_unknown_length_shows_rates() {
    let command = program("", |options| {
        let slowly = (0..100).inspect(|_| dawdle());
        dataflow! { elements(slowly) -> discard(); }.run_with(options).map(drop)
    });
    let (written, lines) = once_drawn(command, " written (");
    assert!(!written.contains('%'), "{written}");
    assert_eq!(lines.len(), 1, "{lines:?}");
}

#[test]
fn the_summary_has_a_line_for_the_last_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let command =
        program(&format!("--checkpoint-dir {} --checkpoint-interval 1h", folder.path().display()), |options| {
            let job = dataflow! {
                #![checkpointed]
                #![parallelism(1)]
                range(0..60) -> for_each(|_| sleep(Duration::from_millis(20)));
            };
            job.run_with(options).map(drop)
        });
    let (_, lines) = on_terminal(&command, "");
    assert!(lines.len() == 3 && lines[0].starts_with("starting from the beginning"), "{lines:?}");
    assert!(lines[2].starts_with("checkpoint 2: ") && lines[2].contains(" B, took "), "{lines:?}");
}

#[test]
fn a_quick_job_shows_nothing() {
    let command =
        program("", |options| dataflow! { elements([7]) -> #[parallelism(1)] print(); }.run_with(options).map(drop));
    eventually("a run that is quick, and leaves only its output", || on_terminal(&command, "").1 == ["7"]);
}

#[test]
fn nothing_shows_when_it_is_turned_off() {
    let (written, lines) = on_terminal(&program("--no-progress", chatty), "");
    assert!(!written.contains("read"), "{written}");
    assert_only_numbers(&lines);
}

#[test]
fn nothing_shows_without_a_terminal() {
    let output = program("", chatty).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty() && !output.stdout.contains(&0x1b), "{output:?}");
}
