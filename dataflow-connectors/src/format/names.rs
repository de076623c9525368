//! Matches the columns of a file with the fields of a struct.

use std::collections::{HashMap, HashSet};

use super::record_type::RecordType;
use super::shape::{Key, Shape, numbers_its_fields};

/// The fields of a struct, indexed so that matching takes linear time in the number of columns.
pub(super) struct FieldNames {
    names: &'static [&'static str],
    exact: HashMap<&'static str, usize>,
    normalized: HashMap<String, Vec<usize>>,
    are_numbered: bool,
}

impl FieldNames {
    /// None unless `T` is a struct.
    pub fn of<T: RecordType>() -> Option<Self> {
        let Shape::Named(names) = Shape::of::<T>() else { return None };
        Some(Self { are_numbered: numbers_its_fields::<T::Value<'_>>(names), ..Self::new(names) })
    }

    pub fn new(names: &'static [&'static str]) -> Self {
        let mut normalized: HashMap<String, Vec<usize>> = HashMap::new();
        for (field, name) in names.iter().enumerate() {
            normalized.entry(normalize(name)).or_default().push(field);
        }
        Self { names, exact: names.iter().copied().zip(0..).collect(), normalized, are_numbered: false }
    }

    pub fn names(&self) -> &'static [&'static str] {
        self.names
    }

    /// The columns that name a field. A field that no column names exactly is matched by its [`normalize`]d name.
    pub fn keys(&self, columns: &[impl AsRef<str>]) -> Vec<Key> {
        let exact = |name: &str| self.exact.get(name).copied();
        let taken: HashSet<usize> = columns.iter().filter_map(|name| exact(name.as_ref())).collect();
        let similar = |name: &str| {
            let fields = self.normalized.get(&normalize(name)).filter(|_| !name.is_empty())?;
            fields.iter().copied().find(|field| !taken.contains(field))
        };
        let key = |(column, name): (usize, &str)| {
            let field = exact(name).or_else(|| similar(name))?;
            Some(Key { column, name: self.names[field].to_owned(), number: self.are_numbered.then_some(field as u64) })
        };
        columns.iter().map(AsRef::as_ref).enumerate().filter_map(key).collect()
    }
}

/// The columns that a `T` takes: those that a struct names, or else all.
pub(super) fn keys_of<T: RecordType>(columns: &[impl AsRef<str>]) -> Vec<Key> {
    FieldNames::of::<T>().map_or_else(|| Key::all(columns.iter().map(AsRef::as_ref)), |fields| fields.keys(columns))
}

/// A name in lower case, and without spaces, `_` and `-`.
pub(super) fn normalize(name: &str) -> String {
    let counts = |character: &char| !character.is_whitespace() && !matches!(character, '_' | '-');
    name.chars().filter(counts).flat_map(char::to_lowercase).collect()
}
