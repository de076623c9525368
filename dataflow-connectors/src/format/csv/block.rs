//! The rows of a block, split into fields and waiting to be decoded.

use std::mem;

use dataflow_core::batch::Inlined;
use serde::Deserialize;

use super::fault::Fault;
use super::layout::Layout;
use super::rows::{Parts, Splitter, StoredRow};
use crate::BadRecord;
use crate::format::record_type::RecordType;
use crate::format::undecoded::{RowError, Rows};
use crate::text::{Line, Locator, Utf8};

#[derive(Default)]
pub struct CsvBlock {
    bytes: Vec<u8>,
    /// How to read the rows, and the line that the block starts on.
    place: Option<(Layout, Line)>,
    rows: Vec<StoredRow>,
    parts: Parts,
}

impl CsvBlock {
    /// Takes over the bytes in `buffer`, and says how many records they have.
    pub(super) fn split<T: RecordType>(&mut self, layout: &Layout, first: Line, buffer: &mut Vec<u8>) -> usize {
        let Self { bytes, place, rows, parts } = self;
        mem::swap(bytes, buffer);
        rows.clear();
        parts.clear();
        // The original may share cache lines with the strings that another subtask is allocating.
        let (layout, _) = place.insert((layout.clone(), first));
        let (mut splitter, mut next) = (Splitter::new(bytes, layout.dialect), 0);
        splitter.parts = mem::take(parts);
        while let Some(stored) = splitter.store_row(next) {
            let row = splitter.parts.row(&stored);
            next = row.raw.end;
            if !layout.repeats_header::<T>(bytes, &row) {
                rows.push(stored);
            }
        }
        *parts = splitter.parts;
        rows.len()
    }
}

impl Rows for CsvBlock {
    #[inline(always)]
    fn decode<'de, T: Deserialize<'de>>(&'de mut self, _: bool) -> impl Iterator<Item = Result<T, Box<RowError>>> {
        let Self { bytes, place, rows, parts } = &*self;
        let (layout, first) = place.as_ref().expect("a block is split before it is decoded");
        let (text, mut locator) = (Utf8::new(bytes), Locator::new(bytes, first.clone()));
        let mut rows = rows.iter();
        Inlined(
            #[inline(always)]
            move || {
                let stored = rows.next()?;
                let fault = match layout.decode(&text, &parts.row(stored)) {
                    Ok(record) => return Some(Ok(record)),
                    Err(fault) => fault,
                };
                let row = parts.row(stored);
                let (recovered, raw) = (layout.recover(bytes, &row, fault), row.raw);
                Some(
                    recovered.map_err(|fault| bad_row(layout, &fault, &bytes[raw.clone()], locator.line_at(raw.start))),
                )
            },
        )
    }
}

#[cold]
fn bad_row(layout: &Layout, fault: &Fault, raw: &[u8], line: &Line) -> Box<RowError> {
    Box::new(match layout.explain(fault, line) {
        Ok(cause) => RowError::Bad(BadRecord { raw: raw.to_vec(), place: line.to_string(), cause }),
        Err(cause) => RowError::Fatal(cause.into()),
    })
}
