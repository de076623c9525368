//! What a table with a disk under it knows of each row. The bits lie apart from the rows, so rows do not grow.

/// The marks of 64 rows, a bit for each.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    /// It may have changed since it was last written.
    pub dirty: u64,
    /// It was dirty at the latest barrier, and has been neither written nor looked up since.
    pub owed: u64,
    /// Some version of it has been written.
    pub stored: u64,
    /// It has been looked up since eviction last passed it.
    pub used: u64,
}

pub(super) const ROWS: usize = 64;

#[inline(always)]
pub(super) fn bit(row: usize) -> u64 {
    1 << (row % ROWS)
}

impl Marks {
    /// The marks of so many new rows.
    pub fn all_dirty(rows: usize) -> impl Iterator<Item = Self> {
        let dirty =
            move |first: usize| Self { dirty: u64::MAX >> (first + ROWS).saturating_sub(rows), ..Self::default() };
        (0..rows).step_by(ROWS).map(dirty)
    }

    /// Follows a `swap_remove` of `row`, which moved the `last` row into its place.
    pub fn swap_remove(marks: &mut Vec<Self>, row: usize, last: usize) {
        let moved = marks[last / ROWS].words().map(|word| *word & bit(last) != 0);
        for (word, is_set) in marks[row / ROWS].words().into_iter().zip(moved) {
            *word = *word & !bit(row) | u64::from(is_set) << (row % ROWS);
        }
        marks[last / ROWS].words().into_iter().for_each(|word| *word &= !bit(last));
        marks.truncate(last.div_ceil(ROWS));
    }

    fn words(&mut self) -> [&mut u64; 4] {
        [&mut self.dirty, &mut self.owed, &mut self.stored, &mut self.used]
    }
}
