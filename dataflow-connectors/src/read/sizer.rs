//! How large a block to ask for.

/// Turns the number of records that the job wants into a size, going by the last block.
pub(super) struct Sizer {
    per_record: usize,
    largest: usize,
}

impl Sizer {
    pub fn new(largest: usize) -> Self {
        Self { per_record: 16, largest }
    }

    pub fn size(&self, records: usize) -> usize {
        records.saturating_mul(self.per_record).min(self.largest)
    }

    pub fn learn(&mut self, size: usize, records: usize) {
        if records > 0 {
            self.per_record = size.div_ceil(records).max(1);
        }
    }
}
