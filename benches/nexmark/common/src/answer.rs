//! A query's answer as one pair of numbers, by which the engines are compared. `flink/Tables.java` computes the same.

use std::fmt;
use std::sync::Mutex;

use crate::events::{Auction, Bid, Event, Person};
use crate::mix;

/// The value in a column.
pub enum Field<'a> {
    Number(i64),
    Text(&'a str),
}

/// A result. The columns of nested tuples and structs count as its own.
pub trait Row {
    fn each_field(&self, see: &mut impl FnMut(Field<'_>));
}

impl Row for i64 {
    #[inline]
    fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
        see(Field::Number(*self));
    }
}

impl Row for u64 {
    #[inline]
    fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
        see(Field::Number(*self as i64));
    }
}

impl Row for String {
    #[inline]
    fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
        see(Field::Text(self));
    }
}

impl<T: Row> Row for &T {
    #[inline]
    fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
        T::each_field(self, see);
    }
}

macro_rules! tuple_rows {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Row, $($rest: Row),*> Row for ($first, $($rest),*) {
            #[inline]
            #[allow(non_snake_case)]
            fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
                let ($first, $($rest),*) = self;
                $first.each_field(see);
                $($rest.each_field(see);)*
            }
        }
        tuple_rows!($($rest)*);
    };
}
tuple_rows!(A B C D E F G H I J K L);

/// Makes a struct a [`Row`] of these fields.
#[macro_export]
macro_rules! struct_row {
    ($type:ty: $($field:tt),*) => {
        impl $crate::answer::Row for $type {
            #[inline]
            fn each_field(&self, see: &mut impl FnMut($crate::answer::Field<'_>)) {
                $(self.$field.each_field(see);)*
            }
        }
    };
}
struct_row!(Person: id, name, email, credit_card, city, state, time, extra);
struct_row!(Auction: id, item, description, initial_bid, reserve, time, expires, seller, category, extra);
struct_row!(Bid: auction, bidder, price, channel, url, time, extra);

/// Its first column says which kind of event it is.
impl Row for Event {
    fn each_field(&self, see: &mut impl FnMut(Field<'_>)) {
        match self {
            Self::Person(person) => (0_i64, person).each_field(see),
            Self::Auction(auction) => (1_i64, auction).each_field(see),
            Self::Bid(bid) => (2_i64, bid).each_field(see),
        }
    }
}

/// How many rows there are, and the wrapping sum of their hashes. Neither depends on the order of the rows.
#[derive(Clone, Copy, Default)]
pub struct Digest {
    rows: i64,
    sum: i64,
}

impl Digest {
    /// Adds a row `weight` times. A negative weight takes it back. To keep this cheap beside a query, only the length
    /// and the last byte of a text count.
    #[inline]
    pub fn add(&mut self, row: &impl Row, weight: i64) {
        let mut hash = 0_i64;
        row.each_field(&mut |field| {
            let value = match field {
                Field::Number(number) => number,
                Field::Text(text) => (text.len() as i64) << 8 | i64::from(text.bytes().last().unwrap_or(0)),
            };
            hash = hash.wrapping_mul(1_000_003).wrapping_add(value);
        });
        self.rows += weight;
        self.sum = self.sum.wrapping_add((mix(hash as u64) as i64).wrapping_mul(weight));
    }

    /// Adds this digest of one thread's rows to that of all.
    pub fn add_to(self, total: &Mutex<Self>) {
        let mut total = total.lock().unwrap();
        *total = Self { rows: total.rows + self.rows, sum: total.sum.wrapping_add(self.sum) };
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.rows, self.sum)
    }
}
