//! What crosses between processes, how much may be on its way, and how a job is ended early.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use dataflow::SourceList;
use dataflow::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::common::{at, eventually, sorted, tightest};
use crate::{cluster, first, together};

#[test]
fn records_that_need_field_names_arrive_as_they_left() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Event {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        at: jiff::Timestamp,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    fn event(n: i64) -> Event {
        let rest = (0..n % 3).map(|field| (format!("f{field}"), json!({"n": [n, null, 0.5]}))).collect();
        Event { note: (n % 7 > 0).then(|| "é".repeat(n as usize % 5)), at: jiff::Timestamp::new(n, 0).unwrap(), rest }
    }
    let got = first(cluster(3, &at(3)), |options| {
        Ok(dataflow! { #![distributed] let all = range(0..2000) -> map(event) -> collect(); }.run_with(options)?.all)
    });
    assert!(got.into_iter().eq((0..2000).map(event)));
}

#[test]
fn a_record_far_larger_than_the_networks_buffers_arrives() {
    let got = first(cluster(2, &at(2)), |options| {
        let job = dataflow! { #![distributed] let all = range(0..4) -> map(|n| "ab".repeat(n << 20)) -> collect(); };
        Ok(job.run_with(options)?.all)
    });
    assert!(got.into_iter().eq((0..4).map(|n| "ab".repeat(n << 20))));
}

#[test]
fn records_that_stay_in_their_process_need_no_serde_and_send_nothing() {
    struct Opaque(u64);
    let sent = |crosses: bool| {
        first(cluster(2, &at(2)), move |options| {
            let job = dataflow! {
                #![distributed]
                generate(|_, _| (0..200_000).map(|n| Opaque(u64::MAX / (n + 1)))) -> #[forward] map(|opaque| opaque.0)
                    -> #[partition_custom(|_, _, ctx| (ctx.subtask() + usize::from(crosses)) % 2)] discard();
            };
            Ok(job.run_with(options)?.network_bytes())
        })
    };
    // Each of 400,000 records has eight bytes. Headers and heartbeats come on top, and more of them in a slow run.
    let [stayed, crossed] = [false, true].map(sent);
    assert!(stayed < 400_000, "{stayed}");
    assert!((3_200_000..6_400_000).contains(&crossed), "{crossed}");
}

#[test]
fn a_stalled_sink_in_one_process_stops_the_reading_in_all() {
    const RECORDS: u64 = 400_000;
    let (made, goes_on) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
    let shared = (Arc::clone(&made), Arc::clone(&goes_on));
    let job = thread::spawn(move || {
        first(cluster(3, &at(3).batch_size(100).queue_size(2)), move |options| {
            let (made, goes_on) = &shared;
            let job = dataflow! {
                #![distributed]
                generate(|_, _| [RECORDS]) -> flat_map(|len| 0..len) -> inspect(|_| { made.fetch_add(1, SeqCst); })
                    -> #[shuffle] for_each(|_, ctx| if ctx.subtask() == 2 {
                        eventually("the test goes on", || goes_on.load(SeqCst));
                    });
            };
            job.run_with(options)
        })
    });
    eventually("reading stops", || {
        let before = made.load(SeqCst);
        thread::sleep(Duration::from_millis(300));
        before > 0 && made.load(SeqCst) == before
    });
    // Each of three senders may have eight batches on their way, one in the sink's hands and one in its own.
    assert!(made.load(SeqCst) <= 3 * 10 * 100, "{made:?}");
    goes_on.store(true, SeqCst);
    assert_eq!(job.join().unwrap().operator("for_each").unwrap().records_in, 3 * RECORDS);
}

/// Each process may be kept waiting in one input with a block that the other has yet to begin.
#[test]
fn two_ordered_inputs_never_wait_for_each_other() {
    for options in [tightest(2), tightest(5), at(3).batch_size(16).queue_size(1)] {
        let out = first(cluster(2, &options), |options| {
            let job = dataflow! {
                #![distributed]
                let left = range(0..400) -> flat_map(|n| [n; 6]) -> collect();
                let right = range(0..400) -> flat_map(|n| [n; 9]) -> #[parallelism(4)] map(|n| n) -> collect();
            };
            job.run_with(options).map(|out| (out.left, out.right))
        });
        assert!(out.0.into_iter().eq((0..400).flat_map(|n| [n; 6])));
        assert!(out.1.into_iter().eq((0..400).flat_map(|n| [n; 9])));
    }
}

#[test]
fn a_drain_or_a_stop_from_any_process_leaves_a_prefix_of_the_input() {
    let cases = [(0, true, true), (2, true, false), (1, false, true), (2, false, false)];
    for ((asker, drains, ordered), is_listed) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let seen = receiver.clone();
        let counts = together(cluster(3, &at(4).batch_size(50)), move |options| {
            let (process, sender) = (options.process_number().unwrap(), sender.clone());
            let numbers = if ordered { range(0..u64::MAX) } else { range(0..u64::MAX).unordered() };
            // One process is far slower than the others, which must not run away from it.
            let pause = Duration::from_micros(if process == 1 { 20 } else { 0 });
            let job = if is_listed {
                let list = SourceList::from(vec![numbers]).boxed();
                dataflow! { #![distributed] list -> inspect(|_| thread::sleep(pause)) -> to_channel(sender); }
            } else {
                dataflow! { #![distributed] numbers -> inspect(|_| thread::sleep(pause)) -> to_channel(sender); }
            };
            let handle = job.spawn_with(options);
            if process == asker {
                eventually("records flow", || seen.len() > 3000);
                if drains { handle.drain() } else { handle.stop() }
            }
            handle.join().unwrap().operators()[0].records_out
        });
        assert_eq!(counts, [counts[0]; 3]);
        assert!(sorted(receiver.try_iter().collect()).into_iter().eq(0..counts[0]));
    }
}

#[test]
fn a_stopped_collect_is_an_error_in_every_process() {
    let outcomes = together(cluster(2, &at(2)), |options| {
        let is_last = options.process_number() == Some(1);
        let job = dataflow! { #![distributed] let _none = range(0..u64::MAX) -> filter(|_| false) -> collect(); };
        let handle = job.spawn_with(options);
        if is_last {
            handle.stop();
        }
        handle.join().is_err_and(|error| error.is_stopped())
    });
    assert_eq!(outcomes, [true, true]);
}

#[test]
fn a_serial_source_and_sink_are_opened_in_process_0_alone() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let shared = Arc::clone(&folder);
    let calls = together(cluster(3, &at(2)), move |options| {
        let (calls, output) = (&AtomicU64::new(0), shared.path().join("out.txt"));
        let job = dataflow! {
            #![distributed]
            source(|out| {
                calls.fetch_add(1, SeqCst);
                Ok((0..500).try_for_each(|n| out.emit(n))?)
            }) -> map(|n| n * 2) -> write_lines(output);
        };
        job.run_with(options).unwrap();
        calls.load(SeqCst)
    });
    assert_eq!(calls, [1, 0, 0]);
    let expected: String = (0..500).map(|n| format!("{}\n", n * 2)).collect();
    assert_eq!(std::fs::read_to_string(folder.path().join("out.txt")).unwrap(), expected);
}

/// With `#[forward]`, a worker could otherwise wait in one input's `map_async` and never begin the other's next block.
#[cfg(feature = "tokio")]
#[test]
fn map_async_keeps_the_inputs_order() {
    for options in [tightest(2), at(5)] {
        let out = first(cluster(2, &options), |options| {
            let job = dataflow! {
                #![distributed]
                let dealt = range(0..300) -> map_async(4, |n| async move { n + 1 }) -> collect();
                let forwarded = range(0..300) -> #[forward] map_async(4, |n| async move { n + 1 }) -> collect();
            };
            job.run_with(options).map(|out| [out.dealt, out.forwarded])
        });
        assert!(out.into_iter().all(|numbers| numbers.into_iter().eq(1..=300)));
    }
}
