//! Counters, gauges and histograms of the user's own.

use dataflow::Cause;
use dataflow::metrics::{Counter, Gauge, Histogram};
use dataflow::prelude::*;

use crate::common::{at, within_deadline};

const AWKWARD: &str = "<b> \"a\\N\"\n";

fn measured() -> Job<'static> {
    dataflow! {
        #![distributed]
        range(0..1000_u32) -> #[rebalance] #[name("meter")] #[local(
            even = Counter::with_labels("numbers", &[("kind", "even")])?,
            odd = Counter::with_labels("numbers", &[("kind", AWKWARD)])?,
            balance = Gauge::new("balance")?,
            sizes = Histogram::new("size", (0..20).map(|bound| f64::from(bound * 10)))?,
        )] for_each(|n| {
            if n % 2 == 0 { even.increment() } else { odd.add(3) }
            balance.add(-0.5);
            sizes.record(n.into());
            sizes.record(f64::NAN);
        });
    }
}

fn check(report: &Report) {
    let metrics = report.metrics();
    assert_eq!((metrics.counter("numbers"), metrics.gauge("balance")), (Some(2000), Some(-500.0)));
    assert_eq!((metrics.counter("balance"), metrics.gauge("missing")), (None, None));
    let sizes = metrics.histogram("size").unwrap();
    assert_eq!((&sizes.counts, sizes.sum), (&[vec![1], vec![10; 19], vec![809]].concat(), 499_500.0));
    assert_eq!([0.0, 0.1, 0.5].map(|share| sizes.quantile_bound(share).unwrap()), [0.0, 100.0, f64::INFINITY]);
    assert!(report.to_string().contains("numbers kind=\"even\": 500\n"), "{report}");
}

#[test]
fn the_report_sums_the_subtasks() {
    for parallelism in [1, 3] {
        check(&within_deadline(move || measured().run_with(at(parallelism))).unwrap());
    }
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn every_process_reports_on_the_whole_cluster() {
    let hosts = crate::processes::hosts(2);
    let handles = [0, 1].map(|process| dataflow::spawn_supervised(at(3).hosts(&hosts).process(process), measured));
    handles.into_iter().for_each(|handle| check(&within_deadline(|| handle.join()).unwrap()));
}

#[test]
fn a_source_function_may_have_them_too() {
    let job = dataflow! {
        source::<(), _>(|_| Gauge::new("level").map(|level| level.set(2.5))) -> discard();
    };
    assert_eq!(within_deadline(|| job.run()).unwrap().metrics().gauge("level"), Some(2.5));
}

#[test]
fn what_prometheus_could_not_take_is_refused() {
    let refusal = |make: fn() -> Result<(), Cause>| {
        let job = dataflow! { range(0..9) -> #[name("meter")] #[local(_made = make()?)] for_each(|_| ()); };
        let error = within_deadline(|| job.run_with(at(1))).unwrap_err();
        assert!(error.operator() == Some("meter") && error.is_permanent(), "{error}");
        error.to_string()
    };
    let says = |error: String, told: &str| assert!(error.contains(told), "{error}");
    says(refusal(|| Counter::new("two words").map(drop)), "letters, digits");
    says(refusal(|| Counter::new("dataflow_mine").map(drop)), "kept for");
    says(refusal(|| Gauge::with_labels("a", &[("subtask", "1")]).map(drop)), "label `subtask`");
    says(refusal(|| Gauge::with_labels("a", &[("b\"", "1")]).map(drop)), "letters, digits");
    says(refusal(|| Histogram::new("a", [2.0, 1.0]).map(drop)), "finite and rising");
    says(refusal(|| Histogram::new("a", (0..).map(f64::from)).map(drop)), "at most 1000");
    says(refusal(|| Gauge::new("a").and(Gauge::new("a")).map(drop)), "already");
    says(refusal(|| Gauge::new("a").and(Counter::new("a")).map(drop)), "another kind");
    says(refusal(|| Histogram::new("a", [1.0]).and(Gauge::new("a_count")).map(drop)), "both be shown");
    says(Counter::new("a").unwrap_err().to_string(), "#[local(");
}

#[cfg(all(feature = "web", unix))]
#[test]
fn the_server_shows_them() {
    use crate::health::{serve, try_get};

    let (handle, dashboard) = serve(measured(), at(1));
    within_deadline(|| handle.join()).unwrap();
    let page = try_get(dashboard.address(), "/metrics").unwrap().1;
    let own = r#"job_name="job",operator="meter",id="2",subtask="0""#;
    for line in [
        "# TYPE numbers_total counter".to_owned(),
        format!(r#"numbers_total{{{own},kind="<b> \"a\\N\"\n"}} 1500"#),
        format!("balance{{{own}}} -500"),
        "# TYPE size histogram".to_owned(),
        format!(r#"size_bucket{{{own},le="20"}} 21"#),
        format!(r#"size_bucket{{{own},le="+Inf"}} 1000"#),
        format!("size_sum{{{own}}} 499500"),
        format!("size_count{{{own}}} 1000"),
    ] {
        assert_eq!(page.lines().filter(|shown| *shown == line).count(), 1, "{line} in {page}");
    }
    let job: serde_json::Value = serde_json::from_str(&try_get(dashboard.address(), "/api/job").unwrap().1).unwrap();
    let odd = &job["metrics"][1];
    assert!(odd["name"] == "numbers" && odd["labels"]["kind"] == AWKWARD && odd["value"] == 1500, "{odd}");
}
