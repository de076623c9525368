//! Putting a window together from its assigner, its trigger and its aggregate.

use proc_macro2::TokenStream;

use super::aggregate::{aggregate, shared};
use super::call::Surroundings;
use super::chain::Loop;
use super::scope::span_of;
use super::var;
use crate::graph::{Node, NodeId};
use crate::syntax::{Extent, Shared};
use crate::table::{Aggregate, Shape};

/// Whether the window's value may be computed in parts. A user's trigger must see each record in each window.
fn is_in_parts(node: &Node) -> bool {
    node.window_aggregate().is_some_and(Aggregate::is_mergeable) && node.trigger().is_none()
}

/// If the window's aggregate is begun before the exchange, the further arguments of the edge that does so.
pub(super) fn combining(id: NodeId, node: &Node) -> Option<TokenStream> {
    let which = node.window_aggregate().filter(|_| is_in_parts(node) && node.inputs[0].is_newly_keyed())?;
    let span = node.span;
    let (aggregate, settings) = (var(span, "aggregate", id), var(span, "window", id));
    let windows = match node.shape()? {
        Shape::UntilEnd => code!(span=> ::core::option::Option::None),
        Shape::Tumbling => code!(span=> ::core::option::Option::Some(#settings.0)),
        // The partial results of different panes would not say which of two records came first.
        Shape::Sliding if !which.picks_records() => code!(span=> ::core::option::Option::Some(#settings)),
        _ => return None,
    };
    let sees_late_records = !node.annotations.sides.is_empty() || node.annotations.allowed_lateness.is_some();
    let (selector, looks_up) = (super::gate::selector(span, (id, 0)), var(span, "look_up", id));
    Some(code!(span=> (#id, #selector), __df::Combiner::factory(#looks_up, #aggregate, #windows, #sees_late_records)))
}

impl Loop<'_> {
    /// An expression for one subtask of a window, whose records are those of the type that `input` has.
    pub(super) fn window(&mut self, id: NodeId, input: &TokenStream) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let window = node.call().shape.as_ref().expect("a window has a shape");
        let or_zero =
            |given: &Option<TokenStream>| given.as_ref().map_or_else(|| code!(span=> ::dataflow::Span::ZERO), span_of);
        let (offset, counts, spans) =
            (or_zero(&window.offset), &window.arguments, window.arguments.iter().map(span_of));
        let at = window.word.span();
        let periods = || match &window.unit {
            Some(unit) => {
                let (zone, name) = (&window.arguments[1], var(at, "zone", id));
                let text = code!(Extent::of(zone).start=> &(#zone));
                code!(at=> { let #name: &::core::primitive::str = #text; __df::Calendar::new(__df::CalendarUnit::#unit, #name) })
            }
            None => {
                let size = span_of(&window.arguments[0]);
                code!(at=> __df::Tumbling::new(#size, #offset))
            }
        };
        let settings = match window.shape {
            Shape::Tumbling | Shape::Calendar => self.setting(id, "window", periods()),
            Shape::Cumulative => {
                let (periods, step) = (periods(), or_zero(&window.step));
                self.setting(id, "window", code!(at=> __df::Cumulative::new(#periods, #step)))
            }
            Shape::Sliding => self.setting(id, "window", code!(at=> __df::Sliding::new(#(#spans,)* #offset))),
            Shape::Session => self.setting(id, "window", code!(at=> __df::session_gap(#(#spans)*))),
            Shape::TumblingCount => self.setting(id, "window", code!(at=> __df::CountTrigger::new(#(#counts)*))),
            Shape::SlidingCount => self.setting(id, "window", code!(at=> __df::sliding_count(#(#counts),*))),
            Shape::Assigned | Shape::UntilEnd => {
                let assigner = window.assigner.as_ref();
                assigner.map(|it| self.shared_tool(id, ("window", "AssignerFor"), it, input)).unwrap_or_default()
            }
        };
        let lateness = window.shape.is_timed().then(|| {
            let lateness = or_zero(&node.annotations.allowed_lateness);
            self.setting(id, "lateness", code!(span=> __df::Lateness::new(#lateness)))
        });
        let aggregate = self.window_aggregate(id, input);
        let trigger = match &window.trigger {
            Some(trigger) => {
                let trigger = self.shared_tool(id, ("trigger", "TriggerFor"), trigger, input);
                self.keep(&var(span, "trigger_state", id), code!(span=> __df::trigger_state_of(#input, #trigger)));
                code!(span=> __df::CustomTrigger(#trigger))
            }
            None if window.shape == Shape::TumblingCount => settings.clone(),
            None => code!(span=> __df::DefaultTrigger),
        };
        let wants_copy = node.annotations.find("allowed_lateness").map(|word| word.span());
        let copy = match wants_copy.or(window.trigger.as_ref().map(|trigger| trigger.written.start)) {
            Some(span) => code!(span=> ::core::option::Option::Some(|acc| ::core::clone::Clone::clone(acc))),
            None => code!(span=> ::core::option::Option::None),
        };
        let firing = code!(span=> __df::Firing::new(#input, #aggregate, #trigger, #copy));
        match window.shape {
            Shape::Tumbling | Shape::Calendar => {
                code!(span=> __df::TimeWindows::new(#firing, #settings, #lateness, __df::NeverCopied))
            }
            Shape::Sliding if is_in_parts(node) => {
                code!(span=> __df::PaneWindows::new(#input, #aggregate, #settings, #lateness))
            }
            Shape::Cumulative if is_in_parts(node) => {
                code!(span=> __df::CumulativeWindows::new(#input, #aggregate, #settings, #lateness))
            }
            Shape::Sliding | Shape::Cumulative | Shape::Assigned => {
                code!(span=> __df::TimeWindows::new(#firing, #settings, #lateness, __df::Cloned))
            }
            Shape::Session => code!(span=> __df::SessionWindows::new(#firing, #settings, #lateness)),
            Shape::UntilEnd => code!(span=> __df::GlobalWindows::new(#firing, " until the end")),
            Shape::TumblingCount => code!(span=> __df::GlobalWindows::new(#firing, &#settings.settings())),
            Shape::SlidingCount => {
                let probed = code!(span=> (&(&#aggregate).__probe()).merging());
                let merging = if is_in_parts(node) { probed } else { code!(span=> ::core::option::Option::None) };
                code!(span=> __df::SlidingCountWindows::new(#input, #aggregate, #settings, #merging))
            }
        }
    }

    /// A subtask's reference to a user's assigner or trigger, which must meet `bound`.
    fn shared_tool(
        &mut self,
        id: NodeId,
        (name, bound): (&str, &'static str),
        given: &Shared,
        input: &TokenStream,
    ) -> TokenStream {
        let span = given.written.start;
        let (name, checked) = (var(span, name, id), shared(given, bound, code!(span=> __df::lent_record(#input))));
        self.job.extend(code!(span=> let #name = #checked;));
        self.tool(&name)
    }

    /// Builds the aggregate outside the loop, as the edge into it may need a copy too.
    fn window_aggregate(&mut self, id: NodeId, input: &TokenStream) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let built = match node.inputs.len() {
            1 => aggregate(self.graph, id, input, &Surroundings::plain(span)),
            _ => code!(span=> __df::to_vecs(#input)),
        };
        let name = var(span, "aggregate", id);
        self.job.extend(code!(span=> let #name = #built;));
        let aggregate = self.tool(&name);
        self.keep(&var(span, "accumulator", id), code!(span=> __df::accumulator_of(#name)));
        aggregate
    }
}
