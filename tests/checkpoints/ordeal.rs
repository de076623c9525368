//! Runs a job to its end through many stops and failures, each run at another parallelism, and two
//! in three with so little memory that their state lies on disk.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use fastrand::Rng;

use crate::common::{at, eventually, within_deadline};

/// How many records a spent fuse lets by before it waits for the test.
const SLACK: i64 = 200;

/// A stage that lets so many records by at full speed, then a few slowly, and the rest once it is released or blown.
#[derive(Clone)]
pub struct Fuse(Arc<Wire>);

#[derive(Default)]
struct Wire {
    left: AtomicI64,
    is_released: AtomicBool,
    is_blown: AtomicBool,
}

impl Fuse {
    pub fn after(records: i64) -> Self {
        Self(Arc::new(Wire { left: records.into(), ..Wire::default() }))
    }

    pub fn endless() -> Self {
        Self::after(i64::MAX)
    }

    pub fn pass<T>(&self, record: T) -> Result<T, &'static str> {
        let left = self.0.left.fetch_sub(1, SeqCst);
        if left <= 0 {
            thread::sleep(Duration::from_micros(200));
            eventually("the fuse is released", || left > -SLACK || self.0.is_released.load(SeqCst));
        }
        if self.0.is_blown.load(SeqCst) { Err("blown") } else { Ok(record) }
    }

    pub fn is_spent(&self) -> bool {
        self.0.left.load(SeqCst) <= 0
    }

    pub fn release(&self) {
        self.0.is_released.store(true, SeqCst);
    }

    fn blow(&self) {
        self.0.is_blown.store(true, SeqCst);
        self.release();
    }
}

/// However long a run takes, it has only its first checkpoint and its last.
pub fn saving_to(folder: &Path, parallelism: usize) -> Options {
    at(parallelism).checkpoint_dir(folder).checkpoint_interval(hours(1))
}

/// Runs a job over `records` of an input that does not end, and stops it.
pub fn stop_after<T: Send + 'static>(
    records: impl IntoIterator<Item = T>,
    options: Options,
    job: impl FnOnce(Scripted<T>) -> Job<'static>,
) -> dataflow::Result<Report> {
    let script = Script::new();
    let running = job(script.records(records).left_open()).spawn_with(options);
    within_deadline(move || {
        script.settle();
        running.stop();
        running.join()
    })
}

/// What `job` gives in the end. About `records` go through its fuse in an unbroken run.
pub fn ordeal<Out: Send + 'static>(
    seed: u64,
    records: i64,
    job: impl Fn(Fuse) -> Job<'static, Out> + Send + 'static,
) -> Out {
    within_deadline(move || {
        let (folder, mut random, mut stops) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed), 0);
        loop {
            let options = saving_to(folder.path(), random.usize(1..=4)).checkpoint_interval(millis(1));
            let options = options.batch_size([1, 7, 32][random.usize(..3)]).queue_size([1, 4][random.usize(..2)]);
            let options = options.state_memory([1, 8 << 10, 1 << 30][random.usize(..3)]);
            let (fuse, fails) = (Fuse::after(random.i64(0..records / 6)), stops > 0 && random.bool());
            let running = job(fuse.clone()).spawn_with(options);
            eventually("the fuse is spent", || fuse.is_spent() || running.is_finished());
            if fails {
                thread::sleep(Duration::from_micros(random.u64(..5000)));
                fuse.blow();
            } else {
                running.stop();
                fuse.release();
            }
            match running.join() {
                Ok(out) => {
                    assert!(stops > 0, "the job was never resumed");
                    return out;
                }
                Err(error) if error.is_stopped() => stops += 1,
                Err(error) => assert!(error.to_string().contains("blown"), "{error}"),
            }
        }
    })
}
