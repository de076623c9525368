//! A sink whose kind is chosen at run time.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Instant;

use super::{Checkpoint, Draft, Ending, Sink, Writer};
use crate::error::Cause;
use crate::subtask::Subtask;

/// Any sink of records of type `T`, as [`Sink::boxed`] gives it.
///
/// It runs as one subtask and gets its records in the input's order, which suits every sink. A `BoxSink<String>` also
/// takes `&str` records.
pub struct BoxSink<T>(Box<dyn AnySink<T>>);

/// The writer of a [`BoxSink`], with the buffer in which it hands a batch over in one call.
pub struct BoxWriter<T>(Box<dyn AnyWriter<T>>, Vec<T>);

impl<T: 'static> BoxSink<T> {
    pub(super) fn new(sink: impl Sink<T, Writer: 'static> + 'static) -> Self {
        Self(Box::new(Erased(sink, PhantomData)))
    }
}

impl<T> fmt::Debug for BoxSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxSink").finish_non_exhaustive()
    }
}

/// A record that a [`BoxSink<T>`] takes.
pub trait BoxRecord<T> {
    /// The record as a `T`.
    fn into_boxed(self) -> T;
}

impl<T> BoxRecord<T> for T {
    #[inline]
    fn into_boxed(self) -> T {
        self
    }
}

impl BoxRecord<String> for &str {
    #[inline]
    fn into_boxed(self) -> String {
        self.to_owned()
    }
}

/// A sink or a writer of `T`s, for the two traits below. Those are [`Sink`] and [`Writer`] without the constants and
/// the type that keep them from being trait objects.
struct Erased<I, T>(I, PhantomData<fn(T)>);

trait AnySink<T>: Send + Sync {
    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause>;
    fn check_resume(&mut self) -> Result<Option<String>, Cause>;
    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause>;
    fn open(&mut self) -> Result<(), Cause>;
    fn writer(&self, subtask: &Subtask) -> Result<BoxWriter<T>, Cause>;
    fn publish(&self) -> Result<(), Cause>;
    fn needs_whole_input(&self) -> bool;
    fn needs_watermarks(&self) -> bool;
    fn output_path(&self) -> Option<PathBuf>;
    fn leftovers(&self) -> Option<String>;
}

trait AnyWriter<T> {
    fn write_batch(&mut self, records: &mut Vec<T>) -> Result<(), Cause>;
    fn on_watermark(&mut self, watermark: i64) -> Result<(), Cause>;
    fn flush(&mut self) -> Result<(), Cause>;
    fn next_flush(&self) -> Option<Instant>;
    fn unpublished(&self) -> u64;
    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause>;
    fn finish(&mut self, ending: Ending) -> Result<(), Cause>;
}

/// The methods of a sink, but for `writer`, as calls of those of `self.0`.
macro_rules! pass_on_sink {
    () => {
        fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
            self.0.resume(checkpoint)
        }

        fn check_resume(&mut self) -> Result<Option<String>, Cause> {
            self.0.check_resume()
        }

        fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
            self.0.commit(checkpoint)
        }

        fn open(&mut self) -> Result<(), Cause> {
            self.0.open()
        }

        fn publish(&self) -> Result<(), Cause> {
            self.0.publish()
        }

        fn needs_whole_input(&self) -> bool {
            self.0.needs_whole_input()
        }

        fn needs_watermarks(&self) -> bool {
            self.0.needs_watermarks()
        }

        fn output_path(&self) -> Option<PathBuf> {
            self.0.output_path()
        }

        fn leftovers(&self) -> Option<String> {
            self.0.leftovers()
        }
    };
}

/// The same for a writer, but for `write`.
macro_rules! pass_on_writer {
    () => {
        fn on_watermark(&mut self, watermark: i64) -> Result<(), Cause> {
            self.0.on_watermark(watermark)
        }

        fn flush(&mut self) -> Result<(), Cause> {
            self.0.flush()
        }

        fn next_flush(&self) -> Option<Instant> {
            self.0.next_flush()
        }

        fn unpublished(&self) -> u64 {
            self.0.unpublished()
        }

        fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
            self.0.prepare(draft)
        }

        fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
            self.0.finish(ending)
        }
    };
}

impl<T: 'static, S: Sink<T, Writer: 'static>> AnySink<T> for Erased<S, T> {
    pass_on_sink!();

    fn writer(&self, subtask: &Subtask) -> Result<BoxWriter<T>, Cause> {
        Ok(BoxWriter(Box::new(Erased(self.0.writer(subtask)?, PhantomData)), Vec::new()))
    }
}

impl<T, W: Writer<T>> AnyWriter<T> for Erased<W, T> {
    pass_on_writer!();

    fn write_batch(&mut self, records: &mut Vec<T>) -> Result<(), Cause> {
        let mut records = records.drain(..);
        if W::ONLY_LOOKS { records.try_for_each(|record| self.0.look(&record)) } else { self.0.write_all(records) }
    }
}

#[diagnostic::do_not_recommend]
impl<T, R: BoxRecord<T>> Sink<R> for BoxSink<T> {
    type Writer = BoxWriter<T>;

    const PARALLEL: bool = false;

    pass_on_sink!();

    fn writer(&self, subtask: &Subtask) -> Result<BoxWriter<T>, Cause> {
        self.0.writer(subtask)
    }
}

#[diagnostic::do_not_recommend]
impl<T, R: BoxRecord<T>> Writer<R> for BoxWriter<T> {
    pass_on_writer!();

    #[inline]
    fn write(&mut self, record: R) -> Result<(), Cause> {
        self.write_all(std::iter::once(record))
    }

    fn write_all(&mut self, records: impl Iterator<Item = R>) -> Result<(), Cause> {
        self.1.extend(records.map(R::into_boxed));
        self.0.write_batch(&mut self.1)
    }
}
