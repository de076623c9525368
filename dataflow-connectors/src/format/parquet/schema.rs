//! The columns of a record type.

use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, iter};

use arrow_schema::{FieldRef, Schema, SchemaRef};
use dataflow_core::Cause;
use serde::de::value::MapDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_arrow::schema::{SchemaLike, TracingOptions};

use crate::format::shape::Shape;

type Columns = Vec<FieldRef>;

/// The type has the first word, since a `sample` does not show what its `None`s and empty lists could hold.
#[cold]
pub(super) fn schema_of<T: Serialize + DeserializeOwned>(sample: Option<&T>) -> Result<SchemaRef, Cause> {
    let options = TracingOptions::default().enums_without_data_as_strings(true).map_as_struct(false);
    let of_type = Columns::from_type::<T>(options.clone())
        .or_else(|error| Columns::from_type::<FieldByField<T>>(options.clone()).or(Err(error)));
    let columns = match (of_type, sample) {
        (Err(_), Some(sample)) => Columns::from_samples([sample], options.clone()),
        (traced, _) => traced,
    };
    let schema = Schema::new(columns.map_err(|error| format!("the records have no Parquet schema: {error}"))?);
    // A field without a column would be left out without a word.
    let given = Columns::from_samples(sample.as_slice(), options.allow_null_fields(true)).unwrap_or_default();
    if let Some(lost) = given.iter().map(|field| field.name()).find(|name| schema.index_of(name).is_err()) {
        let remedy = "give it one name both ways, or leave it out with `#[serde(skip)]`";
        return Err(format!("the field `{lost}` has no column, because `Deserialize` lacks it; {remedy}").into());
    }
    Ok(Arc::new(schema))
}

/// Stands for a struct `T` while its type is traced. A field that parses its text, such as a date, refuses the empty
/// text that the tracer offers, which would hide all later fields. So each is traced in an attempt of its own.
struct FieldByField<T>(PhantomData<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for FieldByField<T> {
    fn deserialize<D: Deserializer<'de>>(tracer: D) -> Result<Self, D::Error> {
        let Shape::Named(fields) = Shape::of::<T>() else { return Err(D::Error::custom("it is not a struct")) };
        tracer.deserialize_struct("", fields, Self(PhantomData))
    }
}

impl<'de, T: DeserializeOwned> Visitor<'de> for FieldByField<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a struct")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut index = 0;
        while fields.next_key::<String>()?.is_some() {
            fields.next_value_seed(Field::<T>(index, PhantomData))?;
            index += 1;
        }
        Ok(self)
    }
}

/// A field of `T`, by number and not by name: aliases then leave the trace incomplete, where they would become columns.
struct Field<T>(u64, PhantomData<T>);

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for Field<T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, tracer: D) -> Result<(), D::Error> {
        // This fails for want of the other fields, but only after the tracer has learnt the type of this one.
        T::deserialize(MapDeserializer::new(iter::once((self.0, Ready(tracer))))).ok();
        Ok(())
    }
}

struct Ready<D>(D);

impl<'de, D: Deserializer<'de>> IntoDeserializer<'de, D::Error> for Ready<D> {
    type Deserializer = D;

    fn into_deserializer(self) -> D {
        self.0
    }
}
