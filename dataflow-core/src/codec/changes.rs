//! Reading what an earlier version of the program saved, and refusing types that would lose some of it.
//!
//! Serde ignores a saved field that the type no longer has, and gives a new field its default. Each is fine alone. Both
//! together are what a renamed or a moved field looks like, and its value would be lost. A checkpoint has no schema, so
//! the values themselves are compared:
//!
//! 1. Each value is read, and written again. If that gives what was saved, its type has not changed.
//! 2. Otherwise the two are walked side by side, to find the fields that only one of them has.
//! 3. A field that only the saved value has may still have been read, through an alias. To find out, the value is read
//!    with that field twice, and without it. If neither changes the outcome, the type ignores the field.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::message_pack::{Header, Value, decode, digest, misfit, split, take_header};
use super::serializer::{SkippedFields, encode};
use super::{Data, with_stack};
use crate::error::Cause;

/// Gives `take` each value in `pieces`, which are parts of `whole`, the values of one store.
pub fn restore<'b, T: Data>(
    whole: &'b [u8],
    pieces: impl IntoIterator<Item = &'b [u8]>,
    take: impl FnMut(T) -> Result<(), Cause>,
) -> Result<(), Cause> {
    restore_some(&|name| Ok(contains(whole, name)), pieces, take)
}

/// Whether `bytes` have the encoded `name` of a field anywhere.
pub fn contains(bytes: &[u8], name: &[u8]) -> bool {
    bytes.windows(name.len()).any(|bytes| bytes == name)
}

/// Says whether any value of a store [`contains`] a name.
type WasSaved<'w> = &'w dyn Fn(&[u8]) -> Result<bool, Cause>;

/// As [`restore`], for a store whose values are not all in memory.
pub fn restore_some<'b, T: Data>(
    was_saved: WasSaved<'_>,
    pieces: impl IntoIterator<Item = &'b [u8]>,
    mut take: impl FnMut(T) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let (mut changes, skipped, mut again) = (Changes::default(), SkippedFields::default(), Vec::new());
    for saved in pieces.into_iter().flat_map(split) {
        let Value { bytes, depth, has_map } = saved?;
        take(with_stack(depth, || {
            let value: T = decode(bytes).map_err(misfit)?;
            // Only a map has the names of fields.
            if has_map {
                again.clear();
                encode(&value, &mut again, Some(&skipped))?;
                if again != bytes && digest(&again) != digest(bytes) {
                    changes.compare(bytes, &again, &Reader { saved: bytes, outcome: outcome::<T> });
                }
            }
            Ok::<_, Cause>(value)
        })?)?;
    }
    let Some(lost) = changes.ignored.first() else { return Ok(()) };
    // A new field may be one that `skip_serializing_if` leaves out. An old one shows in some other saved value.
    for name in skipped.take() {
        let mut key = Vec::new();
        encode(name, &mut key, None)?;
        if changes.added.is_empty() && !was_saved(&key)? {
            changes.added.insert(name.to_owned());
        }
    }
    let Some(new) = changes.added.first() else { return Ok(()) };
    Err(format!(
        "the saved field `{lost}` is gone while `{new}` is new, so its values would be lost; if it was renamed, put \
         `#[serde(alias = {lost:?})]` on the new field, and if not, remove the one and add the other in separate runs"
    )
    .into())
}

/// How today's type differs from the saved values.
#[derive(Default)]
struct Changes {
    /// The saved fields that it ignores.
    ignored: BTreeSet<String>,
    /// Its fields that no saved field fills.
    added: BTreeSet<String>,
    /// Whether a field is ignored, by its name and the names that its struct has today.
    verdicts: HashMap<Vec<u8>, bool>,
}

/// A key and its value, each as its bytes.
type Field<'b> = [&'b [u8]; 2];

impl Changes {
    /// Compares a part of the saved value with what has become of it.
    fn compare(&mut self, saved: &[u8], now: &[u8], reader: &Reader<'_>) {
        let (mut saved_items, mut now_items) = (saved, now);
        match (take_header(&mut saved_items), take_header(&mut now_items)) {
            _ if saved == now => {}
            (Some(Header::Array(_)), Some(Header::Array(_))) => {
                for (saved, now) in items(saved_items).into_iter().zip(items(now_items)) {
                    self.compare(saved, now, reader);
                }
            }
            (Some(Header::Map(_)), Some(Header::Map(_))) => {
                self.compare_maps(saved, items(saved_items).as_chunks().0, items(now_items).as_chunks().0, reader);
            }
            _ => {}
        }
    }

    fn compare_maps(&mut self, map: &[u8], saved: &[Field<'_>], now: &[Field<'_>], reader: &Reader<'_>) {
        let now_by_key: HashMap<&[u8], &[u8]> = now.iter().map(|&[key, value]| (key, value)).collect();
        let mut renamed = Vec::new();
        for (index, &[key, value]) in saved.iter().enumerate() {
            if let Some(now) = now_by_key.get(key) {
                self.compare(value, now, reader);
            } else if let Ok(name) = decode::<String>(key) {
                let names = now.iter().flat_map(|[key, _]| *key).chain(key).copied().collect();
                if *self.verdicts.entry(names).or_insert_with(|| reader.ignores(map, saved, index)) {
                    self.ignored.insert(name);
                } else {
                    renamed.push(value);
                }
            }
        }
        let saved_keys: HashSet<&[u8]> = saved.iter().map(|[key, _]| *key).collect();
        let mut new: Vec<&Field<'_>> = now.iter().filter(|[key, _]| !saved_keys.contains(key)).collect();
        for value in renamed {
            // A renamed field is the new one that has its value, or else the first that holds the same kind of thing.
            let index = (new.iter().position(|[_, now]| *now == value))
                .or_else(|| new.iter().position(|[_, now]| now[0] >> 4 == value[0] >> 4));
            if let Some([_, now]) = (!new.is_empty()).then(|| new.remove(index.unwrap_or(0))) {
                self.compare(value, now, reader);
            }
        }
        self.added.extend(new.iter().filter_map(|[key, _]| decode(key).ok()));
    }
}

/// The values that follow the header of an array or a map.
fn items(bytes: &[u8]) -> Vec<&[u8]> {
    split(bytes).map_while(|item| Some(item.ok()?.bytes)).collect()
}

/// Reads edited copies of one saved value.
struct Reader<'b> {
    saved: &'b [u8],
    outcome: fn(&[u8]) -> Option<u64>,
}

/// The digest of what `bytes` are read as, if they can be read.
fn outcome<T: Data>(bytes: &[u8]) -> Option<u64> {
    let mut again = Vec::new();
    encode(&decode::<T>(bytes).ok()?, &mut again, None).ok()?;
    Some(digest(&again))
}

impl Reader<'_> {
    /// Whether the type ignores `fields[index]`. They are the fields of `map`, which is a part of the saved value.
    fn ignores(&self, map: &[u8], fields: &[Field<'_>], index: usize) -> bool {
        const MAP_WITH_LONG_LENGTH: u8 = 0xdf;
        let start = map.as_ptr().addr() - self.saved.as_ptr().addr();
        let [without, once, twice, once_more] = [0, 1, 2, 1].map(|copies| {
            let fields = [&fields[..index], &vec![fields[index]; copies], &fields[index + 1..]].concat();
            let header = [&[MAP_WITH_LONG_LENGTH][..], &(fields.len() as u32).to_be_bytes()].concat();
            let body = fields.as_flattened().concat();
            (self.outcome)(&[&self.saved[..start], &header, &body, &self.saved[start + map.len()..]].concat())
        });
        // With a default such as the present time, no two outcomes are alike. Serde still refuses a field that it
        // knows if that comes twice.
        if once == once_more { without == once && twice == once } else { twice.is_some() }
    }
}
