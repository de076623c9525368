//! What a function in a loop is given beside its record: state, locals, side outputs and `ctx`.

mod by_entry;

use proc_macro2::{Ident, Span, TokenStream};

use super::bounds::Claim;
use super::call::Surroundings;
use super::chain::Loop;
use super::var;
use crate::graph::{Node, NodeId};
use crate::syntax::{Extent, Variable};
use crate::table::Kind;

/// Why a function is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// `record` has come on this side.
    Record(usize),
    /// A timer of `key` and `hash` is due at `time`; a wall timer if not `event`.
    Timer { event: bool },
    /// The input has ended. If the node has state, `key` and `state` are one key's.
    End,
    /// A barrier or the end is about to be passed on. The function runs once for the subtask, and has no key.
    Flush,
}

pub(super) struct Scope {
    /// Statements to put before the call.
    pub open: TokenStream,
    pub surroundings: Surroundings,
    /// Statements to put right after it.
    pub check: TokenStream,
    /// Statements to put after the last use of its result.
    pub close: TokenStream,
}

/// A table of one node's, with a value for each key.
pub(super) struct KeyedTable {
    pub name: Ident,
    /// Under a `#[ttl]`, the time from which a record keeps its key's value alive, and a comma.
    pub time: Option<TokenStream>,
}

/// The arms that have timers, each with the variable that holds those.
pub(super) const TIMERS: [(&str, &str); 2] = [("timer", "timers"), ("wall_timer", "wall_timers")];

pub(super) fn span_of(expression: &TokenStream) -> TokenStream {
    let guilty = Extent::of(expression);
    let checked = Claim::new("LengthOfTime", guilty, code!(guilty.start=> length)).require();
    code!(guilty.start=> { let length = #expression; #checked ::core::convert::Into::<::dataflow::Span>::into(length) })
}

/// The type of a variable's value. That of one which is stored by entry is only its places.
fn type_of(variable: &Variable) -> TokenStream {
    if variable.is_by_entry() {
        return code!(variable.name.span()=> __df::Places);
    }
    variable.ty.clone().unwrap_or_else(|| code!(variable.name.span()=> _))
}

/// An expression that builds a subtask's own `variable`, where there is a `context`.
pub(super) fn first_value(id: NodeId, variable: &Variable) -> TokenStream {
    let (ty, init) = (type_of(variable), &variable.init);
    code!(variable.name.span()=> context.set_up(#id, || { let local: #ty = #init; __df::Fallible::Ok(local) })?)
}

/// An expression for the tuple of a node's `#[state]` variables, each with its initial value.
pub(super) fn initial_state(id: NodeId, node: &Node) -> TokenStream {
    let inits = node.annotations.state.iter().map(|variable @ Variable { name, init, .. }| {
        let ty = type_of(variable);
        let init =
            if variable.is_by_entry() { &code!(name.span()=> ::core::default::Default::default()) } else { init };
        code!(name.span()=> { let state: #ty = #init; __df::Exact(state) })
    });
    code!(node.span=> __df::call(#id, (), |()| (#(#inits,)*)))
}

impl Loop<'_> {
    pub(super) fn scope(&mut self, id: NodeId, occasion: Occasion, has_ctx: bool) -> Scope {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let (open, surroundings, check, close) = Default::default();
        let mut scope = Scope { open, surroundings, check, close };
        self.give_variables(id, occasion, &mut scope);
        let absent = || code!(span=> __df::Absent);
        let key = self.give_key(id, occasion, has_ctx, &mut scope);
        let [timers, wall_timers] = TIMERS.map(|(arm, name)| {
            let name = var(span, name, id);
            let is_given = node.hook(arm).is_some() && key.is_some() && occasion != Occasion::End;
            scope.check.extend(
                is_given
                    .then(|| code!(span=> #name.commit(__df::HashedKey(stored, hash, ::core::option::Option::None));)),
            );
            if is_given { code!(span=> #name.requests()) } else { absent() }
        });
        let clock = self.clock(span, id);
        let time = match occasion {
            _ if !node.is_timed() => absent(),
            Occasion::Timer { event: true } => code!(span=> __df::Timed(time, watermark)),
            Occasion::End => code!(span=> __df::Timed(time, i64::MAX)),
            _ => code!(span=> __df::Timed(time, #clock.highest())),
        };
        let out = if node.kind == Kind::Process { self.output(span, id, node.main, &mut scope) } else { absent() };
        let key = key.unwrap_or_else(absent);
        scope.surroundings.ctx =
            code!(span=> &__df::Ctx::new(task.subtask(), #time, #key, #out, #timers, #wall_timers));
        scope
    }

    fn output(&mut self, span: Span, id: NodeId, stream: Option<usize>, scope: &mut Scope) -> TokenStream {
        let emitter = self.emitter(span, (id, stream));
        scope.check.extend(code!(span=> #emitter.flow()?;));
        scope.surroundings.emits = true;
        code!(span=> __df::Output(#emitter, time))
    }

    /// The side outputs, the locals, and the state that is not keyed.
    fn give_variables(&mut self, id: NodeId, occasion: Occasion, scope: &mut Scope) {
        let node = &self.graph.nodes[id];
        for (side, &stream) in node.annotations.sides.iter().zip(&node.tagged) {
            let output = self.output(side.name.span(), id, Some(stream), scope);
            scope.surroundings.names.push((side.name.clone(), code!(side.name.span()=> &#output)));
        }
        if node.has_unkeyed_state() {
            let (span, state) = (node.span, var(node.span, "state", id));
            self.keep(&state, initial_state(id, node));
            let fields = node.annotations.state.iter().zip((0..).map(syn::Index::from));
            let names = fields.map(|(variable, field)| (variable.name.clone(), code!(span=> &mut #state.#field.0)));
            scope.surroundings.names.extend(names);
        }
        let is_broadcast_arm = matches!(occasion, Occasion::Record(side) if node.inputs[side].is_broadcast());
        let locals = node.annotations.locals.iter().map(|local| (local, true));
        let shared = node.annotations.broadcast_state.iter().map(|state| (state, is_broadcast_arm));
        for (index, (variable, is_mutable)) in locals.chain(shared).enumerate() {
            let span = variable.name.span();
            let name = var(span, &format!("local_{id}"), index);
            if self.keep_local(&name, first_value(id, variable)) && index < node.annotations.locals.len() {
                let flush = code!(span=> (&(&*#name).__probe()).flush_local(#name));
                self.after.extend(code!(span=> if flushes { task.check(#id, __df::call(#id, (), |()| #flush))?; }));
            }
            let value = if is_mutable { code!(span=> &mut *#name) } else { code!(span=> &*#name) };
            scope.surroundings.names.push((variable.name.clone(), value));
        }
    }

    /// Binds the key's `#[state]`, and gives the key for `ctx` if there is one to give.
    fn give_key(&mut self, id: NodeId, occasion: Occasion, has_ctx: bool, scope: &mut Scope) -> Option<TokenStream> {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let side = if let Occasion::Record(side) = occasion { side } else { node.keyed_side()? };
        let home = self.graph.key_home(id, side)?;
        let has_state = !node.annotations.state.is_empty();
        if occasion == Occasion::Flush || (!has_state && (!has_ctx || occasion == Occasion::End)) {
            return None;
        }
        let selector = self.selector(span, home);
        let key = match occasion {
            Occasion::Record(_) => code!(span=> __df::KeySelector::view(&*#selector, &record, &carried.key)),
            _ => code!(span=> #selector.lend(&key)),
        };
        scope.open.extend(code!(span=> let cleared = ::core::cell::Cell::new(false);));
        scope.open.extend(matches!(occasion, Occasion::Record(_)).then(|| code!(span=> let hash = carried.hash;)));
        if has_state {
            self.give_state(id, occasion, &key, scope);
        } else if let Occasion::Record(_) = occasion {
            let copy = var(span, "key_copy", id);
            self.keep(&copy, code!(span=> __df::key_copy(#selector.owned())));
            scope.open.extend(code!(span=> let stored = #copy.of(#key);));
        } else {
            scope.open.extend(code!(span=> let stored = &key;));
        }
        Some(code!(span=> __df::WithKey(#selector.lend(stored), &cleared)))
    }

    fn give_state(&mut self, id: NodeId, occasion: Occasion, key: &TokenStream, scope: &mut Scope) {
        let (variables, span) = (&self.graph.nodes[id].annotations.state, self.graph.nodes[id].span);
        let types: Vec<TokenStream> = variables.iter().map(type_of).collect();
        let KeyedTable { name: table, time } = self.keyed_table(id, "state", code!(span=> (#(__df::Exact<#types>,)*)));
        let values: Vec<Ident> = (0..variables.len()).map(|index| var(span, "value", index)).collect();
        let initial = initial_state(id, &self.graph.nodes[id]);
        let init = code!(span=> || #initial);
        // The table would drop an expired row by itself, and leave its entries behind.
        let forget = self.forget_entries(id);
        let forget_expired = |times: TokenStream| {
            let forget = forget.as_ref().filter(|_| time.is_some())?;
            Some(
                code!(span=> if let ::core::option::Option::Some(removed) = #table.remove_expired(lookup, #times) { #forget }),
            )
        };
        let remove = match &forget {
            Some(forget) => code!(span=> let removed = #table.remove_row(row); #forget),
            None => code!(span=> #table.remove_row(row);),
        };
        scope.open.extend(match occasion {
            Occasion::Record(_) => {
                let expired = forget_expired(code!(span=> ..=#time));
                code!(span=>
                    let lookup = __df::HashedKey(#key, hash, ::core::option::Option::Some(carried.ahead));
                    #expired
                    let (row, stored, state) = #table.entry(lookup, #time #init);
                )
            }
            Occasion::Timer { event } => {
                // On a timed stream, a wall timer's time says nothing of what has expired.
                let due =
                    if event || !self.graph.nodes[id].is_timed() { code!(span=> due) } else { code!(span=> i64::MIN) };
                let expired = forget_expired(code!(span=> ..#due));
                let (timers, due) = (var(span, TIMERS[usize::from(!event)].1, id), time.as_ref().map(|_| due));
                code!(span=>
                    let lookup = __df::HashedKey(#key, hash, #timers.ahead());
                    #expired
                    let (found, init) = (#table.find(lookup, #due), #init);
                    let row = found.unwrap_or_else(|| #table.entry(lookup, #time init).0);
                    let (stored, state) = #table.at(row);
                )
            }
            Occasion::End | Occasion::Flush => code!(span=> let (stored, state) = (&key, &mut state);),
        });
        scope.open.extend(code!(span=> let (#(__df::Exact(#values),)*) = &mut *state;));
        let selector = self.state_selector(id);
        scope.open.extend(self.open_entries(id, &selector, &values));
        scope.close.extend(match occasion {
            Occasion::Record(_) => code!(span=> if cleared.get() { #remove }),
            // A timer that outlives its key's state must not bring that back for ever, only by looking at it.
            Occasion::Timer { .. } => code!(span=>
                if cleared.get() || (found.is_none() && (&(&*state).__probe()).equal(state, &init())) {
                    #remove
                }
            ),
            Occasion::End | Occasion::Flush => TokenStream::new(),
        });
        let names =
            variables.iter().zip(&values).map(|(variable, value)| (variable.name.clone(), code!(span=> &mut *#value)));
        scope.surroundings.names.extend(names);
    }

    fn state_selector(&mut self, id: NodeId) -> Ident {
        let node = &self.graph.nodes[id];
        let home =
            node.keyed_side().and_then(|side| self.graph.key_home(id, side)).expect("a node with state is keyed");
        self.selector(node.span, home)
    }

    /// Declares a table of values of type `ty`, which expire if the node has a `#[ttl]`.
    pub(super) fn keyed_table(&mut self, id: NodeId, name: &str, ty: TokenStream) -> KeyedTable {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let forget = self.forget_entries(id).filter(|_| name == "state");
        let (name, selector) = (var(span, name, id), self.state_selector(id));
        let kinds = code!(span=> #selector.owned(), __df::Kind::<#ty>::new());
        let Some(ttl) = self.ttl(id) else {
            self.keep_keyed(id, &name, code!(span=> __df::keyed_state(#kinds)));
            return KeyedTable { name, time: None };
        };
        let is_new = self.keep_keyed(id, &name, code!(span=> __df::expiring_state(#kinds, #ttl)));
        let expire = |now: TokenStream| match &forget {
            Some(forget) => {
                code!(span=> while let ::core::option::Option::Some(removed) = #name.pop_expired(#now) { #forget })
            }
            None => code!(span=> #name.expire(#now);),
        };
        if node.is_timed() {
            self.on_watermark.extend(is_new.then(|| expire(code!(span=> watermark))));
            return KeyedTable { name, time: Some(code!(span=> time,)) };
        }
        if is_new {
            self.expire_by_the_clock(span, expire(code!(span=> now)), code!(span=> #name));
        }
        KeyedTable { name, time: Some(code!(span=> now,)) }
    }

    /// The node's `#[ttl]` in milliseconds, for the first value of something that a subtask keeps.
    pub(super) fn ttl(&mut self, id: NodeId) -> Option<TokenStream> {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let ttl = span_of(node.annotations.ttl.as_ref()?);
        let millis = self.setting(id, "ttl", code!(span=> __df::check_ttl(#ttl)));
        if self.graph.is_checkpointed() {
            let is_timed = node.is_timed();
            self.keep(&var(span, "new_ttl", id), code!(span=> context.new_ttl(#id, #is_timed, #millis)));
        }
        Some(millis)
    }

    /// Has each step begin by binding `now` and running `expire`, and has a step taken when `state` next expires.
    pub(super) fn expire_by_the_clock(&mut self, span: Span, expire: TokenStream, state: TokenStream) {
        self.before.extend(code!(span=> let now = task.now();));
        self.on_start.extend(expire);
        self.after.extend(code!(span=> task.wake_at(#state.next_expiry());));
    }
}
