//! The stages that are written on the `Operator` trait: windows, joins, `transform` and their like.
//!
//! Each heads its chain, and gives its results through a port. The loop keeps it in a `Driver`, and calls that for each
//! record, for each watermark and at the end.
//!
//! For a built-in word, the library has a module and a function of that name. The function is called once, with the
//! type of the input, the word's arguments, and whatever its `Rules` add to those. It checks them, and gives a closure
//! that makes each subtask's operator.

mod pattern;

use proc_macro2::{Ident, TokenStream};

use super::aggregate::arguments;
use super::bounds::Claim;
use super::call::Surroundings;
use super::chain::{Counted, Loop};
use super::gate::selector;
use super::window::combining;
use super::{hidden, var};
use crate::graph::{Node, NodeId};
use crate::syntax::Extent;
use crate::table::{Kind, LateRecords, ResultTimes, Shape};

impl Loop<'_> {
    /// What such a stage does with a `record`, which still has its key beside it.
    pub(super) fn operator(&mut self, id: NodeId, side: usize) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let (driver, emit, selector) = (var(span, "driver", id), self.emit(id), self.input_selector(id, side));
        if side == 0 {
            self.declare_driver(id, &driver, &emit);
        }
        let name = Ident::new(if node.inputs.len() == 1 { "Only" } else { ["Left", "Right"][side] }, hidden(span));
        let method = if node.is_transform() { code!(span=> owned_record) } else { code!(span=> record) };
        let time = time_of(node);
        let take = code!(span=> #driver.#method((__df::#name, &*#selector), record, #time, #emit)?);
        let take_partial = code!(span=> #driver.partial(partial, time, #emit)?);
        let (take, take_partial) = if node.late_records() == LateRecords::Never {
            (code!(span=> let _ = #take;), code!(span=> #take_partial;))
        } else {
            let (counter, late) = self.counter(span);
            self.tallies.late[id].push(counter);
            let late_records = node.tagged[..node.annotations.sides.len()].get(side);
            let onward = late_records.map(|&stream| match node.is_switched() {
                true => self.send(span, (id, Some(stream))),
                false => self.deliver(stream, Counted { counter, single: true }),
            });
            let usage = node.side_for_late_records();
            let refuse =
                (onward.is_none() && !node.drops_late()).then(|| code!(span=> #driver.refuse_late(time, #usage)?;));
            let record =
                if node.inputs.len() == 1 { code!(span=> record) } else { code!(span=> __df::Either::#name(record)) };
            (
                code!(span=> if let ::core::option::Option::Some(#record) = #take { #late += 1; #refuse #onward }),
                code!(span=> if let records @ 1.. = #take_partial { #late += records; #refuse }),
            )
        };
        if combining(id, node).is_none() {
            return take;
        }
        // The chain's input counts a partial result as one record.
        let (counter, summed) = self.counter(span);
        self.tallies.received[id].push(counter);
        code!(span=> match record {
            __df::Either::Left(record) => { #take }
            __df::Either::Right(partial) => { #summed += partial.records - 1; #take_partial }
        })
    }

    fn input_selector(&mut self, id: NodeId, side: usize) -> Ident {
        self.selector(self.graph.nodes[id].span, self.graph.key_home(id, side).expect("an operator is keyed"))
    }

    /// The closure that takes the operator's results and their times.
    fn emit(&mut self, id: NodeId) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let emitter = self.emitter(span, (id, node.main));
        if let Some(pattern) = node.pattern() {
            let stream = pattern.timeout.as_ref().and(node.tagged.last());
            let timed_out = stream.map(|&stream| self.emitter(span, (id, Some(stream))));
            let timed_out =
                timed_out.map_or(code!(span=> __df::Flow::Ok(result)), |it| code!(span=> #it.send(result, time)));
            return code!(span=> |result, time| match result {
                __df::Either::Left(result) => #emitter.send(result, time),
                __df::Either::Right(result) => #timed_out,
            });
        }
        let result = match (node.kind, node.shape().is_some_and(Shape::is_timed)) {
            (Kind::WindowJoin, _) => {
                let kind = join_kind(node);
                return code!(span=> |result, time| __df::pairs(#kind, result.value, |pair| #emitter.send(pair, time)));
            }
            _ if node.rules().is_some_and(|rules| rules.timing == ResultTimes::Ascending) => {
                code!(span=> { __df::operators::in_time_order::lead_up_to(clock_0, time); result })
            }
            (Kind::Window { all: true }, false) => code!(span=> result.value),
            (Kind::Window { all: false }, false) => code!(span=> (result.key, result.value)),
            _ => code!(span=> result),
        };
        let has_spare_key = node.gives_keys() && !self.has_keys_beside((id, node.main));
        let result = if has_spare_key { code!(span=> (#result).0) } else { result };
        code!(span=> |result, time| #emitter.send(#result, time))
    }

    fn declare_driver(&mut self, id: NodeId, driver: &Ident, emit: &TokenStream) {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let selectors: Vec<Ident> = (0..node.inputs.len()).map(|side| self.input_selector(id, side)).collect();
        let (key, mut input) = match selectors.as_slice() {
            [left, right] => (code!(span=> #left.owned()), code!(span=> __df::pair_input(#left.kind(), #right.kind()))),
            only => (code!(span=> #(#only)*.owned()), code!(span=> #(#only)*.kind())),
        };
        if node.gives_keys() {
            let (given, taken) = (selector(span, (id, 1)), &selectors[0]);
            let beside = code!(span=> __df::keys_beside(#input, #key).viewed(move |_, key| #taken.lend(key)));
            self.job.extend(code!(span=> let #given = #beside;));
        }
        let operator = if node.is_transform() {
            input = code!(span=> __df::owned_input(#input));
            transform(id, node, code!(span=> (#key.value(), __df::kept_record(#input))))
        } else if node.kind == Kind::Operator {
            self.built_in(id, &input)
        } else {
            self.window(id, &input)
        };
        self.keep_keyed(id, driver, code!(span=> __df::Driver::new(#key, #input, #operator, context.subtask_of(#id))));
        if node.is_timed() {
            self.on_watermark.extend(code!(span=> #driver.watermark(watermark, || clock_0.present(), #emit)?;));
        } else if node.goes_by_the_clock() {
            // The wall clock stands in for the records' times and for the watermark.
            let expire = code!(span=> #driver.watermark(now, || now, #emit)?;);
            self.expire_by_the_clock(span, expire, code!(span=> #driver.operator));
        }
        let is_whole_input = node.kind == (Kind::Window { all: true }) && node.shape() == Some(Shape::UntilEnd);
        let open = (is_whole_input && node.trigger().is_none()).then(|| code!(span=> #driver.operator.open();));
        let time = time_of(node);
        self.on_end.extend(code!(span=> #open #driver.end(#time, #emit)?;));
    }

    /// An expression for one subtask of a built-in word.
    fn built_in(&mut self, id: NodeId, input: &TokenStream) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let mut arguments = arguments(self.graph, id, node.call(), input, &Surroundings::plain(span));
        let (rules, is_timed) = (node.call().operator.rules, node.is_timed());
        arguments.extend(node.pattern().into_iter().flat_map(|it| pattern::arguments(id, node, it, input)));
        arguments.extend(rules.has_join_kind.then(|| join_kind(node)));
        arguments.extend(rules.may_use_clock.then(|| code!(span=> #is_timed)));
        if rules.takes_ttl {
            let ttl = self.ttl(id).map(|_| var(span, "ttl", id));
            let ttl = ttl.map(|ttl| code!(span=> ::core::option::Option::Some(#ttl)));
            arguments.push(ttl.unwrap_or_else(|| code!(span=> ::core::option::Option::None)));
        }
        let word = Ident::new(node.call().operator.word, hidden(span));
        let make = self.setting(id, "make", code!(span=> __df::operators::#word::#word(#input, #(#arguments),*)));
        code!(span=> #make())
    }
}

/// The library's value for the `.left()` or `.outer()` of a join, or for its having neither.
fn join_kind(node: &Node) -> TokenStream {
    match &node.call().join_kind {
        None => code!(node.span=> __df::Inner),
        Some(method) if method == "left" => code!(node.span=> __df::LeftOuter),
        Some(_) => code!(node.span=> __df::FullOuter),
    }
}

/// An expression for one subtask of a user's operator, which must take the key and the record of `input`.
fn transform(id: NodeId, node: &Node, input: TokenStream) -> TokenStream {
    let expression = &node.call().values[0];
    let written = Extent::of(expression);
    let span = written.start;
    let checked = Claim::new("OperatorFor", written, code!(span=> operator)).against(input).require();
    code!(span=> { let operator = context.set_up(#id, || __df::Fallible::Ok(#expression))?; #checked operator })
}

/// The time of the record at hand, as the operator gets it.
fn time_of(node: &Node) -> TokenStream {
    match (node.is_timed(), node.goes_by_the_clock()) {
        (true, _) => code!(node.span=> ::core::option::Option::Some(time)),
        (false, true) => code!(node.span=> ::core::option::Option::Some(now)),
        (false, false) => code!(node.span=> ::core::option::Option::None),
    }
}
