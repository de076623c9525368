//! Asking a running job for one key's state.
//!
//! 1. As an attempt begins, the library opens each [`Queryable`] of the job. Questions wait from then on.
//! 2. The builder says how many subtasks the stage has, and so which of them owns each key.
//! 3. A question goes to the queue of that subtask, and wakes its worker.
//! 4. Between two steps the task looks its keys up, and answers. So state needs no lock, and no answer shows half of
//!    what a record did.
//! 5. A subtask that has ended refuses its questions, and the end of the attempt refuses all that are left.

use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::thread::{self, ThreadId};
use std::{fmt, mem};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::KeyHash;
use dataflow_core::kind::Kind;
use dataflow_core::promise::{Pending, Promise, promise};
use dataflow_core::sync::lock;
use dataflow_core::{Error, Subtask, panics};
use dataflow_state::Key;

use crate::context::TaskState;
use crate::plan::Member;

/// Reads the state of one stage of a running job, key by key. Name it in a `#[queryable(..)]` before the stage.
///
/// `K` is the stage's key, with `String` for a `&str`. `V` is a running aggregate's value, or the type of the stage's
/// `#[state]`, or a tuple if that has several variables. Clones ask the same stage, from any thread.
///
/// It serves one job at a time, and any number in turn, such as the attempts of a supervised job.
pub struct Queryable<K, V>(Arc<Mutex<Desk<K, V>>>);

enum Desk<K, V> {
    Closed,
    /// A job is starting, and has yet to say who owns which key.
    Opening(Vec<Question<K, V>>),
    Open {
        member: Member,
        queues: Vec<Queue<K, V>>,
    },
}

/// The questions for one subtask.
struct Queue<K, V> {
    /// None once the subtask has ended.
    questions: Option<Vec<Question<K, V>>>,
    /// Set once the subtask has been built.
    owner: Option<Owner>,
}

struct Owner {
    subtask: Subtask,
    thread: ThreadId,
    has_questions: Arc<AtomicBool>,
}

struct Question<K, V> {
    key: K,
    hash: KeyHash,
    /// Dropping it answers with [`QueryError::NotRunning`].
    answer: Promise<Result<Option<V>, QueryError>>,
}

/// Why a [`Queryable`] has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueryError {
    /// The job has not been started, has ended or waits for a restart, or the stage's input has ended.
    NotRunning,
    /// The key belongs to this other process of the cluster, which is the one to ask.
    InProcess(usize),
    /// One of the stage's own workers would have waited, which could be for itself.
    FromWorker,
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning => f.write_str("the stage that has this state is not running"),
            Self::InProcess(process) => write!(f, "this key's state is in process {process}; ask there"),
            Self::FromWorker => f.write_str("a job's own functions cannot wait for its state; use `connect` or a join"),
        }
    }
}

impl std::error::Error for QueryError {}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        Self::new(None, error.into())
    }
}

impl<K, V> Queryable<K, V> {
    /// One that no job serves yet.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Desk::Closed)))
    }

    /// Asks for a copy of the key's state, which is `None` if the key has none. Await the answer, or
    /// [`wait`](Answer::wait) for it.
    pub fn get<Q: ToOwned<Owned = K> + ?Sized>(&self, key: &Q) -> Answer<V>
    where
        K: Key,
    {
        let (key, (answer, pending)) = (key.to_owned(), promise());
        let question = Question { hash: KeyHash::of(&key), key, answer };
        let mut desk = lock(&self.0);
        desk.ask(question);
        Answer { pending, asked_on: desk.has_worker(thread::current().id()).then(|| thread::current().id()) }
    }
}

impl<K, V> Desk<K, V> {
    fn ask(&mut self, question: Question<K, V>) {
        let (member, queues) = match self {
            Self::Closed => return,
            Self::Opening(early) => return early.push(question),
            Self::Open { member, queues } => (member, queues),
        };
        let subtask = question.hash.owner(queues.len());
        if !member.runs(subtask) {
            return question.answer.keep(Err(QueryError::InProcess(member.process_of(subtask))));
        }
        let Queue { questions: Some(questions), owner } = &mut queues[subtask] else { return };
        questions.push(question);
        if let Some(owner) = owner {
            owner.has_questions.store(true, SeqCst);
            owner.subtask.wake();
        }
    }

    fn has_worker(&self, thread: ThreadId) -> bool {
        let Self::Open { queues, .. } = self else { return false };
        queues.iter().flat_map(|queue| &queue.owner).any(|owner| owner.thread == thread)
    }

    fn queue(&mut self, subtask: usize) -> Option<&mut Queue<K, V>> {
        if let Self::Open { queues, .. } = self { queues.get_mut(subtask) } else { None }
    }
}

impl<K, V> Default for Queryable<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> Clone for Queryable<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, V> fmt::Debug for Queryable<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queryable").finish_non_exhaustive()
    }
}

/// What [`Queryable::get`] gives. It is a future, on any executor.
#[must_use = "await it, or call `wait`"]
pub struct Answer<V> {
    pending: Pending<Result<Option<V>, QueryError>>,
    /// The thread that asked, if that is one of the stage's workers.
    asked_on: Option<ThreadId>,
}

impl<V> Answer<V> {
    /// Blocks until the answer is there.
    pub fn wait(self) -> Result<Option<V>, QueryError> {
        if self.asked_on == Some(thread::current().id()) {
            return Err(QueryError::FromWorker);
        }
        self.pending.wait().unwrap_or(Err(QueryError::NotRunning))
    }
}

impl<V> Future for Answer<V> {
    type Output = Result<Option<V>, QueryError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.pending.poll(context).map(|answer| answer.unwrap_or(Err(QueryError::NotRunning)))
    }
}

impl<V> fmt::Debug for Answer<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}

/// The queryables of a job. Those that it has opened are closed when it is dropped.
#[derive(Default)]
pub struct Queries {
    all: Vec<Box<dyn AnyQueryable>>,
    /// How many of the first are open.
    opened: usize,
}

impl Queries {
    /// Adds one.
    #[must_use]
    pub fn with<K: Send + 'static, V: Send + 'static>(mut self, queryable: &Queryable<K, V>) -> Self {
        self.all.push(Box::new(queryable.clone()));
        self
    }

    /// Step 1. A second call does nothing.
    pub fn open(&mut self) -> Result<(), Error> {
        for queryable in &self.all[self.opened..] {
            if !queryable.open() {
                let reason = "a `Queryable` serves one stage at a time, and this job names one that is in use";
                return Err(Error::from(reason).permanent());
            }
            self.opened += 1;
        }
        Ok(())
    }
}

impl Drop for Queries {
    fn drop(&mut self) {
        self.all[..self.opened].iter().for_each(|queryable| queryable.close());
    }
}

/// A [`Queryable`] without its types.
trait AnyQueryable: Send {
    /// Says false if it is open already.
    fn open(&self) -> bool;
    fn close(&self);
}

impl<K: Send, V: Send> AnyQueryable for Queryable<K, V> {
    fn open(&self) -> bool {
        let mut desk = lock(&self.0);
        let was_closed = matches!(*desk, Desk::Closed);
        if was_closed {
            *desk = Desk::Opening(Vec::new());
        }
        was_closed
    }

    fn close(&self) {
        // The askers are woken outside the lock.
        let _left = mem::replace(&mut *lock(&self.0), Desk::Closed);
    }
}

impl<K, V> Queryable<K, V> {
    /// Step 2.
    pub(crate) fn divide(&self, subtasks: usize, member: Member) {
        let queues = (0..subtasks).map(|_| Queue { questions: Some(Vec::new()), owner: None }).collect();
        let mut desk = lock(&self.0);
        if let Desk::Opening(early) = mem::replace(&mut *desk, Desk::Open { member, queues }) {
            early.into_iter().for_each(|question| desk.ask(question));
        }
    }
}

/// One subtask's end of a [`Queryable`].
pub struct Answerer<K, V> {
    queryable: Queryable<K, V>,
    subtask: usize,
    has_questions: Arc<AtomicBool>,
}

impl<K, V> Answerer<K, V> {
    /// Takes over the subtask's queue, on its worker's thread.
    pub fn new(_: Kind<K>, queryable: Queryable<K, V>, task: &TaskState) -> Self {
        // The job that a trial asks about may be running, and serving the same one.
        let queryable = if task.is_trial() { Queryable::new() } else { queryable };
        let (subtask, has_questions) = (task.subtask.index(), Arc::new(AtomicBool::new(true)));
        if let Some(queue) = lock(&queryable.0).queue(subtask) {
            let (subtask, thread) = (task.subtask.clone(), thread::current().id());
            queue.owner = Some(Owner { subtask, thread, has_questions: Arc::clone(&has_questions) });
        }
        Self { queryable, subtask, has_questions }
    }

    /// Step 4. A panic in `look_up` is that of `node`.
    pub fn answer(
        &self,
        node: usize,
        task: &TaskState,
        mut look_up: impl FnMut(&K) -> Result<Option<V>, Halt>,
    ) -> Flow {
        // An `end` arm has taken the state away, and a key that had some must not pass for one that had none.
        if task.is_finished.get() {
            self.leave();
        } else if self.has_questions.load(SeqCst) && self.has_questions.swap(false, SeqCst) {
            let questions =
                lock(&self.queryable.0).queue(self.subtask).and_then(|it| it.questions.as_mut().map(mem::take));
            for Question { key, answer, .. } in questions.unwrap_or_default() {
                answer.keep(Ok(panics::call(node, &key, &mut look_up)?));
            }
        }
        Ok(())
    }

    fn leave(&self) {
        let _left = lock(&self.queryable.0).queue(self.subtask).and_then(|queue| queue.questions.take());
    }
}

impl<K, V> Drop for Answerer<K, V> {
    fn drop(&mut self) {
        self.leave();
    }
}

/// The answers of a chain that has no `#[queryable]`.
pub fn no_answers<S>(_: &mut S, _: &TaskState) -> Flow {
    Ok(())
}
