//! What each name stands for, and that every stream is read.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::statements::{Builder, Value};
use super::{Edge, Input, NodeId, StreamId};
use crate::errors::{Result, bail, list, nearest, suggest};
use crate::syntax::tokens::contains_word;

/// The `let`s so far, in order. A later one shadows an earlier.
#[derive(Default)]
pub(super) struct Names {
    declared: Vec<Named>,
    /// The sources that are a lone word, which is either a variable of the user's or a slip for a stream's name.
    suspects: Vec<(Ident, NodeId)>,
}

/// An index of [`Names`].
#[derive(Clone, Copy)]
pub(super) struct NameId(usize);

struct Named {
    name: Ident,
    value: Result<Value>,
    is_read: bool,
    /// The tags and side outputs of its statement.
    tags: Vec<Tag>,
    /// How many suspects came before the end of its statement.
    suspects_before: usize,
}

pub(super) struct Tag {
    pub name: Ident,
    stream: StreamId,
    is_read: bool,
}

impl Tag {
    pub fn new(name: Ident, stream: StreamId) -> Self {
        Self { name, stream, is_read: false }
    }
}

impl Names {
    pub fn declare(&mut self, name: Ident, value: Result<Value>, tags: Vec<Tag>) {
        let is_read = matches!(value, Ok(Value::Split(_) | Value::Sunk(_)));
        self.declared.push(Named { name, value, is_read, tags, suspects_before: self.suspects.len() });
    }

    pub fn find(&self, name: &Ident) -> Option<NameId> {
        self.declared.iter().rposition(|named| named.name == *name).map(NameId)
    }

    /// Notes that `source` is the lone `word`, and gives the name that it is most like.
    pub fn suspect(&mut self, word: &Ident, source: NodeId) -> Option<&Ident> {
        self.suspects.push((word.clone(), source));
        let near = nearest(&word.to_string(), self.declared.iter().map(|named| named.name.to_string()))?;
        self.declared.iter().map(|named| &named.name).rfind(|name| **name == near)
    }

    pub fn any_in(&self, tokens: &TokenStream) -> bool {
        self.declared.iter().any(|named| named.is_in(tokens))
    }

    /// Whatever a broken statement mentions may have been read by it.
    pub fn excuse_all_in(&mut self, statement: &TokenStream) {
        self.declared.iter_mut().filter(|named| named.is_in(statement)).for_each(Named::excuse);
    }
}

impl Builder<'_> {
    /// The value of `name`, as read here.
    pub(super) fn read(&mut self, NameId(id): NameId, name: &Ident) -> Result<Value> {
        let named = &mut self.names.declared[id];
        named.is_read = true;
        let place = name.span().into();
        let reread = |input: Input| {
            let edges = input.edges.into_iter().map(|edge| Edge { read: place, ..edge }).collect();
            Input { edges, place, ..input }
        };
        match named.value.clone()? {
            Value::Stream(input) => Ok(Value::Stream(reread(input))),
            Value::Connected(_, inputs, first) => {
                Ok(Value::Connected(name.clone(), inputs.into_iter().map(reread).collect(), first))
            }
            Value::Split(_) => {
                let tags = list(named.tags.iter().map(|tag| format!("{name}.{}", tag.name)));
                bail!(self, name, "`{name}` is a split, which is read only through its tags: {tags}")
            }
            Value::Sunk(_) => {
                bail!(self, name, "`{name}` ends in a sink, so it has no records to read; name the stream before that")
            }
        }
    }

    pub(super) fn read_tag(&mut self, NameId(id): NameId, tag: &Ident) -> Result<StreamId> {
        let Named { name, value, tags, .. } = &mut self.names.declared[id];
        value.as_ref().map_err(|reported| *reported)?;
        if let Some(found) = tags.iter_mut().find(|known| known.name == *tag) {
            found.is_read = true;
            return Ok(found.stream);
        }
        let hint = if tags.is_empty() {
            "tags come from a `split` or a `#[side(..)]` in the statement that has the name".to_owned()
        } else {
            suggest(&tag.to_string(), "tags", tags.iter().map(|tag| tag.name.to_string()))
        };
        bail!(self, tag, "`{name}` has no tag `{tag}`; {hint}")
    }

    pub(super) fn check_reads(&mut self) {
        // A name that nothing reads, and a word that is much like it and names no stream, are one mistake.
        for (index, (word, source)) in self.names.suspects.iter().enumerate() {
            let source = &mut self.graph.nodes[*source];
            let is_meant = |named: &&mut Named| {
                let is_own = source.statement.as_ref() == Some(&named.name);
                let is_near = nearest(&word.to_string(), [named.name.to_string()]).is_some();
                let could_be_meant = named.name == *word || (is_near && index >= named.suspects_before);
                could_be_meant && !is_own && named.unread().next().is_some()
            };
            let Some(named) = self.names.declared.iter_mut().rfind(is_meant) else { continue };
            let message = match &named.name {
                name if name == word => format!("`{word}` is read before its `let`; move this pipeline below that"),
                name => format!("unknown stream `{word}`; did you mean `{name}`?"),
            };
            self.errors.add(word, message);
            source.expression = quote!(__df::unknown());
            named.excuse();
        }
        for (word, path) in self.names.declared.iter().flat_map(Named::unread) {
            let remedy = format!("to drop its records on purpose, add `{path} -> discard();`");
            self.errors.add(word, format!("nothing reads `{path}`; {remedy}"));
        }
    }
}

impl Named {
    fn is_in(&self, tokens: &TokenStream) -> bool {
        contains_word(tokens.clone(), &self.name.to_string())
    }

    fn excuse(&mut self) {
        self.is_read = true;
        self.tags.iter_mut().for_each(|tag| tag.is_read = true);
    }

    /// Each of its streams that nothing reads: where it is declared, and how it would be read.
    fn unread(&self) -> impl Iterator<Item = (&Ident, String)> {
        let own = (!self.is_read).then(|| (&self.name, self.name.to_string()));
        let tags = self.tags.iter().filter(|tag| !tag.is_read);
        let tags = tags.map(|tag| (&tag.name, format!("{}.{}", self.name, tag.name)));
        own.into_iter().chain(tags).filter(|_| self.value.is_ok())
    }
}
