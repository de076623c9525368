//! A record's shape: a hash of the calls that its `Serialize` makes, without their values.
//!
//! Each element of a list or a map has a shape of its own, so a type has few shapes however long its lists are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::mem;

use dataflow_core::codec::{Data, ExactRef};
use serde::de::value::Error;
use serde::ser::{self, Serialize, Serializer};

/// How many shapes to remember. Any other shape counts as new each time.
const MAX_SHAPES: usize = 1 << 14;

/// The shapes that have been seen in one column.
#[derive(Default)]
pub(super) struct Shapes {
    all: BTreeSet<u64>,
    /// Some of `all`, each in its [`slot`].
    cache: [u64; 32],
    /// For each path to a value in a record, the call that has written the values there.
    calls: BTreeMap<u64, u64>,
    is_irregular: bool,
}

impl Shapes {
    /// Notes the shapes in `values`, and gives the indexes of the values that have a new one.
    #[inline]
    pub fn add<T: Data>(&mut self, values: &[T]) -> Result<Vec<usize>, Error> {
        // Many types have one shape, and for those this search compiles to a single comparison.
        let is_uncached = |value: &T| {
            let mut is_cached = true;
            trace(value, |shape| is_cached &= self.cache[slot(shape)] == shape, |_, _| {}).is_err() || !is_cached
        };
        let (first, mut new) = (values.iter().position(is_uncached).unwrap_or(values.len()), Vec::new());
        for (index, value) in values.iter().enumerate().skip(first) {
            let mut is_new = false;
            trace(value, |shape| is_new |= !self.contains(shape), |_, _| {})?;
            if is_new {
                self.insert(value)?;
                new.push(index);
            }
        }
        Ok(new)
    }

    /// Whether each path has always led to one type, and every list has known its length. bitcode panics otherwise,
    /// which a program that aborts on panics would not survive.
    pub fn are_regular(&self) -> bool {
        !self.is_irregular
    }

    #[inline]
    fn contains(&mut self, shape: u64) -> bool {
        let cached = &mut self.cache[slot(shape)];
        if *cached != shape && self.all.contains(&shape) {
            *cached = shape;
        }
        *cached == shape
    }

    #[cold]
    fn insert(&mut self, value: &impl Data) -> Result<(), Error> {
        if self.all.len() >= MAX_SHAPES {
            return Ok(());
        }
        let note_call = |path, call| {
            self.is_irregular |= call == Call::UnknownLength as u64 || *self.calls.entry(path).or_insert(call) != call;
        };
        trace(value, |shape| _ = self.all.insert(shape), note_call)
    }
}

#[inline(always)]
fn slot(shape: u64) -> usize {
    (shape >> 59) as usize
}

/// Gives `on_shape` each shape in `value`, and `on_call` each call with its path.
#[inline(always)]
fn trace(value: &impl Data, on_shape: impl FnMut(u64), on_call: impl FnMut(u64, u64)) -> Result<(), Error> {
    Tracer { shape: 0, path: 0, on_shape, on_call }.element(Call::Element, &ExactRef(value))
}

#[rustfmt::skip]
#[derive(Clone, Copy)]
enum Call {
    Bool = 1, U8, U16, U32, U64, U128, I8, I16, I32, I64, I128, F32, F64, Char, Text, Bytes, Unit,
    Variant, List, Map, UnknownLength, Key, Element, Field, NextField, Skip,
    /// A tuple or a struct with no fields. Those with more fields follow it.
    Fields,
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

struct Tracer<S, C> {
    /// A hash of the calls since the record or the innermost element began.
    shape: u64,
    /// A hash of the fields, variants and lists that lead from the record to the current value.
    path: u64,
    on_shape: S,
    on_call: C,
}

impl<S: FnMut(u64), C: FnMut(u64, u64)> Tracer<S, C> {
    #[inline(always)]
    fn call(&mut self, call: u64) -> Result<&mut Self, Error> {
        (self.on_call)(self.path, call);
        self.shape = mix(self.shape, call);
        Ok(self)
    }

    #[inline(always)]
    fn variant(&mut self, index: u32) -> Result<&mut Self, Error> {
        self.call(Call::Variant as u64)?;
        let variant = Call::Fields as u64 + u64::from(index);
        (self.shape, self.path) = (mix(self.shape, variant), mix(self.path, variant));
        Ok(self)
    }

    /// The length of the name is how [`ExactRef`] tells the variants of an untagged enum apart.
    #[inline(always)]
    fn newtype(&mut self, name: &str) -> &mut Self {
        self.shape = mix(self.shape, name.len() as u64);
        self
    }

    #[inline(always)]
    fn field<T: Serialize + ?Sized>(&mut self, role: Call, value: &T) -> Result<(), Error> {
        let path = self.path;
        self.path = mix(path, role as u64);
        value.serialize(&mut *self)?;
        self.path = mix(path, Call::NextField as u64);
        Ok(())
    }

    #[inline(always)]
    fn element<T: Serialize + ?Sized>(&mut self, role: Call, value: &T) -> Result<(), Error> {
        let (shape, path) = (self.shape, self.path);
        (self.shape, self.path) = (mix(shape, role as u64), mix(path, role as u64));
        value.serialize(&mut *self)?;
        self.path = path;
        (self.on_shape)(mem::replace(&mut self.shape, shape));
        Ok(())
    }
}

/// Each row is a method of `Serializer`, its arguments, its result, and its body.
macro_rules! methods {
    ($this:ident: $($method:ident $(<$value:ident>)? ($($argument:tt: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $method $(<$value: Serialize + ?Sized>)? ($this, $($argument: $type),*) -> Result<$result, Error> {
            $body
        }
    )*};
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?) $call:ident),*) => {
        methods!(self: $($method($(_: $type)?) -> () = self.call(Call::$call as u64).map(drop);)*);
    };
}

impl<S: FnMut(u64), C: FnMut(u64, u64)> Serializer for &mut Tracer<S, C> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars!(serialize_u8(u8) U8, serialize_u16(u16) U16, serialize_u32(u32) U32, serialize_u64(u64) U64);
    scalars!(serialize_i8(i8) I8, serialize_i16(i16) I16, serialize_i32(i32) I32, serialize_i64(i64) I64);
    scalars!(serialize_u128(u128) U128, serialize_i128(i128) I128, serialize_f32(f32) F32, serialize_f64(f64) F64);
    scalars!(serialize_bool(bool) Bool, serialize_char(char) Char, serialize_str(&str) Text);
    scalars!(serialize_bytes(&[u8]) Bytes, serialize_unit() Unit, serialize_unit_struct(&str) Unit);

    methods! { self:
        serialize_none() -> () = self.variant(0).map(drop);
        serialize_some<T>(value: &T) -> () = value.serialize(self.variant(1)?);
        serialize_newtype_struct<T>(name: &str, value: &T) -> () = value.serialize(self.newtype(name));
        serialize_unit_variant(_: &str, index: u32, _: &str) -> () = self.variant(index).map(drop);
        serialize_newtype_variant<T>(_: &str, index: u32, _: &str, value: &T) -> () = value.serialize(self.variant(index)?);
        serialize_tuple_variant(_: &str, index: u32, _: &str, _: usize) -> Self = self.variant(index);
        serialize_struct_variant(_: &str, index: u32, _: &str, _: usize) -> Self = self.variant(index);
        serialize_seq(len: Option<usize>) -> Self = self.call(len.map_or(Call::UnknownLength, |_| Call::List) as u64);
        serialize_map(len: Option<usize>) -> Self = self.call(len.map_or(Call::UnknownLength, |_| Call::Map) as u64);
        serialize_tuple(len: usize) -> Self = self.call(Call::Fields as u64 + len as u64);
        serialize_tuple_struct(_: &str, len: usize) -> Self = self.serialize_tuple(len);
        serialize_struct(_: &str, len: usize) -> Self = self.serialize_tuple(len);
    }

    fn collect_str<T: Display + ?Sized>(self, _: &T) -> Result<(), Error> {
        self.serialize_str("")
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Each row is a compound, with its methods and the method of [`Tracer`] that each calls.
macro_rules! compounds {
    ($($compound:ident: $($method:ident($($name:ty)?) $visit:ident $role:ident),*;)*) => {$(
        impl<S: FnMut(u64), C: FnMut(u64, u64)> ser::$compound for &mut Tracer<S, C> {
            type Ok = ();
            type Error = Error;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<(), Error> {
                    self.$visit(Call::$role, value)
                }

                $(fn skip_field(&mut self, _: $name) -> Result<(), Error> {
                    self.call(Call::Skip as u64).map(drop)
                })?
            )*

            methods!(self: end() -> () = Ok(()););
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() element Element;
    SerializeMap: serialize_key() element Key, serialize_value() element Element;
    SerializeTuple: serialize_element() field Field;
    SerializeTupleStruct: serialize_field() field Field;
    SerializeTupleVariant: serialize_field() field Field;
    SerializeStruct: serialize_field(&'static str) field Field;
    SerializeStructVariant: serialize_field(&'static str) field Field;
}
