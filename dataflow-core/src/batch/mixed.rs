//! A batch of two kinds of record, in one order.

use super::wire::{Codec, ColumnWriter, WireFormat};
use super::{Batch, Lend};
use crate::error::Cause;

/// A record of one of two kinds, such as one from either input of a `connect`.
#[derive(Clone, Debug)]
pub enum Either<A, B> {
    /// Of the first kind.
    Left(A),
    /// Of the second kind.
    Right(B),
}

/// The records of two batches, interleaved.
#[derive(Default)]
pub struct Mixed<A, B> {
    left: A,
    right: B,
    is_right: Vec<bool>,
}

impl<A, B> Mixed<A, B> {
    /// The batch of the first kind, for the caller to add exactly one record to.
    #[inline]
    pub fn next_left(&mut self) -> &mut A {
        self.is_right.push(false);
        &mut self.left
    }
}

impl<A: Lend, B: Lend> Lend for Mixed<A, B> {
    type Record<'a> = Either<A::Record<'a>, B::Record<'a>>;
    type Owned = Either<A::Owned, B::Owned>;

    fn keep(record: Self::Record<'_>) -> Self::Owned {
        match record {
            Either::Left(record) => Either::Left(A::keep(record)),
            Either::Right(record) => Either::Right(B::keep(record)),
        }
    }
}

impl<A: Batch, B: Batch> Batch for Mixed<A, B> {
    const WIDTH: usize = A::WIDTH;

    #[inline]
    fn len(&self) -> usize {
        self.is_right.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.left.text_len() + self.right.text_len()
    }

    #[inline]
    fn push(&mut self, record: Self::Record<'_>) {
        self.is_right.push(matches!(record, Either::Right(_)));
        match record {
            Either::Left(record) => self.left.push(record),
            Either::Right(record) => self.right.push(record),
        }
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        let (mut left, mut right) = (self.left.records(), self.right.records());
        let next = move |&is_right: &bool| {
            if is_right { right.next().map(Either::Right) } else { left.next().map(Either::Left) }
        };
        self.is_right.iter().map_while(next)
    }

    fn clear(&mut self) {
        self.left.clear();
        self.right.clear();
        self.is_right.clear();
    }
}

impl<A: WireFormat, B: WireFormat> WireFormat for Mixed<A, B> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        self.is_right.pack(columns)?;
        self.left.pack(columns).and_then(|()| self.right.pack(columns))
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.is_right.unpack::<C>(bytes)?;
        self.left.unpack::<C>(bytes).and_then(|()| self.right.unpack::<C>(bytes))
    }
}
