//! What checkpoints cost at parallelism 2. Each job runs without end, with and without them, and is stopped.
//!
//!     checkpoints little [ROUNDS]         jobs with little state, and ten checkpoints a second apart
//!     checkpoints keyed KEYS SECONDS      a sum for each of KEYS keys, and ten checkpoints SECONDS apart
//!     checkpoints timers KEYS SECONDS     the pauses of a job in which each of KEYS keys has a timer
//!     checkpoints changes KEYS [MEBIBYTES]    the sums, with a checkpoint each time that 1% of them have changed
//!     checkpoints resume ...              one run for `keyed`
//!     checkpoints profiles ...            one run for the script `disk`

mod changes;
mod profiles;

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use dataflow::metrics::{CheckpointSnapshot, Monitor};
use dataflow::prelude::*;
use dataflow::{Cause, Handle};
use peers::input::Subtask;
use peers::jobs::{rebalance, windows};
use peers::mix;

const CHECKPOINTS: u32 = 10;
const LOOK_EVERY: Duration = Duration::from_millis(100);

fn main() -> Result<(), Cause> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["little"] => little(3),
        ["little", rounds] => little(rounds.parse()?),
        ["keyed", keys, seconds] => many_keys(keys.parse()?, Duration::from_secs_f64(seconds.parse()?)),
        ["timers", keys, seconds] => many_timers(keys.parse()?, Duration::from_secs_f64(seconds.parse()?)),
        ["resume", keys, parallelism, folder] => {
            println!("{:.2?}", resume(keys.parse()?, parallelism.parse()?, folder.as_ref())?);
            Ok(())
        }
        ["changes", keys] => changes::run(keys.parse()?, Options::default()),
        ["changes", keys, mebibytes] => {
            changes::run(keys.parse()?, Options::default().state_memory(mebibytes.parse::<u64>()? << 20))
        }
        ["profiles", users, visits, hot_percent, mebibytes, folder] => {
            profiles::run(users.parse()?, visits.parse()?, hot_percent.parse()?, mebibytes.parse()?, folder)
        }
        _ => Err(
            "usage: checkpoints little [ROUNDS] | keyed KEYS SECONDS | timers KEYS SECONDS | changes KEYS [MEBIBYTES]"
                .into(),
        ),
    }
}

fn rebalanced() -> Job<'static> {
    dataflow! {
        #![checkpointed]
        range(0_u64..).unordered() -> map(mix) -> #[rebalance] filter(rebalance::keep)
            -> #[local(sum = 0_u64)] for_each(|x| *sum = sum.wrapping_add(x));
    }
}

fn tumbling_sums() -> Job<'static> {
    let events = |index: usize, of: usize| {
        windows::indices(1 << 60, Subtask { index: index as u64, of: of as u64 }).map(windows::event)
    };
    dataflow! {
        #![checkpointed]
        generate(events) -> event_time(|event| event.time as i64, secs(1)) -> key_by(|event| event.key)
            -> #[drop_late] window(tumbling(secs(10))) -> sum(|event| event.value)
            -> for_each(|window| _ = black_box(window));
    }
}

fn keyed_sums(keys: u64) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        range(0_u64..).unordered() -> map(|i| (mix(i) % keys, 1_u64)) -> key_by(|pair| pair.0) -> sum(|pair| pair.1)
            -> for_each(|sum| _ = black_box(sum));
    }
}

/// Each record puts off its key's timer, which never fires.
fn timeouts(keys: u64) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        range(0_u64..) -> event_time(|i| (i / 1000) as i64, secs(0)) -> key_by(|i| i % keys) -> #[state(due: i64 = 0)] process {
            record(i, ctx) => {
                ctx.delete_timer(*due);
                *due = ((i + 2 * keys) / 1000 + 1) as i64;
                ctx.set_timer(*due);
            },
            timer(time, ctx) => ctx.emit(time),
        } -> for_each(|time| _ = black_box(time));
    }
}

fn little(rounds: usize) -> Result<(), Cause> {
    let jobs: [(&str, &dyn Fn() -> Job<'static>); 3] =
        [("rebalance", &rebalanced), ("tumbling", &tumbling_sums), ("1,000 keys", &|| keyed_sums(1000))];
    println!("| job | loss | median pause | bytes |\n|---|---|---|---|");
    for (name, job) in jobs {
        let runs = (0..rounds).map(|_| Run::of(job, 0, Duration::from_secs(1), tempfile::tempdir()?.path()));
        let mut runs: Vec<Run> = runs.collect::<Result<_, Cause>>()?;
        runs.sort_by(|a, b| a.loss.total_cmp(&b.loss));
        let run = &runs[rounds / 2];
        println!("| {name} | {:.1}% | {:.2?} | {} |", 100.0 * run.loss, run.pauses[run.pauses.len() / 2], run.bytes);
    }
    Ok(())
}

fn many_keys(keys: u64, interval: Duration) -> Result<(), Cause> {
    let folder = tempfile::tempdir()?;
    // By then 98% of the keys have come.
    let run = Run::of(&|| keyed_sums(keys), 4 * keys, interval, folder.path())?;

    let (resuming, rescaling) = (resume(keys, 2, folder.path())?, resume(keys, 3, folder.path())?);
    let rebuilt = resume_rebuilt(keys, folder.path())?;

    let Run { loss, pauses, bytes, duration } = run;
    let (median, longest) = (pauses[pauses.len() / 2], pauses[pauses.len() - 1]);
    println!(
        "| keys | bytes | loss | median pause | longest | until durable | resuming | rescaling | rebuilt |\n|---|---|---|---|---|---|---|---|---|"
    );
    println!(
        "| {keys} | {bytes} | {:.1}% | {median:.0?} | {longest:.0?} | {duration:.2?} | {resuming:.2?} | {rescaling:.2?} | {rebuilt} |",
        100.0 * loss
    );
    Ok(())
}

/// The time from the job's start to its first record.
fn resume(keys: u64, parallelism: usize, folder: &Path) -> Result<Duration, Cause> {
    let began = Instant::now();
    let resumed = keyed_sums(keys).spawn_with(Options::default().parallelism(parallelism).checkpoint_dir(folder));
    await_records(&resumed, 1);
    let time = began.elapsed();
    resumed.stop();
    resumed.join()?;
    Ok(time)
}

/// The same in a copy of this program that is a byte longer, and so counts as another build.
fn resume_rebuilt(keys: u64, folder: &Path) -> Result<String, Cause> {
    let elsewhere = tempfile::tempdir()?;
    let program = elsewhere.path().join("rebuilt");
    fs::copy(std::env::current_exe()?, &program)?;
    File::options().append(true).open(&program)?.write_all(&[0])?;
    let output = Command::new(program).args(["resume", &keys.to_string(), "2"]).arg(folder).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn many_timers(keys: u64, interval: Duration) -> Result<(), Cause> {
    let folder = tempfile::tempdir()?;
    let options = Options::default().parallelism(2).checkpoint_dir(folder.path()).checkpoint_interval(interval);
    // The timers are to stay in memory. Small batches leave few records under way, whose work would count as pause.
    let options = options.state_memory(u64::MAX).batch_size(512);
    let (_, mut taken) = speed(timeouts(keys), options, keys, CHECKPOINTS * interval)?;
    taken.sort_by_key(|checkpoint| checkpoint.pause);
    let (longest, median) = (taken.last().ok_or("no checkpoint was taken")?, &taken[taken.len() / 2]);
    println!("| timers | checkpoints | bytes | median pause | longest |\n|---|---|---|---|---|");
    println!("| {keys} | {} | {} | {:.1?} | {:.1?} |", taken.len(), median.bytes, median.pause, longest.pause);
    Ok(())
}

fn records(job: &Handle) -> u64 {
    job.report().operators()[0].records_out
}

fn await_records(job: &Handle, count: u64) {
    while !job.is_finished() && records(job) < count {
        thread::sleep(Duration::from_millis(1));
    }
}

struct Run {
    /// The share of its speed that the job lost to checkpoints.
    loss: f64,
    /// Sorted.
    pauses: Vec<Duration>,
    /// Of the last checkpoint.
    bytes: u64,
    duration: Duration,
}

impl Run {
    /// A run with checkpoints between two of half the length without, so that a drift in the machine's speed cancels.
    fn of(job: &dyn Fn() -> Job<'static>, warm_up: u64, interval: Duration, folder: &Path) -> Result<Self, Cause> {
        let (length, plain) = (CHECKPOINTS * interval, Options::default().parallelism(2));
        let saving = plain.clone().checkpoint_dir(folder).checkpoint_interval(interval);
        let (before, _) = speed(job(), plain.clone(), warm_up, length / 2)?;
        let (with, taken) = speed(job(), saving, warm_up, length)?;
        let (after, _) = speed(job(), plain, warm_up, length / 2)?;
        let mut pauses: Vec<Duration> = taken.iter().map(|checkpoint| checkpoint.pause).collect();
        pauses.sort();
        let CheckpointSnapshot { bytes, duration, .. } = *taken.last().ok_or("no checkpoint was taken")?;
        Ok(Self { loss: 1.0 - 2.0 * with / (before + after), pauses, bytes, duration })
    }
}

/// The records a second over `length`, once `warm_up` have been read, and the checkpoints completed in that time.
fn speed(
    job: Job<'static>,
    options: Options,
    warm_up: u64,
    length: Duration,
) -> Result<(f64, Vec<CheckpointSnapshot>), Cause> {
    let (sender, receiver) = mpsc::channel::<Monitor>();
    let running = job.spawn_with(options.observe(move |monitor| Ok(sender.send(monitor).map(|()| || ())?)));
    let monitor = receiver.recv()?;
    await_records(&running, warm_up.max(1));
    let (began, first) = (Instant::now(), records(&running));
    let mut taken: Vec<CheckpointSnapshot> = Vec::new();
    let earlier = monitor.snapshot().checkpoint.map(|checkpoint| checkpoint.number);
    while began.elapsed() < length {
        thread::sleep(LOOK_EVERY);
        taken.extend(monitor.snapshot().checkpoint.filter(|checkpoint| Some(checkpoint.number) > earlier));
    }
    let speed = (records(&running) - first) as f64 / began.elapsed().as_secs_f64();
    running.stop();
    running.join()?;
    taken.dedup_by_key(|checkpoint| checkpoint.number);
    Ok((speed, taken))
}
