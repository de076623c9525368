//! Real processes, killed with SIGKILL again and again. `DATAFLOW_KILLS` says how often in each test.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use dataflow::prelude::*;
use fastrand::Rng;

use crate::common::{DEADLINE, at, eventually, sorted};
use crate::kills::{self, Killer};
use crate::shop::{self, dawdle};
use crate::support::*;

const WINDOW: Duration = Duration::from_millis(70);

/// A run in `folder`, with a parallelism, a batch size and a memory of its own.
fn any_run(folder: &Path, rng: &mut Rng) -> [Command; 1] {
    let mut command = kills::child(&format!("{} {}", rng.usize(1..=4), any_sizes(rng)));
    command.current_dir(folder);
    [command]
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
fn any_run_on_three(folder: &Path, rng: &mut Rng) -> [Command; 3] {
    let (parallelism, sizes) = (rng.usize(3..=6), any_sizes(rng));
    let hosts = crate::processes::hosts(3).join(" ");
    [0, 1, 2].map(|process| {
        let mut command = kills::child(&format!("{parallelism} {sizes} {process} {hosts}"));
        command.current_dir(folder);
        command
    })
}

/// A batch size, and the memory for state. `DATAFLOW_STATE_MEMORY` fixes that at so many bytes.
fn any_sizes(rng: &mut Rng) -> String {
    let memory = std::env::var("DATAFLOW_STATE_MEMORY").unwrap_or([1, 1 << 30][rng.usize(..2)].to_string());
    format!("{} {memory}", [7, 64, 8192][rng.usize(..3)])
}

fn options_of(task: &str) -> Options {
    let words: Vec<&str> = task.split(' ').collect();
    let mut options = at(words[0].parse().unwrap()).batch_size(words[1].parse().unwrap());
    options = options.state_memory(words[2].parse().unwrap());
    if let [_, _, _, process, hosts @ ..] = words.as_slice() {
        options = options.hosts(hosts).process(process.parse().unwrap()).join_timeout(DEADLINE);
    }
    options.checkpoint_dir("checkpoints").checkpoint_interval(millis(5))
}

/// Calls `round` with a new seed and a new folder until there have been enough kills, most of them while records flowed.
fn rounds(quick: usize, mut round: impl FnMut(u64, &Scratch, &mut Killer)) {
    let mut killer = Killer::new(6, WINDOW);
    let wanted = kills::wanted(quick);
    while killer.tally.kills() < wanted || killer.tally.flowing <= wanted / 2 {
        assert!(killer.tally.jobs < 10 * wanted, "too few kills hit running jobs: {}", killer.tally);
        round(killer.tally.jobs as u64, &Scratch::on_disk(), &mut killer);
    }
    println!("{}", killer.tally);
}

#[test]
fn a_killed_job_gives_the_files_of_an_unbroken_run() {
    kill_the_shop(30, any_run);
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn a_job_of_which_one_process_in_three_is_killed_gives_the_files_of_an_unbroken_run() {
    kill_the_shop(20, any_run_on_three);
}

fn kill_the_shop<const N: usize>(quick: usize, any_run: fn(&Path, &mut Rng) -> [Command; N]) {
    kills::if_child(|task| shop::job(Path::new("in"), Path::new("out")).run_with(options_of(task)).map(drop));
    let (mut advanced, mut torn) = (0, 0);
    rounds(quick, |seed, scratch, killer| {
        let expected = shop::prepare(scratch, seed);
        let [unbroken, out] = ["unbroken", "out"].map(|name| scratch.join(name));
        [&unbroken, &out].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        run(shop::job(&scratch.join("in"), &unbroken), at(2).no_checkpoints()).unwrap();
        shop::check(&unbroken, &scratch.join("taken from unbroken"), &expected);

        let mut last = None;
        killer.until_done(|rng| {
            let latest = fs::read(scratch.join("checkpoints/latest")).ok();
            advanced += usize::from(latest != last);
            last = latest;
            let files = files_in(&scratch.join("checkpoints"));
            torn += usize::from(files.iter().any(|file| file.ancestors().any(is_partial)));
            if rng.bool() {
                shop::consume(&out, &scratch.join("taken"));
            }
            any_run(scratch, rng)
        });
        shop::check(&out, &scratch.join("taken"), &expected);
    });
    println!("{advanced} of the killed runs had published a checkpoint, and {torn} left one half written or deleted");
    assert!(advanced > 0, "no run resumed from a new checkpoint");
}

#[test]
fn a_killed_loop_loses_and_repeats_no_record() {
    kill_a_loop(10, any_run);
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn a_loop_of_which_one_process_in_three_is_killed_loses_and_repeats_no_record() {
    kill_a_loop(6, any_run_on_three);
}

/// Each number visits a key in every round. The keys count their visits, and the numbers say when they leave.
fn kill_a_loop<const N: usize>(quick: usize, any_run: fn(&Path, &mut Rng) -> [Command; N]) {
    const KEYS: u32 = 20;
    const ROUNDS: u32 = 40;
    kills::if_child(|task| {
        let inputs = vec![range(0..30_u32).boxed(), elements(30..50).boxed(), range(50..100).boxed()];
        let job = dataflow! {
            #![checkpointed]
            #![distributed]
            let looped = inputs -> map(|n| (n, 1)) -> iterate {
                self -> key_by(|(n, round)| (n + round) % KEYS) -> #[state(visits: u32 = 0)] process {
                    record((n, round), ctx) => {
                        dawdle();
                        *visits += 1;
                        ctx.emit(if round < ROUNDS { Err((n, round + 1)) } else { Ok(format!("{n} left")) });
                    },
                    end(ctx) => ctx.emit(Ok(format!("{} had {visits}", ctx.key()))),
                } -> split { Err(record) => again(record), Ok(line) => done(line) }
            };
            looped.done -> write_lines("out.txt");
        };
        job.run_with(options_of(task)).map(drop)
    });
    let visits = (0..KEYS).map(|key| format!("{key} had {}", 100 * ROUNDS / KEYS));
    let expected = sorted((0..100).map(|n| format!("{n} left")).chain(visits).collect());
    rounds(quick, |_, scratch, killer| {
        killer.until_done(|rng| any_run(scratch, rng));
        let lines = fs::read_to_string(scratch.join("out.txt")).unwrap().lines().map(str::to_owned).collect();
        assert_eq!(sorted(lines), expected);
    });
}

#[test]
fn a_killed_job_follows_a_log_through_its_rotations() {
    const LINES: usize = 2400;
    kills::if_child(|task| {
        let job = dataflow! {
            #![checkpointed]
            let lines = read_lines("logs/app.log*").follow() -> inspect(|_| dawdle());
            lines -> write_lines("out").rolling(millis(20));
        };
        let job = job.spawn_with(options_of(task));
        eventually("all lines were published", || {
            std::thread::sleep(Duration::from_millis(10));
            // With nothing left to read for now, there is no first record to wait for.
            kills::flowing();
            job.is_finished() || published(Path::new("out")).len() >= LINES
        });
        job.stop();
        job.join().map(drop)
    });
    rounds(12, |_, scratch, killer| {
        let (log, mut written) = (scratch.file("logs/app.log", ""), 0);
        killer.until_done(|rng| {
            if written < LINES {
                append(&log, &text_of(&numbered(written..written + 300)));
                written += 300;
                let rotated = scratch.join(format!("logs/app.log.{written}"));
                match rng.u8(..3) {
                    0 => fs::rename(&log, rotated).unwrap(),
                    1 => fs::copy(&log, rotated).and_then(|_| fs::write(&log, "")).unwrap(),
                    _ => {}
                }
            }
            any_run(scratch, rng)
        });
        assert_same("lines", &sorted(published(&scratch.join("out"))), &sorted(numbered(0..LINES)));
        assert!(!files_in(&scratch.join("out")).iter().any(|path| is_partial(path)));
    });
}

#[cfg(feature = "parquet")]
#[test]
fn a_killed_job_copies_parquet_exactly() {
    use crate::sinks::{Row, parquet_rows, row};
    const ROWS: u32 = 20_000;
    kills::if_child(|task| {
        let job = dataflow! {
            #![checkpointed]
            let rows = read_parquet::<Row>("in.parquet") -> inspect(|row| if row.number % 4 == 0 { dawdle() });
            rows -> #[name("single")] write_parquet("out.parquet");
            rows -> #[name("parts")] write_parquet("parts").rolling(millis(50));
        };
        job.run_with(options_of(task)).map(drop)
    });
    rounds(12, |_, scratch, killer| {
        let input = write_parquet(scratch.join("in.parquet"));
        run(dataflow! { range(0..ROWS) -> map(row) -> input; }, at(1)).unwrap();
        killer.until_done(|rng| any_run(scratch, rng));
        let expected = Vec::from_iter((0..ROWS).map(row));
        assert_same("one file", &parquet_rows(&scratch.join("out.parquet")), &expected);
        assert_same("parts", &sorted(parquet_rows(&scratch.join("parts"))), &expected);
    });
}
