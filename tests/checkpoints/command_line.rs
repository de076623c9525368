//! A checkpointed job as a program: its flags, its signals, and what it says.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use dataflow::prelude::*;

use crate::common::within_deadline;
use crate::processes::Running;
use crate::program::program;

/// Says on the standard error when records flow. At its end it writes how many it has had, and the last of them.
fn main(options: Options) -> dataflow::Result<()> {
    let job = dataflow! {
        #![checkpointed]
        #![parallelism(1)]
        range(1..u64::MAX) -> #[local(is_first = true)] inspect(|_| {
            if std::mem::take(is_first) {
                eprintln!("flowing");
            }
            thread::sleep(Duration::from_micros(100));
        }) -> #[name("tally")] window_all(until_end()) -> fold((0_u64, 0), |tally, n| (tally.0 + 1, n))
            -> map(|(count, last)| format!("{count} {last}")) -> #[name("out")] write_lines("out.txt");
    };
    job.run_with(options.batch_size(8)).map(drop)
}

fn command(arguments: &str, root: &Path) -> Command {
    let mut command = program(arguments, main);
    command.current_dir(root).stderr(Stdio::piped());
    command
}

struct Program(Running, Lines<BufReader<ChildStderr>>);

impl Program {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        Self(Running(child), lines)
    }

    fn says(&mut self) -> String {
        self.1.next().expect("the program has ended").unwrap()
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.0.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn succeeds(mut self) -> bool {
        self.0.0.wait().unwrap().success()
    }
}

#[test]
fn signals_write_a_savepoint_and_drain_and_each_start_says_what_it_starts_from() {
    // In a process that the test has started, this runs the job and does not return.
    drop(program("", main));
    let root = tempfile::tempdir().unwrap();
    let [first, resumed, second, drained] = [
        "--checkpoint-dir first --savepoint-dir saves",
        "--checkpoint-dir first --must-resume",
        "--checkpoint-dir second --from kept",
        "--checkpoint-dir third --from kept --drain",
    ]
    .map(|arguments| command(arguments, root.path()));
    let questions = [
        "--checkpoint-dir first --check-resume",
        "--from kept --inspect",
        "--from kept --inspect tally",
        "--checkpoint-dir nowhere --check-resume",
    ]
    .map(|arguments| command(arguments, root.path()));
    within_deadline(move || {
        let tally = || -> Vec<u64> {
            let text = fs::read_to_string(root.path().join("out.txt")).unwrap();
            text.split_whitespace().map(|number| number.parse().unwrap()).collect()
        };
        let mut job = Program::start(first);
        assert_eq!(
            [job.says(), job.says()],
            ["starting from the beginning, as there is no checkpoint in `first`", "flowing"]
        );
        job.signal("USR1");
        let news = job.says();
        let path = news.strip_prefix("wrote the savepoint `").and_then(|rest| rest.strip_suffix('`')).expect(&news);
        assert!(path.starts_with("saves/savepoint-"), "{path}");
        fs::rename(root.path().join(path), root.path().join("kept")).unwrap();
        job.signal("TERM");
        assert!(!job.succeeds());

        let [checked, table, state, missing] = questions.map(|mut question| question.output().unwrap());
        let printed = |output: std::process::Output| {
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        assert!(printed(checked).contains("the job would resume from checkpoint "));
        assert!(printed(table).lines().any(|line| line.split_whitespace().take(2).eq(["tally", "1"])));
        let state = printed(state);
        assert!(missing.status.code() == Some(1) && !root.path().join("nowhere").exists());

        let mut job = Program::start(resumed);
        assert!(job.says().starts_with("resuming from checkpoint "));
        assert_eq!(job.says(), "flowing");
        job.signal("USR2");
        assert!(job.succeeds());
        assert_eq!(tally()[0], tally()[1]);

        assert!(Program::start(drained).succeeds());
        let at_savepoint = tally()[0];
        assert!(state.contains(&format!("[{at_savepoint},{at_savepoint}]")), "{state}");

        let mut job = Program::start(second);
        assert!(job.says().starts_with("starting a new job from `kept`, which is checkpoint "));
        assert!(job.says().starts_with("  `out` at "));
        assert_eq!(job.says(), "flowing");
        job.signal("USR2");
        assert!(job.succeeds());
        assert!(tally()[0] == tally()[1] && tally()[0] > at_savepoint);
    });
}
