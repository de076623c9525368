//! How much memory the items of a table or a queue take. Nothing can ask a value for the size of what it owns, so that
//! is estimated from the encodings of a few items.

use dataflow_core::Cause;
use dataflow_core::codec::{Encoder, footprint};

/// How many items one measurement encodes.
const SAMPLES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// A moving average of the memory that an item owns, once any has been measured.
    owned: Option<usize>,
    samples: usize,
}

impl Footprint {
    /// The memory that an item owns, by the latest measurements.
    pub fn owned(self) -> usize {
        self.owned.unwrap_or(0)
    }

    /// Takes in another measurement of items of type `T`. Of `all` items, `put` can write the first `in_memory`.
    pub fn measure<T>(
        mut self,
        in_memory: usize,
        all: usize,
        put: &dyn Fn(usize, &mut Encoder) -> Result<(), Cause>,
    ) -> Self {
        let count = in_memory.min(SAMPLES);
        if !std::mem::needs_drop::<T>() || count == 0 {
            return self;
        }
        let (mut out, mut owned) = (Encoder::default(), 0);
        self.samples += 1;
        // The items are spread evenly, and begin somewhere else each time.
        let first = self.samples.wrapping_mul(0x9e37_79b9) % in_memory;
        for sample in 0..count {
            out.bytes.clear();
            // A value that cannot be encoded is reported when it has to be.
            let _ = put((first + sample * in_memory / count) % in_memory, &mut out);
            owned += footprint(&out.bytes).saturating_sub(size_of::<T>());
        }
        let now = owned / count;
        self.owned = Some(self.owned.filter(|_| count < all).map_or(now, |then| (3 * then + now) / 4));
        self
    }
}
