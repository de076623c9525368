//! Which topics a source reads or a sink writes.

use std::collections::BTreeSet;
use std::fmt;

use dataflow_core::Cause;
use regex_lite::Regex;

/// How the names of Kafka's own topics begin, such as `__consumer_offsets`.
const INTERNAL_PREFIX: &str = "__";

#[derive(Clone, Debug)]
pub(super) enum Topics {
    Named(BTreeSet<String>),
    /// A pattern as it was written, and compiled. A mistake in it is reported when the job starts.
    Matching(String, Result<Regex, regex_lite::Error>),
}

impl Topics {
    pub fn named(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }

    pub fn matching(pattern: String) -> Self {
        // It is first compiled alone, or a stray `)` in it could close the group that makes it match whole names.
        let whole = Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        Self::Matching(pattern, whole)
    }

    /// The topic's name, if there can only ever be one.
    pub fn only(&self) -> Option<&str> {
        match self {
            Self::Named(names) if names.len() == 1 => names.first().map(String::as_str),
            _ => None,
        }
    }

    pub fn contains(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.contains(topic),
            Self::Matching(_, whole) => {
                !topic.starts_with(INTERNAL_PREFIX) && whole.as_ref().is_ok_and(|whole| whole.is_match(topic))
            }
        }
    }

    /// The names with commas between them, or the pattern.
    pub fn label(&self) -> String {
        match self {
            Self::Named(names) => Vec::from_iter(names.iter().map(String::as_str)).join(","),
            Self::Matching(pattern, _) => pattern.clone(),
        }
    }

    pub fn check(&self) -> Result<(), Cause> {
        match self {
            Self::Named(names) if names.is_empty() => Err("the list of Kafka topics is empty".into()),
            Self::Named(names) => names.iter().try_for_each(|name| check_name(name)),
            Self::Matching(pattern, Err(error)) => {
                Err(format!("the pattern `{pattern}` for Kafka topics is no regular expression: {error}").into())
            }
            Self::Matching(..) => Ok(()),
        }
    }
}

fn check_name(topic: &str) -> Result<(), Cause> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&topic.len()) && topic.chars().all(is_legal) {
        return Ok(());
    }
    let hint = match topic {
        _ if topic.contains(',') => "; `kafka::topics` reads several",
        _ if topic.contains(['*', '^', '|']) => "; `kafka::topics_matching` reads those that match a pattern",
        _ => "",
    };
    Err(format!("{topic:?} cannot be a Kafka topic: a name has 1 to 249 letters, digits, `.`, `_` or `-`{hint}").into())
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.only()) {
            (_, Some(topic)) => write!(f, "the Kafka topic `{topic}`"),
            (Self::Named(_), None) => write!(f, "the Kafka topics `{}`", self.label().replace(',', "`, `")),
            (Self::Matching(pattern, _), None) => write!(f, "the Kafka topics that match `{pattern}`"),
        }
    }
}
