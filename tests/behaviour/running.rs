//! `spawn`, `stop`, `drain`, the report, the options and the plan.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use clap::Parser;
use dataflow::Handle;
use dataflow::prelude::*;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::{run, settings};

fn join<Out: Send + 'static>(handle: Handle<Out>) -> dataflow::Result<Out> {
    within_deadline(|| handle.join())
}

fn read_so_far<Out>(handle: &Handle<Out>) -> u64 {
    handle.report().operators()[0].records_out
}

#[test]
fn a_job_starts_nothing_until_it_is_run() {
    let opened = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&opened);
    let job = dataflow! { elements([counter.fetch_add(1, SeqCst)]) -> discard(); };
    assert!(job.plan().to_string().contains("elements"));
    assert_eq!(opened.load(SeqCst), 0);
    within_deadline(|| job.run()).unwrap();
    assert_eq!(opened.load(SeqCst), 1);
}

#[test]
fn stop_lets_all_that_was_read_through_but_fires_nothing_early() {
    for options in settings() {
        let (records, totals) = (Collected::new(), Collected::new());
        let (to_records, to_totals) = (records.clone(), totals.clone());
        let job = dataflow! {
            let numbers = range(0_u64..) -> #[parallelism(2)] map(|n| n);
            numbers -> to_records;
            union(
                numbers -> window_all(until_end()) -> count(),
                numbers -> #[shuffle] process { record(_, _) => {}, end(ctx) => ctx.emit(0_u64) },
                numbers -> #[global] process { record(_, _) => {}, end(ctx) => ctx.emit(1_u64) },
            ) -> to_totals;
        };
        let handle = job.spawn_with(options);
        eventually("records flow", || read_so_far(&handle) > 300);
        assert!(!handle.is_finished());
        handle.stop();
        let read = join(handle).unwrap().operators()[0].records_out;
        assert!(records.take().into_iter().eq(0..read));
        assert_eq!(totals.take(), [0; 0]);
    }
}

#[test]
fn drain_ends_every_kind_of_source_as_if_its_input_had() {
    for options in settings() {
        let (sender, receiver) = crossbeam_channel::unbounded();
        sender.send(0).unwrap();
        let emitted = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&emitted);
        let job = dataflow! {
            let total = union(
                range(0_u64..),
                elements(0..),
                generate(|_, _| 0..),
                generate(|_, _| 0..).blocking(),
                from_channel(receiver),
                source(|out| loop {
                    out.emit(0)?;
                    counter.fetch_add(1, SeqCst);
                }),
            ) -> window_all(until_end()) -> count() -> collect();
        };
        let handle = job.spawn_with(options);
        let read =
            |report: &Report| report.operators()[..6].iter().map(|source| source.records_out).collect::<Vec<_>>();
        eventually("every source is read", || !read(&handle.report()).contains(&0));
        handle.drain();
        let out = join(handle).unwrap();
        assert_eq!(out.total, [read(out.report()).iter().sum::<u64>()]);
        assert_eq!(read(out.report())[5], emitted.load(SeqCst), "a record that `emit` took is never lost");
    }
}

#[test]
fn part_of_a_collection_never_passes_for_the_whole() {
    let job = dataflow! {
        let all = source(|out| {
            out.emit(1)?;
            while !out.is_stopping() {
                thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        }) -> collect();
    };
    let handle = job.spawn();
    eventually("a record flows", || read_so_far(&handle) == 1);
    handle.stop();
    assert!(join(handle).unwrap_err().is_stopped());
}

#[test]
fn a_stop_may_come_before_the_start_or_after_the_end() {
    for _ in 0..20 {
        let handle = dataflow! { union(range(0_u64..), elements(0..)) -> #[shuffle] discard(); }.spawn_with(at(3));
        handle.stop();
        join(handle).unwrap();
    }
    let handle = dataflow! { let all = range(0..3) -> collect(); }.spawn();
    eventually("the job ends", || handle.is_finished());
    handle.stop();
    assert_eq!(join(handle).unwrap().all, [0, 1, 2]);
}

#[test]
fn the_report_counts_each_operators_records() {
    for options in settings() {
        let job = dataflow! {
            let parts = range(0..100) -> #[name("thirds")] filter(|n| n % 3 == 0) -> flat_map(|n| [n, n]) -> split {
                ..30 => low,
                _ => high,
            };
            let sided = parts.low -> #[side(copy)] #[parallelism(2)] process(|n, ctx| { copy.emit(n); ctx.emit(n); });
            union(sided, sided.copy) -> #[broadcast] #[parallelism(3)] discard();
            let counts = parts.high -> key_by(|n| n % 2) -> window(until_end()) -> count() -> collect();
        };
        let out = run(job, options);
        let counts = |name| out.report().operator(name).map(|operator| (operator.records_in, operator.records_out));
        assert_eq!(
            ["range", "thirds", "flat_map", "process", "discard", "window -> count", "collect"].map(counts),
            [(0, 100), (100, 34), (34, 68), (20, 40), (120, 0), (48, 2), (2, 0)].map(Some),
            "{}",
            out.report()
        );
        let table = out.report().to_string();
        assert!(table.lines().any(|row| row.split_whitespace().take(4).eq(["process", "2", "20", "40"])), "{table}");
    }
}

#[test]
fn a_stages_parallelism_is_its_own_else_the_options_else_the_jobs_else_the_cores() {
    let widths = |job: Job<'static>, options| {
        run(job, options).operators().iter().map(|operator| operator.parallelism).collect::<Vec<_>>()
    };
    let with_its_own = || {
        dataflow! {
            #![parallelism(5)]
            range(0..9) -> #[parallelism(2)] map(|n| n) -> window_all(until_end()) -> count() -> map(|n| n) -> #[rebalance] discard();
        }
    };
    assert_eq!(widths(with_its_own(), at(3)), [3, 2, 1, 1, 3]);
    assert_eq!(widths(with_its_own(), Options::default()), [5, 2, 1, 1, 5]);
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(widths(dataflow! { elements([1]) -> discard(); }, Options::default()), [1, cores]);
}

#[test]
fn options_can_be_part_of_a_programs_own_command_line() {
    #[derive(Parser)]
    struct Args {
        #[arg(long)]
        first: usize,
        #[command(flatten)]
        options: Options,
    }
    let Args { first, options } = Args::try_parse_from(["program", "--parallelism", "3", "--first", "10"]).unwrap();
    let job = dataflow! { let numbers = generate(|subtask, _| [first + subtask]) -> collect(); };
    // Running with these options would take over this process's signals, so only the plan sees them.
    assert!(job.plan_with(&options).to_json().contains("\"parallelism\": 3"));
    assert_eq!(sorted(run(job, at(2)).numbers), [10, 11]);
    assert!(Args::try_parse_from(["program", "--first", "1", "--parallelism", "0"]).is_err());
}

#[test]
fn the_plan_as_text_has_names_tags_strategies_and_types() {
    let job = dataflow! {
        #![name(format!("job {}", 7))]
        let parts = range(0..9_u8) -> split { 0 => zero, n => text(n.to_string()) };
        parts.zero -> #[name("nothing")] discard();
        parts.text -> key_by(|text| text) -> #[parallelism(4)] count() -> discard();
    };
    let text = job.plan_with(&at(2)).to_string();
    assert!(text.starts_with("job 7"), "{text}");
    for part in ["nothing", "range.zero", "range.text", "HASH", "REBALANCE", "(String, u64)", "parallelism 4", file!()]
    {
        assert!(text.contains(part), "no {part} in {text}");
    }
}
