//! `process` and `co_process`: the arms for records, for timers, for flushing and for the end of the input.

use proc_macro2::TokenStream;

use super::call::call;
use super::chain::Loop;
use super::scope::{Occasion, Scope, TIMERS, initial_state};
use super::var;
use crate::graph::NodeId;
use crate::syntax::Function;

impl Loop<'_> {
    pub(super) fn process(&mut self, id: NodeId, side: usize) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let record = self.arm(id, &node.call().functions[side], Occasion::Record(side), &[code!(span=> record)]);
        if side + 1 == node.inputs.len() {
            self.timers(id);
            self.end(id);
            self.flush(id);
        }
        record
    }

    fn arm(&mut self, id: NodeId, function: &Function, occasion: Occasion, arguments: &[TokenStream]) -> TokenStream {
        let (span, body) = (function.start, function.body_returning_ok());
        let body = if function.ends_in_result() {
            body
        } else {
            code!(span=> let _: () = #body; #[allow(unreachable_code)] return __df::Fallible::Ok(());)
        };
        let function = Function { output: Some(code!(span=> __df::Fallible)), ..function.with_body(body) };
        let Scope { open, surroundings, check, close } = self.scope(id, occasion, function.ctx.is_some());
        let call = call(id, &function, arguments, &surroundings);
        code!(span=> #open let result = #call; task.check(#id, result)?; #check #close)
    }

    fn timers(&mut self, id: NodeId) {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let Some(home) = node.keyed_side().and_then(|side| self.graph.key_home(id, side)) else { return };
        for (arm, name) in TIMERS {
            let Some(function) = node.hook(arm) else { continue };
            let (timers, selector) = (var(span, name, id), self.selector(span, home));
            self.keep(&timers, code!(span=> __df::timers(#selector.owned())));
            let event = arm == "timer";
            let fire = self.arm(id, function, Occasion::Timer { event }, &[code!(span=> due)]);
            // Timers come first, so that state which expires after their time is still there for them.
            if event {
                let later = std::mem::take(&mut self.on_watermark);
                self.on_watermark = code!(span=>
                    while let ::core::option::Option::Some((due, hash, key)) = task.check(#id, #timers.pop(watermark))? {
                        let time = due;
                        #fire
                    }
                    #later
                );
            } else {
                let later = std::mem::take(&mut self.on_start);
                self.on_start = code!(span=>
                    let wall = task.now();
                    while let ::core::option::Option::Some((due, hash, key)) = task.check(#id, #timers.pop(wall))? {
                        let time = clock_0.present();
                        #fire
                    }
                    #later
                );
                self.on_end.extend(code!(span=> #timers.clear();));
                self.after.extend(code!(span=> task.wake_at(#timers.next_time());));
            }
        }
    }

    fn flush(&mut self, id: NodeId) {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let Some(function) = node.hook("flush") else { return };
        let arm = self.arm(id, function, Occasion::Flush, &[]);
        self.on_flush.extend(code!(span=> if flushes { let time = clock_0.present(); #arm }));
    }

    fn end(&mut self, id: NodeId) {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let Some(function) = node.hook("end") else { return };
        let (arm, state) = (self.arm(id, function, Occasion::End, &[]), var(span, "state", id));
        let at_end = if node.annotations.state.is_empty() {
            arm
        } else if node.has_unkeyed_state() {
            // What the arm has given must not be saved, or a subtask that inherits it would give it again.
            let initial = initial_state(id, node);
            code!(span=> #arm *#state = #initial;)
        } else {
            let stores = self.by_entry(id).into_iter().map(|variable| variable.store);
            code!(span=> for (key, mut state) in #state.drain() { #arm } #(*#stores = ::core::default::Default::default();)*)
        };
        self.on_end.extend(at_end);
    }
}
