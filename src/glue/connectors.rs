//! The sinks that the macro knows by name, and what it asks of sources and edges.

use std::fmt::Display;

use super::{Borrowed, Gate, Kind, Lend, Probe, WireFormat, Yes, never};
use crate::{Cause, Collected, FailOnBad, FileSource, KeepBad, Lazy, Lent, Print, Sink, Subtask, Writer};

type Printer = <Print as Sink<&'static dyn Display>>::Writer;

/// One subtask of `print(label)`.
pub fn printer(label: &dyn Display, subtask: &Subtask) -> Result<Printer, Cause> {
    Sink::<&dyn Display>::writer(&Print::new(label), subtask)
}

/// Prints a record.
pub fn print(printer: &mut Printer, record: &dyn Display) -> Result<(), Cause> {
    printer.write(record)
}

/// Shows the lines so far.
pub fn flush_printer(printer: &mut Printer) -> Result<(), Cause> {
    Writer::<&dyn Display>::flush(printer)
}

/// The sink of a `collect()` over batches of `B`.
pub fn collector<B: Lend>(_: Kind<B>) -> Collected<B::Owned> {
    Collected::new()
}

/// `discard()`. Clippy would scold the user for a `drop` of a record that has nothing to drop.
#[inline(always)]
pub fn discard<T>(_record: T) {}

/// A gate whose batches may come from another process. Without the feature `cluster`, none ever does.
pub fn travelling<B: WireFormat>(gate: Gate<'_, B>) -> Gate<'_, B> {
    #[cfg(feature = "cluster")]
    let gate = gate.travelling::<dataflow_cluster::Column>();
    gate
}

/// The formats in which a Kafka sink writes a `V`. For any other sink, `()` stands in.
pub trait Encodes<V> {}

impl<V> Encodes<V> for () {}

/// The sources that read a `T` through serde.
pub trait Deserializing<T> {
    /// Stands for a record, which must be `Deserialize`.
    fn deserialized(&self) -> &T {
        never()
    }
}

/// The special cases of `Otherwise` for the file formats that read through serde.
macro_rules! serde_formats {
    ($($format:ident)*) => {$(
        impl<T> Deserializing<T> for Probe<FileSource<crate::$format<T, FailOnBad>>> {}
        impl<T> Deserializing<T> for Probe<FileSource<crate::$format<T, KeepBad>>> {}

        #[allow(missing_docs)]
        impl<T, B> Probe<FileSource<crate::$format<T, B>>> {
            pub fn lazy(&self, source: FileSource<crate::$format<T, B>>) -> FileSource<Lazy<crate::$format<T, B>>> {
                source.lazy()
            }
        }

        #[allow(missing_docs)]
        impl<T: Borrowed, B> Probe<FileSource<crate::$format<T, B>>> {
            pub fn lent(&self, source: FileSource<crate::$format<T, B>>) -> FileSource<crate::$format<T::Static, Lent<B>>> {
                source.retyped()
            }

            pub fn lends<Before>(&self, _: Kind<Before>) -> Kind<Yes> {
                Kind::new()
            }
        }
    )*};
}

serde_formats!(ReadCsv ReadJsonl);
#[cfg(feature = "parquet")]
serde_formats!(ReadParquet);

/// The same for Kafka's JSON, and the halves of the records of a keyed Kafka sink.
#[cfg(feature = "kafka")]
mod topics {
    use super::*;
    use crate::kafka::{Encode, InJob, Json, KeepBad, LazyJson, PairKey, TopicSink, TopicSource};

    impl<V, F: Encode<V>> Encodes<V> for Kind<F> {}

    #[allow(missing_docs)]
    impl<F, K, V> Probe<(Kind<TopicSink<F, PairKey>>, Kind<(K, V)>)> {
        pub fn message(&self) -> (K, V, Kind<F>) {
            never()
        }
    }

    #[allow(missing_docs)]
    impl<F: InJob> Probe<TopicSource<F>> {
        pub fn lazy(&self, source: TopicSource<F>) -> TopicSource<F::Lazy> {
            source.lazy()
        }
    }

    macro_rules! json_formats {
        ($($format:ty => $on_bad:ty,)*) => {$(
            impl<T> Deserializing<T> for Probe<TopicSource<$format>> {}

            #[allow(missing_docs)]
            impl<T: Borrowed> Probe<TopicSource<$format>> {
                pub fn lent(&self, source: TopicSource<$format>) -> TopicSource<LazyJson<T::Static, Lent<$on_bad>>> {
                    source.read_as()
                }

                pub fn lends<Before>(&self, _: Kind<Before>) -> Kind<Yes> {
                    Kind::new()
                }
            }
        )*};
    }

    json_formats! {
        Json<T> => FailOnBad,
        KeepBad<Json<T>> => crate::KeepBad,
    }
}
