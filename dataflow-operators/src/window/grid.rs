//! The arithmetic of tumbling and sliding windows.

use std::ops::RangeInclusive;

use dataflow_core::Span;

use super::panes::Stretch;

/// Windows of one size that start at regular times. A tumbling window slides by its size.
#[derive(Clone, Copy)]
pub struct Grid {
    pub(super) size: i64,
    pub(super) slide: i64,
    /// From 0 up to the slide.
    offset: i64,
    pub(super) lateness: i64,
    /// The first and last times whose windows have bounds that fit in an `i64`. The methods take only such times.
    usable: (i64, i64),
}

/// A stretch of time in which no window starts or ends.
#[derive(Clone, Copy)]
pub(super) struct Pane {
    pub stretch: Stretch,
    /// The start of the last window to start at or before it.
    pub last_window: i64,
}

impl Grid {
    /// Checks the settings of `tumbling(size)`.
    pub fn tumbling(size: Span, offset: Span, lateness: Span) -> Result<Self, String> {
        size.positive("the window's size")?;
        Self::sliding(size, size, offset, lateness)
    }

    /// Checks the settings of `sliding(size, slide)`.
    pub fn sliding(size: Span, slide: Span, offset: Span, lateness: Span) -> Result<Self, String> {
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
        Ok(Self { size, slide, offset, lateness: lateness.not_negative("the allowed lateness")?, usable })
    }

    /// See [`Checkpointed::settings`](dataflow_state::snapshot::Checkpointed::settings).
    pub(super) fn settings(&self) -> String {
        let Self { size, slide, offset, lateness, .. } = self;
        format!(" in windows of {size} ms every {slide} ms from {offset} ms, with {lateness} ms of lateness")
    }

    #[inline]
    pub(super) fn is_usable(&self, time: i64) -> bool {
        RangeInclusive::new(self.usable.0, self.usable.1).contains(&time)
    }

    /// The last window to start at or before `time`.
    #[inline]
    pub(super) fn last_window(&self, time: i64) -> Stretch {
        let number = (time - self.offset).div_euclid(self.slide);
        let start = number * self.slide + self.offset;
        Stretch { start, end: start + self.size, number }
    }

    /// The windows that hold `time`, the latest first.
    pub(super) fn windows(&self, time: i64) -> impl Iterator<Item = Stretch> + use<> {
        let slide = self.slide;
        let earlier = move |&Stretch { start, end, number }: &Stretch| {
            Some(Stretch { start: start.checked_sub(slide)?, end: end - slide, number: number ^ 1 })
        };
        std::iter::successors(Some(self.last_window(time)), earlier).take_while(move |window| time < window.end)
    }

    /// The pane of `time`, unless that lies between two windows. `cut` is [`cut`](Self::cut).
    #[inline]
    pub(super) fn pane(&self, time: i64, cut: i64) -> Option<Pane> {
        let Stretch { start, number, .. } = self.last_window(time);
        let stretch = match cut {
            0 => Stretch { start, end: start + self.slide, number },
            _ if time - start < cut => Stretch { start, end: start + cut, number: 0 },
            _ if self.size < self.slide => return None,
            _ => Stretch { start: start + cut, end: start + self.slide, number: 1 },
        };
        Some(Pane { stretch, last_window: start })
    }

    /// How far into each slide a window ends, which cuts the slide into two panes.
    pub(super) fn cut(&self) -> i64 {
        self.size % self.slide
    }

    /// The last window end that is at most `time`. Any time will do here.
    pub(super) fn end_at_or_before(&self, time: i128) -> i64 {
        let phase = i128::from(self.offset) + i128::from(self.size);
        clamp(time - (time - phase).rem_euclid(self.slide.into()))
    }

    /// Whether the window that starts at `start` has fired.
    #[inline]
    pub(super) fn has_fired(&self, start: i64, watermark: i64) -> bool {
        start + (self.size - 1) <= watermark
    }

    /// Whether the window that starts at `start` takes no more records.
    #[inline]
    pub(super) fn is_gone(&self, start: i64, watermark: i64) -> bool {
        self.is_late(start + (self.size - 1), watermark)
    }

    /// Whether a record that no window took is late, and not just between two windows.
    #[inline]
    pub(super) fn is_late(&self, time: i64, watermark: i64) -> bool {
        time.saturating_add(self.lateness) <= watermark
    }
}

fn clamp(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
