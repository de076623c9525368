//! The two ends of an `iterate`. The stages between them are written as any others are.

use proc_macro2::TokenStream;

use super::bounds::{self, Claim};
use super::{Expander, var};
use crate::chains::ChainId;
use crate::graph::NodeId;

impl Expander<'_> {
    pub(super) fn loop_head(&self, id: NodeId, chain: ChainId, gate: &TokenStream) -> TokenStream {
        let span = self.graph.nodes[id].span;
        let (feedback, outlet) = (var(span, "feedback", id), self.own_outlet(id, code!(span=> outlet)));
        let saved = self.graph.is_checkpointed().then(|| {
            let can_be_saved = Claim::new("CanBeSaved", span, code!(span=> __df::kept_record(outlet.kind())));
            let checked = can_be_saved.guard(&code!(span=> saved));
            code!(span=> let saved = &#feedback; #checked saved.save_in_checkpoints();)
        });
        code!(span=> let gate = #gate; let (outlet, #feedback) = launch.loop_head(#chain, gate); #saved #outlet)
    }

    pub(super) fn loop_tail(&self, id: NodeId, chain: ChainId, gate: &TokenStream) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let head = node.in_loop.expect("a tail is in its loop");
        let records = bounds::record_of(self.graph.nodes[head].main.expect("a head gives a stream"), span);
        let same = Claim::new("ReturnsAs", span, code!(span=> __df::kept_record(gate.kind()))).against(records);
        let (checked, feedback) = (same.guard(&code!(span=> gate)), var(span, "feedback", head));
        code!(span=> let gate = #gate; #checked launch.loop_tail(#chain, gate, #feedback);)
    }
}
