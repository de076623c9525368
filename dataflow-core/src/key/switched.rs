//! The `key_by` before a stage under `#[when]`, whose keys no later stage uses.

use std::ops::Deref;

use super::{KeyHash, KeySelector};
use crate::batch::wire::{Codec, ColumnWriter, WireFormat};
use crate::batch::{Batch, Inlined, Lend};
use crate::error::Cause;
use crate::subtask::Subtask;

/// A key function that is called only while its stage is on.
#[derive(Clone, Copy)]
pub struct Switched<F> {
    pub(super) function: F,
    pub(super) is_on: bool,
}

impl<F> Deref for Switched<F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.function
    }
}

type Carries<'r, B, F> = Option<<<F as KeySelector<B>>::Column as Lend>::Record<'r>>;

impl<B: Lend, F: KeySelector<B>> KeySelector<B> for Switched<F> {
    type Key = F::Key;
    type Column = KeysIfOn<F::Column>;

    #[inline]
    fn carry<'r>(&self, record: &'r B::Record<'_>, subtask: &Subtask) -> Carries<'r, B, F> {
        if self.is_on { Some(self.function.carry(record, subtask)) } else { None }
    }

    #[inline]
    fn view<'r>(&self, record: &'r B::Record<'_>, carried: &'r Carries<'_, B, F>) -> &'r F::Key {
        self.function.view(record, carried.as_ref().expect("only a stage that is on looks at its keys"))
    }

    #[inline(always)]
    fn hash(&self, record: &B::Record<'_>, carried: &Carries<'_, B, F>, subtask: &Subtask) -> KeyHash {
        match carried {
            Some(carried) => self.function.hash(record, carried, subtask),
            // A sender then has one receiver, unless it is a narrow input of a union. Any receiver will do for that.
            None => KeyHash::of(&subtask.index()),
        }
    }
}

/// A column that has a key for every record, or none at all.
#[derive(Default)]
pub struct KeysIfOn<C>(C);

impl<C: Lend> Lend for KeysIfOn<C> {
    type Record<'a> = Option<C::Record<'a>>;
    type Owned = Option<C::Owned>;

    fn keep(key: Self::Record<'_>) -> Self::Owned {
        key.map(C::keep)
    }
}

impl<C: Batch> Batch for KeysIfOn<C> {
    const WIDTH: usize = C::WIDTH;

    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.0.text_len()
    }

    #[inline]
    fn push(&mut self, key: Self::Record<'_>) {
        if let Some(key) = key {
            self.0.push(key);
        }
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        let mut keys = self.0.records();
        Inlined(move || Some(keys.next()))
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl<K: WireFormat> WireFormat for KeysIfOn<K> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        self.0.pack(columns)
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.0.unpack::<C>(bytes)
    }
}
