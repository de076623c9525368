//! What `#[state]` needs on a stream that is not keyed or when it is stored by entry, and what `#[migrate]` needs.

use proc_macro2::TokenTree;

use super::Node;
use crate::errors::{Errors, Result, suggest};
use crate::syntax::{Variable, tokens};

impl Node {
    /// Whether it has a `#[state]` that is kept for each subtask.
    pub fn has_unkeyed_state(&self) -> bool {
        !self.annotations.state.is_empty() && self.keyed_side().is_none()
    }

    /// Whether the states of two of its subtasks can be merged, when the job resumes with fewer.
    pub fn keeps_only_lists(&self) -> bool {
        self.annotations.state.iter().all(is_list)
    }

    /// Whether it runs as one subtask, whatever options the job is given.
    pub(super) fn is_alone(&self) -> bool {
        match self.annotations.parallelism {
            Some(_) => self.annotations.literal_parallelism() == Some(1),
            None => self.inputs.iter().all(|input| input.facts.gathered),
        }
    }
}

/// Goes by the spelling of the type, or else of the initial value, so that a forgotten `key_by` gets a plain error.
fn is_list(variable: &Variable) -> bool {
    let written = tokens::open(variable.ty.clone().unwrap_or_else(|| variable.init.clone()));
    let is_in_path = |token: &&TokenTree| matches!(token, TokenTree::Ident(_)) || tokens::is_punct(token, ':');
    let mut path = written.iter().take_while(is_in_path);
    path.any(|token| ["Vec", "VecDeque", "vec"].iter().any(|list| tokens::is_word(token, list)))
}

pub(super) fn check_by_entry(node: &Node, errors: &mut Errors) -> Result<()> {
    let mut conversions = node.annotations.migrations.iter().filter_map(|migration| migration.conversion.as_ref());
    let by_entry = || node.annotations.state.iter().filter(|variable| variable.is_by_entry());
    let Some(Variable { name, .. }) = by_entry().next() else { return Ok(()) };
    let (guilty, trouble) = if node.has_unkeyed_state() {
        (name, "for each key, but this stream is not keyed; put `key_by(..) ->` before this stage")
    } else if node.annotations.queryable.is_some() {
        (
            name,
            "and may not fit in memory, so `#[queryable]` cannot copy it; ask another stage, such as a `last()` after this one",
        )
    } else if let Some(conversion) = conversions.find(|it| by_entry().any(|variable| variable.name == it.to)) {
        (
            &conversion.to,
            "and cannot be made by a `#[migrate]`; keep the old variable, and let the function move its entries",
        )
    } else {
        return Ok(());
    };
    Err(errors.add(guilty, format!("`{guilty}` is stored by entry {trouble}")))
}

pub(super) fn check_migrations(node: &Node, errors: &mut Errors) -> Result<()> {
    let names = || node.annotations.state.iter().map(|variable| variable.name.to_string());
    for migration in &node.annotations.migrations {
        let (from, to) = (&migration.from, migration.conversion.as_ref().map(|conversion| &conversion.to));
        let (guilty, message) = match to {
            Some(to) if names().all(|name| *to != name) => {
                let hint = suggest(&to.to_string(), "variables", Vec::from_iter(names()));
                (to, format!("this stage has no `#[state]` called `{to}`; {hint}"))
            }
            Some(to) if to == from => (
                to,
                format!(
                    "a checkpoint shows only by the name whether `{to}` has been converted; give the variable a new \
                     name with its new type"
                ),
            ),
            None if names().any(|name| *from == name) => {
                (from, format!("only a variable that is gone can be dropped; to start `{from}` afresh, rename it"))
            }
            _ => continue,
        };
        return Err(errors.add(guilty, message));
    }
    Ok(())
}
