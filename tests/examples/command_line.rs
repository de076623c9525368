//! A job as a program: its flags, its errors, its pipes and its signals.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdout};
use std::thread;

use crate::binaries::{TUTORIALS, finish, lines, start, text};
use crate::case::{numbered, plan};
use crate::common::{sorted, within_deadline};

/// Starts `socket_words` on a server of the test's, and gives the server's end of the connection.
fn socket_words() -> (Child, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let child = start("socket_words", &[&server.local_addr().unwrap().to_string(), "--parallelism", "4"]);
    (child, within_deadline(move || server.accept().unwrap().0))
}

fn first_line(child: &mut Child) -> (String, BufReader<ChildStdout>) {
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    within_deadline(move || {
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        (line, stdout)
    })
}

/// The message of a program that failed.
fn failure(child: Child) -> String {
    let output = finish(child);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn every_example_prints_its_plan_and_runs_nothing() {
    for name in TUTORIALS {
        let nodes = plan(&text(name, &["--plan", "json"]));
        assert_eq!([&nodes[0].pact, &nodes[nodes.len() - 1].pact], ["Data Source", "Data Sink"], "{name}");
        let text = text(name, &["--plan"]);
        assert!(text.contains(&format!("{name}.rs:")) && !text.contains("> "), "{text}");
    }
}

#[test]
fn the_parallelism_flag_overrides_the_jobs_but_not_a_stages() {
    assert_eq!(
        sorted(lines("default_rebalance", &["--parallelism", "4"])),
        [r#"1> ("lilei", 0)"#, r#"2> ("lili", 1)"#, r#"3> ("lucy", 2)"#, r#"4> ("hanmeimei", 3)"#]
    );
    let nodes = plan(&text("side_output", &["--parallelism=5", "--plan=json"]));
    assert_eq!(nodes.iter().map(|node| node.parallelism).collect::<Vec<_>>(), [2, 5, 5, 5, 5]);
}

#[test]
fn a_bad_flag_is_refused_by_name() {
    for args in [&["--parallelism", "0"][..], &["--parallelism", "many"], &["--plan", "yaml"], &["--paralelism", "2"]] {
        let output = finish(start("sensors", args));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{message}");
        assert!(message.contains(args[0]), "{message}");
    }
    let message = failure(start("sensors", &["--parallelism", "100000"]));
    assert!(message.contains("its parallelism is 100000, and must be from 1 to"), "{message}");
}

#[test]
fn a_refused_connection_reads_as_a_sentence() {
    // Nothing can listen on the port of an open connection's client.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    let address = client.local_addr().unwrap().to_string();

    let message = failure(start("socket_words", &[&address]));
    assert!(message.starts_with("Error: `socket_lines` at examples"), "{message}");
    assert!(message.contains(&format!(" failed: cannot connect to {address}: ")), "{message}");
    assert!(message.lines().count() == 1 && !message.contains(['{', '"']), "{message}");
}

#[test]
fn invalid_text_is_reported_with_its_line() {
    let (child, mut socket) = socket_words();
    socket.write_all(b"one\ntwo\nthr\xffe\n").unwrap();
    let message = failure(child);
    assert!(message.starts_with("Error: `socket_lines` at ") && message.lines().count() == 1, "{message}");
    assert!(message.contains("UTF-8") && (message.contains("line 3") || message.contains(":3: ")), "{message}");
}

#[test]
fn a_closed_pipe_ends_an_endless_job_quietly() {
    let (mut child, mut socket) = socket_words();
    thread::spawn(move || while socket.write_all(b"on and on and on\n").is_ok() {});
    drop(first_line(&mut child));
    let output = finish(child);
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
}

#[test]
fn printed_lines_never_interleave() {
    // Some words are longer than a pipe's buffer, so they cannot be written at one go.
    let words: Vec<String> =
        (0..4000).map(|n| format!("w{n}.").repeat(if n % 100 == 0 { 20_000 } else { 20 })).collect();
    let (child, mut socket) = socket_words();
    let input = words.join("\n");
    thread::spawn(move || socket.write_all(input.as_bytes()).unwrap());
    let output = String::from_utf8(finish(child).stdout).unwrap();

    let printed = sorted(output.lines().map(|line| numbered(line).1).collect());
    assert!(printed == sorted(words.iter().map(|word| format!("{:?}", (word, 1))).collect()));
}

#[cfg(unix)]
#[test]
fn a_line_appears_at_once_and_a_signal_stops_the_job() {
    for signal in ["-TERM", "-INT"] {
        let (mut child, mut socket) = socket_words();
        socket.write_all(b"alone\n").unwrap();
        let (line, _stdout) = first_line(&mut child);
        assert_eq!(numbered(&line).1, "(\"alone\", 1)\n");

        let kill = format!("kill {signal} {}", child.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(failure(child), "Error: the job was stopped before the end of its input\n");
    }
}
