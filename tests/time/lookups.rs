//! `lookup`, against a service that counts its requests.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow::lookup;
use dataflow::prelude::*;

use crate::common::{at, sorted, tightest, within_deadline};

/// The keys that were asked for.
#[derive(Clone, Default)]
struct Requests(Arc<Mutex<Vec<u32>>>);

impl Requests {
    /// Says how often the key has now been asked for.
    fn note(&self, key: u32) -> usize {
        let mut keys = self.0.lock().unwrap();
        keys.push(key);
        keys.iter().filter(|&&other| other == key).count()
    }

    fn keys(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}

/// Which keys are asked for when `keys` are looked up one after another.
fn requests_for(keys: &'static [u32], capacity: usize, ttl: Duration) -> Vec<u32> {
    let requests = Requests::default();
    let service = requests.clone();
    let counts = lookup(move |key| std::future::ready(Ok::<_, String>(service.note(key)))).capacity(capacity).ttl(ttl);
    within_deadline(move || {
        let job =
            dataflow! { elements(keys) -> map_async(1, |key| counts.get(*key)) -> try_map(|it| it) -> discard(); };
        job.run_with(at(1)).unwrap();
    });
    requests.keys()
}

#[test]
fn all_subtasks_share_one_request_for_a_key() {
    for options in [at(3), tightest(3)] {
        let requests = Requests::default();
        let service = requests.clone();
        let squares = lookup(move |key| {
            service.note(key);
            async move {
                tokio::time::sleep(Duration::from_millis(20)).await;
                Ok::<_, String>(key * key)
            }
        });
        let squares = squares.ttl(Duration::MAX);
        let found = within_deadline(move || {
            let job = dataflow! {
                let found = range(0..500_u32) -> map_async(50, |n| squares.attach(n % 7, n)) -> try_map(|it| it) -> collect();
            };
            job.run_with(options).unwrap().found
        });
        assert_eq!(found, Vec::from_iter((0..500).map(|n| (n, (n % 7) * (n % 7)))));
        assert_eq!(sorted(requests.keys()), Vec::from_iter(0..7));
    }
}

#[test]
fn a_request_goes_on_while_the_subtask_that_made_it_is_held_back() {
    let (answered, has_answered) = std::sync::mpsc::channel();
    let slow = lookup(move |key: u32| {
        let answered = answered.clone();
        async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            answered.send(()).map(|()| key)
        }
    });
    let has_answered = Mutex::new(has_answered);
    let found = within_deadline(move || {
        let hold = || async { has_answered.lock().unwrap().recv().unwrap() };
        let job = dataflow! {
            let found = elements([7]) -> map_async(1, |key| futures_util::future::join(slow.get(key), hold()))
                -> try_map(|(found, ())| found) -> collect();
        };
        job.run_with(at(1)).unwrap().found
    });
    assert_eq!(found, [7]);
}

#[test]
fn the_key_that_was_used_longest_ago_makes_room_and_an_old_answer_is_not_used() {
    assert_eq!(requests_for(&[1, 2, 1, 3, 1, 2], 2, Duration::MAX), [1, 2, 3, 2]);
    assert_eq!(requests_for(&[1, 1, 1], usize::MAX, Duration::ZERO), [1, 1, 1]);
}

#[test]
fn an_error_or_a_silence_is_retried_and_a_failure_is_not_cached() {
    let requests = Requests::default();
    let flaky = lookup(move |key| {
        let attempt = requests.note(key);
        async move {
            match (key, attempt) {
                (1, 1) | (2, 1 | 2) => Err("it is busy"),
                (3, _) => std::future::pending().await,
                (4, 1) => panic!("the client has a bug"),
                _ => Ok(attempt),
            }
        }
    });
    let flaky = flaky.retries(1).timeout(Duration::from_millis(10));
    let outcomes = within_deadline(move || {
        let job = dataflow! {
            let outcomes = elements([1, 2, 2, 3, 4, 4]) -> map_async(1, |key| flaky.get(key))
                -> map(|outcome| outcome.map_or_else(|error| error.to_string(), |attempt| attempt.to_string())) -> collect();
        };
        job.run_with(at(1)).unwrap().outcomes
    });
    let (busy, silent) =
        ("attempt 2 of a lookup failed: it is busy", "attempt 2 of a lookup failed: no answer within 10ms");
    assert_eq!(outcomes, ["2", busy, "3", silent, "the lookup's function panicked", "2"]);
}
