//! The *shape* of a type: a checksum of every type, field and variant that it is made of. A rebuilt program whose type
//! has the same shape reads saved values as the program that wrote them did, so it need not compare them one by one.
//!
//! Rust cannot list a type's fields, but the type's `Deserialize` asks for each of them. So a [`Survey`] answers it with
//! made-up values, and notes what it is asked for. One *pass* makes one value, and so sees one variant of each enum.
//! Passes are repeated until every variant has been part of a whole value. Their choices are the same in every run.

use std::any::type_name;
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};
use std::hash::Hash;
use std::marker::PhantomData;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::message_pack::hash;
use super::{Data, with_stack};
use crate::panics;

/// The survey gives up after so many passes in a row have shown no new variant.
const PATIENCE: usize = 1000;

/// A pass is dropped when its value gets this deep, as that of a recursive enum may.
const DEEPEST: usize = 32;

/// The survey gives up after so many parts of values, which only types that refer to one another in many ways need.
const MOST_PARTS: usize = 1 << 20;

/// A type that is saved as text is offered each of these, until it accepts one.
const TEXTS: [&str; 8] = [
    "1",
    "2000-01-01",
    "00:00:00",
    "2000-01-01T00:00:00",
    "2000-01-01T00:00:00Z",
    "00000000-0000-0000-0000-000000000000",
    "192.0.2.1",
    "http://example.org",
];

/// The shape of `T`. It is `None` if `T` refuses the made-up values, or if it looks at a value before it says what it
/// wants, as an untagged enum does.
pub fn shape_of<T: Data>() -> Option<u64> {
    // A user's `Deserialize` may panic at a made-up value.
    if cfg!(panic = "abort") {
        return None;
    }
    let (mut survey, mut passes_in_vain) = (Survey::default(), 0);
    while passes_in_vain < PATIENCE {
        let seen = survey.seen.len();
        match panics::catch(|| with_stack(DEEPEST, || survey.make(PhantomData::<T>).map(drop))).ok()? {
            Ok(()) => {
                survey.seen.extend(survey.chosen.drain(..));
                if survey.seen.len() == survey.listed.len() {
                    return Some(survey.checksum);
                }
            }
            Err(Setback::Refused) => *survey.refusals.entry(survey.latest).or_default() += 1,
            Err(Setback::TooLarge) => {}
            Err(Setback::Hidden) => return None,
        }
        survey.chosen.clear();
        passes_in_vain = if survey.seen.len() > seen { 0 } else { passes_in_vain + 1 };
    }
    None
}

type Name = &'static str;

/// The name of an enum's visitor, and that of one of its variants.
type Variant = (Name, Name);

#[derive(Default)]
struct Survey {
    checksum: u64,
    /// The variants of all the enums that have been met.
    listed: HashSet<Variant>,
    /// The variants that have been part of a whole value.
    seen: HashSet<Variant>,
    /// The variants in this pass.
    chosen: Vec<Variant>,
    /// The visitors of the options, lists and maps around the value that is being made.
    containers: Vec<Name>,
    depth: usize,
    /// How many values and parts of values have been begun.
    parts: usize,
    /// The type of the value that was begun last.
    latest: Name,
    /// How often each type has refused its value.
    refusals: HashMap<Name, usize>,
}

impl Survey {
    fn note(&mut self, fact: impl Hash) {
        self.checksum = hash((self.checksum, fact));
    }

    fn make<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Setback> {
        self.parts += 1;
        if self.depth == DEEPEST || self.parts > MOST_PARTS {
            return Err(Setback::TooLarge);
        }
        self.latest = type_name::<S>();
        self.note(self.latest);
        self.depth += 1;
        let made = seed.deserialize(&mut *self);
        self.depth -= 1;
        made
    }

    fn text(&self) -> &'static str {
        TEXTS[self.refusals.get(self.latest).unwrap_or(&0) % TEXTS.len()]
    }

    /// Fills the container that `V` visits with one item. One that lies inside its own kind stays empty.
    fn fill<V, R>(&mut self, visit: impl FnOnce(Items<'_>) -> R) -> R {
        let left = usize::from(!self.containers.contains(&type_name::<V>()));
        self.note(type_name::<V>());
        self.containers.push(type_name::<V>());
        let filled = visit(Items { survey: self, left });
        self.containers.pop();
        filled
    }

    /// A variant that is still to be seen. If there is none it is any, since it may hold an enum that has one.
    fn choose(&mut self, visitor: Name, names: &[Name]) -> Option<Name> {
        self.note((visitor, names));
        self.listed.extend(names.iter().map(|&name| (visitor, name)));
        let is_inside_itself = self.chosen.iter().any(|&(earlier, _)| earlier == visitor);
        let unseen = names.iter().find(|&&name| !is_inside_itself && !self.seen.contains(&(visitor, name)));
        let name = *unseen.or_else(|| names.get((self.checksum as usize).checked_rem(names.len())?))?;
        self.chosen.push((visitor, name));
        Some(name)
    }
}

macro_rules! scalars {
    ($($method:ident: $visit:ident($($value:expr)?))*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
            self.note((stringify!($method), type_name::<V>()));
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Survey {
    type Error = Setback;

    // Some types of numbers refuse zero.
    scalars! {
        deserialize_i8: visit_i8(1) deserialize_i16: visit_i16(1) deserialize_i32: visit_i32(1)
        deserialize_u8: visit_u8(1) deserialize_u16: visit_u16(1) deserialize_u32: visit_u32(1)
        deserialize_i64: visit_i64(1) deserialize_i128: visit_i128(1) deserialize_f32: visit_f32(1.0)
        deserialize_u64: visit_u64(1) deserialize_u128: visit_u128(1) deserialize_f64: visit_f64(1.0)
        deserialize_bool: visit_bool(true) deserialize_char: visit_char('1') deserialize_unit: visit_unit()
        deserialize_bytes: visit_bytes(b"1") deserialize_byte_buf: visit_bytes(b"1")
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Setback> {
        Err(Setback::Hidden)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
        self.note(type_name::<V>());
        visitor.visit_str(self.text())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
        self.fill::<V, _>(|items| if items.left == 0 { visitor.visit_none() } else { visitor.visit_some(items.survey) })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
        self.fill::<V, _>(|items| visitor.visit_seq(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Setback> {
        self.fill::<V, _>(|items| visitor.visit_map(items))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value, Setback> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: Name, visitor: V) -> Result<V::Value, Setback> {
        self.note(type_name::<V>());
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Setback> {
        self.note((type_name::<V>(), len));
        visitor.visit_seq(Items { survey: self, left: len })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: Name, len: usize, visitor: V) -> Result<V::Value, Setback> {
        self.deserialize_tuple(len, visitor)
    }

    // The fields are given in their order, and not by name, because `fields` has their aliases too.
    fn deserialize_struct<V: Visitor<'de>>(self, _: Name, fields: &[Name], visitor: V) -> Result<V::Value, Setback> {
        self.note(fields);
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: Name, names: &[Name], visitor: V) -> Result<V::Value, Setback> {
        let name = self.choose(type_name::<V>(), names).ok_or(Setback::Refused)?;
        visitor.visit_enum(Choice { survey: self, name })
    }
}

/// The items of a list, a tuple or a map.
struct Items<'s> {
    survey: &'s mut Survey,
    left: usize,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Setback;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Setback> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.survey.make(seed).map(Some)
    }
}

impl<'de> MapAccess<'de> for Items<'_> {
    type Error = Setback;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Setback> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Setback> {
        self.survey.make(seed)
    }
}

/// The variant that an enum has in this pass.
struct Choice<'s> {
    survey: &'s mut Survey,
    name: Name,
}

impl<'de> EnumAccess<'de> for Choice<'_> {
    type Error = Setback;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Setback> {
        Ok((seed.deserialize(StrDeserializer::<Setback>::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Choice<'_> {
    type Error = Setback;

    fn unit_variant(self) -> Result<(), Setback> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Setback> {
        self.survey.make(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Setback> {
        self.survey.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [Name], visitor: V) -> Result<V::Value, Setback> {
        self.survey.deserialize_struct(self.name, fields, visitor)
    }
}

/// Why a pass made no value.
#[derive(Debug)]
enum Setback {
    Refused,
    TooLarge,
    /// The type does not say what it wants.
    Hidden,
}

impl de::Error for Setback {
    fn custom<T: Display>(_: T) -> Self {
        Self::Refused
    }
}

impl std::error::Error for Setback {}

impl Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::net::IpAddr;
    use std::num::NonZeroU8;
    use std::time::SystemTime;

    use serde::{Deserialize, Serialize};

    use super::*;

    #[test]
    fn a_change_deep_in_a_recursive_type_changes_its_shape() {
        // Types in two blocks of one function have the same name, as those of two builds do.
        macro_rules! shape_with {
            ($($variant:tt)*) => {{
                #[derive(Serialize, Deserialize)]
                enum Rare { A, B(u8, u8), C, $($variant)* }
                #[derive(Serialize, Deserialize)]
                enum Tree { Pair(Box<Tree>, Box<Tree>), List(Vec<Tree>), Named(BTreeMap<String, Option<Rare>>), Leaf }
                #[derive(Serialize, Deserialize)]
                struct User { from: IpAddr, #[serde(alias = "at")] seen: SystemTime, rank: NonZeroU8, next: Option<Box<User>>, tree: Tree }
                shape_of::<(u64, User)>().unwrap()
            }};
        }
        assert_eq!(shape_with!(D { count: u64 }), shape_with!(D { count: u64 }));
        let shapes = [
            shape_with!(D { count: u64 }),
            shape_with!(D { total: u64 }),
            shape_with!(D { count: u32 }),
            shape_with!(D { count: Vec<u64> }),
            shape_with!(E { count: u64 }),
            shape_with!(D(u64)),
            shape_with!(D),
            shape_with!(),
        ];
        assert_eq!(HashSet::from(shapes).len(), shapes.len());
    }

    #[test]
    fn a_type_that_hides_a_part_of_itself_has_no_shape() {
        #[derive(Serialize, Deserialize)]
        #[serde(untagged)]
        enum Untagged {
            Number(u8),
        }
        #[derive(Serialize, Deserialize)]
        struct Flattened {
            #[serde(flatten)]
            rest: BTreeMap<String, u8>,
        }
        #[derive(Serialize, Deserialize)]
        #[serde(from = "u8")]
        struct Even(u8);
        impl From<u8> for Even {
            fn from(number: u8) -> Self {
                assert!(number.is_multiple_of(2));
                Self(number)
            }
        }
        assert_eq!(shape_of::<Result<u8, Vec<Untagged>>>(), None);
        assert_eq!(shape_of::<Flattened>(), None);
        assert_eq!(shape_of::<Even>(), None);
        assert_eq!(shape_of::<Result<u8, std::net::SocketAddrV6>>(), None);
    }
}
