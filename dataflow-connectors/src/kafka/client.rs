//! Asking the brokers under a deadline, and saying why that failed.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use dataflow_core::Cause;
use rdkafka::TopicPartitionList;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataTopic;

use super::events::Connection;
use super::settings::{OUTAGE_TIMEOUT, Settings};
use crate::lock;

/// The time that a request gets at first. It doubles with each retry, so a slow link gets enough.
const FIRST_ATTEMPT: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn code(error: &KafkaError) -> Option<Code> {
    error.rdkafka_error_code()
}

/// A request can succeed while one of its partitions fails.
pub(super) fn offsets_in(list: &TopicPartitionList) -> KafkaResult<Vec<Option<i64>>> {
    let elements = list.elements();
    elements.iter().map(|element| element.error().map(|()| element.offset().to_raw().filter(|&raw| raw >= 0))).collect()
}

/// Whether asking again could not help.
pub(super) fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::Authentication
            | Code::SaslAuthenticationFailed
            | Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidGroupId
            | Code::UnknownMemberId
            | Code::Fatal
    )
}

pub(super) fn is_unanswered(error: &KafkaError) -> bool {
    code(error).is_some_and(|code| {
        matches!(
            code,
            Code::OperationTimedOut | Code::TimedOutQueue | Code::BrokerTransportFailure | Code::DestroyBroker
        )
    })
}

/// For a step of a transaction, librdkafka says whether it may be repeated.
fn is_final(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => !error.is_retriable(),
        error => code(error).is_none_or(is_refusal),
    }
}

/// How long to keep asking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The job is starting, so a failed login is the user's mistake.
    Starting,
    /// The job has been running, and a broker that is coming back may refuse logins for a while.
    Running,
}

impl Phase {
    pub fn timeout(self, settings: &Settings) -> Duration {
        if self == Self::Starting { settings.start_timeout() } else { settings.outage_timeout() }
    }
}

/// The requests that consumers and producers have in common.
pub(super) trait Requests: Connection {
    /// Puts `error` into words, with the trouble that led to it, if any.
    fn explain(&self, settings: &Settings, error: &KafkaError) -> String {
        let trouble = self.native().fatal_error().or_else(|| lock(&self.events().trouble).clone());
        let is_fenced = |code| matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch);
        if code(error).is_some_and(is_fenced) || trouble.as_ref().is_some_and(|(code, _)| is_fenced(*code)) {
            return "another run of the job has taken over, or the transaction outlasted `transaction.timeout.ms`"
                .to_owned();
        }
        let plain = match code(error) {
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => return "there is no such topic".to_owned(),
            Some(Code::UnknownMemberId) => return "other consumers are active in the group".to_owned(),
            Some(code) => code.to_string(),
            None => error.to_string(),
        };
        match trouble {
            Some((_, reason)) => format!("{plain}: {}", settings.without_secrets(&reason)),
            None => plain,
        }
    }

    /// Repeats `request`, which is told how long it may take, until it succeeds, is refused or runs out of time.
    /// `aim` completes "cannot ... the topic".
    fn ask<T>(
        &self,
        settings: &Settings,
        phase: Phase,
        aim: &str,
        mut request: impl FnMut(Duration) -> KafkaResult<T>,
    ) -> Result<T, Cause> {
        let (starting, timeout, began) = (phase == Phase::Starting, phase.timeout(settings), Instant::now());
        let left = || timeout.saturating_sub(began.elapsed());
        let (mut attempt, mut earlier) = (FIRST_ATTEMPT, None);
        loop {
            let outcome = request(attempt.min(left()).max(RETRY_PAUSE));
            self.serve();
            let error = match outcome {
                Ok(answer) => {
                    *lock(&self.events().trouble) = None;
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let trouble = lock(&self.events().trouble).as_ref().map(|(code, _)| *code);
            // Brokers take a moment to learn of a new topic. A misspelt name must not use up a very long timeout.
            let is_misspelt = code(&error) == Some(Code::UnknownTopicOrPartition) && began.elapsed() > OUTAGE_TIMEOUT;
            let mistaken = is_misspelt || trouble.is_some_and(is_refusal);
            if is_final(&error) || (starting && mistaken) {
                return Err(format!("cannot {aim} {settings}: {}", self.explain(settings, &error)).into());
            }
            // The last attempt gets only the time that is left, so its timeout must not hide an earlier answer.
            let error = earlier.take().filter(|_| code(&error) == Some(Code::OperationTimedOut)).unwrap_or(error);
            if left() <= RETRY_PAUSE || self.events().is_abandoned.load(Ordering::Relaxed) {
                let reason = self.explain(settings, &error);
                return Err(format!("cannot {aim} {settings} within {timeout:?}: {reason}").into());
            }
            thread::sleep(RETRY_PAUSE);
            (attempt, earlier) = ((attempt * 2).min(settings.request_timeout()), Some(error));
        }
    }

    /// How many partitions the topic has.
    fn partition_count(&self, topic: &str, timeout: Duration) -> KafkaResult<usize> {
        let metadata = self.native().fetch_metadata(Some(topic), timeout)?;
        let found = metadata.topics().first().ok_or(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition))?;
        partitions_of(found)
    }
}

pub(super) fn partitions_of(topic: &MetadataTopic) -> KafkaResult<usize> {
    match (topic.error(), topic.partitions().len()) {
        (Some(error), _) => Err(KafkaError::MetadataFetch(error.into())),
        (None, 0) => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
        (None, count) => Ok(count),
    }
}

impl<T: Connection> Requests for T {}
