//! A real process whose state outgrows the limit of `ulimit -m`.

use std::process::Command;

use dataflow::prelude::*;

use crate::common::at;
use crate::kills::{self, Process};

const KEYS: u64 = 32_000;
const BYTES_FOR_EACH: usize = 8000;

fn under_limit(command: Command) -> Command {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -m 200000 && exec "$@""#, "sh"]).arg(command.get_program()).args(command.get_args());
    limited.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited
}

#[test]
fn state_goes_to_disk_by_default_and_a_job_that_cannot_spill_says_so() {
    macro_rules! profiles {
        ($($header:tt)*) => {
            dataflow! {
                $($header)*
                range(0..KEYS) -> key_by(|user| *user)
                    -> #[name("profiles")] #[state(text: String = "x".repeat(BYTES_FOR_EACH))] map(|_| text.len()) -> discard();
            }
        };
    }
    kills::if_child(|task| {
        let job = match task {
            "plain" => profiles!(),
            "checkpointed" => profiles!(#![checkpointed]),
            // When the pane ends, all its keys move to another table within one step.
            _ => dataflow! {
                #![checkpointed]
                range(0..KEYS) -> event_time(|_| 0, secs(1)) -> map(|user| (user, "x".repeat(BYTES_FOR_EACH))) -> key_by(|it| it.0)
                    -> #[drop_late] window(sliding(secs(2), secs(1))) -> max_by_key(|it| it.0) -> discard();
            },
        };
        job.run_with(at(2).batch_size(256)).map(drop)
    });

    for task in ["checkpointed", "sliding"] {
        let (status, error) = Process::start(under_limit(kills::child(task))).finish();
        assert!(status.success(), "{task}: {error}");
    }

    let (status, error) = Process::start(under_limit(kills::child("plain"))).finish();
    assert_eq!(status.code(), Some(1), "{error}");
    for words in ["`profiles`", "of its 195 MiB of memory", "make the job `#![checkpointed]`"] {
        assert!(error.contains(words), "{error}");
    }
}
