//! A summary of a set of results that does not depend on their order.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use foldhash::quality::FixedState;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub results: u64,
    hashes: u64,
}

impl Digest {
    #[inline]
    pub fn add(&mut self, result: impl Hash) {
        self.results += 1;
        self.hashes = self.hashes.wrapping_add(FixedState::default().hash_one(result));
    }
}

impl<T: Hash> FromIterator<T> for Digest {
    fn from_iter<I: IntoIterator<Item = T>>(results: I) -> Self {
        let mut digest = Self::default();
        results.into_iter().for_each(|result| digest.add(result));
        digest
    }
}

/// The digest of all a job's subtasks.
#[derive(Default)]
pub struct Total(Mutex<Digest>);

impl Total {
    pub fn part(&self) -> Part<'_> {
        Part { digest: Digest::default(), total: self }
    }

    pub fn into_digest(self) -> Digest {
        self.0.into_inner().unwrap()
    }
}

/// One subtask's digest, which joins the total when it is dropped.
pub struct Part<'a> {
    pub digest: Digest,
    total: &'a Total,
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        let mut total = self.total.0.lock().unwrap();
        total.results += self.digest.results;
        total.hashes = total.hashes.wrapping_add(self.digest.hashes);
    }
}

/// A job whose last pipeline's records go into `$total`.
macro_rules! digested {
    ($total:ident, $($job:tt)*) => {
        dataflow::dataflow! { $($job)* -> #[local(part = $total.part())] for_each(|result| part.digest.add(result)); }
    };
}
pub(crate) use digested;
