//! What the dashboard finds wrong with a job, and what it must not.

use std::iter;
use std::thread::sleep;
use std::time::Duration;

use dataflow::metrics::Dashboard;
use dataflow::prelude::*;
use serde_json::{Value, json};

use crate::common::{at, eventually, within_deadline};
use crate::server::{get, get_json, serve};

/// Asks for the job's state, after a pause that leaves the job time to work.
fn look(dashboard: &Dashboard) -> Value {
    sleep(Duration::from_millis(50));
    get_json(dashboard.address(), "/api/job")
}

fn operators(job: &Value) -> impl Iterator<Item = &Value> {
    job["operators"].as_array().unwrap().iter()
}

fn operator<'j>(job: &'j Value, name: &str) -> &'j Value {
    operators(job).find(|operator| operator["name"] == name).unwrap()
}

fn is_bottleneck(job: &Value, name: &str) -> bool {
    job["bottleneck"]["chain"] == operator(job, name)["chain"]
}

/// A source that gives `time(tick)` every 20 ms, unless that is `None`.
fn feed(time: fn(i64) -> Option<i64>) -> impl Source<Batch = Vec<i64>> {
    source(move |out| {
        for tick in (0..).take_while(|_| !out.is_stopping()) {
            time(tick).map_or(Ok(()), |time| out.emit(time))?;
            sleep(Duration::from_millis(20));
        }
        Ok(())
    })
}

fn windowed(time: fn(i64) -> Option<i64>) -> Job<'static> {
    dataflow! {
        #[name("feed")] feed(time) -> event_time(|n| *n, millis(0)) -> key_by(|n| n % 7)
            -> #[name("totals")] #[drop_late] window(tumbling(secs(1))) -> count() -> discard();
    }
}

/// The jobs run side by side, since each must be watched for seconds.
#[test]
fn only_an_input_that_is_unusually_silent_stalls_a_watermark() {
    let idle = dataflow! {
        let quiet = feed(|tick| (tick < 60).then_some(20 * tick)) -> #[idle_after(secs(1))] event_time(|n| *n, millis(0));
        let lively = feed(|tick| Some(20 * tick)) -> event_time(|n| *n, millis(0));
        union(quiet, lively) -> #[drop_late] window_all(tumbling(secs(1))) -> count() -> discard();
    };
    let slow = |n: i64| {
        sleep(Duration::from_millis(5));
        n
    };
    let slow_after_event_time = dataflow! {
        source(|out| Ok((0..).try_for_each(|n: i64| out.emit(n))?)) -> event_time(|n| *n, millis(0))
            -> #[rebalance] #[name("slow")] map(slow) -> key_by(|n| n % 7)
            -> #[drop_late] window(tumbling(secs(1))) -> count() -> discard();
    };
    let slow_before_event_time = dataflow! {
        source(|out| Ok((0..).try_for_each(|n: i64| out.emit(n))?)) -> #[name("slow")] map(slow)
            -> event_time(|n| *n, millis(0)) -> key_by(|n| n % 7)
            -> #[drop_late] window(tumbling(secs(1))) -> count() -> discard();
    };
    let healthy = [
        slow_after_event_time,
        slow_before_event_time,
        idle,
        windowed(|tick| Some(tick / 500 * 10_000)),
        windowed(|tick| (tick % 500 == 0).then_some(20 * tick)),
    ];
    // Small batches let the slow jobs stop soon.
    let healthy = healthy.map(|job| serve(job, at(2).batch_size(128)));
    let (handle, silent) = serve(windowed(|tick| (tick < 75).then_some(20 * tick)), at(2));

    eventually("the silent input alone to be found", || {
        let jobs = healthy.each_ref().map(|(_, dashboard)| look(dashboard));
        for job in &jobs {
            assert!(operators(job).all(|operator| operator["watermark"]["stalled"] != true), "{job}");
        }
        let job = look(&silent);
        let watermark = &operator(&job, "totals")["watermark"];
        watermark["stalled"] == true
            && watermark["held_by"]["source"] == operator(&job, "feed")["id"]
            && watermark["still_for"].as_f64() > Some(5.0)
            && jobs[..2].iter().all(|job| is_bottleneck(job, "slow"))
    });
    healthy.iter().map(|(handle, _)| handle).chain([&handle]).for_each(|handle| handle.stop());
}

#[test]
fn a_window_that_is_summed_early_shows_its_records_keys_and_skew_long_before_it_fires() {
    let (sender, receiver) = crossbeam_channel::unbounded::<u64>();
    let job = dataflow! {
        from_channel(receiver) -> #[parallelism(1)] event_time(|_| 5, millis(0)) -> key_by(|key: &u64| *key)
            -> #[name("hourly")] #[drop_late] window(tumbling(hours(1))) -> count() -> discard();
    };
    let (handle, dashboard) = serve(job, at(2));
    (0..240_000).for_each(|n| sender.send(if n % 4 == 0 { n / 4 % 1000 } else { 0 }).unwrap());
    eventually("every record and key to be counted", || {
        let job = look(&dashboard);
        let hourly = operator(&job, "hourly");
        hourly["records_in"] == 240_000 && hourly["keys"] == 1000
    });
    assert!(operator(&look(&dashboard), "hourly")["skew"]["share"].as_f64() > Some(0.75));
    let metrics = get(dashboard.address(), "/metrics");
    let keys = metrics.lines().filter(|line| line.starts_with("dataflow_state_keys"));
    assert_eq!(keys.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>(), 1000);
    assert_eq!(look(&dashboard)["records_written"], 0);
    handle.stop();
}

#[test]
fn skew_goes_by_the_latest_records() {
    const EVEN: u64 = 300_000;
    let (sender, receiver) = crossbeam_channel::unbounded::<u64>();
    let job = dataflow! { from_channel(receiver) -> key_by(|key: &u64| *key) -> count() -> discard(); };
    let (handle, dashboard) = serve(job, at(2));
    (0..EVEN).for_each(|n| sender.send(n % 1000).unwrap());
    eventually("the even keys to be counted", || look(&dashboard)["records_written"] == EVEN);
    assert_eq!(operator(&look(&dashboard), "count")["skew"], Value::Null);
    let mut sent = 0;
    eventually("the one key to be found", || {
        iter::repeat_n(7, 50).for_each(|key| sender.send(key).unwrap());
        sent += 50;
        assert!(sent < EVEN / 4, "even the totals would soon show it");
        operator(&look(&dashboard), "count")["skew"]["share"] == 1.0
    });
    handle.stop();
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn in_a_cluster_a_slow_map_is_the_bottleneck_and_never_the_stage_that_waits_for_it() {
    let hosts = crate::processes::hosts(2);
    let job = || {
        dataflow! {
            #![distributed]
            range(0_u64..) -> #[name("slow")] inspect(|_| sleep(Duration::from_millis(2))) -> key_by(|n| n % 100)
                -> count() -> discard();
        }
    };
    // A block then takes half a second, and has more messages than fit in a queue.
    let options = |process| at(2).hosts(&hosts).process(process).batch_size(256).queue_size(1);
    let other = std::thread::spawn({
        let options = options(1);
        move || job().run_with(options).map(drop)
    });
    let (handle, dashboard) = serve(job(), options(0));
    eventually("`slow` to be the bottleneck", || {
        let job = look(&dashboard);
        let has_begun = job["elapsed"].as_f64() > Some(2.0) && job["records_written"].as_u64() > Some(1000);
        assert!(!(has_begun && is_bottleneck(&job, "count")), "{job}");
        has_begun && is_bottleneck(&job, "slow")
    });
    handle.stop();
    within_deadline(|| other.join()).unwrap().unwrap();
}

#[test]
fn a_resumed_job_names_its_checkpoint_and_its_progress_goes_on() {
    fn dawdle() {
        sleep(Duration::from_micros(500));
    }
    resume_over_a_million(
        || dataflow! { #![checkpointed] range(0..1_000_000_u64) -> inspect(|_| dawdle()) -> discard(); },
    );
    resume_over_a_million(|| {
        let list = vec![range(0..400_000_u64), range(400_000..1_000_000)];
        dataflow! { #![checkpointed] list -> inspect(|_| dawdle()) -> discard(); }
    });
}

fn resume_over_a_million(job: impl Fn() -> Job<'static>) {
    let folder = tempfile::tempdir().unwrap();
    let start = || serve(job(), at(2).checkpoint_dir(folder.path()).checkpoint_interval(hours(1)));
    let (handle, dashboard) = start();
    eventually("some records", || look(&dashboard)["records_read"].as_u64() > Some(100));
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
    let first = look(&dashboard);
    assert_eq!(first["resumed_from"], Value::Null);

    let (handle, dashboard) = start();
    eventually("more records", || look(&dashboard)["records_read"] != 0);
    let second = look(&dashboard);
    assert_eq!((&second["resumed_from"], &second["checkpoint"]), (&first["checkpoint"]["number"], &Value::Null));
    let done = first["records_read"].as_u64().unwrap() + second["records_read"].as_u64().unwrap();
    let progress = json!({ "done": done, "total": 1_000_000, "unit": "records" });
    assert_eq!(second["operators"][0]["source"]["progress"], progress);
    assert!(get(dashboard.address(), "/metrics").contains("\ndataflow_checkpoint_resumed_from{job_name=\"job\"} 2\n"));
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
}
