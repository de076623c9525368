//! The health checks, and what outlasts an attempt of a program: its dashboard and its signals.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use dataflow::metrics::Dashboard;
use dataflow::prelude::*;
use dataflow::{Handle, supervise};

use crate::common::{DEADLINE, at, eventually, within_deadline};
use crate::processes::Running;
use crate::program::program;

/// The status and the body of the answer.
pub fn try_get(address: SocketAddr, path: &str) -> io::Result<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(DEADLINE))?;
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    Ok((answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.trim_end().to_owned()))
}

/// The answers of `/healthz` and `/readyz`, as in `200 running`.
fn health(address: SocketAddr) -> [String; 2] {
    ["/healthz", "/readyz"]
        .map(|path| try_get(address, path).map(|(code, word)| format!("{code} {word}")).unwrap_or_default())
}

/// Starts a job, and a dashboard that outlasts it.
pub fn serve(job: Job<'static>, options: Options) -> (Handle, Dashboard) {
    let (sender, monitors) = mpsc::channel();
    let handle = job.spawn_with(options.observe(move |monitor| Ok(sender.send(monitor).map(|()| || ())?)));
    (handle, Dashboard::start("0", monitors.recv_timeout(DEADLINE).unwrap()).unwrap())
}

#[test]
fn a_job_is_ready_only_once_it_is_set_up_and_unhealthy_once_it_has_failed() {
    let folder = tempfile::tempdir().unwrap();
    for options in [at(2), at(2).checkpoint_dir(folder.path()), at(2).checkpoint_dir(folder.path())] {
        let ((set_up, gate), (records, input)) = (crossbeam_channel::bounded::<()>(0), crossbeam_channel::unbounded());
        let job = dataflow! {
            #![checkpointed]
            from_channel(input).at_most_once() -> #[local(_slow = gate.recv())] try_for_each(|()| Err("planted"));
        };
        let (handle, dashboard) = serve(job, options);
        assert_eq!(health(dashboard.address()), ["200 starting", "503 starting"]);
        drop(set_up);
        eventually("it is ready", || health(dashboard.address()) == ["200 running"; 2]);
        records.send(()).unwrap();
        within_deadline(|| handle.join()).unwrap_err();
        assert_eq!(health(dashboard.address()), ["503 failed"; 2]);
    }
}

#[test]
fn the_dashboard_and_the_signals_outlast_an_attempt() {
    let mut command = program("--web 0 --restarts 5 --parallelism 1", |options| {
        let mut attempts = 0;
        let make = || {
            attempts += 1;
            if attempts == 2 {
                io::stdin().read_line(&mut String::new()).unwrap();
            }
            let fails = attempts == 1;
            dataflow! {
                source(move |out| {
                    while !fails && !out.is_stopping() {
                        std::thread::sleep(std::time::Duration::from_millis(5));
                    }
                    Ok(out.emit(())?)
                }) -> try_for_each(|()| Err("planted"));
            }
        };
        supervise(options, make).map(drop)
    });
    let mut child =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut said = BufReader::new(child.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let announced = said.next().unwrap();
    let address = announced.split('/').nth(2).expect(&announced).parse().unwrap();
    assert!(said.next().unwrap().ends_with("planted"));
    assert_eq!(said.next().unwrap(), "restart 1 of 5 in 250ms");
    assert_eq!(health(address), ["200 restarting", "503 restarting"]);
    assert!(try_get(address, "/api/job").unwrap().1.contains("planted"));

    drop(child.0.stdin.take());
    eventually("the second attempt is ready", || health(address) == ["200 running"; 2]);
    assert!(try_get(address, "/metrics").unwrap().1.contains("dataflow_job_restarts_total{job_name=\"job\"} 1"));
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.0.id())]).status().unwrap().success());
    eventually("the program ends", || child.0.try_wait().unwrap().is_some());
    assert_eq!(said.collect::<Vec<_>>(), ["Error: the job was stopped before the end of its input"]);
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn a_process_that_waits_for_its_cluster_is_alive_but_not_ready_and_can_be_stopped() {
    let hosts = crate::processes::hosts(3);
    let options = at(2).hosts(&hosts[..2]).process(0).join_timeout(hours(1)).web(&hosts[2]);
    let handle = dataflow::spawn_supervised(options, || dataflow! { #![distributed] range(0..9) -> discard(); });
    assert_eq!(health(hosts[2].parse().unwrap()), ["200 starting", "503 starting"]);
    handle.stop();
    assert!(within_deadline(|| handle.join()).unwrap_err().is_stopped());
    assert!(try_get(hosts[2].parse().unwrap(), "/healthz").is_err());
}
