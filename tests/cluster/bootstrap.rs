//! Start-up: who is let in, who is refused, and in what words.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use std::{env, fs, thread};

use dataflow::prelude::*;

use crate::common::{at, eventually, with_enough_time};
use crate::member::Member;
use crate::processes::hosts;
use crate::{assert_mentions, cluster, together};

fn count(options: Options) -> Result<u64, String> {
    let job = dataflow! { #![distributed] range(0..1000) -> #[shuffle] discard(); };
    job.run_with(options).map(|report| report.operator("discard").unwrap().records_in).map_err(|it| it.to_string())
}

pub fn call(host: &str) -> TcpStream {
    let mut stream = None;
    eventually("the process listens", || {
        stream = TcpStream::connect(host).ok();
        stream.is_some()
    });
    stream.unwrap()
}

#[test]
fn processes_may_start_in_any_order() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
        let counts = together(cluster(3, &at(3)), move |options| {
            thread::sleep(Duration::from_millis(60) * order[options.process_number().unwrap()]);
            count(options)
        });
        assert_eq!(counts, [Ok(1000), Ok(1000), Ok(1000)]);
    }
}

#[test]
fn the_deadline_names_every_host_that_never_came() {
    with_enough_time(Duration::from_secs(1), |timeout| {
        let hosts = hosts(4);
        let options = at(4).hosts(&hosts).join_timeout(timeout);
        together(vec![options.clone().process(1), options.process(2)], count).into_iter().try_for_each(|outcome| {
            let error = outcome.unwrap_err();
            assert_mentions(&error, &[&format!("process 0 at {}", hosts[0]), &format!("process 3 at {}", hosts[3])]);
            if error.contains(&hosts[1]) || error.contains(&hosts[2]) { Err(error) } else { Ok(()) }
        })
    });
}

#[test]
fn a_process_that_is_restarted_while_the_others_wait_is_met_again() {
    for restarted in [0, 1] {
        let hosts = hosts(3);
        let staying = Member::start("short", &hosts, 1 - restarted);
        assert!(Member::start("short --join-timeout 700ms", &hosts, restarted).outcome().is_err());
        let all = [staying, Member::start("short", &hosts, 2), Member::start("short", &hosts, restarted)];
        assert_eq!(all.map(|mut member| member.outcome()), [Ok(()), Ok(()), Ok(())]);
    }
}

#[test]
fn stray_connections_neither_join_nor_delay_the_start() {
    let hosts = hosts(2);
    let mut first = Member::with_secret("right", "short", &hosts, 0);
    let _silent: Vec<TcpStream> = (0..150).map(|_| call(&hosts[0])).collect();
    for noise in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xFF; 4096], b"dataflow calls 3", b""] {
        call(&hosts[0]).write_all(noise).unwrap();
    }
    let mut guesser = call(&hosts[0]);
    guesser.write_all(&[&b"dataflow calls 3"[..], &[0; 48]].concat()).unwrap();
    let mut answer = Vec::new();
    guesser.read_to_end(&mut answer).unwrap();
    assert_eq!(answer, b"dataflow hears 3\0", "only a greeting and a refusal");

    for secret in ["wrong", ""] {
        let error = Member::with_secret(secret, "short", &hosts, 1).outcome().unwrap_err();
        assert_mentions(&error, &[&format!("process 0 at {} has a different secret", hosts[0])]);
    }
    assert_eq!((Member::with_secret("right", "short", &hosts, 1).outcome(), first.outcome()), (Ok(()), Ok(())));
}

#[test]
fn another_program_at_a_host_is_named_at_the_deadline() {
    let hosts = hosts(2);
    let server = TcpListener::bind(&hosts[0]).unwrap();
    thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let _ =
                stream.read_exact(&mut [0; 16]).and_then(|()| stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
        }
    });
    with_enough_time(Duration::from_secs(1), |timeout| {
        let error = count(at(2).hosts(&hosts).process(1).join_timeout(timeout)).unwrap_err();
        assert_mentions(&error, &[&hosts[0]]);
        if error.contains("not a dataflow job") { Ok(()) } else { Err(error) }
    });
}

/// Process 0 calls nobody, so nothing leaves this machine even if the check fails.
#[test]
fn a_host_that_is_not_loopback_needs_a_long_secret() {
    let hosts = [hosts(1).remove(0), "0.0.0.0:7000".to_owned()];
    for secret in ["", "fifteen letters"] {
        let error = Member::with_secret(secret, "short --join-timeout 1s", &hosts, 0).outcome().unwrap_err();
        assert_mentions(&error, &["`0.0.0.0:7000` is not a loopback address", "DATAFLOW_SECRET", "at least 16"]);
    }
}

#[test]
fn a_different_build_is_refused_by_name() {
    let (hosts, folder) = (hosts(2), tempfile::tempdir().unwrap());
    let (program, other) = (env::current_exe().unwrap(), folder.path().join("other"));
    // Written by another process, as a file cannot be run while a child of this one may have it open.
    let mut copy = std::process::Command::new("sh");
    assert!(copy.args(["-c", r#"cp "$0" "$1" && echo >>"$1""#]).args([&program, &other]).status().unwrap().success());
    assert_ne!(fs::metadata(&program).unwrap().len(), fs::metadata(&other).unwrap().len());
    let both = [Member::start("short", &hosts, 0), Member::of(&mut Member::command(&other, "short", &hosts, 1))];
    for (mut member, other) in both.into_iter().zip([1, 0]) {
        let error = member.outcome().unwrap_err();
        assert_mentions(&error, &[&format!("process {other} at {} has a different build", hosts[other])]);
    }
}

#[test]
fn a_different_job_or_setting_is_refused_by_name_in_every_process() {
    let named = |name: &'static str, options| {
        let job = dataflow! { #![name(name)] #![distributed] range(0..9) -> discard(); };
        job.run_with(options).unwrap_err().to_string()
    };
    let name_of = |options: &Options| if options.process_number() == Some(1) { "refunds" } else { "orders" };
    // The first two to meet wait only a moment for the third to hear of it.
    let errors = with_enough_time(Duration::from_secs(4), |timeout| {
        let errors =
            together(cluster(3, &at(3).join_timeout(timeout)), move |options| named(name_of(&options), options));
        if errors.iter().any(|error| error.contains("in vain")) { Err(errors.join("\n")) } else { Ok(errors) }
    });
    for error in errors {
        assert_mentions(&error, &["has a different job", "`orders`", "`refunds`"]);
    }
    let mut all = cluster(2, &at(2));
    all[1] = all[1].clone().parallelism(5);
    assert_mentions(
        &together(all, count)[0].clone().unwrap_err(),
        &["different --parallelism: `5` there and `2` here"],
    );
}

#[test]
fn mistakes_in_the_flags_are_named_at_once() {
    let two = hosts(2);
    let _taken = TcpListener::bind(&two[0]).unwrap();
    let mistakes = [
        (at(2).hosts(&two), "--hosts needs --process"),
        (at(2).process(0), "--process needs --hosts"),
        (at(2).hosts(&two).process(2), "the processes in --hosts are 0 to 1"),
        (at(2).hosts(["127.0.0.1", &two[1]]).process(0), "`127.0.0.1` in --hosts is not HOST:PORT"),
        (at(2).hosts([&two[1], &two[1]]).process(0), "twice"),
        (at(2).hosts(&two).process(0), "process 0 cannot listen at"),
    ];
    for (options, words) in mistakes {
        assert_mentions(&count(options).unwrap_err(), &[words]);
    }
    let plain = dataflow! { range(0..9) -> discard(); }.run_with(at(2).hosts(&two).process(0));
    assert_mentions(&plain.unwrap_err().to_string(), &["add `#![distributed]`"]);
}

#[test]
fn one_host_or_none_is_one_machine() {
    assert_eq!((count(at(2)), count(at(2).hosts(hosts(1)).process(0))), (Ok(1000), Ok(1000)));
}

#[test]
fn by_default_each_process_has_a_slot_for_each_core() {
    let parallelisms = together(cluster(2, &Options::default()), |options| {
        dataflow! { #![distributed] range(0..9) -> discard(); }.run_with(options).unwrap().operators()[0].parallelism
    });
    assert_eq!(parallelisms, [2 * thread::available_parallelism().unwrap().get(); 2]);
}
