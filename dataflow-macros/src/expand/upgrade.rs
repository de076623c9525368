//! Telling a checkpoint how a stage takes over stores that were saved with other variables, or without its `#[ttl]`.

use proc_macro2::TokenStream;

use super::chain::Loop;
use super::scope::initial_state;
use super::{for_types, var};
use crate::graph::NodeId;
use crate::syntax::{Conversion, Migration};
use crate::table::Kind;

impl Loop<'_> {
    /// Statements that follow the visits to the stores of `id`, where there is a `verdict` on their types.
    pub(super) fn upgrade(&self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let ttl = match self.kept("new_ttl", id) {
            Some(ttl) => code!(span=> ::core::option::Option::Some(*#ttl)),
            None => code!(span=> ::core::option::Option::None),
        };
        let is_timed = node.is_timed();
        let stage = code!(span=> __df::Upgradable { node: #id, is_timed: #is_timed, ttl: #ttl });
        if node.annotations.find("state").is_none() {
            let takes_ttl = matches!(node.kind, Kind::Aggregate(_)) || node.rules().is_some_and(|it| it.takes_ttl);
            return if takes_ttl || node.step().is_some() {
                code!(span=> visit.upgrade(#stage)?;)
            } else {
                code!(span=>)
            };
        }

        let state = var(span, "state", id);
        let value =
            if node.has_unkeyed_state() { code!(span=> &*#state) } else { code!(span=> #state.at(__df::unknown()).1) };
        let typed = for_types(span, code!(span=> variables.is(#value);));
        let migrations = &node.annotations.migrations;
        let names = migrations.iter().map(|Migration { from, conversion }| {
            let (from, to) = (from.to_string(), conversion.as_ref().map(|conversion| conversion.to.to_string()));
            let to = to.map_or_else(|| code!(span=> None), |to| code!(span=> Some(#to)));
            code!(span=> (#from, ::core::option::Option::#to))
        });
        let conversions = migrations.iter().enumerate().filter_map(|(index, migration)| {
            let Conversion { to, saved_type, function } = migration.conversion.as_ref()?;
            let field = syn::Index::from(node.annotations.state.iter().position(|variable| variable.name == *to)?);
            let (parameter, body) = (&function.parameters[0], &function.body);
            let body = match &function.output {
                Some(output) => code!(span=> { let converted: #output = #body; converted }),
                None => body.clone(),
            };
            Some(code!(span=>
                if let ::core::option::Option::Some(saved) = old.get::<#saved_type>(#index)? {
                    let #parameter = saved;
                    today.#field.0 = #body;
                }
            ))
        });
        let initial = initial_state(id, node);
        code!(span=>
            let variables = __df::Kind::new();
            #typed
            visit.upgrade_variables(#stage, verdict.pass(variables), &[#(#names),*], |old| {
                #[allow(unused_mut)]
                let mut today = old.start_with(verdict.pass(#initial));
                #(#conversions)*
                __df::Fallible::Ok(today)
            })?;
        )
    }
}
