//! The lengths at which a source reports the silence of a split.

use dataflow_core::splits::SILENCE_TICK;

/// The silence that a source reports for observers, who could not otherwise tell it from backpressure.
const NOTICEABLE: i64 = 1000;

/// The spans of a job's `#[idle_after]`s and `#[advance_after]`s, in milliseconds.
#[derive(Default)]
pub(crate) struct SilenceReports {
    pub idle_spans: Vec<i64>,
    pub advance_spans: Vec<i64>,
}

impl SilenceReports {
    /// The next length that is reported, after a silence has lasted for `length`.
    pub fn next_after(&self, length: i64, is_observed: bool) -> Option<i64> {
        let spans = self.idle_spans.iter().chain(&self.advance_spans).copied();
        let spans = spans.chain(is_observed.then_some(NOTICEABLE)).filter(|&span| span > length);
        let is_advancing = self.advance_spans.iter().any(|&span| span <= length);
        spans.chain(is_advancing.then(|| (length / SILENCE_TICK + 1).saturating_mul(SILENCE_TICK))).min()
    }
}
