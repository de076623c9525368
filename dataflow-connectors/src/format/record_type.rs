//! The type that a source reads through serde, which may be owned or may borrow from its input.

use std::marker::PhantomData;

use dataflow_core::batch::{Flat, Flatten};
use dataflow_core::{Batch, Lend};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::on_bad::{FailOnBad, KeepBad};
use crate::BadRecord;

/// A record of a source of type `T`.
pub type RecordOf<'de, T> = <<T as RecordType>::Batch as Lend>::Record<'de>;

/// What a source reads and gives. It is named by a pair: the user's type, and what becomes of a bad row.
///
/// Each impl is chosen by the second of those alone, so the first can still be inferred from the next stage.
pub trait RecordType {
    /// What a row is decoded into. It may borrow from an input that lives for `'de`.
    type Value<'de>: Deserialize<'de>;
    type Batch: Batch;

    /// Whether a value can take its strings only as `&str`.
    const BORROWS: bool;
    /// Whether a bad row becomes a record.
    const KEEPS_BAD: bool;

    fn good<'de>(value: Self::Value<'de>) -> RecordOf<'de, Self>;

    /// An error fails the job.
    fn bad<'de>(row: BadRecord) -> Result<RecordOf<'de, Self>, BadRecord>;
}

/// As `B`, for a type that borrows its text. The macro puts it in place of `B` if the type is `Borrowed`.
#[doc(hidden)]
pub struct Lent<B>(PhantomData<B>);

impl<B> Default for Lent<B> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

macro_rules! record_types {
    ($([$($bound:tt)*] $fails:ty, $keeps:ty: $value:ty, $batch:ty, $results:ty, $borrows:literal;)*) => {$(
        impl<T: $($bound)*> RecordType for (T, $fails) {
            type Value<'de> = $value;
            type Batch = $batch;

            const BORROWS: bool = $borrows;
            const KEEPS_BAD: bool = false;

            #[inline(always)]
            fn good<'de>(value: Self::Value<'de>) -> RecordOf<'de, Self> {
                value
            }

            fn bad<'de>(row: BadRecord) -> Result<RecordOf<'de, Self>, BadRecord> {
                Err(row)
            }
        }

        impl<T: $($bound)*> RecordType for (T, $keeps) {
            type Value<'de> = $value;
            type Batch = $results;

            const BORROWS: bool = $borrows;
            const KEEPS_BAD: bool = true;

            #[inline(always)]
            fn good<'de>(value: Self::Value<'de>) -> RecordOf<'de, Self> {
                Ok(value)
            }

            fn bad<'de>(row: BadRecord) -> Result<RecordOf<'de, Self>, BadRecord> {
                Ok(Err(row))
            }
        }
    )*};
}

record_types! {
    [DeserializeOwned] FailOnBad, KeepBad: T, Vec<T>, Vec<Result<T, BadRecord>>, false;
    [for<'de> Flatten<Value<'de>: Deserialize<'de>>] Lent<FailOnBad>, Lent<KeepBad>:
        T::Value<'de>, Flat<T>, Flat<Result<T, BadRecord>>, true;
}
