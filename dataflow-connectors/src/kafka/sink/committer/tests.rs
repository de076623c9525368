//! Jobs that go back to an earlier checkpoint. These tests choose the checkpoints' numbers, which a job's user cannot.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde::de::IgnoredAny;

use super::*;
use crate::kafka::sink::chunk::pack;
use crate::kafka::sink::encode::Outgoing;
use crate::kafka::{EmbeddedBroker, sink};

const DEADLINE: Duration = Duration::from_secs(300);

/// A job in which each checkpoint has one record: its own number.
struct Job {
    broker: EmbeddedBroker,
    folder: BTreeMap<u64, (String, Vec<Vec<u8>>)>,
}

impl Job {
    /// A job that has committed checkpoints 1 to `last`, and its run.
    fn after(last: u64) -> (Self, Committer) {
        let mut job = Self { broker: EmbeddedBroker::start().unwrap(), folder: BTreeMap::new() };
        job.broker.create_topic("out", 1).unwrap();
        let run = job.resume(0);
        (1..=last).for_each(|number| job.take(&run, number));
        (job, run)
    }

    fn resume(&self, number: u64) -> Committer {
        let request = sink(self.broker.address(), "out").timeout(DEADLINE).request;
        let labels = self.chunks(number).map(|chunk| {
            let Chunk { topic, transactional_id, subtask, .. } = chunk?;
            Ok(Chunk { topic, transactional_id, subtask, records: IgnoredAny })
        });
        let restored = RestoredState::new(&request, "job", number, labels).unwrap();
        let run = Committer::new(request.clone(), TopicLimits::fetch(&request.settings).unwrap(), restored).unwrap();
        run.commit(number, || self.chunks(number)).unwrap();
        run
    }

    /// Takes a checkpoint up to the moment at which it is durable.
    fn save(&mut self, run: &Committer, number: u64) -> Result<(), Cause> {
        let (mut chunks, mut own) = (run.take_carried(), Vec::new());
        pack(&Outgoing { value: Some(number.to_string().as_bytes()), ..Outgoing::default() }, &mut own)?;
        chunks.push(own);
        run.stage(0, chunks.clone());
        run.precommit(number)?;
        self.folder.insert(number, (run.own_id().to_owned(), chunks));
        Ok(())
    }

    fn take(&mut self, run: &Committer, number: u64) {
        self.save(run, number).unwrap();
        run.commit(number, || self.chunks(number)).unwrap();
    }

    fn chunks(&self, number: u64) -> impl Iterator<Item = Result<Chunk, Cause>> {
        self.folder.get(&number).into_iter().flat_map(|(id, chunks)| {
            chunks.iter().map(|records| {
                Ok(Chunk {
                    topic: "out".to_owned(),
                    transactional_id: id.clone(),
                    subtask: 0,
                    records: records.clone().into(),
                })
            })
        })
    }

    fn written(&self) -> Vec<u64> {
        let mut config = ClientConfig::new();
        let consumer: BaseConsumer =
            config.set("bootstrap.servers", self.broker.address()).set("group.id", "g").create().unwrap();
        let mut partition = TopicPartitionList::new();
        partition.add_partition_offset("out", 0, Offset::Offset(0)).unwrap();
        consumer.assign(&partition).unwrap();
        let (_, end) = consumer.fetch_watermarks("out", 0, DEADLINE).unwrap();
        let next =
            || consumer.poll(DEADLINE).unwrap().unwrap().payload_view::<str>().unwrap().unwrap().parse().unwrap();
        iter::repeat_with(next).take(end as usize).collect()
    }
}

#[test]
fn a_job_that_goes_back_writes_its_new_checkpoints_even_after_a_crash() {
    let (mut job, _) = Job::after(7);
    job.save(&job.resume(5), 8).unwrap();
    job.take(&job.resume(8), 9);
    assert_eq!(job.written(), [1, 2, 3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn a_number_that_is_used_again_is_refused() {
    let (mut job, _) = Job::after(7);
    for number in [6, 7] {
        assert!(job.save(&job.resume(5), number).unwrap_err().to_string().contains("old copy"));
    }
    assert_eq!(job.written(), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn crashes_between_numbers_that_are_not_consecutive_lose_and_repeat_nothing() {
    let (mut job, run) = Job::after(2);
    // Neither of these becomes durable.
    job.save(&run, 5).unwrap();
    job.save(&job.resume(2), 8).unwrap();
    job.save(&job.resume(2), 10).unwrap();
    job.take(&job.resume(10), 20);
    job.resume(20);
    assert_eq!(job.written(), [1, 2, 10, 20]);
}

#[test]
fn returning_to_a_checkpoint_that_was_passed_over_writes_its_records() {
    let (mut job, run) = Job::after(2);
    job.save(&run, 3).unwrap();
    job.take(&job.resume(2), 4);
    job.take(&job.resume(3), 5);
    assert_eq!(job.written(), [1, 2, 4, 3, 5]);
}

#[test]
fn a_marker_with_very_many_gaps_forgets_none() {
    let marker = (1..200).fold(Marker::new(0), |marker, n| marker.skipped_to(2 * n).advanced(1, true));
    let stored = Marker::from_offsets(&marker.to_offsets("out").unwrap()).unwrap();
    assert!((1..200).all(|n| !stored.has_written(2 * n - 1)) && stored.has_written(398));
}
