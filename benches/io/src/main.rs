//! `io-bench FOLDER MEGABYTES ROUNDS [CASE...]` times each source and sink at parallelism 2, beside a plain loop.
//!
//! Each run is a process of its own, the two sides take turns, and their digests must agree. A row of the table has the
//! best time of each side and the job's peak memory. Inputs are made in FOLDER on first use; 0 rounds only makes them.

mod data;
#[cfg(feature = "parquet")]
mod parquet;
#[allow(dead_code)]
#[path = "../../peers/src/input.rs"]
mod peers;
mod sinks;
mod sources;

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use data::Data;
use dataflow::Cause;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A digest of what was read, or 0 if there is an output file to stand for it.
type Outcome = Result<u64, Cause>;

struct Case {
    name: &'static str,
    /// The extension of its input file, if it has one.
    input: Option<&'static str>,
    plain: fn(&Data) -> Outcome,
    job: fn(&Data) -> Outcome,
}

fn cases() -> Vec<Case> {
    let mut cases = sources::cases();
    cases.extend(sinks::cases());
    #[cfg(feature = "parquet")]
    cases.extend(parquet::cases());
    cases
}

fn options() -> dataflow::Options {
    dataflow::Options::default().parallelism(2)
}

fn main() -> dataflow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, megabytes, rounds, names @ ..] = &arguments[..] else {
        return Err("usage: io-bench FOLDER MEGABYTES ROUNDS [CASE...]".into());
    };
    let cases = cases();
    if let Some(unknown) = names.iter().find(|name| cases.iter().all(|case| case.name != *name)) {
        return Err(format!("there is no case `{unknown}`").into());
    }
    for case in cases.iter().filter(|case| names.is_empty() || names.iter().any(|name| name == case.name)) {
        let data = Data::new(folder.into(), megabytes.parse()?, case.input)?;
        match rounds.as_str() {
            "plain" => run_here(case.plain, &data)?,
            "job" => run_here(case.job, &data)?,
            rounds => compare(case.name, rounds.parse()?, &arguments[..2], &data)?,
        }
    }
    Ok(())
}

fn run_here(side: fn(&Data) -> Outcome, data: &Data) -> Result<(), Cause> {
    let start = Instant::now();
    let digest = side(data)?;
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    eprintln!("{seconds} {} {digest}", peak.ok_or("the kernel does not tell the peak memory")?);
    Ok(())
}

struct Run {
    seconds: f64,
    peak_kib: u64,
    /// The side's own digest, and how many bytes it wrote.
    digest: (u64, u64),
}

fn run_apart(name: &str, side: &str, arguments: &[String], data: &Data) -> Result<Run, Cause> {
    fs::create_dir_all(&data.output)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).args([side, name]).stdout(File::create(data.output.join("printed"))?);
    if data.input.is_file() {
        command.stdin(File::open(&data.input)?);
    }
    let told = String::from_utf8(command.output()?.stderr)?;
    let written = fs::read_dir(&data.output)?.map(|entry| Ok(entry?.metadata()?.len())).sum::<Outcome>()?;
    fs::remove_dir_all(&data.output)?;
    let [seconds, peak, digest] = told.split_whitespace().collect::<Vec<_>>()[..] else { return Err(told.into()) };
    Ok(Run { seconds: seconds.parse()?, peak_kib: peak.parse()?, digest: (digest.parse()?, written) })
}

fn compare(name: &str, rounds: usize, arguments: &[String], data: &Data) -> Result<(), Cause> {
    let (mut plain, mut job, mut peak_kib) = (f64::INFINITY, f64::INFINITY, 0);
    for _ in 0..rounds {
        let (theirs, ours) = (run_apart(name, "plain", arguments, data)?, run_apart(name, "job", arguments, data)?);
        if theirs.digest != ours.digest {
            return Err(format!("{name}: the loop gave {:?} and the job {:?}", theirs.digest, ours.digest).into());
        }
        (plain, job, peak_kib) = (plain.min(theirs.seconds), job.min(ours.seconds), peak_kib.max(ours.peak_kib));
    }
    if rounds > 0 {
        let (ratio, peak) = (plain / job, peak_kib / 1024);
        println!("| {name} | {:.1} ms | {:.1} ms | {ratio:.2}x | {peak} MiB |", plain * 1e3, job * 1e3);
    }
    Ok(())
}
