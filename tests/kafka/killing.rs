//! A job from topic to topic is killed again and again, and writes what it would have written unbroken.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use rdkafka::Message as _;

use crate::broker::{Broker, Topic};
use crate::kills::{self, Killer};
use crate::support::*;

const PARTITIONS: i32 = 4;
const PER_PARTITION: i64 = 750;
/// Each run spends most of its time connecting, so several jobs are killed side by side.
const LANES: u64 = 4;

/// Writes running sums, for keys that each have one partition, and counts in windows over all partitions.
fn job(brokers: &str, input: &str, output: &str) -> Job<'static> {
    let source = kafka::source(brokers, input)
        .group(format!("{input}-group"))
        .timeout(DEADLINE)
        .json::<(i64, i64)>()
        .until_end();
    let sink = || kafka::sink(brokers, output).timeout(DEADLINE).checkpoint_bytes(8000).json();
    let sums = sink().key(|sum: &(i64, i64)| format!("sum {}", sum.0));
    let counts = sink().key(|count: &(i64, i64, u64)| format!("count {}", count.0));
    dataflow! {
        #![checkpointed]
        #![distributed]
        let events = source -> event_time(|event| event.1, millis(1)) -> inspect(|_| {
            kills::flowing();
            thread::sleep(Duration::from_micros(200));
        });
        events -> key_by(|event| event.0) -> #[name("sum")] sum(|event| event.1) -> #[name("sums")] sums;
        events -> key_by(|event| event.1 % 5) -> #[name("count")] #[drop_late] window(tumbling(millis(50))) -> count()
            -> map(|window| (window.key, window.start, window.value)) -> #[name("counts")] counts;
    }
}

fn filled_topic(broker: &Broker) -> Topic<'_> {
    let topic = broker.topic(PARTITIONS);
    for partition in 0..PARTITIONS {
        let key = |time: i64| i64::from(partition) * 3 + time % 3;
        topic.write(partition, (0..PER_PARTITION).map(|time| format!("[{},{time}]", key(time))));
    }
    topic
}

/// The committed values of each partition and key, in order.
fn contents(topic: &Topic) -> BTreeMap<(i32, String), Vec<String>> {
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().to_vec()).unwrap();
    let mut contents = BTreeMap::<_, Vec<_>>::new();
    for message in topic.read() {
        contents.entry((message.partition(), text(message.key()))).or_default().push(text(message.payload()));
    }
    contents
}

#[test]
fn a_job_that_is_killed_at_random_writes_each_record_once_and_in_order() {
    kill_at_random(1, LANES, Duration::from_millis(300));
}

#[cfg(target_os = "linux")]
#[test]
fn so_does_a_job_of_which_one_process_in_three_is_killed() {
    // A run first connects under the id of each earlier process, and three already keep the cores busy.
    kill_at_random(3, 1, Duration::from_secs(1));
}

fn kill_at_random(processes: usize, lanes: u64, window: Duration) {
    kills::if_child(|task| {
        let [brokers, input, output, parallelism, hosts, process, folder] = task.splitn(7, ' ').collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        let options = at(parallelism.parse().unwrap()).checkpoint_dir(folder).checkpoint_interval(millis(30));
        let options = options.hosts(hosts.split(',')).process(process.parse().unwrap()).join_timeout(DEADLINE);
        job(brokers, input, output).run_with(options).map(drop)
    });
    let broker = Broker::real();
    let (input, output) = (filled_topic(&broker), broker.topic(3));
    Running::with(job(&broker.address, &input.name, &output.name), at(4).no_checkpoints()).join().unwrap();
    let unbroken = &contents(&output);
    let (records, windows) = (i64::from(PARTITIONS) * PER_PARTITION, PER_PARTITION / 50 * 5);
    assert_eq!(unbroken.values().map(Vec::len).sum::<usize>() as i64, records + windows);

    let lane = |seed| {
        let mut killer = Killer::new(seed, window);
        while killer.tally.kills() < kills::wanted(2 * lanes as usize).div_ceil(lanes as usize) {
            let broker = Broker::real();
            let (input, output, folder) = (filled_topic(&broker), broker.topic(3), Folder::new());
            killer.until_done(|rng| {
                let (parallelism, folder) = (rng.usize(processes..=5), folder.path().display());
                let hosts = crate::spread::hosts(processes).join(",");
                let task = format!("{} {} {} {parallelism} {hosts}", broker.address, input.name, output.name);
                Vec::from_iter((0..processes).map(|process| kills::child(&format!("{task} {process} {folder}"))))
            });
            assert!(contents(&output) == *unbroken, "the output differs with seed {seed}, after {}", killer.tally);
        }
        println!("seed {seed}: {}", killer.tally);
    };
    thread::scope(|scope| {
        for seed in 0..lanes {
            // A child finds its test by the name of the thread.
            let named = thread::Builder::new().name(thread::current().name().unwrap().to_owned());
            named.spawn_scoped(scope, move || lane(seed)).unwrap();
        }
    });
}
