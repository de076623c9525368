//! `flat_map`.

/// Whether a loop over `items` must look now and then at whether the job still runs. One that need not can be unrolled.
#[inline(always)]
pub fn may_be_long(items: &impl Iterator) -> bool {
    items.size_hint().1.is_none_or(|most| most > 64)
}
