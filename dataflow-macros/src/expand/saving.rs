//! Showing a checkpoint what a chain keeps. The words for what each store holds are a part of the saved format.

use proc_macro2::{Ident, Span, TokenStream};

use super::aggregate::kept_values;
use super::bounds::{Claim, verdict};
use super::chain::Loop;
use super::gate::selector;
use super::scope::TIMERS;
use super::var;
use crate::graph::{Node, NodeId};
use crate::syntax::{Extent, Variable};
use crate::table::{Aggregate, Kind, Shape};

fn can_be_saved(guilty: impl Into<Extent>, value: TokenStream) -> Claim {
    Claim::new("CanBeSaved", guilty, value)
}

/// Where a variable's type is written, or else its name.
fn place_of(variable: &Variable) -> Extent {
    variable.ty.as_ref().map_or_else(|| variable.name.span().into(), Extent::of)
}

/// Statements that make the `sink` of a `collect()` one that saves its records.
pub(super) fn collected(span: Span) -> TokenStream {
    let checked = can_be_saved(span, code!(span=> __df::kept_record(gate.kind()))).guard(&code!(span=> sink));
    code!(span=> #checked let sink = __df::SavedCollected::new(sink);)
}

impl Loop<'_> {
    /// The closure that leads a visit to each store of the chain. To be written after its loop.
    pub(super) fn stores(&self) -> TokenStream {
        let span = self.graph.nodes[self.chains.chains[self.chain].head].span;
        if !self.graph.is_checkpointed() {
            return code!(span=> __df::no_stores);
        }
        let nodes = self.chains.nodes_in(self.chain);
        let visits: TokenStream = nodes.map(|id| self.with_state_of(id, self.visits(id))).collect();
        let state = self.state.iter().map(|(name, _)| name);
        code!(span=> |(#(#state,)*), locals, visit| { #visits ::core::result::Result::Ok(()) })
    }

    /// The variable of this name and number, if the loop keeps it.
    pub(super) fn kept(&self, name: &str, number: usize) -> Option<&Ident> {
        let wanted = var(Span::call_site(), name, number);
        self.state.iter().chain(&self.locals).map(|(name, _)| name).find(|name| **name == wanted)
    }

    /// The local of this name and number, if the loop keeps it: an expression of its type, and one for an `Option` of a
    /// reference to it. A trial builds no locals.
    fn local(&self, span: Span, name: &str, number: usize) -> Option<(TokenStream, TokenStream)> {
        let wanted = var(span, name, number);
        let field = syn::Index::from(self.locals.iter().position(|(name, _)| *name == wanted)?);
        Some((code!(span=> locals.as_ref().unwrap().#field), code!(span=> locals.as_mut().map(|all| &mut all.#field))))
    }

    fn visits(&self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let names: Vec<String> = node.annotations.state.iter().map(|state| state.name.to_string()).collect();
        if node.has_unkeyed_state() {
            return self.unkeyed_visits(id, &names.join(", "));
        }
        let aggregate = node.aggregate.as_ref().map_or_else(|| node.label.clone(), |call| call.label());
        let state = format!("state({})", names.join(", "));
        let mut stores = vec![("state", state), ("totals", aggregate.clone())];
        stores.extend(TIMERS.map(|(_, name)| (name, name.to_owned())));
        let stores = stores.into_iter().filter_map(|(name, holds)| Some((self.kept(name, id)?.clone(), holds)));
        let stores =
            stores.chain(self.by_entry(id).into_iter().map(|it| (it.store, format!("entries({})", it.variable.name))));
        let mut keyed: TokenStream =
            stores.map(|(store, holds)| code!(span=> visit.keyed(#id, #holds, verdict.pass(&mut *#store))?;)).collect();
        let driver = self.kept("driver", id);
        keyed.extend(driver.map(|driver| code!(span=> visit.operator(#id, #aggregate, verdict.pass(&mut *#driver))?;)));
        let checked = (!keyed.is_empty()).then(|| verdict(self.claims(id)));
        keyed.extend(checked.is_some().then(|| self.upgrade(id)));

        let label = &node.label;
        // That of an `event_time` is a local, and that of a `wall_time` is not.
        let own = self.kept("stamper", id).map(|stamper| code!(span=> ::core::option::Option::Some(#stamper)));
        let stamper = self.local(span, "stamper", id).map(|(_, local)| local).or(own);
        let stamper = stamper.map(|stamper| code!(span=> visit.list(#id, #label, #stamper)?;));
        let shared = self.broadcast_visits(id);
        code!(span=> #checked #keyed #stamper #shared)
    }

    fn unkeyed_visits(&self, id: NodeId, names: &str) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let (state, holds) = (var(span, "state", id), format!("subtask_state({names})"));
        let fields: Vec<syn::Index> = (0..node.annotations.state.len()).map(syn::Index::from).collect();
        let variables = node.annotations.state.iter().zip(&fields);
        let checked = verdict(variables.map(|(it, field)| can_be_saved(place_of(it), code!(span=> #state.#field.0))));
        let merge = match node.keeps_only_lists() {
            true => {
                code!(span=> Some(|own, more| { #(::core::iter::Extend::extend(&mut own.#fields.0, more.#fields.0);)* }))
            }
            false => code!(span=> None),
        };
        let (upgrade, shared) = (self.upgrade(id), self.broadcast_visits(id));
        code!(span=>
            #checked
            visit.unkeyed(#id, #holds, verdict.pass(&mut *#state), ::core::option::Option::#merge)?;
            #upgrade
            #shared
        )
    }

    fn broadcast_visits(&self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let shared = node.annotations.broadcast_state.iter().zip(node.annotations.locals.len()..);
        let shared = shared.filter_map(|(variable, index)| {
            let (typed, local) = self.local(span, &format!("local_{id}"), index)?;
            let holds = format!("broadcast_state({})", variable.name);
            let verdict = verdict([can_be_saved(place_of(variable), typed)]);
            Some(code!(span=> #verdict visit.broadcast(#id, #holds, verdict.pass(#local))?;))
        });
        shared.collect()
    }

    /// That each of the user's types in the stores of `id` can be saved.
    fn claims(&self, id: NodeId) -> Vec<Claim> {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let homes = (0..node.inputs.len()).filter_map(|side| self.graph.key_home(id, side));
        let selectors: Vec<Ident> = homes.map(|home| selector(span, home)).collect();
        let mut values: Vec<TokenStream> =
            selectors.iter().take(1).map(|it| code!(span=> #it.owned().value())).collect();
        let kept = selectors.iter().enumerate().filter(|&(side, _)| keeps_records(node, side));
        values.extend(kept.map(|(_, selector)| code!(span=> __df::kept_record(#selector.kind()))));
        let accumulator = match (self.kept("totals", id), self.kept("accumulator", id)) {
            (Some(totals), _) => Some(code!(span=> *#totals.at(__df::unknown()).1)),
            (_, kind) => {
                kind.filter(|_| node.shape() != Some(Shape::SlidingCount)).map(|kind| code!(span=> #kind.value()))
            }
        };
        let unwrapped = |kept| code!(span=> *(&(&#kept).__probe()).unwrapped());
        values.extend(
            accumulator.iter().flat_map(|acc| kept_values(node.aggregate.as_deref().unwrap_or(node.call()), acc, span)),
        );
        let measures =
            self.kept("driver", id).filter(|_| node.kind == Kind::Operator && node.call().operator.has_measure());
        values.extend(measures.map(|driver| unwrapped(code!(span=> #driver.operator))));
        let mut claims: Vec<Claim> = values.into_iter().map(|value| can_be_saved(span, value)).collect();
        if let (Some(trigger), Some(kind)) = (node.trigger(), self.kept("trigger_state", id)) {
            claims.push(can_be_saved(trigger.written, code!(trigger.written.start=> #kind.value())));
        }
        if let Some(driver) = self.kept("driver", id).filter(|_| node.is_transform()) {
            let written = Extent::of(&node.call().values[0]);
            claims.push(Claim::new("Checkpointed", written, code!(written.start=> #driver.operator)));
        }
        if let Some(state) = self.kept("state", id) {
            claims.extend(node.annotations.state.iter().enumerate().map(|(index, variable)| {
                let field = syn::Index::from(index);
                let value = code!(span=> (*#state.at(__df::unknown()).1).#field.0);
                let is_step = node.call().operator.is_step;
                can_be_saved(place_of(variable), if is_step { unwrapped(value) } else { value })
            }));
        }
        claims.extend(self.by_entry(id).into_iter().map(|it| {
            let store = it.store;
            can_be_saved(place_of(it.variable), code!(span=> #store.entry()))
        }));
        claims
    }
}

/// Whether whole records of one input are among what `node` keeps.
fn keeps_records(node: &Node, side: usize) -> bool {
    let keeps = Aggregate::keeps_records;
    match node.kind {
        Kind::Aggregate(which) => keeps(which),
        Kind::Window { .. } => node.shape() == Some(Shape::SlidingCount) || node.window_aggregate().is_none_or(keeps),
        Kind::WindowJoin => true,
        _ => node.rules().is_some_and(|rules| rules.keeps.contains(&side)),
    }
}
