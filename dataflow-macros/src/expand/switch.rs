//! A stage under `#[when(condition)]`.
//!
//! All that the stage keeps is an `Option`, which is filled only if the stage is on, and all its code stands in an
//! `if let` that opens those. So a stage that is off builds no local, checks no setting and saves nothing. The code
//! downstream must stay outside that `if let`, so it follows the result of a `filter`, and a port of any other stage.
//!
//! Even a branch that is never taken keeps a loop from using vector instructions. So the loop is compiled a second time,
//! for when all its switched stages are off.

use std::mem;

use proc_macro2::{Ident, Span, TokenStream};

use super::chain::{Counted, Loop, Port};
use super::var;
use crate::graph::{Node, NodeId};
use crate::table::Kind;

/// The code after a switched stage with a port is inlined on both ways to it, so each such stage doubles that code. A
/// chain with more of them than this leaves the choice to the compiler.
const MOST_INLINED: usize = 3;

/// The variable that holds the condition of a node.
pub(super) fn condition(id: NodeId, node: &Node) -> Ident {
    var(node.span, "when", id)
}

impl Loop<'_> {
    /// What a switched node does with a `record`, and all that follows in the region.
    pub(super) fn switched(&mut self, id: NodeId, site: Counted) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let Some(main) = node.main.filter(|_| node.kind.looks()) else {
            if site.single && matches!(node.kind, Kind::Map | Kind::TryMap | Kind::FilterMap) {
                self.single_ports.insert((id, node.main));
            }
            let (when, off) = (condition(id, node), self.pass_by(id));
            let on = self.if_on(id, |this| this.act(id, 0, site));
            // The way past comes first, so that the stage's results are held to the type of its input.
            return code!(span=> if !#when { #off } else { #on });
        };
        let test = self.if_on(id, |this| this.act(id, 0, site));
        let onward = self.branch(span, main, site);
        match node.kind {
            Kind::Filter => code!(span=>
                #[allow(clippy::useless_let_if_seq)]
                let mut passes = true;
                #test
                if passes { #onward }
            ),
            _ => code!(span=> #test #onward),
        }
    }

    /// `statements`, which bind `flow`. They are inlined twice, and in one copy every condition is the constant `false`.
    pub(super) fn with_fast_way_past(&self, span: Span, statements: TokenStream) -> TokenStream {
        let whens: Vec<Ident> =
            self.switched_state.iter().map(|&(id, _)| condition(id, &self.graph.nodes[id])).collect();
        if whens.is_empty() {
            return statements;
        }
        code!(span=>
            let step = __df::head(#[inline(always)] |is_any_on, ()| {
                #(let #whens = is_any_on && #whens;)*
                #statements
                flow?;
                __df::Flow::Ok(())
            });
            let flow = if #(#whens)||* { step(true, ()) } else { step(false, ()) };
        )
    }

    /// The attribute for the region of `port`, if that is the way past a switched stage, which should cost no call.
    pub(super) fn inlining_after_switch(&self, span: Span, (id, stream): Port) -> Option<TokenStream> {
        let has_port = |id: NodeId| self.graph.nodes[id].has_way_past();
        let ports = self.chains.nodes_in(self.chain).filter(|&id| has_port(id));
        let is_way_past = has_port(id) && stream.is_some() && stream == self.graph.nodes[id].main;
        (is_way_past && ports.count() <= MOST_INLINED)
            .then(|| code!(span=> #[cfg_attr(not(debug_assertions), inline(always))]))
    }

    /// Sends `record` on as the main output of a node that is off.
    fn pass_by(&mut self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        if node.main.is_none() {
            return code!(span=> __df::discard(record););
        }
        let send = self.send(span, (id, node.main));
        let Some(home) = self.graph.key_home(id, 0).filter(|_| node.kind.is_on_trait()) else { return send };
        // An operator gives owned records, and if they stay keyed, each has its key beside it.
        let selector = self.selector(span, home);
        match self.has_keys_beside((id, node.main)) {
            true => code!(span=> let record = __df::keep_with_key(#selector.kind(), &*#selector, record); #send),
            false => code!(span=> let record = __df::keep(#selector.kind(), record.0); #send),
        }
    }

    /// Puts all that `write` adds to the loop under the condition of `id`, and gives its own code likewise.
    fn if_on(&mut self, id: NodeId, write: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let when = condition(id, &self.graph.nodes[id]);
        let (earlier, state, locals) = (self.sections().map(mem::take), self.state.len(), self.locals.len());
        let code = write(self);

        let mut names = Vec::new();
        let kept = self.state[state..].iter_mut().chain(&mut self.locals[locals..]);
        // Other stages may use the same key function.
        for (name, first) in kept.filter(|(name, _)| !name.to_string().starts_with("selector")) {
            *first = code!(name.span()=>
                if #when { ::core::option::Option::Some(#first) } else { ::core::option::Option::None }
            );
            names.push(name.clone());
        }
        let guard = |code: TokenStream| match (code.is_empty(), names.is_empty()) {
            (true, _) => code,
            (false, true) => code!(when.span()=> if #when { #code }),
            (false, false) => code!(when.span()=>
                if let (true, #(::core::option::Option::Some(#names),)*) = (#when, #(&mut *#names,)*) { #code }
            ),
        };
        for (section, earlier) in self.sections().into_iter().zip(earlier) {
            let own = mem::replace(section, earlier);
            section.extend(guard(own));
        }
        let code = guard(code);
        names.retain(|name| self.state.iter().any(|(kept, _)| kept == name));
        self.switched_state.push((id, names));
        code
    }

    fn sections(&mut self) -> [&mut TokenStream; 5] {
        [&mut self.on_start, &mut self.on_watermark, &mut self.on_end, &mut self.on_flush, &mut self.after]
    }

    /// `code` that uses the state of `id`, so that it runs only if `id` is on.
    pub(super) fn with_state_of(&self, id: NodeId, code: TokenStream) -> TokenStream {
        match self.switched_state.iter().find(|(node, _)| *node == id) {
            Some((_, names)) if !code.is_empty() => opened(names, code),
            _ => code,
        }
    }
}

/// Runs `code` with each of `names` bound to the value in its `Option`.
fn opened(names: &[Ident], code: TokenStream) -> TokenStream {
    code!(names[0].span()=> if let (#(::core::option::Option::Some(#names),)*) = (#(&mut *#names,)*) { #code })
}
