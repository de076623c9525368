//! The source and the sink. Both run in the workers, as those of the other engines do.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use dbsp::dynamic::DowncastTrait;
use dbsp::operator::TransactionGenerator;
use dbsp::trace::{BatchReader, Cursor};
use dbsp::utils::Tup2;
use dbsp::{Circuit, DBData, OrdIndexedZSet, RootCircuit, Runtime, Stream, ZWeight};
use nexmark_common::answer::Digest;
use nexmark_common::events::{Event, event};

pub static DIGEST: LazyLock<Mutex<Digest>> = LazyLock::new(Mutex::default);
pub static GAVE_UPDATES: AtomicBool = AtomicBool::new(false);

pub type Table<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;

/// The rows of one table in one step.
pub struct Rows<K, V>(Vec<Tup2<Tup2<K, V>, ZWeight>>);

impl<K: DBData, V: DBData> Rows<K, V> {
    pub fn add(&mut self, key: K, value: V) {
        self.0.push(Tup2(Tup2(key, value), 1));
    }

    fn take(&mut self) -> OrdIndexedZSet<K, V> {
        OrdIndexedZSet::from_tuples((), mem::take(&mut self.0))
    }
}

/// A query picks its rows and columns straight from the events, so that `dbsp` sorts nothing that it does not need.
pub struct Input {
    pub circuit: RootCircuit,
    pub events: i64,
    pub step: i64,
}

impl Input {
    pub fn table<K: DBData, V: DBData>(self, pick: impl Fn(Event, &mut Rows<K, V>) + 'static) -> Table<K, V> {
        let (circuit, mut steps, mut rows) = (self.circuit.clone(), 0.., Rows(Vec::new()));
        circuit.add_source(TransactionGenerator::new(move |is_due: bool| {
            if is_due {
                self.share_of(steps.next().unwrap()).for_each(|event| pick(event, &mut rows));
            }
            rows.take()
        }))
    }

    /// Each event is made once, by whichever of the two sources runs first in the step.
    pub fn tables<K: DBData, A: DBData, B: DBData>(
        self,
        pick: impl Fn(Event, &mut Rows<K, A>, &mut Rows<K, B>) + 'static,
    ) -> (Table<K, A>, Table<K, B>) {
        let circuit = self.circuit.clone();
        let (left, right) = (Rc::new(RefCell::new(Rows(Vec::new()))), Rc::new(RefCell::new(Rows(Vec::new()))));
        let (to_left, to_right, made) = (left.clone(), right.clone(), Cell::new(0));
        let make: Rc<dyn Fn(i64)> = Rc::new(move |step| {
            if made.replace(step + 1) == step {
                let (left, right) = (&mut *to_left.borrow_mut(), &mut *to_right.borrow_mut());
                self.share_of(step).for_each(|event| pick(event, left, right));
            }
        });
        (source(&circuit, make.clone(), left), source(&circuit, make, right))
    }

    /// This worker's events in a step.
    fn share_of(&self, step: i64) -> impl Iterator<Item = Event> {
        let (worker, workers) = (Runtime::worker_index() as i64, Runtime::num_workers() as i64);
        let start = |worker: i64| (step * self.step + self.step * worker / workers).min(self.events);
        (start(worker)..start(worker + 1)).map(event)
    }
}

fn source<K: DBData, V: DBData>(
    circuit: &RootCircuit,
    make: Rc<dyn Fn(i64)>,
    rows: Rc<RefCell<Rows<K, V>>>,
) -> Table<K, V> {
    let mut steps = 0..;
    circuit.add_source(TransactionGenerator::new(move |is_due: bool| {
        if !is_due {
            return Rows(Vec::new()).take();
        }
        make(steps.next().unwrap());
        rows.borrow_mut().take()
    }))
}

/// Ends a query. `add` puts one row into the digest, with its weight.
pub fn digest<K: DBData, V: DBData>(table: &Table<K, V>, add: impl Fn(&mut Digest, &K, &V, ZWeight) + 'static) {
    table.inspect(move |batch| {
        let (mut digest, mut cursor, mut took_back) = (Digest::default(), batch.cursor(), false);
        while cursor.key_valid() {
            while cursor.val_valid() {
                let weight = **cursor.weight();
                // SAFETY: the batch's type says that its keys and values are these. Its safe iterator would clone them.
                let (key, value) = unsafe { (cursor.key().downcast::<K>(), cursor.val().downcast::<V>()) };
                add(&mut digest, key, value, weight);
                took_back |= weight < 0;
                cursor.step_val();
            }
            cursor.step_key();
        }
        digest.add_to(&DIGEST);
        GAVE_UPDATES.fetch_or(took_back, Ordering::Relaxed);
    });
}
