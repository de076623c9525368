//! The builders of sinks that take a function of a record, once the macro has told them what the records are.
//!
//! Each method here only calls the sink's own. Its bound is what gives a closure's parameter a type.

use std::marker::PhantomData;

use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend};

use crate::{FileSink, RollingSink, Unset};

/// The sink `S`, which will get batches of `B`.
pub struct Fed<S, B>(S, PhantomData<B>);

macro_rules! can_be_fed {
    ($sink:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> $sink<$($parameter),*> {
            #[doc(hidden)]
            pub fn __fed_by<B>(self, _: Kind<B>) -> Fed<Self, B> {
                Fed(self, PhantomData)
            }
        }
    };
}

can_be_fed!(FileSink<F>);
can_be_fed!(RollingSink<F, P, E>);

impl<F, B: Lend> Fed<FileSink<F>, B> {
    pub fn partition_by<P: Fn(&B::Record<'_>) -> Folder, Folder>(self, partition: P) -> RollingSink<F, P> {
        self.0.partition_by(partition)
    }
}

impl<F, E, B: Lend> Fed<RollingSink<F, Unset, E>, B> {
    pub fn partition_by<P: Fn(&B::Record<'_>) -> Folder, Folder>(self, partition: P) -> RollingSink<F, P, E> {
        self.0.partition_by(partition)
    }
}

impl<F, P, B: Lend> Fed<RollingSink<F, P>, B> {
    pub fn success_at<E: Fn(&B::Record<'_>) -> i64>(self, end: E) -> RollingSink<F, P, E> {
        self.0.success_at(end)
    }
}

#[cfg(feature = "kafka")]
mod topics {
    use super::*;
    use crate::kafka::TopicSink;

    can_be_fed!(TopicSink<F, K>);

    impl<F, B: Lend> Fed<TopicSink<F>, B> {
        pub fn key<K: Fn(&B::Record<'_>) -> Bytes, Bytes>(self, key: K) -> TopicSink<F, K> {
            self.0.key(key)
        }
    }
}

/// Any other value, which stays as it is.
pub trait NotFed: Sized {
    /// Rust prefers a type's own method of this name to this one.
    fn __fed_by<B>(self, _: Kind<B>) -> Self {
        self
    }
}

impl<T> NotFed for T {}

/// The function of a [`transactional`](crate::transactional) that will get batches of `B`.
pub fn over_batches<B: Lend, F: FnMut(&str, &[B::Owned]) -> Result<(), Cause>>(_: Kind<B>, write: F) -> F {
    write
}
