//! Checkpoints and savepoints in a bucket. `DATAFLOW_KILLS` says how often a job is killed.

use std::ops::Range;
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use dataflow::Saved;
use dataflow::prelude::*;
use fastrand::Rng;

use super::support::Remote;
use super::writing::{check_copied, copying, with_input};
use crate::common::{DEADLINE, at, eventually, sorted};
use crate::kills::{self, Killer};
use crate::support::*;

/// No run sees any local file of another.
fn kill_the_copy<const N: usize>(quick: usize, tasks: fn(&mut Rng) -> [String; N]) {
    kills::if_child(|task| {
        let words: Vec<&str> = task.split(' ').collect();
        let (remote, mut options) = (Remote::named(words[0]), at(words[1].parse().unwrap()).batch_size(64));
        if let [_, _, process, hosts @ ..] = words.as_slice() {
            options = options.hosts(hosts).process(process.parse().unwrap()).join_timeout(DEADLINE);
        }
        copying(&remote).run_with(options.checkpoint_dir(remote.url("job")).checkpoint_interval(millis(40))).map(drop)
    });
    let mut killer = Killer::new(8, Duration::from_millis(500));
    while killer.tally.flowing < kills::wanted(quick) {
        assert!(killer.tally.jobs < 10 * kills::wanted(quick), "too few kills hit running jobs: {}", killer.tally);
        let (remote, mut disks) = (with_input(), Vec::new());
        killer.until_done(|rng| {
            tasks(rng).map(|task| -> Command {
                let (mut command, disk) = (kills::child(&format!("{} {task}", remote.name())), Scratch::new());
                command.current_dir(&*disk).env("TMPDIR", &*disk);
                disks.push(disk);
                command
            })
        });
        check_copied(&remote);
        assert_eq!(remote.list("job/").iter().filter(|name| name.ends_with("/manifest")).count(), 3);
    }
    println!("{}", killer.tally);
}

#[test]
#[ignore = "needs a server"]
fn a_killed_job_needs_no_disk() {
    kill_the_copy(4, |rng| [rng.usize(1..=3).to_string()]);
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
#[ignore = "needs a server"]
fn a_killed_cluster_needs_no_shared_file_system() {
    kill_the_copy(2, |rng| {
        let (parallelism, hosts) = (rng.usize(2..=4), crate::processes::hosts(2).join(" "));
        [0, 1].map(|process| format!("{parallelism} {process} {hosts}"))
    });
}

/// One run of a job whose state is on disk. It counts `keys`, and gives the counts. `then` gets the stopped job.
fn count(keys: Range<u64>, options: Options, then: impl FnOnce(&dataflow::Handle)) -> dataflow::Result<Vec<u64>> {
    let ((sender, receiver), (counts, counted)) = (crossbeam_channel::unbounded::<u64>(), mpsc::channel());
    let job = dataflow! {
        #![checkpointed]
        #[name("keys")] from_channel(receiver).at_most_once() -> key_by(|key| *key) -> #[name("counts")] count()
            -> for_each(|(_, count)| counts.send(count).unwrap());
    };
    keys.clone().for_each(|key| sender.send(key).unwrap());
    let (job, mut all) = (job.spawn_with(options.state_memory(16 << 10).checkpoint_interval(millis(50))), Vec::new());
    eventually("all were counted", || {
        all.extend(counted.try_iter());
        all.len() == keys.clone().count() || job.is_finished()
    });
    then(&job);
    job.stop();
    job.join().map(|_| sorted(all))
}

#[test]
#[ignore = "needs a server"]
fn state_on_disk_and_savepoints_go_through_the_bucket() {
    let (remote, scratch) = (Remote::new(), Scratch::new());
    let job = |name: &str, parallelism| at(parallelism).checkpoint_dir(remote.url(name)).keep_checkpoints(1);
    assert_fails(count(0..1, job("job", 1).must_resume(), |_| ()), &["there is no checkpoint in `s3://"]);
    assert_eq!(count(0..3000, job("job", 2), |_| ()).unwrap(), [1; 3000]);
    let save = |job: &dataflow::Handle| {
        job.savepoint(remote.url("monday")).unwrap();
        job.savepoint(scratch.join("monday")).unwrap();
        assert_fails(job.savepoint(remote.url("monday")), &["replaces nothing"]);
        assert_fails(job.savepoint(remote.url("job/checkpoint-0")), &["delete it"]);
    };
    assert_eq!(count(0..3000, job("job", 3), save).unwrap(), [2; 3000]);
    assert_eq!(count(0..3000, job("job", 1), |_| ()).unwrap(), [3; 3000]);

    // Just the runs of the one checkpoint are left.
    let manifests = Vec::from_iter(remote.list("job/").into_iter().filter(|name| name.ends_with("/manifest")));
    let (manifest, runs) = (String::from_utf8(remote.get(&manifests[0])).unwrap(), remote.list("job/runs/"));
    assert!(
        manifests.len() == 1 && !runs.is_empty() && runs.iter().all(|run| manifest.contains(&run[9..])),
        "{runs:?}"
    );
    assert!(Saved::open(remote.url("job")).unwrap().number() > Saved::open(remote.url("monday")).unwrap().number());

    let kept = remote.url(manifests[0].trim_end_matches("/manifest"));
    let starts = [
        (job("a", 2).start_from(remote.url("monday")), 3),
        (job("b", 2).start_from(scratch.join("monday")), 3),
        (at(2).checkpoint_dir(scratch.join("c")).start_from(kept), 4),
    ];
    for (options, next) in starts {
        assert_eq!(count(0..1000, options.clone(), |_| ()).unwrap(), [next; 1000]);
        assert_eq!(count(2000..3000, options, |_| ()).unwrap(), [next; 1000]);
    }

    assert_fails(count(0..1, job("monday", 1), |_| ()), &["is a single checkpoint"]);
    assert_fails(count(0..1, job("d", 1).start_from(remote.url("job")), |_| ()), &["is a folder of checkpoints"]);
    remote.delete(&runs[0]);
    assert_fails(count(0..1, job("job", 1), |_| ()), &[&runs[0][9..], "is gone"]);
    remote.delete("job/latest");
    assert_fails(count(0..1, job("job", 1), |_| ()), &["no `latest`"]);
}

#[test]
#[ignore = "needs a server"]
fn a_run_that_has_been_replaced_takes_no_checkpoint() {
    let remote = Remote::new();
    let options = || at(1).checkpoint_dir(remote.url("job")).checkpoint_interval(hours(1));
    let job = |hold: Option<(mpsc::Sender<()>, Mutex<mpsc::Receiver<()>>)>| {
        let wait =
            move || hold.iter().for_each(|(reached, go_on)| _ = (reached.send(()), go_on.lock().unwrap().recv()));
        dataflow! { #![checkpointed] #[name("numbers")] range(0..1) -> for_each(|_| wait()); }
    };
    let ((reached, has_reached), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    let replaced = job(Some((reached, may_go_on.into()))).spawn_with(options());
    eventually("the old run is held", || has_reached.try_recv().is_ok());
    run(job(None), options()).unwrap();
    let latest = remote.get("job/latest");
    drop(go_on);
    assert_fails(replaced.join(), &["a later run has taken over the checkpoint folder"]);
    assert_eq!(remote.get("job/latest"), latest);
}
