//! Picks the last row of each key, which saves the server from sorting a batch of upserts, and from reading the others.

use std::cmp::Ordering;

/// The last of the `rows` for each spelling of the cells at `keys`, all in `COPY`'s text format.
///
/// They are sorted by key, since the server finds neighbours in an index most quickly.
pub(super) fn last_of_each_key(rows: &[u8], keys: &[usize]) -> Vec<u8> {
    let Some((&first_key, other_keys)) = keys.split_first() else { return rows.to_vec() };
    let mut start = 0;
    let with_first_key = |end: usize| {
        let row = &rows[std::mem::replace(&mut start, end + 1)..=end];
        (cell(row, first_key), row)
    };
    let mut sorted: Vec<_> = memchr::memchr_iter(b'\n', rows).map(with_first_key).collect();
    let compare = |(first_a, a): &(&[u8], &[u8]), (first_b, b): &(&[u8], &[u8])| {
        let then = |order: Ordering, &key: &usize| order.then_with(|| compare_cells(cell(a, key), cell(b, key)));
        other_keys.iter().fold(compare_cells(first_a, first_b), then)
    };
    // The sort is stable, so the last row of a key then comes first.
    sorted.reverse();
    sorted.sort_by(compare);
    sorted.dedup_by(|a, b| compare(a, b).is_eq());
    let mut out = Vec::with_capacity(sorted.iter().map(|(_, row)| row.len()).sum());
    sorted.iter().for_each(|(_, row)| out.extend_from_slice(row));
    out
}

fn cell(row: &[u8], column: usize) -> &[u8] {
    row.split(|&byte| byte == b'\t' || byte == b'\n').nth(column).unwrap_or_default()
}

/// The shorter comes first, so that whole numbers are in their order.
fn compare_cells(a: &[u8], b: &[u8]) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}
