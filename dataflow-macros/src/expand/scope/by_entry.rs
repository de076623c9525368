//! `#[state]` variables that are stored by entry. A key's row has only their places, and each has a store of its own.

use proc_macro2::{Ident, TokenStream};

use crate::expand::chain::Loop;
use crate::expand::var;
use crate::graph::NodeId;
use crate::syntax::Variable;

/// One such variable.
pub(in crate::expand) struct ByEntry<'g> {
    pub variable: &'g Variable,
    /// Its place among the node's variables.
    pub index: usize,
    pub store: Ident,
}

impl<'g> Loop<'g> {
    pub(in crate::expand) fn by_entry(&self, id: NodeId) -> Vec<ByEntry<'g>> {
        let variables = self.graph.nodes[id].annotations.state.iter().enumerate();
        let store = |variable: &Variable, index| var(variable.name.span(), &format!("entries_{id}"), index);
        let chosen = variables.filter(|(_, variable)| variable.is_by_entry());
        chosen.map(|(index, variable)| ByEntry { variable, index, store: store(variable, index) }).collect()
    }

    /// Declares their stores. Gives statements that bind each of their `values` anew, as the user's function sees it.
    pub(super) fn open_entries(&mut self, id: NodeId, selector: &Ident, values: &[Ident]) -> TokenStream {
        let mut statements = TokenStream::new();
        for ByEntry { variable, index, store } in self.by_entry(id) {
            let (span, ty, value) = (store.span(), &variable.ty, &values[index]);
            self.keep(&store, code!(span=> __df::entries(#selector.owned(), __df::Kind::<#ty>::new())));
            statements.extend(code!(span=> let mut entries = #store.of(stored); let #value = &mut entries.at(#value);));
        }
        statements
    }

    /// Statements that drop the entries of `removed`, a key with its state. `None` if no variable has any.
    pub(super) fn forget_entries(&self, id: NodeId) -> Option<TokenStream> {
        let (span, variables) = (self.graph.nodes[id].span, self.by_entry(id));
        let each = variables.iter().map(|ByEntry { index, store, .. }| {
            let field = syn::Index::from(*index);
            code!(span=> #store.of(&key).at(&mut state.#field.0).clear();)
        });
        (!variables.is_empty()).then(|| code!(span=> let (key, mut state) = removed; #(#each)*))
    }
}
