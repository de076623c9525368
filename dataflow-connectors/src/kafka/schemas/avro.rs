//! Values in Avro.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{OnceLock, PoisonError};

use crossbeam_utils::sync::ShardedLock;
use dataflow_core::Cause;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, UnitDeserializer};
use serde::{Deserialize, Serialize};
use serde_avro_fast::Schema;
use serde_avro_fast::schema::{RegularType, SchemaMut};

use super::{Registry, prefix, unwrap};
use crate::format::avro::{parse_schema, put_record, take_record};
use crate::kafka::native::Fetched;
use crate::kafka::sink::Outgoing;
use crate::kafka::source::{DecodeValue, TOMBSTONE};
use crate::kafka::{Encode, Raw, TopicSink, TopicSource, Values};

/// The registry's `error_code` for an id that it does not have.
const NO_SUCH_SCHEMA: u32 = 40403;

/// More than any real schema has, counting those of its references.
const MOST_REFERENCES: usize = 200;

impl TopicSource {
    /// Reads each value as Avro in Confluent's wire format, by the schema that it was written with. A field of `T` gets
    /// the value of its name. A tombstone is a bad record unless `T` is an `Option`.
    pub fn avro<T>(self, registry: impl Into<Registry>) -> TopicSource<Values<Avro<T>>> {
        self.map_format(|_| {
            Values(Avro { registry: registry.into(), schemas: ShardedLock::default(), record: PhantomData })
        })
    }
}

impl<K> TopicSink<Raw, K> {
    /// Takes any record that is `Serialize`, and writes it as Avro in Confluent's wire format. `schema` is in Avro's JSON.
    /// It is registered as `TOPIC-value` before any record flows.
    pub fn avro(self, registry: impl Into<Registry>, schema: impl Into<String>) -> TopicSink<ToAvro, K> {
        self.with_format(ToAvro { registry: registry.into(), text: schema.into(), opened: OnceLock::new() })
    }
}

/// Values as Avro: see [`TopicSource::avro`].
pub struct Avro<T> {
    registry: Registry,
    /// By id. A schema that no value can be read by has the reason in its place.
    schemas: ShardedLock<HashMap<u32, Result<Schema, String>>>,
    record: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for Avro<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Avro").field(&self.registry).finish()
    }
}

/// A schema as the registry gives it.
#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

impl<T> Avro<T> {
    /// Adds the texts that `stored` refers to, each once and after those that it refers to itself, and then its own.
    fn gather(&self, stored: Stored, seen: &mut Vec<Reference>, texts: &mut Vec<String>) -> Result<(), Cause> {
        for reference in stored.references {
            if seen.len() > MOST_REFERENCES {
                return Err(self.registry.explain("a schema has too many references"));
            } else if !seen.contains(&reference) {
                let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
                let referred = self.registry.ask(&path, None)?.map_err(|refusal| self.registry.explain(refusal))?;
                seen.push(reference);
                self.gather(referred, seen, texts)?;
            }
        }
        texts.push(stored.schema);
        Ok(())
    }

    /// Fetches a schema, and says whether the registry has it. The worker waits, but only once for each schema.
    #[cold]
    fn learn(&self, id: u32) -> Result<bool, Cause> {
        let schema = match self.registry.ask::<Stored>(&["schemas", "ids", &id.to_string()], None)? {
            Err(refusal) if refusal.error_code == NO_SUCH_SCHEMA => return Ok(false),
            Err(refusal) => return Err(self.registry.explain(refusal)),
            Ok(Stored { kind: Some(kind), .. }) if kind != "AVRO" => {
                Err(format!("it is of the type {kind}, and not Avro"))
            }
            Ok(stored) => {
                let mut texts = Vec::new();
                self.gather(stored, &mut Vec::new(), &mut texts)?;
                parse_last(&texts).map_err(|error| error.to_string())
            }
        };
        self.schemas.write().unwrap_or_else(PoisonError::into_inner).insert(id, schema);
        Ok(true)
    }
}

/// Parses a schema that uses the named types of those before it.
fn parse_last(texts: &[String]) -> Result<Schema, Cause> {
    if let [only] = texts {
        return parse_schema(only);
    }
    // The parser takes one text, so they all become the fields of a record, whose last field then takes its place.
    let fields: Vec<_> =
        texts.iter().enumerate().map(|(n, text)| format!(r#"{{"name":"f{n}","type":{text}}}"#)).collect();
    let mut all: SchemaMut =
        format!(r#"{{"type":"record","name":"__all","fields":[{}]}}"#, fields.join(",")).parse()?;
    if let RegularType::Record(record) = &all.root().type_
        && let Some(last) = record.fields.last()
    {
        let last = all[last.type_].clone();
        all.nodes_mut()[0] = last;
    }
    Ok(all.freeze()?)
}

impl<T: DeserializeOwned> DecodeValue for Avro<T> {
    type Record = T;

    fn open(&self, topic: &str) -> Result<(), Cause> {
        self.registry.check(topic)
    }

    #[inline]
    fn decode(&self, message: &Fetched<'_>) -> Result<Result<T, String>, Cause> {
        let (id, mut bytes) = match message.value().map(unwrap) {
            None => return Ok(T::deserialize(UnitDeserializer::<Error>::new()).or(Err(TOMBSTONE.to_owned()))),
            Some(Err(cause)) => return Ok(Err(cause)),
            Some(Ok(parts)) => parts,
        };
        loop {
            if let Some(schema) = self.schemas.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
                let record = schema.as_ref().map_err(String::clone).and_then(|schema| take_record(&mut bytes, schema));
                let record =
                    record.and_then(|it| if bytes.is_empty() { Ok(it) } else { Err("bytes are left over".to_owned()) });
                return Ok(record.map_err(|cause| format!("by the schema {id}: {cause}")));
            }
            if !self.learn(id)? {
                return Ok(Err(format!("{:?} has no schema {id}", self.registry)));
            }
        }
    }
}

/// Records written as Avro: see [`TopicSink::avro`].
#[derive(Debug)]
pub struct ToAvro {
    registry: Registry,
    text: String,
    /// How each value begins, and the parsed schema.
    opened: OnceLock<(Vec<u8>, Schema)>,
}

// An error that lists the formats should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<T: Serialize> Encode<T> for ToAvro {
    fn open(&self, topic: &str) -> Result<(), Cause> {
        let schema = parse_schema(&self.text)?;
        let id = self.registry.register(topic, "AVRO", &self.text)?;
        self.opened.get_or_init(|| (prefix(id), schema));
        Ok(())
    }

    #[inline]
    fn encode<'a>(&self, record: &'a T, buffer: &'a mut Vec<u8>) -> Result<Outgoing<'a>, Cause> {
        let (prefix, schema) = self.opened.get().ok_or("the Kafka sink has not been opened")?;
        buffer.clone_from(prefix);
        put_record(record, schema, buffer)?;
        Ok(Outgoing::of(buffer))
    }
}
