//! A scrape by Prometheus itself.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use dataflow::metrics::Histogram;
use dataflow::prelude::*;
use serde_json::Value;

use crate::common::{at, eventually, within_deadline};
use crate::jobs::AWKWARD;
use crate::server::{Running, request, serve};

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_scrapes_the_true_counts_and_names() {
    let job = dataflow! {
        range(0..5000) -> key_by(|n| n % 70) -> #[name(AWKWARD)] count()
            -> #[local(sizes = Histogram::with_labels("size", &[("of", AWKWARD)], [0.5, 1.0])?)] for_each(|r| sizes.record(r.1 as f64));
    };
    let (handle, dashboard) = serve(job, at(2));
    within_deadline(|| handle.join()).unwrap();

    let (folder, target) = (tempfile::tempdir().unwrap(), dashboard.address());
    let scrape = format!("{{ job_name: test, scrape_interval: 200ms, static_configs: [{{ targets: ['{target}'] }}] }}");
    fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{scrape}]")).unwrap();
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]);
    command.current_dir(&folder).stderr(Stdio::piped());
    let mut prometheus = Running(command.spawn().expect("`prometheus` is on the PATH"));
    // The log is kept open, since Prometheus ends if it cannot write to it.
    let mut log = BufReader::new(prometheus.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let (line, _log) = within_deadline(|| (log.find(|line| line.contains("Listening on")).unwrap(), log));
    let address = line.split_once("address=").unwrap().1.split(' ').next().unwrap();
    let address: SocketAddr = address.parse().unwrap();

    let query = |query: &str| -> Value {
        let (_, body) = request(address, &format!("GET /api/v1/query?query={query}"), "localhost");
        serde_json::from_str::<Value>(&body).map_or(Value::Null, |answer| answer["data"]["result"][0].clone())
    };
    eventually("a scrape", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        query("up")["value"][1] == "1"
    });
    assert_eq!(query("sum(dataflow_state_keys)")["value"][1], "70");
    assert_eq!(query("dataflow_state_keys")["metric"]["operator"], AWKWARD);
    // Both `count` and the sink are given every record.
    assert_eq!(query("sum(dataflow_records_in_total)")["value"][1], "10000");
    assert_eq!(query("size_count")["metric"]["of"], AWKWARD);
    assert_eq!(query("sum(size_count)")["value"][1], "5000");
}
