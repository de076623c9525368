//! Recognizes a header in the middle of a file, where one export has been appended to another.

use std::collections::HashSet;

use super::rows::Extent;
use crate::format::names::normalize;

/// How a row among the records compares with the file's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    /// It has the same names in the same order.
    Same,
    /// Most of its cells are names, but its columns differ.
    Different,
}

pub(super) struct HeaderMatcher {
    /// The header's cells as they are written.
    names: Vec<String>,
    /// The normalized names of the header's columns and of the record's fields. Numbers are left out, because records
    /// are full of them.
    known: HashSet<String>,
    /// Bit `last` of `ends[first]` is set if a known name has these [`ends`]. This rules out most cells at once.
    ends: [u64; 64],
    /// How many known names a header must have: two, unless the first header is like `word` or `country,2023,2024`.
    least_names: usize,
    /// The first column whose name is known.
    named_column: Option<usize>,
}

impl HeaderMatcher {
    pub fn new(names: &[String], fields: &[&str]) -> Self {
        let word = |name: &str| name.chars().any(char::is_alphabetic).then(|| normalize(name));
        let mut known: HashSet<String> = names.iter().filter_map(|name| word(name)).collect();
        let least_names = known.len().clamp(1, 2);
        known.extend(fields.iter().copied().filter_map(word));
        let mut table = [0; 64];
        for (first, last) in known.iter().filter_map(|name| ends(name.as_bytes())) {
            for first in [first, ANY] {
                table[first] |= 1 << last | 1 << ANY;
            }
        }
        let named_column = names.iter().position(|name| word(name).is_some());
        Self { names: names.to_vec(), known, ends: table, least_names, named_column }
    }

    /// A quick test that every row passes which is the [`Same`](Repeat::Same). `fields` are ranges of `text`.
    #[inline(always)]
    pub fn may_be_same(&self, text: &[u8], fields: &[Extent]) -> bool {
        let Some(column) = self.named_column else { return true };
        let cell_ends = fields.get(column).and_then(|field| ends(&text[field.range()]));
        cell_ends.is_some_and(|(first, last)| self.ends[first] >> last & 1 == 1)
    }

    /// None if the row is not a header. `fields` are ranges of `text`.
    #[inline]
    pub fn compare(&self, text: &str, fields: &[Extent]) -> Option<Repeat> {
        let cell_ends = fields.iter().filter_map(|field| ends(&text.as_bytes()[field.range()]));
        let possible_names: u64 = cell_ends.map(|(first, last)| self.ends[first] >> last & 1).sum();
        if possible_names < self.least_names as u64 { None } else { self.compare_names(text, fields) }
    }

    #[cold]
    fn compare_names(&self, text: &str, fields: &[Extent]) -> Option<Repeat> {
        let cells: Vec<&str> = fields.iter().map(|field| text[field.range()].trim_matches(is_wrapping)).collect();
        // In a single column, `Word` under the header `word` is far more likely a record.
        if let ([cell], [name]) = (&cells[..], &self.names[..]) {
            return (cell == name).then_some(Repeat::Same);
        }
        let cells: Vec<String> = cells.into_iter().map(normalize).collect();
        if cells.len() == self.names.len() && cells.iter().zip(&self.names).all(|(cell, name)| *cell == normalize(name))
        {
            return Some(Repeat::Same);
        }
        let named = cells.iter().filter(|cell| self.known.contains(*cell)).collect::<HashSet<_>>().len();
        let width = cells.iter().filter(|cell| !cell.is_empty()).count().min(self.names.len());
        (named >= 2 && 2 * named > width).then_some(Repeat::Different)
    }
}

/// An appended file may start with a byte-order mark, which also hides the quotes of its first name from the splitter.
fn is_wrapping(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '"')
}

/// The class of a byte that may lie around a name: a space, a quote, `_`, `-`, or part of a byte-order mark or of a
/// no-break space. It says nothing about the name.
const ANY: usize = 63;

/// Sorts bytes into 64 classes, so that normalizing a name does not change the class of its first or last byte.
const CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 256 {
        classes[byte] = match (byte as u8).to_ascii_lowercase() {
            letter @ b'a'..=b'z' => 1 + letter - b'a',
            digit @ b'0'..=b'9' => 27 + digit - b'0',
            ..=b' ' | b'"' | b'_' | b'-' | 0xEF | 0xC2 | 0xA0 => ANY as u8,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// The classes of a name's first and last byte.
#[inline]
fn ends(name: &[u8]) -> Option<(usize, usize)> {
    let class = |byte: &u8| usize::from(CLASSES[usize::from(*byte)] % 64);
    Some((class(name.first()?), class(name.last()?)))
}
