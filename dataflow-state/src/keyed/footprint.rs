//! How much memory a table takes. Nothing can ask a value for the size of what it owns, so that is estimated from the
//! encodings of a few rows.

use dataflow_core::codec::{Encoder, footprint};

use super::KeyedState;
use crate::snapshot::RowFormat;
use crate::windowed::TimeRange;

/// How many rows one measurement encodes.
const SAMPLES: usize = 16;

/// A row's hash, up to four slots, and its marks.
const INDEX_BYTES: usize = 4 + 16 + 1;

#[derive(Default)]
pub(super) struct Footprint {
    /// A moving average of the memory that a row owns, once any has been measured.
    owned: Option<usize>,
    samples: usize,
}

impl<K, V> KeyedState<K, V> {
    /// The memory that a row takes, by the latest measurements.
    pub(super) fn row_bytes(&self) -> usize {
        size_of::<(K, V)>() + INDEX_BYTES + self.footprint.owned.unwrap_or(0)
    }

    /// The memory that the table would take with all its keys in it.
    pub(crate) fn demand(&self) -> usize {
        self.len() * self.row_bytes() + self.dense_index.memory()
    }

    pub(crate) fn measure<F: RowFormat<K, V>>(&mut self, range: TimeRange) {
        let count = self.rows.len().min(SAMPLES);
        if !std::mem::needs_drop::<(K, V)>() || count == 0 {
            return;
        }
        let (mut out, mut owned) = (Encoder::default(), 0);
        self.footprint.samples += 1;
        // The rows are spread evenly, and begin somewhere else each time.
        let first = self.footprint.samples.wrapping_mul(0x9e37_79b9) % self.rows.len();
        for sample in 0..count {
            let (key, value) = &self.rows[(first + sample * self.rows.len() / count) % self.rows.len()];
            out.bytes.clear();
            // A value that cannot be encoded is reported when it has to be.
            let _ = F::put(key, value, range, &mut out);
            owned += footprint(&out.bytes).saturating_sub(size_of::<(K, V)>());
        }
        let (now, is_every_row) = (owned / count, count == self.len());
        self.footprint.owned =
            Some(self.footprint.owned.filter(|_| !is_every_row).map_or(now, |then| (3 * then + now) / 4));
    }
}
