//! The batch in which keyed records travel to the subtask that owns their keys.

use std::mem;

use super::scatter::scatter;
use super::{Ahead, Carried, KeyHash, KeySelector};
use crate::batch::wire::{Codec, ColumnWriter, WireFormat, take_bytes};
use crate::batch::{Batch, Inlined, Lend};
use crate::error::Cause;
use crate::subtask::Subtask;

/// How many records before its turn a key's state is fetched. Its slot in the table is fetched twice as early.
const LOOKAHEAD: usize = 32;

/// A batch of records with their hashes, and a column of their keys.
#[derive(Default)]
pub struct Keyed<B, C> {
    records: B,
    hashes: Vec<KeyHash>,
    keys: C,
}

impl<B, C> Keyed<B, C> {
    /// Lists the subtask that owns each record's key.
    pub fn list_owners(&self, subtasks: usize, owners: &mut Vec<u32>) {
        owners.extend(self.hashes.iter().map(|hash| hash.owner(subtasks) as u32));
    }
}

impl<B: Batch, C: Batch> Keyed<B, C> {
    /// Adds a key, and gives the batch for the caller to add its record to: until then the key may borrow from that.
    #[inline]
    pub fn push_key(&mut self, hash: KeyHash, key: C::Record<'_>) -> &mut B {
        self.hashes.push(hash);
        self.keys.push(key);
        &mut self.records
    }

    /// Becomes `records` and their keys, with no copy of a record. It must be empty.
    #[inline(never)]
    pub fn take_keyed(&mut self, records: &mut B, selector: &impl KeySelector<B, Column = C>, subtask: &Subtask) {
        // On the stack, their lengths stay in registers.
        let (mut hashes, mut keys) = (mem::take(&mut self.hashes), mem::take(&mut self.keys));
        hashes.reserve(records.len() + 2 * LOOKAHEAD);
        keys.reserve(records.len());
        records.inspect(|record| {
            let key = selector.carry(record, subtask);
            hashes.push_reserved(selector.hash(record, &key, subtask));
            keys.push_reserved(key);
        });
        (self.hashes, self.keys) = (hashes, keys);
        mem::swap(&mut self.records, records);
    }

    /// Adds each of `records` to the batch of the subtask that owns its key. It does so only if the batches are made of plain
    /// vectors, and says whether they are.
    #[inline(always)]
    pub fn share_out<'b>(
        batches: impl Iterator<Item = &'b mut Self>,
        records: &mut B,
        selector: &impl KeySelector<B, Column = C>,
        subtask: &Subtask,
    ) -> bool
    where
        Self: 'b,
    {
        let columns =
            |batch: &'b mut Self| Some((&mut batch.hashes, batch.records.as_vector()?, batch.keys.as_vector()?));
        let Some(mut tables) = batches.map(columns).collect::<Option<Vec<_>>>() else { return false };
        let (len, subtasks, mut records) = (records.len(), tables.len(), records.records());
        let rows = Inlined(
            #[inline(always)]
            || {
                let record = records.next()?;
                let key = selector.carry(&record, subtask);
                let (hash, key) = (selector.hash(&record, &key, subtask), C::into_element(key));
                Some((hash.owner(subtasks), (hash, B::into_element(record), key)))
            },
        );
        scatter(rows, len, &mut tables);
        true
    }
}

impl<B: Lend, C: Lend> Lend for Keyed<B, C> {
    type Record<'a> = (B::Record<'a>, Carried<C::Record<'a>>);
    type Owned = B::Owned;

    fn keep((record, _): Self::Record<'_>) -> B::Owned {
        B::keep(record)
    }
}

impl<B: Batch, C: Batch> Batch for Keyed<B, C> {
    const WIDTH: usize = B::WIDTH + size_of::<KeyHash>() + C::WIDTH;
    const IS_NUMERIC: bool = B::IS_NUMERIC;

    #[inline]
    fn len(&self) -> usize {
        self.hashes.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.records.text_len() + self.keys.text_len()
    }

    #[inline]
    fn push(&mut self, (record, carried): Self::Record<'_>) {
        self.push_key(carried.hash, carried.key).push(record);
    }

    fn reserve(&mut self, records: usize) {
        self.records.reserve(records);
        self.hashes.reserve(records + 2 * LOOKAHEAD);
        self.keys.reserve(records);
    }

    fn warm(&mut self, records: usize) {
        self.records.warm(records);
        self.hashes.warm(records);
        self.keys.warm(records);
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        // With room to look past the last record, the loop need not ask how near the end it is.
        self.hashes.resize(self.records.len() + 2 * LOOKAHEAD, KeyHash(0));
        let windows = self.hashes.array_windows::<{ 2 * LOOKAHEAD + 1 }>();
        let carried = windows.zip(self.keys.records()).map(|(hashes, key)| Carried {
            hash: hashes[0],
            ahead: Ahead { sooner: hashes[LOOKAHEAD / 2], soon: hashes[LOOKAHEAD], later: hashes[2 * LOOKAHEAD] },
            key,
        });
        self.records.records().zip(carried)
    }

    fn clear(&mut self) {
        self.records.clear();
        self.hashes.clear();
        self.keys.clear();
    }
}

impl<B: WireFormat, K: WireFormat> WireFormat for Keyed<B, K> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        columns.bytes(|out| out.extend(self.hashes.iter().flat_map(|hash| hash.0.to_le_bytes())));
        self.records.pack(columns).and_then(|()| self.keys.pack(columns))
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.hashes.extend(take_bytes(bytes)?.as_chunks().0.iter().map(|&hash| KeyHash(u32::from_le_bytes(hash))));
        self.records.unpack::<C>(bytes).and_then(|()| self.keys.unpack::<C>(bytes))
    }
}
