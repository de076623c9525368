//! A wrapper around the MessagePack serializer, which sees every call that a value's `Serialize` makes.
//!
//! It passes each call on unchanged, and does three things beside:
//!
//! - It sums a fingerprint of the types that the bytes do not show, such as `u32` against `u64` and a struct's name.
//! - It refuses `Some(None)` and `Some(())`. MessagePack writes `Some(x)` as `x`, so they would be read as `None`.
//! - It refuses a value that is nested too deeply, and finds the stack for any other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;

use serde::ser::{self, Error, Serialize, Serializer};

use super::message_pack::hash;
use super::{MAX_DEPTH, STATED_DEPTH, with_stack};
use crate::error::Cause;

/// The stack is looked at once in so many levels.
const STACK_CHECK_LEVELS: usize = 16;

type Name = &'static str;

/// The fields that `skip_serializing_if` has left out.
pub(super) type SkippedFields = RefCell<BTreeSet<Name>>;

/// Appends `value` to `out`, and gives the fingerprint of its types.
#[inline]
pub(super) fn encode<T: Serialize + ?Sized>(
    value: &T,
    out: &mut Vec<u8>,
    skipped: Option<&SkippedFields>,
) -> Result<u64, Cause> {
    encode_with(value, out, Notes { fingerprint: Cell::new(0), skipped, is_read_again: true })
}

/// As [`encode`], for bytes that are only to be compared. The fingerprint tells `Some(None)` from `None`.
pub(super) fn describe(value: &impl Serialize, out: &mut Vec<u8>) -> Result<u64, Cause> {
    encode_with(value, out, Notes { fingerprint: Cell::new(0), skipped: None, is_read_again: false })
}

#[inline]
fn encode_with<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>, notes: Notes<'_>) -> Result<u64, Cause> {
    let inner = &mut rmp_serde::Serializer::new(out).with_struct_map().with_human_readable();
    value.serialize(RoundTripCheck { inner, notes: &notes, depth: 0, is_in_some: false })?;
    Ok(notes.fingerprint.get())
}

struct Notes<'n> {
    fingerprint: Cell<u64>,
    skipped: Option<&'n SkippedFields>,
    is_read_again: bool,
}

/// A value, a serializer or one of its compounds.
struct RoundTripCheck<'n, T> {
    inner: T,
    notes: &'n Notes<'n>,
    depth: usize,
    /// Whether this is all that a `Some` holds.
    is_in_some: bool,
}

impl<'n, T> RoundTripCheck<'n, T> {
    /// Adds the name of a method or of a type to the fingerprint.
    #[inline(always)]
    fn note(&self, name: Name) {
        self.notes.fingerprint.update(|sum| sum.wrapping_add(hash(name)));
    }

    /// Wraps a value that is one level further in.
    #[inline(always)]
    fn nested<U>(&self, inner: U, is_in_some: bool) -> RoundTripCheck<'n, U> {
        RoundTripCheck { inner, notes: self.notes, depth: self.depth + 1, is_in_some }
    }
}

impl<T: Serialize + ?Sized> Serialize for RoundTripCheck<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, inner: S) -> Result<S::Ok, S::Error> {
        let serializer = RoundTripCheck { inner, notes: self.notes, depth: self.depth, is_in_some: self.is_in_some };
        if self.depth.is_multiple_of(STACK_CHECK_LEVELS) {
            go_deeper(self.inner, serializer)
        } else {
            self.inner.serialize(serializer)
        }
    }
}

#[cold]
fn go_deeper<S: Serializer>(
    value: &(impl Serialize + ?Sized),
    serializer: RoundTripCheck<'_, S>,
) -> Result<S::Ok, S::Error> {
    const { assert!(MAX_DEPTH.is_multiple_of(STACK_CHECK_LEVELS)) };
    if serializer.depth >= MAX_DEPTH {
        return Err(S::Error::custom(format!(
            "a value is nested more than {STATED_DEPTH} levels deep; keep its nodes in a `Vec`, and link them by index"
        )));
    }
    with_stack(2 * STACK_CHECK_LEVELS, || value.serialize(serializer))
}

#[cold]
fn ambiguous<E: Error>() -> E {
    E::custom(
        "`Some(None)` and `Some(())` cannot be saved, as they would come back as `None`; use an enum or a `bool` in \
         place of the outer `Option`",
    )
}

macro_rules! scalars {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<S::Ok, S::Error> {
            self.note(stringify!($method));
            self.inner.$method(value)
        }
    )*};
}

/// The methods that begin a compound. `$name` is that of its type, if it has one.
macro_rules! openers {
    ($($compound:ident $method:ident($($name:ident)?; $($argument:ident: $type:ty),*))*) => {$(
        type $compound = RoundTripCheck<'n, S::$compound>;

        #[inline]
        fn $method(self, $($name: Name,)? $($argument: $type),*) -> Result<Self::$compound, S::Error> {
            $(self.note($name);)?
            let Self { inner, notes, depth, .. } = self;
            Ok(RoundTripCheck { inner: inner.$method($($name,)? $($argument),*)?, notes, depth, is_in_some: false })
        }
    )*};
}

impl<'n, S: Serializer> Serializer for RoundTripCheck<'n, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    scalars! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_f32(f32) serialize_f64(f64) serialize_unit_struct(Name)
    }

    openers! {
        SerializeSeq serialize_seq(; len: Option<usize>)
        SerializeTuple serialize_tuple(; len: usize)
        SerializeTupleStruct serialize_tuple_struct(name; len: usize)
        SerializeTupleVariant serialize_tuple_variant(name; index: u32, variant: Name, len: usize)
        SerializeMap serialize_map(; len: Option<usize>)
        SerializeStruct serialize_struct(name; len: usize)
        SerializeStructVariant serialize_struct_variant(name; index: u32, variant: Name, len: usize)
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.note("collect_str");
        self.inner.collect_str(value)
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.note("serialize_none");
        if self.is_in_some { Err(ambiguous()) } else { self.inner.serialize_none() }
    }

    #[inline]
    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        if self.is_in_some { Err(ambiguous()) } else { self.inner.serialize_unit() }
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.note("serialize_some");
        let value = self.nested(value, self.notes.is_read_again);
        self.inner.serialize_some(&value)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.note(name);
        let value = self.nested(value, self.is_in_some);
        self.inner.serialize_newtype_struct(name, &value)
    }

    #[inline]
    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Result<S::Ok, S::Error> {
        self.note(name);
        self.inner.serialize_unit_variant(name, index, variant)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.note(name);
        let value = self.nested(value, false);
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! compounds {
    ($($compound:ident $(: $method:ident($($field:ident)?))+)*) => {$(
        impl<S: ser::$compound> ser::$compound for RoundTripCheck<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result<(), S::Error> {
                    let value = self.nested(value, false);
                    self.inner.$method($($field,)? &value)
                }

                $(fn skip_field(&mut self, $field: Name) -> Result<(), S::Error> {
                    if let Some(skipped) = self.notes.skipped {
                        skipped.borrow_mut().insert($field);
                    }
                    Ok(())
                })?
            )+

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element()
    SerializeTuple: serialize_element()
    SerializeTupleStruct: serialize_field()
    SerializeTupleVariant: serialize_field()
    SerializeMap: serialize_key(): serialize_value()
    SerializeStruct: serialize_field(field)
    SerializeStructVariant: serialize_field(field)
}
