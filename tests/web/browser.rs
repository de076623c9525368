//! The page, in a browser, against running jobs.

use std::process::Command;

use dataflow::metrics::Dashboard;
use dataflow::prelude::*;

use crate::chromium::Chromium;
use crate::common::{at, eventually, within_deadline};
use crate::jobs::{AWKWARD, saving, troubled, watch};
use crate::program::program;
use crate::server::{Running, serve};

/// How many pairs of the graph's operators and labels overlap.
pub const OVERLAPS: &str = "{
    const boxes = [...document.querySelectorAll('.operator .box, .link text')].map(it => it.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    boxes.flatMap((a, index) => boxes.slice(index + 1).filter(b => meet(a, b))).length
}";

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_the_graph_moving_counts_a_bottleneck_and_a_stalled_input() {
    let mut browser = Chromium::start();
    let (handle, dashboard) = serve(troubled(), at(2));
    browser.open(&dashboard.url());

    let names = browser.wait_for("#graph .name", |names| !names.is_empty());
    assert_eq!(names[..6], ["clicks", "event_time", "slow", "topic", "view time", "totals"]);
    assert_eq!(browser.texts("#graph .caption"), ["rebalance", "hash", "hash"]);
    assert_eq!(browser.evaluate(OVERLAPS), 0);

    let records_of_slow = "#operators tbody tr:nth-child(3) td:nth-child(5)";
    let count = |texts: &[String]| texts[0].replace(',', "").parse::<u64>().unwrap();
    let earlier = count(&browser.texts(records_of_slow));
    browser.wait_for(records_of_slow, |texts| count(texts) > earlier);

    browser.wait_for("#graph .bottleneck .name", |names| names == ["slow"]);
    browser.wait_for(".finding.bottleneck .mention", |names| names == ["slow"]);
    browser.wait_for("#graph .stalled .name", |names| names == ["topic"]);
    browser.wait_for(".finding.stalled :is(.mention, code)", |names| names == ["totals", "topic", "partition 1"]);

    // The page may shift under the mouse, as findings come and go.
    eventually("a click to hit the sink", || {
        browser.click("#graph [data-select='7']");
        browser.texts("#graph .selected[data-select='7']").len() == 1
    });
    browser.wait_for("#detail h2", |titles| titles == [AWKWARD]);
    assert_eq!(browser.texts("main img").len(), 0);

    handle.stop();
    browser.wait_for(".status", |status| status == ["stopped"]);
    let total = handle.join().unwrap().operator("slow").unwrap().records_in;
    assert_eq!(count(&browser.texts(records_of_slow)), total);
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_draws_the_way_back_in_a_loop() {
    let job = dataflow! {
        let endless = range(0..10_u64) -> iterate {
            self -> key_by(|n| n % 7) -> inspect(|_| std::thread::sleep(std::time::Duration::from_millis(1)))
                -> split { u64::MAX => done, n => again(n + 1) }
        };
        endless.done -> discard();
    };
    let mut browser = Chromium::start();
    let (handle, dashboard) = serve(job, at(2));
    browser.open(&dashboard.url());
    browser.wait_for("#graph .name", |names| names == ["range", "iterate", "inspect", "split", "discard"]);
    assert_eq!(browser.texts("#graph .back .caption"), ["again · feedback"]);
    assert_eq!(browser.evaluate(OVERLAPS), 0);
    handle.stop();
    handle.join().unwrap();
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_a_failure_as_text_and_marks_its_operator() {
    let mut browser = Chromium::start();
    let job = dataflow! { range(0..9) -> #[name("guilty")] try_map(|_| Err::<u8, _>(AWKWARD)) -> discard(); };
    let (handle, dashboard) = serve(job, at(1));
    browser.open(&dashboard.url());
    let error = handle.join().unwrap_err().to_string();
    browser.wait_for(".finding.failed code", |messages| messages == [error.as_str()]);
    assert_eq!(browser.texts("#graph .failed .name"), ["guilty"]);
    assert_eq!((browser.texts("main img").len(), browser.errors.len()), (0, 0));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_the_latest_checkpoint() {
    let (mut browser, folder) = (Chromium::start(), tempfile::tempdir().unwrap());
    let (handle, dashboard) = serve(saving(), at(2).checkpoint_dir(folder.path()).checkpoint_interval(millis(100)));
    browser.open(&dashboard.url());
    let first = browser.wait_for("#checkpoint h2", |titles| titles.len() == 1 && titles[0].starts_with("Checkpoint "));
    browser.wait_for("#checkpoint h2", |titles| titles != first);
    browser.wait_for("#checkpoint strong", |sizes| sizes[0].starts_with("10") && sizes[0].ends_with(" kB"));
    assert!(browser.texts("#pause span")[0].starts_with("sources paused "));
    handle.stop();
    handle.join().unwrap();

    let (handle, dashboard) = serve(saving(), at(2).checkpoint_dir(folder.path()).checkpoint_interval(hours(1)));
    browser.open(&dashboard.url());
    browser.wait_for("#resumed strong", |numbers| numbers.len() == 1);
    handle.stop();
    handle.join().unwrap();
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_tells_a_job_that_was_stopped_from_one_that_was_killed() {
    let command = || program("--web 0 --parallelism 2", |options| troubled().run_with(options).map(drop).or(Ok(())));
    let (stopped, killed, mut browser) = (command(), command(), Chromium::start());
    let open = |browser: &mut Chromium, mut command: Command| {
        command.arg("--include-ignored");
        let (running, address) = Running::until(command, "The dashboard is at");
        browser.open(&format!("http://{address}/"));
        browser.wait_for("body:not(.stale) .status", |status| status == ["running"]);
        running
    };
    drop(open(&mut browser, killed));
    browser.wait_for(".stale .status", |status| status == ["disconnected"]);
    let age = browser.wait_for("#stale p", |notes| notes[0].starts_with("These figures are "));
    browser.wait_for("#stale p", |notes| notes != age);

    assert!(open(&mut browser, stopped).interrupt());
    browser.wait_for("body:not(.stale) .status", |status| status == ["stopped"]);
    assert_eq!(browser.texts("#stale p").len(), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn beyond_loopback_the_page_marks_a_failed_split_but_withholds_the_cause() {
    let mut browser = Chromium::start();
    let job = dataflow! {
        let parts = elements(["a private value"]) -> #[name("innocent")] map(|text| text)
            -> split { text if text.parse::<u8>().expect(text) > 1 => high, _ => low };
        parts.high -> discard();
        parts.low -> discard();
    };
    let (handle, monitor) = watch(job, at(1));
    assert!(within_deadline(|| handle.join()).unwrap_err().to_string().contains("a private value"));
    let dashboard = Dashboard::start("0.0.0.0:0", monitor).unwrap();
    browser.open(&dashboard.url());
    browser
        .wait_for(".finding p", |texts| texts.len() == 1 && texts[0].starts_with("The split after innocent failed."));
    assert_eq!(browser.texts("#graph .link.failed .caption"), ["high", "low"]);
    assert_eq!(browser.texts("#graph .marked").len(), 0);
    assert_eq!(browser.evaluate("document.documentElement.outerHTML.includes('private value')"), false);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_has_the_watermark_of_a_debounce_and_a_share_of_100_percent() {
    let (mut browser, (sender, receiver)) = (Chromium::start(), crossbeam_channel::unbounded());
    let job = dataflow! {
        from_channel(receiver) -> event_time(|n: &i64| *n, millis(0)) -> map(|n| n) -> key_by(|n| n % 2)
            -> #[drop_late] debounce(millis(5)) -> discard();
    };
    let (handle, dashboard) = serve(job, at(1));
    [1000].into_iter().chain([0; 999]).for_each(|time| sender.send(time).unwrap());
    browser.open(&dashboard.url());
    browser.wait_for("#late span", |shares| shares == ["100% of read"]);
    assert_eq!(browser.texts("#watermarks td:first-child"), ["event_time", "debounce"]);
    handle.stop();
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_the_lag_of_a_kafka_source_grow_and_go() {
    let (mut browser, broker) = (Chromium::start(), kafka::EmbeddedBroker::start().unwrap());
    broker.create_topic("orders", 1).unwrap();
    let write = |records: u32| {
        let sink = kafka::sink(broker.address(), "orders").json();
        within_deadline(move || dataflow! { range(0..records) -> sink; }.run_with(at(1))).unwrap();
    };
    write(1);
    // The job is stuck in its first record until `release` is dropped.
    let ((arrive, arrived), (release, released)) =
        (crossbeam_channel::unbounded(), crossbeam_channel::bounded::<()>(0));
    let orders = kafka::source(broker.address(), "orders")
        .discovery_interval(std::time::Duration::from_millis(50))
        .json::<u32>();
    let job = dataflow! {
        orders -> for_each(|n| {
            arrive.send(n).unwrap();
            let _ = released.recv();
        });
    };
    let (handle, dashboard) = serve(job, at(1));
    arrived.recv_timeout(crate::common::DEADLINE).unwrap();
    write(40);

    browser.open(&dashboard.url());
    browser.wait_for("#lag :is(strong, span)", |texts| texts == ["40", "in 1 partition"]);
    browser.click("#operators [data-select='1']");
    browser.wait_for("#detail dl div:last-child > *", |texts| texts == ["partition 0", "40 records waiting"]);
    drop(release);
    browser.wait_for("#lag strong", |texts| texts == ["0"]);
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
    assert!(browser.errors.is_empty(), "{:?}", browser.errors);
}
