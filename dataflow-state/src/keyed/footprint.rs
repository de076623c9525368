//! How much memory a table takes.

use dataflow_core::Cause;
use dataflow_core::codec::Encoder;

use super::KeyedState;
use crate::snapshot::RowFormat;
use crate::windowed::TimeRange;

/// A row's hash, up to four slots, and its marks.
const INDEX_BYTES: usize = 4 + 16 + 1;

impl<K, V> KeyedState<K, V> {
    /// The memory that a row takes, by the latest measurements.
    pub(crate) fn row_bytes(&self) -> usize {
        size_of::<(K, V)>() + INDEX_BYTES + self.footprint.owned()
    }

    /// The memory that the table would take with all its keys in it.
    pub(crate) fn demand(&self) -> usize {
        self.len() * self.row_bytes() + self.dense_index.memory()
    }

    pub(crate) fn measure<F: RowFormat<K, V>>(&mut self, range: TimeRange) {
        self.measure_by(|key, value, out| F::put(key, value, range, out));
    }

    pub(crate) fn measure_by(&mut self, put: impl Fn(&K, &V, &mut Encoder) -> Result<(), Cause>) {
        let put = &|row: usize, out: &mut Encoder| put(&self.rows[row].0, &self.rows[row].1, out);
        self.footprint = self.footprint.measure::<(K, V)>(self.rows.len(), self.len(), put);
    }
}
