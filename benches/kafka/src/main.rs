//! Times Kafka jobs on the cluster in `KAFKA_BROKERS`.
//!
//!     kafka-bench RECORDS ROUNDS CASE:PARALLELISM...
//!
//! | case | work |
//! |---|---|
//! | `read-text`, `read-json`, `read-message`, `write-text`, `write-json` | 200-byte records. Parallelism 0 is a plain loop on rdkafka |
//! | `read-avro`, `read-protobuf`, `write-avro`, `write-protobuf` | the same records, in Confluent's wire format |
//! | `window` | the job in `window.rs` |
//! | `write-once`, `window-once` | `write-json` and `window`, exactly once, with a checkpoint every second |
//! | `window-flink`, `window-streams` | `window-once` on Flink and on Kafka Streams; see `peers/` |
//!
//! The cases take turns within a round. Each run is a process of its own, which is measured from its start to its exit.

mod jobs;
mod plain;
mod schemas;
mod window;

use std::collections::btree_map::{BTreeMap, Entry};
use std::env;
use std::path::PathBuf;
use std::process::{self, Command};
use std::time::{Duration, Instant};

use dataflow::prelude::*;
use futures_executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use serde::{Deserialize, Serialize};
use wait4::Wait4;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const CASES: [&str; 14] = [
    "read-text",
    "read-json",
    "read-message",
    "read-avro",
    "read-protobuf",
    "write-avro",
    "write-protobuf",
    "write-text",
    "write-json",
    "write-once",
    "window",
    "window-once",
    "window-flink",
    "window-streams",
];
const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/run");
const PARTITIONS: i32 = 4;
/// The size of an [`Event`] as JSON.
const RECORD_BYTES: u64 = 200;

#[derive(Serialize, Deserialize, prost::Message)]
struct Event {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    text: String,
}

impl Event {
    fn numbered(number: u64) -> Self {
        Self { id: 1_000_000_000 + number, text: "x".repeat(RECORD_BYTES as usize - 27) }
    }
}

/// What one run is to do.
#[derive(Serialize, Deserialize)]
struct Work {
    case: String,
    parallelism: usize,
    brokers: String,
    input: String,
    output: String,
    records: u64,
    folder: PathBuf,
}

impl Work {
    fn options(&self) -> Options {
        let options = Options::default().parallelism(self.parallelism);
        if self.case.ends_with("once") {
            options.checkpoint_dir(&self.folder).checkpoint_interval(secs(1))
        } else {
            options.no_checkpoints()
        }
    }

    fn run(&self) -> Result<()> {
        if self.case.starts_with("window") {
            return window::run(self);
        }
        let records = if self.parallelism == 0 { plain::run(self)? } else { jobs::run(self)? };
        assert_eq!(records, self.records, "{} handled another number of records", self.case);
        Ok(())
    }

    /// Runs this program again. A child starts with its parent's peak memory, so the parent must stay small.
    fn child(&self, action: &str) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(action).arg(serde_json::to_string(self)?);
        Ok(command)
    }

    /// Returns the seconds, the CPU seconds and the peak memory in MB.
    fn measure(&self) -> Result<[f64; 3]> {
        let mut command = self.child("run")?;
        if let Some(peer) = peer_of(&self.case) {
            command = Command::new(PEERS);
            command.args([peer, &self.brokers, &self.input, &self.output, &self.parallelism.to_string()]);
            command.arg(&self.folder);
        }
        let start = Instant::now();
        let usage = succeed(command)?;
        let seconds = start.elapsed().as_secs_f64();
        if self.case.starts_with("window") {
            succeed(self.child("check")?)?;
        }
        Ok([seconds, (usage.utime + usage.stime).as_secs_f64(), usage.maxrss as f64 / 1e6])
    }
}

fn peer_of(case: &str) -> Option<&str> {
    case.strip_prefix("window-").filter(|&peer| peer != "once")
}

/// The case that writes the input of `case`, if it has any.
fn filler_of(case: &str) -> Option<&'static str> {
    let fillers = [
        ("read-avro", "write-avro:1"),
        ("read-protobuf", "write-protobuf:1"),
        ("read", "write-json:1"),
        ("window", "window:1"),
    ];
    fillers.into_iter().find(|(start, _)| case.starts_with(start)).map(|(_, filler)| filler)
}

fn succeed(mut command: Command) -> Result<wait4::ResourceUsage> {
    let outcome = command.spawn()?.wait4()?;
    if outcome.status.success() { Ok(outcome.rusage) } else { Err(format!("failed: {command:?}").into()) }
}

/// A new topic, which is deleted when this is dropped.
struct Topic {
    admin: AdminClient<DefaultClientContext>,
    name: String,
}

impl Topic {
    fn new(brokers: &str, purpose: &str) -> Result<Self> {
        let admin: AdminClient<_> = ClientConfig::new().set("bootstrap.servers", brokers).create()?;
        let name = format!("bench-{}-{purpose}", process::id());
        let topic = NewTopic::new(&name, PARTITIONS, TopicReplication::Fixed(-1)).set("retention.ms", "-1");
        block_on(admin.create_topics([&topic], &AdminOptions::new()))?.remove(0).map_err(|(_, code)| code)?;
        // Its partitions get a moment to find their leaders, so that no run is timed waiting for that.
        std::thread::sleep(Duration::from_millis(500));
        Ok(Self { admin, name })
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        _ = block_on(self.admin.delete_topics(&[&self.name], &AdminOptions::new()));
    }
}

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let work = |json| serde_json::from_str::<Work>(json);
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", json] => work(json)?.run(),
        ["fill", json] => window::fill(&work(json)?),
        ["check", json] => window::check(&work(json)?),
        [records, rounds, cases @ ..] if !cases.is_empty() => compare(records.parse()?, rounds.parse()?, cases),
        _ => Err(format!("usage: kafka-bench RECORDS ROUNDS CASE:PARALLELISM..., with cases from {CASES:?}").into()),
    }
}

fn compare(records: u64, rounds: usize, cases: &[&str]) -> Result<()> {
    let brokers = env::var("KAFKA_BROKERS").map_err(|_| "run this under `tests/kafka/apache/cluster run`")?;
    let mut inputs = BTreeMap::new();
    for filler in cases.iter().filter_map(|case| filler_of(case)) {
        if let Entry::Vacant(entry) = inputs.entry(filler) {
            entry.insert(Topic::new(&brokers, &filler.replace(':', "-"))?);
        }
    }
    let work = |case: &str, output: &Topic, folder: PathBuf| -> Result<Work> {
        let parts = case.split_once(':').filter(|(case, _)| CASES.contains(case));
        let (case, parallelism) = parts.ok_or_else(|| format!("`{case}` is not CASE:PARALLELISM"))?;
        let input = filler_of(case).map_or(output, |filler| &inputs[filler]);
        let (case, brokers, input, output) = (case.into(), brokers.clone(), input.name.clone(), output.name.clone());
        Ok(Work { case, parallelism: parallelism.parse()?, brokers, input, output, records, folder })
    };
    for (filler, topic) in &inputs {
        let action = if filler.starts_with("window") { "fill" } else { "run" };
        succeed(work(filler, topic, PathBuf::new())?.child(action)?)?;
    }
    for peer in cases.iter().filter_map(|case| peer_of(case.split(':').next()?)) {
        let mut compile = Command::new(PEERS);
        compile.arg(peer);
        succeed(compile)?;
    }

    let mut results = vec![Vec::new(); cases.len()];
    for round in 0..rounds.max(1) {
        for (number, (case, runs)) in cases.iter().zip(&mut results).enumerate() {
            let (output, folder) = (Topic::new(&brokers, &format!("output-{round}-{number}"))?, tempfile::tempdir()?);
            let run @ [seconds, cpu, memory] = work(case, &output, folder.path().into())?.measure()?;
            eprintln!("{case}: {seconds:.2} s, {cpu:.2} CPU s, {memory:.0} MB");
            runs.push(run);
        }
    }
    println!("{records} records, the median of {rounds}");
    println!("{:<20}{:>10}{:>14}{:>10}   every round's seconds", "", "seconds", "CPU seconds", "peak MB");
    for (case, runs) in cases.iter().zip(results) {
        let [seconds, cpu, memory] = [0, 1, 2].map(|column| {
            let mut values: Vec<f64> = runs.iter().map(|run| run[column]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        });
        let all: Vec<f64> = runs.iter().map(|run| run[0]).collect();
        println!("{case:<20}{seconds:>10.2}{cpu:>14.2}{memory:>10.0}   {all:.2?}");
    }
    Ok(())
}
