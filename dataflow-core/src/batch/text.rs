//! Batches that lend their text, so that a `&str` crosses an edge without an allocation of its own.

use std::mem;
use std::ops::Range;

use super::wire::{Codec, ColumnWriter, WireFormat, take_bytes, take_values};
use super::{Batch, Duplicate, Lend};
use crate::error::Cause;

/// A batch of `&str` records, all in one buffer.
#[derive(Debug, Default)]
pub struct Text {
    buffer: String,
    /// Where each record lies in `buffer`. What lies between them, such as line ends, belongs to none.
    spans: Vec<(u32, u32)>,
}

impl Text {
    /// The buffer, for a source to read into. [`push_range`](Self::push_range) then makes records of its parts.
    pub fn buffer(&mut self) -> &mut String {
        &mut self.buffer
    }

    /// Adds a record that already lies in the buffer.
    ///
    /// # Panics
    /// If the buffer has grown past 4 GiB.
    #[inline]
    pub fn push_range(&mut self, range: Range<usize>) {
        let end = u32::try_from(range.end).expect("a batch of text is limited to 4 GiB");
        self.spans.push((range.start as u32, end));
    }

    #[inline]
    fn iter(&self) -> impl Iterator<Item = &str> {
        let buffer = self.buffer.as_str();
        self.spans.iter().map(move |&(start, end)| &buffer[start as usize..end as usize])
    }
}

impl Lend for Text {
    type Record<'a> = &'a str;
    type Owned = String;

    #[inline]
    fn keep(record: &str) -> String {
        record.to_owned()
    }
}

impl Batch for Text {
    const WIDTH: usize = size_of::<(u32, u32)>();

    #[inline]
    fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    fn push(&mut self, record: &str) {
        let start = self.buffer.len();
        self.buffer.push_str(record);
        self.push_range(start..start + record.len());
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        self.iter()
    }

    #[inline]
    fn inspect(&mut self, mut look: impl FnMut(&Self::Record<'_>)) {
        self.iter().for_each(|record| look(&record));
    }

    fn clear(&mut self) {
        self.buffer.clear();
        self.spans.clear();
    }
}

impl Duplicate for Text {
    #[inline]
    fn duplicate<'a>(record: &Self::Record<'a>) -> Self::Record<'a> {
        record
    }

    #[inline]
    fn lend(kept: &String) -> &str {
        kept
    }
}

/// A batch of `(&str, T)` records.
#[derive(Debug)]
pub struct TextPairs<T> {
    text: Text,
    values: Vec<T>,
}

impl<T> Default for TextPairs<T> {
    fn default() -> Self {
        Self { text: Text::default(), values: Vec::new() }
    }
}

impl<T> Lend for TextPairs<T> {
    type Record<'a> = (&'a str, T);
    type Owned = (String, T);

    #[inline]
    fn keep((text, value): (&str, T)) -> (String, T) {
        (text.to_owned(), value)
    }
}

impl<T> Batch for TextPairs<T> {
    const WIDTH: usize = Text::WIDTH + size_of::<T>();

    #[inline]
    fn len(&self) -> usize {
        self.text.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.text.text_len()
    }

    #[inline]
    fn push(&mut self, (text, value): (&str, T)) {
        self.text.push(text);
        self.values.push(value);
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        self.text.iter().zip(self.values.drain(..))
    }

    #[inline]
    fn inspect(&mut self, mut look: impl FnMut(&Self::Record<'_>)) {
        // A pair exists only while its value is out of the vector. `collect` puts the values back where they were.
        let values = mem::take(&mut self.values).into_iter().zip(self.text.iter());
        let shown = values.map(|(value, text)| {
            let pair = (text, value);
            look(&pair);
            pair.1
        });
        self.values = shown.collect();
    }

    fn clear(&mut self) {
        self.text.clear();
        self.values.clear();
    }
}

impl<T: Clone> Duplicate for TextPairs<T> {
    #[inline]
    fn duplicate<'a>((text, value): &Self::Record<'a>) -> Self::Record<'a> {
        (text, value.clone())
    }

    #[inline]
    fn lend((text, value): &(String, T)) -> (&str, T) {
        (text, value.clone())
    }
}

/// The records' lengths, then their text with nothing between.
impl WireFormat for Text {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        let lens: Vec<u32> = self.spans.iter().map(|(start, end)| end - start).collect();
        columns.values(&lens)?;
        let end = self.spans.iter().try_fold(0, |at, &(start, end)| (start == at).then_some(end));
        columns.bytes(|out| match end {
            Some(end) => out.extend_from_slice(&self.buffer.as_bytes()[..end as usize]),
            None => self.iter().for_each(|record| out.extend_from_slice(record.as_bytes())),
        });
        Ok(())
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        let (lens, mut end) = (take_values::<C, u32>(bytes)?, 0);
        self.buffer.push_str(str::from_utf8(take_bytes(bytes)?)?);
        self.spans.extend(lens.into_iter().map(|len| {
            end += len;
            (end - len, end)
        }));
        Ok(())
    }
}

impl<T> WireFormat for TextPairs<T>
where
    Vec<T>: WireFormat,
{
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        self.text.pack(columns).and_then(|()| self.values.pack(columns))
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.text.unpack::<C>(bytes).and_then(|()| self.values.unpack::<C>(bytes))
    }
}
