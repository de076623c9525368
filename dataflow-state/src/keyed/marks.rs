//! What a table with a disk under it knows of each row. The bits lie apart from the rows, so rows do not grow.

/// The marks of 64 rows, a bit for each.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    /// The bits for *dirty* and for *owed*, as the table's [`Turn`] places them. A dirty row may have changed since it was
    /// last written. An owed row was dirty at the latest barrier, and has been neither written nor looked up since.
    pub unwritten: [u64; 2],
    /// Some version of it has been written.
    pub stored: u64,
    /// It has been looked up since eviction last passed it.
    pub used: u64,
}

/// Which of a row's two `unwritten` bits is which. No row is owed when a barrier comes, so swapping the two makes all dirty
/// rows owed and clean, however many they are.
#[derive(Clone, Copy, Default)]
pub(super) struct Turn(bool);

impl Turn {
    #[inline(always)]
    pub fn dirty(self) -> usize {
        self.0.into()
    }

    #[inline(always)]
    pub fn owed(self) -> usize {
        (!self.0).into()
    }

    pub fn swap(&mut self) {
        self.0 = !self.0;
    }
}

pub(super) const ROWS: usize = 64;

#[inline(always)]
pub(super) fn bit(row: usize) -> u64 {
    1 << (row % ROWS)
}

impl Marks {
    /// The marks of so many new rows.
    pub fn all_dirty(rows: usize, turn: Turn) -> impl Iterator<Item = Self> {
        (0..rows.div_ceil(ROWS)).map(move |index| {
            let mut marks = Self::default();
            marks.unwritten[turn.dirty()] = u64::MAX >> ((index + 1) * ROWS).saturating_sub(rows);
            marks
        })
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
        let [one, other] = &mut self.unwritten;
        [one, other, &mut self.stored, &mut self.used]
    }
}
