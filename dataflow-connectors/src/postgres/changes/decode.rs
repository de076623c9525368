//! Makes a record of a row whose values are text.

use std::cmp::Ordering;
use std::ops::Range;

use dataflow_core::Cause;
use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::cell::Cell;
use super::setup::{Order, Setup};
use crate::BadRecord;
use crate::postgres::table::Column;

/// Where each value of a row is, unless it is NULL.
pub(super) type Cells = Vec<Option<Range<usize>>>;

#[derive(Clone, Copy)]
pub(super) struct Tuple<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a Cells,
}

impl<'a> Tuple<'a> {
    fn text(self, cell: usize) -> Result<Option<&'a str>, Error> {
        let range = self.cells.get(cell).ok_or_else(|| Error::custom("the row has too few values"))?;
        range.clone().map(|range| str::from_utf8(&self.bytes[range]).map_err(Error::custom)).transpose()
    }
}

/// Which cell of a row has each column. The log may have rows from before a column was added, or after it was dropped.
pub(super) struct Layout<'a> {
    setup: &'a Setup,
    fields: Vec<(&'a Column, usize)>,
    key: Option<Vec<usize>>,
}

impl<'a> Layout<'a> {
    pub fn new(setup: &'a Setup, names: &[&str]) -> Self {
        let cell = |name: &str| names.iter().position(|other| *other == name);
        let fields = setup.columns.iter().filter_map(|column| Some((column, cell(&column.name)?))).collect();
        Self { setup, fields, key: setup.names.key.iter().map(|column| cell(&column.name)).collect() }
    }

    pub fn decode<T: DeserializeOwned>(&self, row: Tuple<'_>) -> Result<T, BadRecord> {
        T::deserialize(Fields { rest: &self.fields, row }).map_err(|error| self.bad(row, &error))
    }

    pub fn key(&self, row: Tuple<'_>) -> Result<Vec<String>, Cause> {
        let cells =
            self.key.as_ref().ok_or_else(|| self.setup.beyond_repair("its key has changed during the snapshot"))?;
        cells.iter().map(|&cell| Ok(row.text(cell)?.unwrap_or_default().to_owned())).collect()
    }

    /// Whether the row's key is at most `last`, in the snapshot's order.
    pub fn is_up_to(&self, row: Tuple<'_>, last: &[String]) -> Result<bool, Cause> {
        for ((own, last), column) in self.key(row)?.iter().zip(last).zip(&self.setup.names.key) {
            let ordering = match column.order {
                Order::Number => own.parse::<i64>()?.cmp(&last.parse()?),
                Order::Uuid | Order::Text => own.cmp(last),
            };
            if ordering != Ordering::Equal {
                return Ok(ordering == Ordering::Less);
            }
        }
        Ok(true)
    }

    /// Its `raw` is the record's columns, as a JSON object of texts.
    #[cold]
    fn bad(&self, row: Tuple<'_>, error: &Error) -> BadRecord {
        let value = |&(column, cell): &(&Column, usize)| (column.name.clone(), row.text(cell).ok().flatten().into());
        let raw = serde_json::Value::Object(self.fields.iter().map(value).collect()).to_string().into_bytes();
        let key = self.key(row).unwrap_or_default().join(", ");
        let place = format!("table `{}`, row ({key:.100})", self.setup.table.name);
        BadRecord { raw, place, cause: error.to_string() }
    }
}

/// The fields that the record has yet to get.
struct Fields<'a> {
    rest: &'a [(&'a Column, usize)],
    row: Tuple<'a>,
}

impl<'de> Deserializer<'de> for Fields<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.rest.first().map(|(column, _)| seed.deserialize(StrDeserializer::new(&column.name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let &(column, cell) = self.rest.split_off_first().ok_or_else(|| Error::custom("no column is left"))?;
        let value = self.row.text(cell).and_then(|text| seed.deserialize(Cell::new(text, column.of)?));
        value.map_err(|error| Error::custom(format_args!("column `{}`: {error}", column.name)))
    }
}
