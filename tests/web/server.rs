//! The dashboard's server, its JSON API and its metrics.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use dataflow::Handle;
use dataflow::metrics::Dashboard;
use dataflow::prelude::*;
use serde_json::{Value, json};

use crate::common::{DEADLINE, at, eventually, within_deadline};
use crate::jobs::{AWKWARD, saving, troubled, watch};
use crate::program::program;

/// Starts a job, and a dashboard that outlasts it.
pub fn serve(job: Job<'static>, options: Options) -> (Handle, Dashboard) {
    let (handle, monitor) = watch(job, options);
    (handle, Dashboard::start("0", monitor).unwrap())
}

/// The status and the body of the answer.
pub fn request(address: SocketAddr, method_and_path: &str, host: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    write!(stream, "{method_and_path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn get(address: SocketAddr, path: &str) -> String {
    let (status, body) = request(address, &format!("GET {path}"), "localhost");
    assert_eq!(status, 200, "{path}: {body}");
    body
}

pub fn get_json(address: SocketAddr, path: &str) -> Value {
    serde_json::from_str(&get(address, path)).unwrap()
}

/// The dashboard of a job that has ended.
fn after(job: Job<'static>) -> Dashboard {
    let (handle, dashboard) = serve(job, at(2));
    let _ = within_deadline(|| handle.join());
    dashboard
}

fn lopsided() -> Job<'static> {
    dataflow! {
        #![name("lopsided")]
        range(0..5000) -> map(|n| (n, "a private value"))
            -> #[partition_custom(|r, _| usize::from(r.0 >= 500))] #[name(AWKWARD)] discard();
    }
}

#[test]
fn a_bare_port_is_on_loopback_and_answers_only_to_loopback_names() {
    let dashboard = after(lopsided());
    let status = |host| request(dashboard.address(), "GET /api/job", host).0;
    assert!(dashboard.address().ip().is_loopback());
    assert_eq!(["localhost", "LOCALHOST:1", "127.0.0.1:8081", "[::1]:8081"].map(status), [200; 4]);
    assert_eq!(
        ["example.com", "localhost.example.com", "127.0.0.1.example.com:80", "10.0.0.1", ""].map(status),
        [403; 5]
    );
}

#[test]
fn it_is_read_only_and_serves_only_its_own_paths() {
    let dashboard = after(lopsided());
    let status = |line| request(dashboard.address(), line, "localhost").0;
    assert_eq!(["POST /api/job", "PUT /", "DELETE /metrics"].map(status), [405; 3]);
    assert_eq!(["GET /../Cargo.toml", "GET /api/history/0", "GET /api/history/4", "GET /api"].map(status), [404; 4]);
    assert_eq!(["GET /", "HEAD /", "GET /api/history/3"].map(status), [200; 3]);
}

#[test]
fn the_api_has_the_true_counts_and_the_skew_but_no_record() {
    let dashboard = after(lopsided());
    let job = get_json(dashboard.address(), "/api/job");
    assert_eq!(
        [&job["status"], &job["records_read"], &job["progress"]],
        [&json!("finished"), &json!(5000), &json!(1.0)]
    );
    let sink = &job["operators"][2];
    assert_eq!([&sink["subtasks"][0]["records_in"], &sink["subtasks"][1]["records_in"]], [500, 4500]);
    assert_eq!((&sink["name"], &sink["skew"]), (&json!(AWKWARD), &json!({ "subtask": 1, "share": 0.9 })));
    assert_eq!((&job["edges"][1]["partitioner"], &job["edges"][1]["records"]), (&json!("CUSTOM"), &json!(5000)));
    for path in ["/api/job", "/api/history", "/metrics"] {
        assert!(!get(dashboard.address(), path).contains("private value"));
    }
}

#[test]
fn beyond_loopback_any_host_is_answered_but_a_failure_keeps_its_cause() {
    let job = dataflow! { elements(["a private value"]) -> try_map(|text| Err::<u8, _>(text)) -> discard(); };
    let (handle, monitor) = watch(job, at(1));
    within_deadline(|| handle.join()).unwrap_err();
    let [local, open] = ["0", "0.0.0.0:0"].map(|address| Dashboard::start(address, monitor.clone()).unwrap());
    assert!(get(local.address(), "/api/job").contains("a private value"));
    let (status, body) = request(([127, 0, 0, 1], open.address().port()).into(), "GET /api/job", "example.com");
    let job: Value = serde_json::from_str(&body).unwrap();
    assert_eq!((status, &job["error"]), (200, &json!({ "operator": 2, "edges": [], "subtask": 0, "message": null })));
}

#[test]
fn metrics_are_in_prometheus_format_with_names_escaped() {
    let metrics = get(after(lopsided()).address(), "/metrics");
    let labels = r#"job_name="lopsided",operator="<img src=x> \"a\\N\" &lt; #1;\n`b`",id="3",subtask="1""#;
    assert!(metrics.contains(&format!("\ndataflow_records_in_total{{{labels}}} 4500\n")), "{metrics}");
    assert!(metrics.contains("\ndataflow_job_status{job_name=\"lopsided\",status=\"finished\"} 1\n"), "{metrics}");
    for line in metrics.lines().filter(|line| !line.starts_with("# ")) {
        let (name, value) = (line.split_once('{').unwrap().0, line.rsplit_once("} ").unwrap().1);
        assert!(name.starts_with("dataflow_") && metrics.contains(&format!("# TYPE {name} ")), "{line}");
        assert!(value.parse::<f64>().is_ok(), "{line}");
    }
}

#[test]
fn the_latest_checkpoint_is_in_the_api_and_the_metrics() {
    let plain = after(lopsided());
    assert_eq!(get_json(plain.address(), "/api/job").get("checkpoint"), Some(&Value::Null));
    assert!(!get(plain.address(), "/metrics").contains("\ndataflow_checkpoint_"));

    let folder = tempfile::tempdir().unwrap();
    let (handle, dashboard) = serve(saving(), at(2).checkpoint_dir(folder.path()).checkpoint_interval(hours(1)));
    let job = || get_json(dashboard.address(), "/api/job");
    eventually("the first checkpoint to age", || job()["checkpoint"]["age"].as_f64() > Some(0.2));
    eventually("every key to have state", || job()["records_written"].as_u64() > Some(1000));
    assert!(job()["checkpoint"]["number"] == 1 && job()["checkpoint"]["bytes"].as_u64() < Some(10_000), "{}", job());
    handle.stop();
    within_deadline(|| handle.join()).unwrap();

    let (last, metrics) = (job()["checkpoint"].take(), get(dashboard.address(), "/metrics"));
    let figure = |field: &str| last[field].as_f64().unwrap();
    assert!(figure("number") == 2.0 && (100_000.0..120_000.0).contains(&figure("bytes")), "{last}");
    assert!(figure("pause") <= figure("duration"), "{last}");
    let names = ["number", "size_bytes", "duration_seconds", "pause_seconds", "age_seconds"];
    for (name, field) in names.into_iter().zip(["number", "bytes", "duration", "pause", "age"]) {
        let start = format!("dataflow_checkpoint_{name}{{job_name=\"job\"}} ");
        let value: f64 = metrics.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap();
        assert!(value > 0.0 && (value - figure(field)).abs() < 0.001, "{name} is {value} beside {last}");
    }
}

#[test]
fn a_running_job_shows_its_bottleneck_its_lag_and_its_throughput_over_time() {
    let (handle, dashboard) = serve(troubled(), at(2));
    let address = dashboard.address();
    eventually("`slow` to be the bottleneck", || {
        let job = get_json(address, "/api/job");
        job["operators"][2]["name"] == "slow" && job["bottleneck"]["chain"] == job["operators"][2]["chain"]
    });
    eventually("a point in the history", || get_json(address, "/api/history/3")["rate_in"][0].is_number());
    assert!(get(address, "/metrics").contains("operator=\"topic\",id=\"4\",split=\"partition 0\"} 7\n"));
    handle.stop();
}

#[test]
fn a_job_that_waits_for_input_has_no_bottleneck() {
    let (_sender, receiver) = crossbeam_channel::unbounded::<u8>();
    let (handle, dashboard) = serve(dataflow! { from_channel(receiver) -> discard(); }, at(2));
    // A slow start counts as work until it has left the period.
    eventually("a period with no bottleneck", || {
        let job = get_json(dashboard.address(), "/api/job");
        job["period"].as_f64() > Some(1.0) && job.get("bottleneck") == Some(&Value::Null)
    });
    handle.stop();
}

#[test]
fn a_port_in_use_or_a_malformed_address_fails_before_any_record_flows() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (address, cause) in
        [(port.as_str(), "the port is in use"), ("99999", "expected a port"), ("", "expected a port")]
    {
        let job = dataflow! { range(0..9) -> for_each(|_| panic!("a record flowed")); };
        let error = job.run_with(at(1).web(address)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot serve the dashboard at `{address}`: {cause}")), "{error}");
    }
}

#[test]
fn clients_that_stall_hold_up_neither_the_job_nor_other_clients() {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let (handle, dashboard) = serve(dataflow! { from_channel(receiver) -> discard(); }, at(2));
    let connect = || TcpStream::connect(dashboard.address()).unwrap();
    let (mut half_a_request, mut never_reads) = (connect(), connect());
    half_a_request.write_all(b"GET /api/jo").unwrap();
    never_reads.write_all("GET /style.css HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000).as_bytes()).unwrap();
    (0..10_000).for_each(|n| sender.send(n).unwrap());
    drop(sender);
    within_deadline(|| handle.join()).unwrap();
    assert_eq!(get_json(dashboard.address(), "/api/job")["records_written"], 10_000);
    within_deadline(|| drop(dashboard));
}

#[test]
fn without_a_command_line_the_job_returns_at_its_end() {
    let report = within_deadline(|| lopsided().run_with(at(2).web(0))).unwrap();
    assert_eq!(report.operator("map").unwrap().records_in, 5000);
}

/// Ends its process, even if the test fails.
pub struct Running(pub Child);

impl Running {
    /// Starts a program, and reads its standard error up to a line with `words` and the dashboard's address.
    pub fn until(mut command: Command, words: &str) -> (Self, SocketAddr) {
        let mut running = Self(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let (stderr, words) = (running.0.stderr.take().unwrap(), words.to_owned());
        let line =
            within_deadline(move || BufReader::new(stderr).lines().map(Result::unwrap).find(|it| it.contains(&words)));
        let address = line.unwrap().split('/').nth(2).unwrap().parse().unwrap();
        (running, address)
    }

    /// Sends Ctrl-C, and says whether the program then ended well.
    pub fn interrupt(&mut self) -> bool {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status().unwrap().success());
        eventually("the program's end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().success()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[cfg(unix)]
#[test]
fn from_a_command_line_the_final_state_stays_up_until_ctrl_c() {
    let command = program("--web 0 --parallelism 2", |options| lopsided().run_with(options).map(drop));
    let (mut running, address) = Running::until(command, "until Ctrl-C");
    assert_eq!(get_json(address, "/api/job")["status"], "finished");
    assert!(running.interrupt());
}

#[cfg(unix)]
#[test]
fn one_ctrl_c_ends_both_a_running_job_and_its_dashboard() {
    let command = program("--web 0", |options| troubled().run_with(options).map(drop).or(Ok(())));
    let (mut running, address) = Running::until(command, "The dashboard is at");
    eventually("a record", || get_json(address, "/api/job")["records_read"] != 0);
    assert!(running.interrupt());
}

#[test]
fn a_failed_job_exits_when_nobody_is_at_a_terminal() {
    let failing = || dataflow! { range(0..9) -> try_map(|_| Err::<u8, _>("no")) -> discard(); };
    let command = program("--web 0", |options| failing().run_with(options).map(drop));
    let (mut running, _) = Running::until(command, "The dashboard is at");
    eventually("the program's end", || running.0.try_wait().unwrap().is_some());
    assert!(!running.0.wait().unwrap().success());
}
