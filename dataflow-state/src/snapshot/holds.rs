//! What the description of a part, [`StatePart::holds`](super::StatePart::holds), tells of its values. The words are
//! part of the released format.

use super::{OUTPUT, POSITION};

const WITH_TTL: &str = " with a ttl";

/// A description, taken apart.
#[derive(Clone, Copy)]
pub(super) struct Holds<'h> {
    /// All but the words about a `#[ttl]`.
    pub what: &'h str,
    pub has_ttl: bool,
}

impl<'h> Holds<'h> {
    pub fn parse(holds: &'h str) -> Self {
        let without = holds.strip_suffix(WITH_TTL);
        Self { what: without.unwrap_or(holds), has_ttl: without.is_some() }
    }

    /// Whether the values are `(key, value)` pairs.
    pub fn is_keyed(&self) -> bool {
        let is_list = [POSITION, OUTPUT, "event_time", "wall_time"].contains(&self.what);
        !is_list && !self.what.starts_with("broadcast_state(") && !self.what.starts_with("subtask_state(")
    }

    /// Whether each key's value is paired with the time when it expires. A join's records have times of their own.
    pub fn saves_expiry(&self) -> bool {
        self.has_ttl && !self.is_join()
    }

    pub fn is_join(&self) -> bool {
        self.what.split('.').next() == Some("join")
    }

    pub fn is_timers(&self) -> bool {
        ["timers", "wall_timers"].contains(&self.what)
    }

    /// The name of the variable, if these are the entries of a `ListState` or a `MapState`.
    pub fn entries_of(&self) -> Option<&'h str> {
        Some(self.what.strip_prefix("entries(")?.split_once(')')?.0)
    }

    /// The names of the variables, if this is a `#[state]`. Each key's or subtask's value is a tuple of them.
    pub fn variables(&self) -> Option<Vec<&'h str>> {
        let listed = self.what.strip_prefix("state(").or_else(|| self.what.strip_prefix("subtask_state("))?;
        Some(listed.strip_suffix(')')?.split(", ").collect())
    }
}
