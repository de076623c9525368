//! `supervise`, in a cluster.

use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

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
