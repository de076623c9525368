//! The code of each operator in a loop.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;

use super::aggregate::aggregate;
use super::bounds::{self, Claim};
use super::call::{call, lend};
use super::chain::{Counted, Loop};
use super::scope::{KeyedTable, Occasion, Scope, span_of};
use super::var;
use crate::graph::{Node, NodeId};
use crate::syntax::tokens::add_variables;
use crate::syntax::{Extent, Function};
use crate::table::Kind;

impl Loop<'_> {
    /// What `id` does with a `record` on one of its sides, and all that follows in the region.
    pub(super) fn stage(&mut self, id: NodeId, side: usize, site: Counted) -> TokenStream {
        self.tallies.received[id].push(site.counter);
        if self.graph.nodes[id].is_switched() { self.switched(id, site) } else { self.act(id, side, site) }
    }

    /// The same, while `id` is on.
    pub(super) fn act(&mut self, id: NodeId, side: usize, site: Counted) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        match node.kind {
            Kind::Pass => self.onward(id, site),
            Kind::Split => self.split(id, site),
            Kind::Aggregate(_) => self.running(id, site),
            Kind::WallTime => self.wall_time(id, site),
            Kind::Print => self.print(id),
            Kind::Discard => code!(span=> __df::discard(record);),
            Kind::Process => self.process(id, side),
            kind if kind.is_on_trait() => self.operator(id, side),
            _ => self.function(id, side, site),
        }
    }

    /// Hands `record` on as the main output of `id`.
    fn onward(&mut self, id: NodeId, site: Counted) -> TokenStream {
        self.graph.nodes[id].main.map(|main| self.deliver(main, site)).unwrap_or_default()
    }

    /// An operator that calls one function for each record.
    fn function(&mut self, id: NodeId, side: usize, site: Counted) -> TokenStream {
        let node = &self.graph.nodes[id];
        let given = &super::step::function(id, node, side);
        let function = self.result_type(node, given).map_or_else(|| given.clone(), |ty| given.returning(ty));
        let span = function.start;
        let Scope { open, surroundings, check, close } = self.scope(id, Occasion::Record(side), function.ctx.is_some());
        let called = if node.kind.looks() || node.kind.is_sink() || self.would_shadow(id, &function.bindings()) {
            let record = if node.kind.looks() { code!(span=> &record) } else { code!(span=> record) };
            let call = call(id, &function, &[record], &surroundings);
            code!(span=> let result = #call;)
        } else {
            lend(id, &function, &surroundings)
        };
        let rest = self.take_result(id, &function, site);
        if close.is_empty() {
            code!(span=> #open #called #check #rest)
        } else {
            code!(span=> #open #called #check { #rest } #close)
        }
    }

    /// What `function` must return, where that is known. Saying so puts a mismatch in the user's body.
    fn result_type(&self, node: &Node, function: &Function) -> Option<TokenStream> {
        let span = node.span;
        let fallible = |value| match function.leaves_error_open() {
            true => code!(span=> __df::Fallible<#value>),
            false => code!(span=> ::core::result::Result<#value, _>),
        };
        Some(match node.kind {
            Kind::Map => self.graph.streams[node.main?].types.first()?.clone(),
            Kind::Filter => code!(span=> ::core::primitive::bool),
            Kind::FilterMap => code!(span=> ::core::option::Option<_>),
            Kind::EventTime => code!(span=> ::core::primitive::i64),
            Kind::Inspect | Kind::ForEach => code!(span=> ()),
            Kind::TryMap => fallible(code!(span=> _)),
            Kind::TryForEach => fallible(code!(span=> ())),
            _ => return None,
        })
    }

    /// What becomes of a function's `result`.
    fn take_result(&mut self, id: NodeId, function: &Function, site: Counted) -> TokenStream {
        let node = &self.graph.nodes[id];
        let body = Extent::of(&function.body);
        let span = body.start;
        let (site, count) =
            if node.kind == Kind::FlatMap { self.counted(span, false) } else { (site, TokenStream::new()) };
        let onward = match node.main {
            Some(_) if node.is_switched() && node.kind == Kind::Filter => return code!(span=> passes = result;),
            Some(_) if node.is_switched() && node.kind == Kind::Inspect => TokenStream::new(),
            Some(_) if node.is_switched() => {
                let taken = bounds::record_of(node.inputs[0].edges[0].stream, body);
                let same = Claim::new("SameAsInput", body, code!(span=> record)).against(taken).require();
                [same, self.send(span, (id, node.main))].into_iter().collect()
            }
            Some(main) if node.inputs.len() == 2 => {
                [bounds::same_as_other_arms(main, body), self.send(span, (id, node.main))].into_iter().collect()
            }
            Some(main) if matches!(node.kind, Kind::Filter | Kind::FilterMap) => self.branch(span, main, site),
            _ => self.onward(id, site),
        };
        let checked = code!(span=> task.check(#id, (&(&result).__probe()).sendable(result))?);
        match node.kind {
            Kind::Map => code!(span=> let record = result; #onward),
            Kind::TryMap => code!(span=> let record = #checked; #onward),
            Kind::Filter => code!(span=> if result { #onward }),
            Kind::FilterMap => code!(span=> if let ::core::option::Option::Some(record) = result { #onward }),
            Kind::FlatMap => {
                let counted = var(span, "count", site.counter);
                let checked = Claim::new("Iterable", body, code!(span=> result)).require();
                // The iterator is the user's code too, and may never end.
                code!(span=>
                    #checked
                    let blame = __df::Blame(#id);
                    let items = ::core::iter::IntoIterator::into_iter(result);
                    let may_be_long = __df::may_be_long(&items);
                    for record in items {
                        #count
                        if may_be_long && #counted % 65_536 == 0 {
                            task.is_alive()?;
                        }
                        #onward
                    }
                    blame.lift();
                )
            }
            Kind::TryForEach => code!(span=> let () = #checked;),
            Kind::EventTime => self.event_time(id, &onward, site),
            _ => code!(span=> let () = result; #onward),
        }
    }

    /// Whether leaving `names` in scope would hide a variable from the code after `id`, or show it one that it must not
    /// see. A record cannot then be lent from.
    pub(super) fn would_shadow(&self, id: NodeId, names: &BTreeSet<String>) -> bool {
        let mut follows = vec![false; self.graph.nodes.len()];
        follows[id] = true;
        let later = self
            .graph
            .nodes
            .iter()
            .enumerate()
            .skip(id + 1)
            .filter(|&(later, _)| self.chains.of_node[later] == self.chain);
        later.into_iter().any(|(later, node)| {
            follows[later] = node.edges().any(|edge| follows[self.graph.streams[edge.stream].node]);
            follows[later] && !mentions(node).is_disjoint(names)
        })
    }

    fn event_time(&mut self, id: NodeId, onward: &TokenStream, site: Counted) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].call().functions[0].start);
        let (stamper, clock) = (var(span, "stamper", id), self.own_clock(id));
        let delay = span_of(&node.call().values[0]);
        let [idle_after, advance_after] =
            [&node.annotations.idle_after, &node.annotations.advance_after].map(|given| {
                given.as_ref().map(span_of).map_or_else(
                    || code!(span=> ::core::option::Option::None),
                    |given| code!(span=> ::core::option::Option::Some(#given)),
                )
            });
        let first =
            self.setting(id, "event_time", code!(span=> __df::EventTime::new(#delay, #idle_after, #advance_after)));
        self.keep_local(&stamper, first);
        let settings = var(node.span, "event_time", id);
        self.job.extend(code!(span=> launch.report_silence_after(#settings.idle_after(), #settings.advance_after());));
        let (outliers, _) = self.counter(span);
        self.tallies.outliers[id].push(outliers);
        let arrived = var(span, "count", site.counter);
        // The first two counters are not the loop's own. They count the records that the chain takes.
        let arrived = if site.counter < 2 { code!(span=> records as u64) } else { code!(span=> #arrived) };
        self.before.extend(code!(span=> #stamper.begin(&task.splits(), records > 0, task.now(), #clock);));
        self.after.extend(code!(span=>
            task.add_count(#outliers, #stamper.finish(&task.splits(), #arrived, task.now(), #clock));
            task.wake_at(#stamper.next_time());
            task.show_holder(#stamper.holder(), #stamper.is_holder_silent());
        ));
        code!(span=> let time: i64 = result; { #onward } #stamper.observe(time, #clock);)
    }

    fn wall_time(&mut self, id: NodeId, site: Counted) -> TokenStream {
        let span = self.graph.nodes[id].span;
        let (stamper, clock, onward) = (var(span, "stamper", id), self.own_clock(id), self.onward(id, site));
        self.keep(&stamper, code!(span=> <__df::WallTime as ::core::default::Default>::default()));
        self.before.extend(code!(span=> #stamper.begin(task.now(), #clock); task.tick_after(#stamper.time());));
        code!(span=> let time = #stamper.time(); #onward)
    }

    fn own_clock(&self, id: NodeId) -> proc_macro2::Ident {
        let node = &self.graph.nodes[id];
        var(node.span, "clock", node.main.map_or(0, |main| self.chains.homes[main].clock))
    }

    fn print(&mut self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let printer = var(span, "printer", id);
        let label = node.call().values.first().cloned().unwrap_or_else(|| code!(span=> ""));
        self.keep(&printer, code!(span=> context.set_up(#id, || __df::printer(&(#label), &context.subtask_of(#id)))?));
        self.after.extend(code!(span=> task.check(#id, __df::flush_printer(#printer))?;));
        let checked = Claim::new("Printable", span, code!(span=> *(&(&record).__probe()).debugged()));
        let checked = checked.guard(&code!(span=> record));
        code!(span=>
            #checked
            let shown = (&(&record).__probe()).shown(&record);
            task.check(#id, __df::call(#id, (), |()| __df::print(#printer, &shown)))?;
        )
    }

    /// An aggregate with no window: a value for each record.
    fn running(&mut self, id: NodeId, site: Counted) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let has_ctx = node.call().functions.iter().any(|function| function.ctx.is_some());
        let Scope { open, surroundings, check, mut close } = self.scope(id, Occasion::Record(0), has_ctx);
        let selector = self.selector(span, self.graph.key_home(id, 0).expect("an aggregate is keyed"));
        let KeyedTable { name: totals, time } = self.keyed_table(id, "totals", code!(span=> _));
        let aggregate = aggregate(self.graph, id, &code!(span=> #selector.kind()), &surroundings);
        let (subtask, onward) = (self.subtask_of(span, id), self.onward(id, site));
        let copied = node.copies_records().then(|| Claim::new("CloneForResults", span, code!(span=> record)));
        let copied = copied.map(|claim| claim.guard(&code!(span=> aggregate)));
        // At the head of a chain, the edge into it has asked.
        let kept = (self.chains.is_fused(id) && bounds::keeps_records(node))
            .then(|| bounds::can_be_kept(span, &code!(span=> record)).guard(&code!(span=> aggregate)));
        close.extend(has_ctx.then(|| code!(span=> if cleared.get() { #totals.remove_row(row); })));
        let running =
            if node.call().members.is_empty() { code!(span=> running) } else { code!(span=> running_several) };
        let form = match super::narrow::narrowed(self.graph, id) {
            Some(_) => code!(span=> (record.1).0),
            None => code!(span=> __df::KeyAsGiven),
        };
        code!(span=>
            #open
            let form = #form;
            let aggregate = #aggregate;
            #kept
            #copied
            let mut aggregate = aggregate;
            let key = __df::KeySelector::view(&*#selector, &record, &carried.key);
            let key = __df::HashedKey(key, carried.hash, ::core::option::Option::Some(carried.ahead));
            let (row, key, acc) = #totals.entry(key, #time || __df::Aggregator::start(&mut aggregate));
            let value = task.check(#id, __df::#running(#selector.kind(), &mut aggregate, acc, record, #subtask))?;
            #check
            let key = #selector.lend(key);
            let record = (form.give((&key.__probe()).hand_on(key)), value);
            { #onward }
            #close
        )
    }
}

/// The names that the code of `node` in a loop may take from outside it.
fn mentions(node: &Node) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(call) = &node.call else { return names };
    names.extend(call.functions.iter().flat_map(Function::free_variables));
    let values = call.values.iter().filter(|_| matches!(node.kind, Kind::Aggregate(_)));
    values
        .chain(node.annotations.state.iter().map(|state| &state.init))
        .for_each(|tokens| add_variables(tokens.clone(), &mut names));
    for route in &call.routes {
        let mut used = BTreeSet::new();
        route
            .guard
            .iter()
            .chain(route.tags.iter().flat_map(|(_, value)| value))
            .for_each(|tokens| add_variables(tokens.clone(), &mut used));
        names.extend(&used - &crate::syntax::tokens::variables(route.pattern.clone()));
    }
    names
}
