//! `supervise`, in a cluster.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, io, thread};

use dataflow::prelude::*;
use dataflow::{spawn_supervised, supervise};

use crate::common::{at, eventually, within_deadline};
use crate::processes::{Running, hosts};
use crate::program::program;

#[test]
fn the_survivors_wait_for_a_killed_process_and_go_on() {
    const RECORDS: u64 = 6000;
    let (folder, hosts) = (tempfile::tempdir().unwrap(), hosts(3).join(","));
    let start = |process: usize| {
        let arguments = format!(
            "--hosts {hosts} --process {process} --parallelism 3 --checkpoint-dir checkpoints --checkpoint-interval 20ms"
        );
        let mut command = program(&arguments, |options| {
            let is_held = env::var_os("HELD").is_some();
            let make = || {
                dataflow! {
                    #![distributed]
                    #![checkpointed]
                    range(0..RECORDS) -> inspect(|n| {
                        thread::sleep(Duration::from_micros(100));
                        if is_held && *n >= RECORDS / 2 {
                            fs::write("halfway", "").unwrap();
                            loop { thread::park(); }
                        }
                    }) -> key_by(|n| n % 2) -> window(until_end()) -> sum(|n| *n) -> map(|sum| sum.1) -> write_lines("sums");
                }
            };
            assert_eq!(supervise(options.batch_size(32), make)?.restarts() > 0, env::var_os("SURVIVES").is_some());
            Ok(())
        });
        command.current_dir(folder.path()).stdout(Stdio::null());
        command
    };
    let mut all: Vec<Running> =
        [0, 2].map(|process| Running(start(process).env("SURVIVES", "").spawn().unwrap())).into();
    let victim = Running(start(1).env("HELD", "").spawn().unwrap());
    eventually("the job is halfway", || folder.path().join("halfway").exists());
    drop(victim);
    all.push(Running(start(1).spawn().unwrap()));
    for Running(child) in &mut all {
        eventually("the process ends", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }
    let sums = fs::read_to_string(folder.path().join("sums")).unwrap();
    let sums = crate::common::sorted(sums.lines().map(|sum| sum.parse::<u64>().unwrap()).collect());
    assert_eq!(sums, [0, 1].map(|first| (first..RECORDS).step_by(2).sum::<u64>()));
}

#[test]
fn a_permanent_error_in_one_process_ends_all() {
    let hosts = hosts(2);
    let handles = [0, 1].map(|process| {
        spawn_supervised(at(2).hosts(&hosts).process(process), move || {
            dataflow! {
                #![distributed]
                range(0_u64..) -> try_for_each(|_| if process == 1 { Err(dataflow::permanent("planted")) } else { Ok(()) });
            }
        })
    });
    for handle in handles {
        let error = within_deadline(|| handle.join()).unwrap_err();
        assert!(error.is_permanent() && error.to_string().ends_with("planted"), "{error}");
    }
}

#[test]
fn a_file_that_cannot_be_divided_is_not_retried() {
    let (folder, hosts) = (tempfile::tempdir().unwrap(), hosts(2));
    let path = folder.path().join("notes.csv");
    let row = |line| match line {
        20_000 => "7,\"opens\n".into(),
        50_000 => "8,closes\"\n".into(),
        _ => format!("{line},text\n"),
    };
    fs::write(&path, (1..60_000).map(row).collect::<String>()).unwrap();
    let handles = [0, 1].map(|process| {
        let path = path.clone();
        spawn_supervised(at(2).hosts(&hosts).process(process).restarts(1), move || {
            let notes = read_csv::<(u64, String)>(&path);
            dataflow! { #![distributed] notes -> discard(); }
        })
    });
    for handle in handles {
        let error = within_deadline(|| handle.join()).unwrap_err();
        assert!(error.is_permanent() && error.to_string().contains("`.quotes()`"), "{error}");
    }
}

#[test]
fn a_drain_in_one_process_ends_the_restarts_in_all() {
    static IS_UNDER_WAY: AtomicBool = AtomicBool::new(false);
    static IS_DRAINED: AtomicBool = AtomicBool::new(false);
    let hosts = hosts(2);
    let handles = [0, 1].map(|process| {
        spawn_supervised(at(2).hosts(&hosts).process(process).restarts(1), move || {
            dataflow! {
                #![distributed]
                range(0_u64..) -> try_for_each(|_| {
                    if process == 1 {
                        return Ok(());
                    }
                    IS_UNDER_WAY.store(true, SeqCst);
                    eventually("the job is drained", || IS_DRAINED.load(SeqCst));
                    Err("planted")
                });
            }
        })
    });
    eventually("a record is under way", || IS_UNDER_WAY.load(SeqCst));
    handles[0].drain();
    IS_DRAINED.store(true, SeqCst);
    for handle in handles {
        let error = within_deadline(|| handle.join()).unwrap_err().to_string();
        assert!(error.ends_with("planted; the job is not restarted, since it has been drained"), "{error}");
    }
}

/// Puts a proxy between process 1 and process 0, and gives its two sockets. It first turns away so many `refused` calls.
///
/// Both processes must be given the same hosts. So the proxy takes the call at the address of process 0, and then leaves
/// that address to its owner, which `start_owner` lets listen.
fn proxy(address: &str, refused: usize, start_owner: impl FnOnce()) -> [TcpStream; 2] {
    let listener = TcpListener::bind(address).unwrap();
    let caller = within_deadline(move || listener.incoming().nth(refused).unwrap().unwrap());
    // A program that another test is just starting may hold a copy of the listener for a moment.
    eventually("the address is free", || TcpStream::connect(address).is_err());
    start_owner();
    let mut callee = None;
    eventually("process 0 listens", || {
        callee = TcpStream::connect(address).ok();
        callee.is_some()
    });
    let sockets = [caller, callee.unwrap()];
    for ends in [[0, 1], [1, 0]] {
        let [mut from, mut to] = ends.map(|end| sockets[end].try_clone().unwrap());
        thread::spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Write);
        });
    }
    sockets
}

#[test]
fn both_sides_of_a_cut_connection_go_on_when_it_is_restored() {
    const RECORDS: u64 = 6000;
    static IS_HALFWAY: AtomicBool = AtomicBool::new(false);
    static WAS_CUT: AtomicBool = AtomicBool::new(false);
    let (folder, hosts) = (tempfile::tempdir().unwrap(), hosts(2));
    let start = |process, restored: Option<mpsc::Receiver<()>>| {
        let options = at(2).hosts(&hosts).process(process).batch_size(32).checkpoint_interval(millis(20));
        let (path, mut attempts) = (folder.path().join("sums"), 0);
        spawn_supervised(options.checkpoint_dir(folder.path().join("checkpoints")), move || {
            attempts += 1;
            if let (2, Some(restored)) = (attempts, &restored) {
                let _ = restored.recv();
            }
            let sums = write_lines(&path);
            dataflow! {
                #![distributed]
                #![checkpointed]
                range(0..RECORDS) -> inspect(|n| {
                    thread::sleep(Duration::from_micros(100));
                    if *n >= RECORDS / 2 {
                        IS_HALFWAY.store(true, SeqCst);
                        eventually("the connection is cut", || WAS_CUT.load(SeqCst));
                    }
                }) -> key_by(|n| n % 8) -> window(until_end()) -> sum(|n| *n) -> map(|sum| sum.1) -> sums;
            }
        })
    };
    let ((restore, restored), mut handles) = (mpsc::channel(), vec![start(1, None)]);
    let sockets = proxy(&hosts[0], 0, || handles.push(start(0, Some(restored))));
    eventually("the job is halfway", || IS_HALFWAY.load(SeqCst));
    sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    WAS_CUT.store(true, SeqCst);
    proxy(&hosts[0], 2, || restore.send(()).unwrap());
    for handle in handles {
        assert!(within_deadline(|| handle.join()).unwrap().restarts() > 0);
    }
    let sums = fs::read_to_string(folder.path().join("sums")).unwrap();
    let sums = crate::common::sorted(sums.lines().map(|sum| sum.parse::<u64>().unwrap()).collect());
    assert_eq!(sums, (0..8).map(|first| (first..RECORDS).step_by(8).sum()).collect::<Vec<u64>>());
}
