//! `iterate { self -> .. -> split { .. } }`: its head, the stages in it, and the tail that takes the tag `again`.
//!
//! The graph has no cycle, as the runtime carries the records from the tail back to the head. A stage is *in* the loop if
//! it is written there and gets records from `self`. Any other stream that is written there only leads into the loop.

use proc_macro2::Ident;

use super::statements::{Builder, Value};
use super::{Graph, Input, Node, NodeId, StreamId, Width};
use crate::errors::{Result, bail, nearest};
use crate::syntax::{Extent, Partitioner, Pipeline};
use crate::table::{Kind, Shape};

const AGAIN: &str = "again";

impl Graph {
    /// The head of the loop that the records of `stream` are in, or have just left.
    pub fn loop_of(&self, stream: StreamId) -> Option<NodeId> {
        let id = self.streams[stream].node;
        if self.nodes[id].kind == Kind::Iterate { Some(id) } else { self.nodes[id].in_loop }
    }

    /// Whether `stream` is the tag that leads back to the head of a loop.
    pub fn leads_back(&self, stream: StreamId) -> bool {
        self.readers(stream).any(|(reader, ..)| self.nodes[reader].kind == Kind::Again)
    }
}

impl Builder<'_> {
    /// Adds the node of an `iterate`, and all that is in its braces.
    pub(super) fn iterate(&mut self, mut node: Node) -> Result<Value> {
        let word = node.call().word.clone();
        if self.looping.is_some() {
            bail!(self, &word, "an `iterate` cannot stand in another; let the records say which step they are at");
        }
        if node.is_timed() {
            bail!(
                self,
                &word,
                "a timed stream cannot enter `iterate`, where records would fall behind their watermark; put the \
                 `event_time` or `wall_time` after the loop"
            );
        }
        let body = node.call.as_mut().and_then(|call| call.body.take()).expect("the parser gives it a body");
        let records = self.add_stream(node)?.edges[0].stream;
        let head = self.graph.streams[records].node;
        self.looping = Some(head);
        let value = self.body(&word, head, *body);
        self.looping = None;
        value
    }

    fn body(&mut self, word: &Ident, head: NodeId, body: Pipeline) -> Result<Value> {
        let (first_stream, usage) = (self.graph.streams.len(), "`self -> .. -> split { .. => again, .. => done }`");
        let Value::Split(split) = self.pipeline(body, false)?.0 else {
            bail!(self, word, "a loop ends in a `split`, which says what goes round again: write {usage}");
        };
        if self.graph.nodes[split].in_loop != Some(head) {
            bail!(self, word, "nothing in this loop reads `self`, which has its records: write {usage}");
        }
        let streams = (first_stream..self.graph.streams.len()).filter(|&stream| self.graph.loop_of(stream).is_some());
        let tags: Vec<(StreamId, Ident)> =
            streams.filter_map(|stream| Some((stream, self.graph.streams[stream].tag.clone()?))).collect();
        let is_again = |(stream, tag): &&(StreamId, Ident)| tag == AGAIN && self.graph.streams[*stream].node == split;
        let Some((again, tag)) = tags.iter().find(is_again).cloned() else {
            if let Some((_, slip)) =
                tags.iter().find(|(_, tag)| tag != AGAIN && nearest(&tag.to_string(), [AGAIN]).is_some())
            {
                bail!(self, slip, "no record goes round this loop; did you mean the tag `again`?");
            }
            let split = Extent::from(self.graph.nodes[split].span);
            bail!(self, split, "no record goes round this loop; give the tag `again` to those that return to `self`");
        };
        if tags.len() == 1 {
            bail!(self, &tag, "no record can leave this loop; add an arm with another tag, such as `done`");
        }
        let mut input = self.input(again, tag.span().into());
        input.edges[0].partitioner = Some(Partitioner { word: tag.clone(), variant: "Feedback", function: None });
        self.add(Node { inputs: vec![input], ..Node::new(Kind::Again, AGAIN.to_owned(), tag.span()) })?;
        Ok(Value::Split(split))
    }

    /// The stream `self`, as read here.
    pub(super) fn looping_records(&self, name: &Ident) -> Option<Input> {
        let head = self.looping.filter(|_| name == "self")?;
        Some(self.input(self.graph.nodes[head].main?, name.span().into()))
    }

    /// Notes whether `node` is in the loop at hand, and refuses it if it cannot be.
    pub(super) fn place_in_loop(&mut self, node: &mut Node) -> Result<()> {
        let Some(head) = self.looping else { return Ok(()) };
        let is_inside = |input: &Input| input.edges.iter().any(|edge| self.graph.loop_of(edge.stream) == Some(head));
        if !node.inputs.iter().any(is_inside) {
            return Ok(());
        }
        (node.in_loop, node.width) = (Some(head), Width::Loop(head));
        if let Some((_, word)) = node.first.as_ref().filter(|(side, _)| is_inside(&node.inputs[*side])) {
            bail!(self, word, "the loop ends only after its other input has, so it cannot be `#[first]`");
        }
        let (word, label) = (Extent::from(node.span), &node.label);
        let needs_time =
            node.rules().is_some_and(|rules| rules.needs_time) || node.shape().is_some_and(Shape::is_timed);
        if needs_time || node.is_timed() || matches!(node.kind, Kind::EventTime | Kind::WallTime) {
            bail!(
                self,
                word,
                "`{label}` would go by time here, and the records in a loop have none; put it after the loop"
            );
        }
        let call = node.call.as_deref();
        if let Some(arm) = call.and_then(|call| call.timer_word()) {
            bail!(
                self,
                arm,
                "a loop ends when it has no records left, and would not wait for a timer; set it after the loop"
            );
        }
        let waits = node.shape().is_some_and(|shape| !shape.is_counted())
            || (node.kind == Kind::Operator && node.gathers())
            || call.is_some_and(|call| call.join_kind.is_some());
        if waits {
            bail!(
                self,
                word,
                "this `{label}` waits for the end of its input, and a loop ends only when nothing waits in it; put it \
                 after the loop"
            );
        }
        Ok(())
    }
}
