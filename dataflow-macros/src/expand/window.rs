//! Windows and joins. Each heads its chain, and gives its results through a port.

use proc_macro2::{Ident, TokenStream};

use super::aggregate::aggregate;
use super::call::Surroundings;
use super::chain::{Loop, Site};
use super::scope::span_of;
use super::var;
use crate::graph::{Node, NodeId};
use crate::table::{Aggregate, Kind, Shape};

/// Whether the window is put together from panes.
fn has_panes(node: &Node) -> bool {
    node.shape() == Some(Shape::Sliding) && node.window_aggregate().is_some_and(Aggregate::is_mergeable)
}

/// If the window's aggregate is begun before the exchange, the further arguments of the edge that does so.
pub(super) fn combining(id: NodeId, node: &Node) -> Option<TokenStream> {
    let which = node.window_aggregate().filter(|which| which.is_mergeable() && node.inputs[0].is_newly_keyed())?;
    let span = node.span;
    let (aggregate, settings) = (var(span, "aggregate", id), var(span, "window", id));
    let grid = match node.shape()? {
        Shape::UntilEnd => code!(span=> ::core::option::Option::None),
        // Parts of different panes would not say which of two records came first.
        Shape::Sliding if which.picks_records() => return None,
        Shape::Tumbling | Shape::Sliding => code!(span=> ::core::option::Option::Some(#settings)),
        _ => return None,
    };
    let sees_late_records = !node.annotations.sides.is_empty() || node.annotations.allowed_lateness.is_some();
    let selector = super::gate::selector(span, (id, 0));
    Some(code!(span=> (#id, #selector), __df::Combiner::factory(#selector, #aggregate, #grid, #sees_late_records)))
}

impl Loop<'_> {
    /// What a window or a join does with a `record`, which still has its key beside it.
    pub(super) fn window(&mut self, id: NodeId, side: usize) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let (store, emit) = (var(span, "store", id), self.emit(id));
        let selector = self.selector(span, self.graph.key_home(id, side).expect("a window is keyed"));
        if side == 0 {
            self.declare_store(id, &store, &selector, &emit);
        }
        let is_timed = node.shape().is_none_or(Shape::is_timed);
        let add = match (node.kind, node.shape()) {
            (Kind::IntervalJoin, _) if side == 0 => code!(span=> add_left),
            (Kind::IntervalJoin, _) => code!(span=> add_right),
            (_, Some(Shape::Sliding)) if !has_panes(node) => code!(span=> add_to_each::<#side, _, _>),
            _ => code!(span=> add::<#side, _, _>),
        };
        let (take, take_part) = if is_timed {
            let (counter, late) = self.counter(span);
            self.tallies.late[id].push(counter);
            let onward = node.tagged.get(side).map(|&stream| self.deliver(stream, Site { counter, single: true }));
            (
                code!(span=>
                    if let ::core::option::Option::Some(record) = #store.#add(&*#selector, record, time, #emit)? {
                        #late += 1;
                        #onward
                    }
                ),
                code!(span=> #late += #store.add_part(part, time, #emit)?;),
            )
        } else {
            (code!(span=> #store.#add(&*#selector, record, #emit)?;), code!(span=> #store.add_part(part)?;))
        };
        if combining(id, node).is_none() {
            return take;
        }
        // The chain's input counts a part as one record.
        let (counter, summed) = self.counter(span);
        self.tallies.received[id].push(counter);
        code!(span=> match record {
            __df::Either::Left(record) => { #take }
            __df::Either::Right(part) => { #summed += part.records - 1; #take_part }
        })
    }

    /// The closure that a store gives its results to.
    fn emit(&mut self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let emitter = self.emitter(span, (id, node.main));
        let pairs = |time: TokenStream| code!(span=> |pair| #emitter.send(pair, #time));
        match (node.kind, node.shape().is_some_and(Shape::is_timed)) {
            (Kind::IntervalJoin, _) => code!(span=> |pair, time| #emitter.send(pair, time)),
            (Kind::WindowJoin, true) => {
                let pairs = pairs(code!(span=> window.end - 1));
                code!(span=> |window| __df::pairs(window.value, #pairs))
            }
            (Kind::WindowJoin, false) => {
                let pairs = pairs(code!(span=> time));
                code!(span=> |_, value| __df::pairs(value, #pairs))
            }
            (_, true) => code!(span=> |window| { let time = window.end - 1; #emitter.send(window, time) }),
            (Kind::Window { all: true }, false) => code!(span=> |_, value| #emitter.send(value, time)),
            (_, false) => code!(span=> |key, value| #emitter.send((key, value), time)),
        }
    }

    fn declare_store(&mut self, id: NodeId, store: &Ident, selector: &Ident, emit: &TokenStream) {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let settings = self.setting(id, "window", settings(node));
        let (key, subtask) = (code!(span=> #selector.owned()), code!(span=> context.subtask_of(#id)));
        let Some(shape) = node.shape() else {
            self.keep_keyed(id, store, code!(span=> __df::IntervalJoin::new(#key, #settings, #subtask)));
            self.on_watermark.extend(code!(span=> #store.advance(watermark);));
            return;
        };
        let aggregate = self.window_aggregate(id, selector);
        let retain = match node.annotations.find("allowed_lateness") {
            Some(word) => code!(word.span()=> ::core::option::Option::Some(|acc| ::core::clone::Clone::clone(acc)),),
            None => code!(span=> ::core::option::Option::None,),
        };
        let (ty, retain) = match shape {
            Shape::Sliding if has_panes(node) => (code!(span=> Sliding), None),
            Shape::Tumbling | Shape::Sliding => (code!(span=> Buckets), Some(retain)),
            Shape::Session => (code!(span=> Sessions), Some(retain)),
            Shape::TumblingCount => (code!(span=> TumblingCount), None),
            Shape::SlidingCount => (code!(span=> SlidingCount), None),
            Shape::UntilEnd => (code!(span=> UntilEnd), None),
        };
        self.keep_keyed(id, store, code!(span=> __df::#ty::new(#key, #settings, #aggregate, #retain #subtask)));
        if shape.is_timed() {
            self.on_watermark.extend(code!(span=> #store.advance(watermark, #emit)?;));
        } else {
            let open = (shape == Shape::UntilEnd && node.kind == Kind::Window { all: true })
                .then(|| code!(span=> #store.open();));
            self.on_end.extend(code!(span=> #open #store.end(#selector.kind(), #emit)?;));
        }
    }

    /// Builds the aggregate outside the loop, as the edge into it may need a copy too.
    fn window_aggregate(&mut self, id: NodeId, selector: &Ident) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let built = match (&node.aggregate, self.graph.key_home(id, 1)) {
            (Some(call), None) => aggregate(id, call, &code!(span=> #selector.kind()), &Surroundings::plain(span)),
            (_, right) => {
                let right = right.map(|home| super::gate::selector(span, home));
                code!(span=> __df::to_vecs(#selector.kind(), #right.kind()))
            }
        };
        let name = var(span, "aggregate", id);
        self.job.extend(code!(span=> let #name = #built;));
        self.tool(&name)
    }
}

/// An expression that checks the settings of a window or a join.
fn settings(node: &Node) -> TokenStream {
    let Some(window) = &node.call().shape else {
        let range = &node.call().values[0];
        return code!(node.span=> __df::Interval::new(#range));
    };
    let span = window.word.span();
    let or_zero =
        |given: &Option<TokenStream>| given.as_ref().map_or_else(|| code!(span=> ::dataflow::Span::ZERO), span_of);
    let (offset, lateness) = (or_zero(&window.offset), or_zero(&node.annotations.allowed_lateness));
    let (counts, spans) = (&window.arguments, window.arguments.iter().map(span_of));
    match window.shape {
        Shape::Tumbling => code!(span=> __df::Grid::tumbling(#(#spans,)* #offset, #lateness)),
        Shape::Sliding => code!(span=> __df::Grid::sliding(#(#spans,)* #offset, #lateness)),
        Shape::Session => code!(span=> __df::Gap::new(#(#spans,)* #lateness)),
        Shape::TumblingCount => code!(span=> __df::tumbling_count(#(#counts),*)),
        Shape::SlidingCount => code!(span=> __df::sliding_count(#(#counts),*)),
        Shape::UntilEnd => code!(span=> ::core::result::Result::Ok(())),
    }
}
