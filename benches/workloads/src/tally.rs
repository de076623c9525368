//! Each sink subtask folds its own records, and the parts are added at the end.

use std::sync::Mutex;

use peers::Digest;

#[derive(Default)]
pub struct Total(Mutex<Digest>);

/// One subtask's part, which joins the total when it is dropped.
pub struct Tally<'t> {
    part: Digest,
    total: &'t Total,
}

impl Total {
    pub fn tally(&self) -> Tally<'_> {
        Tally { part: Digest::default(), total: self }
    }

    pub fn digest(self) -> Digest {
        self.0.into_inner().expect("no subtask panicked")
    }
}

impl Tally<'_> {
    #[inline]
    pub fn record(&mut self, value: u64) {
        self.part.record(value);
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        *self.total.0.lock().expect("no subtask panicked") += self.part;
    }
}
