//! Showing what a checkpoint holds, without the types that wrote it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use dataflow_core::Cause;
use dataflow_core::codec::{elements, raw_values, values};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::holds::Holds;
use super::{Manifest, StatePart};

/// How much one operator has saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedOperator {
    /// The name that its state is saved under.
    pub name: String,
    /// How many different keys it has state or timers for. `None` if none of its state is keyed.
    pub keys: Option<u64>,
    /// The size of its state in the checkpoint.
    pub bytes: u64,
    /// What its stores hold, such as `state(total)` and `timers`.
    pub holds: Vec<String>,
}

impl Manifest {
    /// Each operator, in the order of their names.
    pub fn operators(&self) -> Result<Vec<SavedOperator>, Cause> {
        let mut parts: BTreeMap<&str, Vec<&StatePart>> = BTreeMap::new();
        for state in &self.states {
            parts.entry(&state.operator).or_default().extend(&state.parts);
        }
        parts.into_iter().map(|(name, parts)| summarize(name, &parts)).collect()
    }

    /// Writes a line of JSON for each value that `operator` has saved.
    pub fn write_json_lines(&self, operator: &str, out: &mut dyn Write) -> Result<(), Cause> {
        for state in self.states.iter().filter(|state| state.operator == operator) {
            for part in &state.parts {
                let holds = Holds::parse(&part.holds);
                let start = format!(r#"{{"holds":{},"subtask":{}"#, quoted(&part.holds), state.subtask);
                for_each_value(part, |value| Ok(writeln!(out, "{start},{}}}", fields(&holds, value)?)?))?;
            }
        }
        Ok(())
    }
}

fn summarize(name: &str, parts: &[&StatePart]) -> Result<SavedOperator, Cause> {
    // Hashes stand for the keys, which together may not fit in memory.
    let (mut keys, hasher, mut holds) = (None::<HashSet<u64>>, RandomState::new(), Vec::new());
    for part in parts {
        if !holds.contains(&part.holds) {
            holds.push(part.holds.clone());
        }
        if Holds::parse(&part.holds).is_keyed() {
            let keys = keys.get_or_insert_default();
            for_each_value(part, |value| pair(value).map(|[key, _]| _ = keys.insert(hasher.hash_one(key))))?;
        }
    }
    let bytes = parts.iter().map(|part| part.size()).sum();
    Ok(SavedOperator { name: name.to_owned(), keys: keys.map(|keys| keys.len() as u64), bytes, holds })
}

fn for_each_value(part: &StatePart, mut take: impl FnMut(&[u8]) -> Result<(), Cause>) -> Result<(), Cause> {
    part.for_each_piece(&mut |piece| raw_values(piece).try_for_each(|value| take(value?)))
}

pub(super) fn pair(value: &[u8]) -> Result<[&[u8]; 2], Cause> {
    elements(value)?.try_into().map_err(|_| "a saved value is not a pair".into())
}

/// The fields of one value's line.
fn fields(holds: &Holds<'_>, value: &[u8]) -> Result<String, Cause> {
    if !holds.is_keyed() {
        return Ok(format!(r#""value":{}"#, with_names(holds, value)?));
    }
    let [key, mut value] = pair(value)?;
    let mut expires = String::new();
    if holds.saves_expiry() {
        let [own, time] = pair(value)?;
        (value, expires) = (own, format!(r#","expires":{}"#, json(time)?));
    }
    Ok(format!(r#""key":{},"value":{}{expires}"#, json(key)?, with_names(holds, value)?))
}

/// A value as JSON. The variables of a `#[state]` become an object.
fn with_names(holds: &Holds<'_>, value: &[u8]) -> Result<String, Cause> {
    // An operator's own store has a name of this form too, and holds any value.
    let named = holds.variables().zip(elements(value).ok()).filter(|(names, values)| names.len() == values.len());
    Ok(match named {
        Some((names, values)) => {
            let field = |(name, value)| Ok(format!("{}:{}", quoted(name), json(value)?));
            format!("{{{}}}", names.into_iter().zip(values).map(field).collect::<Result<Vec<_>, Cause>>()?.join(","))
        }
        None => json(value)?,
    })
}

fn json(value: &[u8]) -> Result<String, Cause> {
    values(value).next().ok_or("a saved value is missing")?.map(|Json(text)| text)
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Any saved value as JSON. `serde_json::Value` would refuse bytes, and a map whose keys are not text.
struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut text = String::new();
        Append(&mut text).deserialize(deserializer)?;
        Ok(Self(text))
    }
}

struct Append<'t>(&'t mut String);

impl Append<'_> {
    fn scalar<E>(self, value: impl Into<serde_json::Value>) -> Result<(), E> {
        self.0.push_str(&value.into().to_string());
        Ok(())
    }

    /// Replaces the comma after the last item, if there was one, by `bracket`.
    fn close<E>(self, bracket: char) -> Result<(), E> {
        self.0.truncate(self.0.trim_end_matches(',').len());
        self.0.push(bracket);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f32<E: Error>(self, value: f32) -> Result<(), E> {
        // By way of its shortest text, so that 0.1 does not gain digits.
        self.visit_f64(value.to_string().parse().unwrap_or(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        if value.is_finite() { self.scalar(value) } else { self.scalar(value.to_string()) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_bytes<E: Error>(self, value: &[u8]) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push('[');
        while items.next_element_seed(Append(self.0))?.is_some() {
            self.0.push(',');
        }
        self.close(']')
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.push('{');
        while let Some(Json(key)) = entries.next_key()? {
            self.0.push_str(&if key.starts_with('"') { key } else { quoted(&key) });
            self.0.push(':');
            entries.next_value_seed(Append(self.0))?;
            self.0.push(',');
        }
        self.close('}')
    }
}
