//! The times and watermarks that travel beside a batch.

use std::ops::Range;

/// On a timed stream, a record's time and the watermark before it.
pub type Stamp = Option<(i64, i64)>;

/// The timestamps of a batch and the watermarks between them. Both are empty on a stream that is not timed.
#[derive(Clone, Default)]
pub struct Stamps {
    /// One for each record.
    pub times: Vec<i64>,
    /// In the order of their records.
    pub marks: Vec<Mark>,
}

/// A watermark between two records. Marks travel inside a batch, so that a watermark never cuts a batch short.
#[derive(Clone, Copy)]
pub struct Mark {
    /// The record that it comes before.
    pub index: usize,
    /// The watermark.
    pub watermark: i64,
}

impl Stamps {
    /// Adds a record's time, and the watermark before it.
    #[inline]
    pub fn push(&mut self, time: i64, watermark: i64) {
        if self.marks.last().is_none_or(|mark| mark.watermark != watermark) {
            self.marks.push(Mark { index: self.times.len(), watermark });
        }
        self.times.push(time);
    }

    /// Adds a record's stamp, if it has one.
    #[inline]
    pub fn add(&mut self, stamp: Stamp) {
        if let Some((time, watermark)) = stamp {
            self.push(time, watermark);
        }
    }

    /// Each record's time, and the watermark before it.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (i64, i64)> {
        self.by_watermark().flat_map(|(watermark, times)| times.iter().map(move |&time| (time, watermark)))
    }

    /// Each watermark, with the times of the records that follow it.
    #[inline]
    pub fn by_watermark(&self) -> impl Iterator<Item = (i64, &[i64])> {
        self.marks.iter().enumerate().map(|(number, mark)| {
            let end = self.marks.get(number + 1).map_or(self.times.len(), |next| next.index);
            (mark.watermark, &self.times[mark.index..end])
        })
    }

    /// The runs of `records`, each with the watermark after it.
    pub fn runs(&self, records: Range<usize>) -> Runs<'_> {
        let after = |index: usize| self.marks.partition_point(|mark| mark.index <= index);
        let first = if records.start == 0 { 0 } else { after(records.start) };
        let times = self.times.get(records.clone()).unwrap_or_default();
        Runs { times, marks: &self.marks[first..after(records.end)], at: records.start }
    }

    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.times.clear();
        self.marks.clear();
    }
}

/// The timestamps of a batch, cut at each watermark. It gives the times of a run and the watermark that follows them.
#[derive(Clone)]
pub struct Runs<'a> {
    times: &'a [i64],
    marks: &'a [Mark],
    /// The index in the batch of the first of `times`.
    at: usize,
}

impl<'a> Iterator for Runs<'a> {
    type Item = (&'a [i64], Option<i64>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Some(mark) = self.marks.split_off_first() else {
            return (!self.times.is_empty()).then(|| (std::mem::take(&mut self.times), None));
        };
        let run = self.times.split_off(..mark.index - self.at)?;
        self.at = mark.index;
        Some((run, Some(mark.watermark)))
    }
}
