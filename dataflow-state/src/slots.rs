//! The index of a [`KeyedState`](crate::KeyedState): small slots, found by linear probing, that lead to its rows. None
//! of this depends on the types of the keys and values, so it is compiled once.
//!
//! There is a power of two of slots, at most half of them in use. The low bits of a hash choose a slot. So the slot
//! has room for the hash's other bits, above the number of its row.

use dataflow_core::key::KeyHash;
use dataflow_core::prefetch::prefetch;

pub const EMPTY: u32 = u32::MAX;

/// So many slots are looked at in one go. A key's home is the first of such a group, so they lie in one cache line.
pub const NEAR: usize = 4;

/// Keys that were not chosen to collide all but never make a search pass so many slots. Among twenty million plain
/// numbers, the longest search passes about 140.
pub const LONGEST_PROBE: usize = 256;

/// Up to so many rows, a table is small.
const SMALL: usize = 4096;

/// The slot at which the search for a key begins.
#[inline(always)]
pub fn home(hash: KeyHash, mask: usize) -> usize {
    hash.get() as usize & mask & !(NEAR - 1)
}

/// A small table has more slots to spare. A key is then seldom outside its home group, which would cost a wrong guess.
#[inline]
pub fn slots_needed(rows: usize) -> usize {
    (4 * rows).min(4 * SMALL).max(2 * rows)
}

pub fn slots_for(rows: usize) -> usize {
    slots_needed(rows).next_power_of_two().max(16)
}

/// Makes the slots for rows with these hashes. If it `may_give_up`, it returns false as soon as a row lands too far
/// from its home.
#[cold]
pub fn index(slots: &mut Vec<u32>, hashes: &[KeyHash], may_give_up: bool) -> bool {
    let len = slots_for(hashes.len());
    assert!(u32::try_from(len - 1).is_ok(), "a subtask has at most two billion keys");
    slots.clear();
    slots.resize(len, EMPTY);
    for (row, &hash) in hashes.iter().enumerate() {
        let later = hashes.get(row + 16).unwrap_or(&hash);
        prefetch(slots.as_ptr().wrapping_add(home(*later, len - 1)).cast());
        if !place(slots, hash, row) && may_give_up {
            return false;
        }
    }
    true
}

/// Gives `row` the first free slot from its home on, and says whether that is within the [`LONGEST_PROBE`].
#[inline(always)]
pub fn place(slots: &mut [u32], hash: KeyHash, row: usize) -> bool {
    let mask = slots.len() - 1;
    let (mut group, mut passed) = (home(hash, mask), 0);
    loop {
        let near = &mut slots.as_chunks_mut().0[group / NEAR];
        let used = used(near);
        if let Some(free) = near.get_mut(used) {
            *free = (hash.get() & !(mask as u32)) | row as u32;
            return passed <= LONGEST_PROBE;
        }
        (group, passed) = ((group + NEAR) & mask, passed + NEAR);
    }
}

/// How many slots of a group are in use. It fills from its start, so this is also its first free one, found with no branch.
#[inline(always)]
fn used(&[a, b, c, d]: &[u32; NEAR]) -> usize {
    let free =
        u32::from(a == EMPTY) | u32::from(b == EMPTY) << 1 | u32::from(c == EMPTY) << 2 | u32::from(d == EMPTY) << 3;
    (free | 1 << NEAR).trailing_zeros() as usize
}

/// Frees the slot of `row`, and gives its number to the last row. Returns how many later slots it had to look at.
pub fn unlink(slots: &mut [u32], hashes: &[KeyHash], row: usize) -> usize {
    let mask = slots.len() - 1;
    let home = |row: usize| home(hashes[row], mask);
    let slot_of = |slots: &[u32], row: usize| {
        let mut group = home(row);
        loop {
            let matches = (0..NEAR).map(|at| u32::from(slots[group + at] as usize & mask == row) << at).sum::<u32>();
            if matches != 0 {
                return group + matches.trailing_zeros() as usize;
            }
            group = (group + NEAR) & mask;
        }
    };
    let (mut gap, mut probes) = (slot_of(slots, row), 0);
    loop {
        // Any order will do within a group, so closing the gap needs no other row's hash.
        let group = gap & !(NEAR - 1);
        let last = group + used(&slots.as_chunks().0[group / NEAR]) - 1;
        slots[gap] = slots[last];
        slots[last] = EMPTY;
        if last < group + NEAR - 1 {
            break;
        }
        // The group was full, so a later slot may have passed it, and would now be cut off from its home.
        let distance = |from: usize, to: usize| to.wrapping_sub(from) & mask;
        let cluster = (last + 1..).map(|slot| slot & mask).take_while(|&slot| slots[slot] != EMPTY);
        let has_passed = |&slot: &usize| distance(home(slots[slot] as usize & mask), slot) >= distance(group, slot);
        let Some(passed) = cluster.inspect(|_| probes += 1).find(has_passed) else { break };
        slots[last] = slots[passed];
        gap = passed;
    }
    let last = hashes.len() - 1;
    if row != last {
        slots[slot_of(slots, last)] ^= (last ^ row) as u32;
    }
    probes
}
