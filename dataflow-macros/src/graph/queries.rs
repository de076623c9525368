//! `#[queryable(..)]`: which stages have a state that can be asked for.

use super::Node;
use crate::errors::{Errors, Result};
use crate::table::Kind;

pub(super) fn check(node: &Node, errors: &mut Errors) -> Result<()> {
    let (Some(word), label) = (node.annotations.find("queryable"), &node.label) else { return Ok(()) };
    let has_surroundings =
        node.annotations.variables().next().is_some() || node.functions().any(|function| function.ctx.is_some());
    let reason = match node.kind {
        _ if node.is_switched() => "it may be switched off; remove the `#[when]`",
        Kind::Aggregate(_) if has_surroundings => {
            "its value must not depend on `ctx`, a `#[state]`, a `#[local]` or a `#[side]`; move those to a `map` before it"
        }
        Kind::Aggregate(_) => return Ok(()),
        _ if node.has_unkeyed_state() => "a question names a key, and this stream is not keyed",
        _ if node.annotations.find("state").is_some() => return Ok(()),
        _ => {
            "only a running aggregate or a `#[state(..)]` can be; for the results of a window, follow it with \
              `key_by(..) -> last()`"
        }
    };
    Err(errors.add(word, format!("`{label}` cannot be queried: {reason}")))
}
