//! Refuses to save a value that would come back as another.
//!
//! Like every self-describing encoding in use with serde, MessagePack writes `Some(x)` as `x`. So `Some(None)` and
//! `Some(())` would be read as `None`. This passes all else on unchanged.
//!
//! For a comparison of two values it refuses nothing, and sums a fingerprint of the types that the bytes do not show.

use std::cell::Cell;

use serde::ser::{self, Error, Serialize, Serializer};

/// A value, a serializer or one of its compounds.
pub(super) struct RoundTripCheck<'t, T> {
    inner: T,
    /// Whether this is all that a `Some` holds.
    in_some: bool,
    /// Set for a comparison.
    types: Option<&'t Cell<u64>>,
}

impl<'t, T> RoundTripCheck<'t, T> {
    #[inline]
    pub fn new(inner: T, types: Option<&'t Cell<u64>>) -> Self {
        Self { inner, in_some: false, types }
    }

    #[inline]
    fn note(&self, method: &str) {
        if let Some(types) = self.types {
            types.update(|sum| sum + u64::from(crate::key::KeyHash::of(method).get()));
        }
    }
}

impl<T: Serialize + ?Sized> Serialize for RoundTripCheck<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(RoundTripCheck { inner: serializer, in_some: self.in_some, types: self.types })
    }
}

#[cold]
fn ambiguous<E: Error>() -> E {
    E::custom(
        "`Some(None)` and `Some(())` cannot be saved, as they would come back as `None`; use an enum or a `bool` in \
         place of the outer `Option`",
    )
}

type Name = &'static str;

macro_rules! scalars {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.note(stringify!($method));
            self.inner.$method($($argument),*)
        }
    )*};
}

macro_rules! openers {
    ($($compound:ident $method:ident($($argument:ident: $type:ty),*))*) => {$(
        type $compound = RoundTripCheck<'t, S::$compound>;

        #[inline]
        fn $method(self, $($argument: $type),*) -> Result<Self::$compound, S::Error> {
            self.inner.$method($($argument),*).map(|inner| RoundTripCheck::new(inner, self.types))
        }
    )*};
}

impl<'t, S: Serializer> Serializer for RoundTripCheck<'t, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    scalars! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_str(v: &str) serialize_bytes(v: &[u8])
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64) serialize_i128(v: i128)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64) serialize_u128(v: u128)
        serialize_f32(v: f32) serialize_f64(v: f64)
        serialize_unit_struct(name: Name) serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    openers! {
        SerializeSeq serialize_seq(len: Option<usize>)
        SerializeTuple serialize_tuple(len: usize)
        SerializeTupleStruct serialize_tuple_struct(name: Name, len: usize)
        SerializeTupleVariant serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
        SerializeMap serialize_map(len: Option<usize>)
        SerializeStruct serialize_struct(name: Name, len: usize)
        SerializeStructVariant serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        if self.in_some { Err(ambiguous()) } else { self.inner.serialize_none() }
    }

    #[inline]
    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        if self.in_some { Err(ambiguous()) } else { self.inner.serialize_unit() }
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.note("serialize_some");
        self.inner.serialize_some(&RoundTripCheck { inner: value, in_some: self.types.is_none(), types: self.types })
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.inner
            .serialize_newtype_struct(name, &RoundTripCheck { inner: value, in_some: self.in_some, types: self.types })
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_variant(name, index, variant, &RoundTripCheck::new(value, self.types))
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
                    self.inner.$method($($field,)? &RoundTripCheck::new(value, self.types))
                }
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
