//! Shares rows out among several tables, each of which has a vector for each column.
//!
//! With a `push` for each value, the processor waits for every write before it reads the next vector's length, since it cannot
//! know that the two lie apart. Here a few rows get their places before any is written, which takes a third of the time.

use std::mem::MaybeUninit;

/// How many rows get their places together.
const GROUP: usize = 4;

/// Every table must have room for all the rows of a round, so a round has no more than these.
const ROUND: usize = 512;

/// The columns of a table.
pub(super) type Columns<'t, A, B, C> = (&'t mut Vec<A>, &'t mut Vec<B>, &'t mut Vec<C>);

/// Adds each of `rows` to the table whose index comes with it. There must be at least `len` rows.
#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn scatter<A, B, C>(
    mut rows: impl Iterator<Item = (usize, (A, B, C))>,
    len: usize,
    tables: &mut [Columns<'_, A, B, C>],
) {
    let mut groups = len / GROUP;
    while groups > 0 {
        let round = groups.min(ROUND / GROUP);
        groups -= round;
        let mut rooms: Vec<_> = tables.iter_mut().map(|(a, b, c)| (0, room(a), room(b), room(c))).collect();
        for _ in 0..round {
            let (Some(first), Some(second), Some(third), Some(fourth)) =
                (rows.next(), rows.next(), rows.next(), rows.next())
            else {
                panic!("there are fewer than {len} rows");
            };
            let group: [_; GROUP] = [first, second, third, fourth];
            let mut places = [0; GROUP];
            for (place, (table, _)) in places.iter_mut().zip(&group) {
                let (used, ..) = &mut rooms[*table];
                // The remainder changes nothing, but spares the checks of the three bounds.
                (*place, *used) = (*used % ROUND, *used + 1);
            }
            for (place, (table, row)) in places.into_iter().zip(group) {
                let (_, a, b, c) = &mut rooms[table];
                a[place].write(row.0);
                b[place].write(row.1);
                c[place].write(row.2);
            }
        }
        let used: Vec<usize> = rooms.into_iter().map(|(used, ..)| used).collect();
        for ((a, b, c), used) in tables.iter_mut().zip(used) {
            // SAFETY: The first `used` places of each room have been written, and a round has no more rows than a room.
            unsafe {
                a.set_len(a.len() + used);
                b.set_len(b.len() + used);
                c.set_len(c.len() + used);
            }
        }
    }
    for (table, row) in rows {
        let (a, b, c) = &mut tables[table];
        a.push(row.0);
        b.push(row.1);
        c.push(row.2);
    }
}

/// The free places after a column's values.
fn room<T>(column: &mut Vec<T>) -> &mut [MaybeUninit<T>; ROUND] {
    column.reserve(ROUND);
    column.spare_capacity_mut().first_chunk_mut().expect("they have been reserved")
}
