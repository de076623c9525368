//! One value that a thread hands to another, which may block for it or await it on any executor.

use std::mem;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::sync::lock;

/// Makes both ends.
pub fn promise<T>() -> (Promise<T>, Pending<T>) {
    let shared = Arc::new(Shared { state: Mutex::new(State::Waiting(None)), settled: Condvar::new() });
    (Promise(Arc::clone(&shared)), Pending(shared))
}

struct Shared<T> {
    state: Mutex<State<T>>,
    settled: Condvar,
}

enum State<T> {
    Waiting(Option<Waker>),
    /// None if the promise was dropped, or the value has been taken.
    Settled(Option<T>),
}

/// The end that gives the value. If it is dropped first, the other end gets `None`.
pub struct Promise<T>(Arc<Shared<T>>);

impl<T> Promise<T> {
    /// Hands over `value`. Only the first call does anything.
    pub fn keep(&self, value: T) {
        self.settle(Some(value));
    }

    fn settle(&self, value: Option<T>) {
        let mut state = lock(&self.0.state);
        let State::Waiting(waker) = &mut *state else { return };
        let waker = mem::take(waker);
        *state = State::Settled(value);
        drop(state);
        self.0.settled.notify_all();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.settle(None);
    }
}

/// The end that takes the value.
pub struct Pending<T>(Arc<Shared<T>>);

impl<T> Pending<T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_settled(&self) -> bool {
        matches!(*lock(&self.0.state), State::Settled(_))
    }

    /// Blocks until the promise is kept or dropped.
    pub fn wait(self) -> Option<T> {
        let mut state = lock(&self.0.state);
        loop {
            match &mut *state {
                State::Settled(value) => return value.take(),
                State::Waiting(_) => state = self.0.settled.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// As [`wait`](Self::wait), for a future.
    pub fn poll(&self, context: &Context<'_>) -> Poll<Option<T>> {
        match &mut *lock(&self.0.state) {
            State::Settled(value) => Poll::Ready(value.take()),
            State::Waiting(waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
