//! Which windows a record belongs to.

use dataflow_core::{Cause, Span};
use dataflow_state::TimeRange;

use crate::operator::out_of_range;

/// Says which windows in event time a record of type `T` belongs to. Write it in a job as
/// `window(assigned_by(assigner))`. All subtasks share the one assigner.
pub trait WindowAssigner<T>: Sync {
    /// Whether no two windows overlap, and a record's window depends on nothing but its time. The job then asks about
    /// few records, and is quicker.
    const DISJOINT: bool = false;

    /// Pushes the record's windows onto `windows`, which is empty. Each must hold `time`, and there may be none. An
    /// `Err` fails the job.
    fn assign(&self, record: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause>;

    /// Its settings in words, such as `"of days in Europe/Berlin"`. A job refuses to resume with open windows from a
    /// checkpoint in which these were different.
    fn settings(&self) -> String {
        String::new()
    }

    /// The length of all its windows, if a checkpoint is to name each by its start alone.
    #[doc(hidden)]
    fn size(&self) -> Option<i64> {
        None
    }
}

impl<T, W: WindowAssigner<T>> WindowAssigner<T> for &W {
    const DISJOINT: bool = W::DISJOINT;

    #[inline(always)]
    fn assign(&self, record: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        W::assign(self, record, time, windows)
    }

    fn settings(&self) -> String {
        W::settings(self)
    }
}

/// How long after its end a window still takes records, in milliseconds.
#[derive(Clone, Copy)]
pub struct Lateness(pub(super) i64);

impl Lateness {
    /// Checks an `#[allowed_lateness]`.
    pub fn new(span: Span) -> Result<Self, String> {
        span.not_negative("the allowed lateness").map(Self)
    }

    /// Whether a window that ends at `end` takes no more records.
    #[inline]
    pub(super) fn is_gone(self, end: i64, watermark: i64) -> bool {
        self.is_late(end - 1, watermark)
    }

    /// Whether a record that no window took is late, and not just between two windows.
    #[inline]
    pub(super) fn is_late(self, time: i64, watermark: i64) -> bool {
        time.saturating_add(self.0) <= watermark
    }

    /// What a checkpoint says of windows with this lateness and an assigner's `settings`.
    pub(super) fn describe(self, settings: &str) -> String {
        format!("{}, with {} ms of lateness", format!(" in windows {settings}").trim_end(), self.0)
    }
}

/// `tumbling(size)`: sliding windows that slide by their size.
#[derive(Clone, Copy)]
pub struct Tumbling(pub Sliding);

impl Tumbling {
    /// Checks its settings.
    pub fn new(size: Span, offset: Span) -> Result<Self, String> {
        Sliding::new(size, size, offset).map(Self)
    }
}

impl<T> WindowAssigner<T> for Tumbling {
    const DISJOINT: bool = true;

    #[inline(always)]
    fn assign(&self, _: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        self.0.push_windows(time, windows)
    }

    fn settings(&self) -> String {
        WindowAssigner::<T>::settings(&self.0)
    }

    fn size(&self) -> Option<i64> {
        Some(self.0.size)
    }
}

/// `sliding(size, slide)`: windows of one size that start at regular times.
#[derive(Clone, Copy)]
pub struct Sliding {
    pub(super) size: i64,
    pub(super) slide: i64,
    /// From 0 up to the slide.
    offset: i64,
    /// How far into each slide a window ends, which cuts the slide into two panes.
    cut: i64,
    /// The first and last times whose windows have bounds that fit in an `i64`. The methods take only such times.
    usable: (i64, i64),
}

/// A range of time in which no window starts or ends.
#[derive(Clone, Copy)]
pub(super) struct Pane {
    pub range: TimeRange,
    /// The end of the last window that holds it.
    pub last_end: i64,
}

impl<T> WindowAssigner<T> for Sliding {
    #[inline(always)]
    fn assign(&self, _: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        self.push_windows(time, windows)
    }

    fn settings(&self) -> String {
        format!("of {} ms every {} ms from {} ms", self.size, self.slide, self.offset)
    }

    fn size(&self) -> Option<i64> {
        Some(self.size)
    }
}

impl Sliding {
    /// Checks its settings.
    pub fn new(size: Span, slide: Span, offset: Span) -> Result<Self, String> {
        let (size, slide) = (size.positive("the window's size")?, slide.positive("the window's slide")?);
        if offset.as_millis().unsigned_abs() >= slide.unsigned_abs() {
            return Err(format!(
                "the window's offset is {offset}, and must be shorter than the {slide} ms between windows"
            ));
        }
        let offset = offset.as_millis().rem_euclid(slide);
        let [wide_size, wide_slide, wide_offset] = [size, slide, offset].map(i128::from);
        let first_start = i128::from(i64::MIN) / wide_slide * wide_slide + wide_offset;
        let slides = (i128::from(i64::MAX) - wide_size - wide_offset).div_euclid(wide_slide);
        let usable = (first_start + (wide_size - wide_slide).max(0), (slides + 1) * wide_slide + wide_offset - 1);
        let usable = (clamp(usable.0), clamp(usable.1));
        Ok(Self { size, slide, offset, cut: size % slide, usable })
    }

    #[inline]
    pub(super) fn is_usable(&self, time: i64) -> bool {
        (self.usable.0..=self.usable.1).contains(&time)
    }

    /// The last window to start at or before `time`.
    #[inline]
    pub(super) fn last_window(&self, time: i64) -> TimeRange {
        let start = (time - self.offset).div_euclid(self.slide) * self.slide + self.offset;
        TimeRange::new(start, start + self.size)
    }

    /// The windows that hold `time`, the latest first. They end no later than `last_end`, which is a window's end or
    /// an end of `i64`.
    pub(super) fn windows(&self, time: i64, last_end: i64) -> impl Iterator<Item = TimeRange> + use<> {
        let (size, slide, end) = (self.size, self.slide, self.last_window(time).end.min(last_end));
        let ends = std::iter::successors(Some(end), move |end| end.checked_sub(slide));
        ends.take_while(move |&end| time < end).map(move |end| TimeRange::new(end - size, end))
    }

    /// The pane of `time`, unless that lies between two windows.
    #[inline]
    pub(super) fn pane(&self, time: i64) -> Option<Pane> {
        let TimeRange { start, end: last_end } = self.last_window(time);
        let range = match self.cut {
            0 => TimeRange::new(start, start + self.slide),
            cut if time - start < cut => TimeRange::new(start, start + cut),
            _ if self.size < self.slide => return None,
            cut => TimeRange::new(start + cut, start + self.slide),
        };
        Some(Pane { range, last_end })
    }

    /// The last window end that is at most `time`. Any time will do here.
    pub(super) fn end_at_or_before(&self, time: i128) -> i64 {
        let phase = i128::from(self.offset) + i128::from(self.size);
        clamp(time - (time - phase).rem_euclid(self.slide.into()))
    }

    fn push_windows(&self, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        if !self.is_usable(time) {
            return Err(out_of_range(time));
        }
        windows.extend(self.windows(time, i64::MAX));
        Ok(())
    }
}

fn clamp(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
