//! Cuts the graph into chains: runs of nodes that share one loop, and the links between them.

use crate::graph::{Edge, Graph, Input, Keying, Node, NodeId, StreamId, Width};
use crate::syntax::tokens::contains_word;
use crate::table::Kind;

pub type ChainId = usize;

/// Each port nests the types of all that follow it, and borrow checking takes several times as long for each level. So
/// a run of them is cut, which keeps build time linear.
const MAX_PORT_DEPTH: usize = 3;

/// The sources whose records may be `&'static str`s in a plain vector.
const GIVES_ITEMS_AS_THEY_ARE: [&str; 4] = ["elements", "generate", "source", "from_channel"];

/// Chains are in a topological order, and links in the order of the chains that they enter.
#[derive(Default)]
pub struct Chains {
    pub chains: Vec<Chain>,
    pub links: Vec<Link>,
    /// For each node, the chain that runs it.
    pub of_node: Vec<ChainId>,
    /// For each stream.
    pub homes: Vec<Home>,
}

pub struct Chain {
    /// Its first node, whose parallelism it has.
    pub head: NodeId,
    /// If it begins by handing a source's records to several readers, or to one that needs them packed anew.
    pub spreads: Option<StreamId>,
    /// How many watermarks it keeps.
    pub clocks: usize,
    /// Whether the macro writes its loop. If not, its one node has a task in the runtime.
    pub has_loop: bool,
    class: Class,
}

/// Where a stream's records are at hand.
#[derive(Clone, Copy, Default)]
pub struct Home {
    pub chain: ChainId,
    /// Which of the chain's watermarks is the stream's.
    pub clock: usize,
    /// How many ports its records have passed in the chain.
    depth: usize,
}

/// An edge between two chains.
pub struct Link {
    pub from: ChainId,
    pub to: ChainId,
    pub side: usize,
    /// The node that reads it and the edge's place in that input, unless it leads into a chain that spreads.
    pub reader: Option<(NodeId, usize)>,
    /// The sender's watermark, if timestamps cross it.
    pub clock: Option<usize>,
    /// Whether records may change slot on it, and so in a cluster their process.
    pub may_cross: bool,
    /// Whether it is on the way from the head of a loop to its tail.
    pub in_loop: bool,
}

/// Nodes of one class are sure to have the same parallelism.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Default,
    Literal(usize),
    Of(NodeId),
}

pub fn cut(graph: &Graph) -> Chains {
    let classes = classes(graph);
    let mut chains = Chains { homes: vec![Home::default(); graph.streams.len()], ..Chains::default() };
    for (id, node) in graph.nodes.iter().enumerate() {
        let mut home =
            chains.fused_home(graph, node, classes[id]).unwrap_or_else(|| chains.start(graph, id, classes[id]));
        chains.of_node.push(home.chain);
        let is_merge = node.edges().count() > 1;
        let is_passed_by = node.has_way_past();
        home.depth +=
            usize::from(is_merge || is_passed_by || node.kind == Kind::Process || !node.annotations.sides.is_empty());
        node.tagged.iter().for_each(|&stream| chains.homes[stream] = home);
        if matches!(node.kind, Kind::EventTime | Kind::WallTime) {
            home.clock = chains.chains[home.chain].clocks;
            chains.chains[home.chain].clocks += 1;
        }
        if let Some(main) = node.main {
            chains.homes[main] = home;
            if node.kind.has_own_task() {
                chains.spread(graph, &classes, id, main);
            }
        }
    }
    chains
}

fn classes(graph: &Graph) -> Vec<Class> {
    let mut classes: Vec<Class> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let inputs = || node.edges().map(|edge| classes[graph.streams[edge.stream].node]);
        let class = match (&node.annotations.parallelism, node.width) {
            _ if node.stands_apart() => None,
            (Some(_), _) => node.annotations.literal_parallelism().map(Class::Literal),
            // Only its type says whether it is parallel.
            _ if matches!(node.kind, Kind::Source | Kind::Sink | Kind::Collect) => None,
            (None, Width::Default) => Some(Class::Default),
            (None, Width::One) => Some(Class::Literal(1)),
            (None, Width::Loop(head)) => Some(classes[head]),
            (None, Width::Input) => inputs().next().filter(|&first| inputs().all(|class| class == first)),
        };
        classes.push(class.unwrap_or(Class::Of(id)));
    }
    classes
}

/// Whether `node` could run in the loop of the nodes before it, were they all in one.
fn can_follow(node: &Node) -> bool {
    let is_forward = |edge: &Edge| matches!(edge.variant(), "Default" | "Forward");
    // Two arms in different places of a loop could not share variables.
    let arms_are_apart = || {
        node.first.is_none()
            && node.annotations.locals.is_empty()
            && node.annotations.state.is_empty()
            && node.inputs.iter().all(|input| input.key.is_none() && input.edges.len() == 1)
    };
    !node.kind.has_own_task()
        && !node.acts_alone()
        && node.edges().all(is_forward)
        && node.inputs.iter().all(|input| !matches!(input.key, Some(Keying::New(_))))
        && (node.inputs.len() == 1 || arms_are_apart())
}

fn may_cross((from, to): (Class, Class), node: &Node, input: &Input, edge: &Edge) -> bool {
    let is_serial = to == Class::Literal(1) || node.kind == Kind::Collect;
    // Blocks are put in order and dealt again on their way to a `map_async`.
    let is_dealt = input.is_newly_keyed() || matches!(node.kind, Kind::MapAsync { .. });
    let stays =
        !is_dealt && (edge.variant() == "Forward" || (matches!(edge.variant(), "Default" | "Feedback") && from == to));
    !(stays || (from == Class::Literal(1) && is_serial))
}

impl Chains {
    /// Whether `node` runs in the loop that gives it its records.
    pub fn is_fused(&self, node: NodeId) -> bool {
        let chain = &self.chains[self.of_node[node]];
        chain.head != node || chain.spreads.is_some()
    }

    pub fn nodes_in(&self, chain: ChainId) -> impl Iterator<Item = NodeId> {
        (0..self.of_node.len()).filter(move |&id| self.of_node[id] == chain)
    }

    /// Whether timestamps come into `chain` with its records.
    pub fn takes_times(&self, chain: ChainId) -> bool {
        self.links.iter().any(|link| link.to == chain && link.clock.is_some())
    }

    fn fused_home(&self, graph: &Graph, node: &Node, class: Class) -> Option<Home> {
        let mut homes = node.edges().map(|edge| self.homes[edge.stream]);
        let first = homes.next()?;
        let home = homes.try_fold(first, |home, other| {
            let is_alike = other.chain == home.chain && (other.clock == home.clock || !node.is_timed());
            is_alike.then(|| Home { depth: home.depth.max(other.depth), ..home })
        })?;
        let chain = &self.chains[home.chain];
        // In the loop of a window or a join, `event_time` would take the results for records of the input's splits. A
        // split on whose records none happened to be given would then hold the watermark for ever.
        let head = &graph.nodes[chain.head];
        if node.kind == Kind::EventTime && head.makes_new_records() && head.kind.is_on_trait() && !head.is_transform() {
            return None;
        }
        (can_follow(node) && chain.has_loop && chain.class == class && home.depth < MAX_PORT_DEPTH).then_some(home)
    }

    /// Starts a chain at `id`.
    fn start(&mut self, graph: &Graph, id: NodeId, class: Class) -> Home {
        let (node, chain) = (&graph.nodes[id], self.chains.len());
        let needs_time = node.is_timed()
            && match node.kind {
                Kind::Sink => contains_word(node.expression.clone(), "success_at"),
                kind => kind != Kind::Collect,
            };
        for (side, input) in node.inputs.iter().enumerate() {
            for (index, edge) in input.edges.iter().enumerate() {
                let Home { chain: from, clock, .. } = self.homes[edge.stream];
                let clock = (needs_time && input.facts.timed).then_some(clock);
                let in_loop = node.in_loop.is_some() && node.in_loop == graph.loop_of(edge.stream);
                // A stream from outside may go to one subtask of a loop, to keep its order.
                let joins_loop =
                    node.in_loop.is_some() && !in_loop && (edge.partitioner.is_none() || node.stands_apart());
                let may_cross = joins_loop || may_cross((self.chains[from].class, class), node, input, edge);
                self.links.push(Link { from, to: chain, side, reader: Some((id, index)), clock, may_cross, in_loop });
            }
        }
        self.chains.push(Chain { head: id, spreads: None, clocks: 1, has_loop: !node.kind.has_own_task(), class });
        Home { chain, ..Home::default() }
    }

    /// A node with a task of its own gives whole batches down one link. If its readers need more, adds a loop for that.
    fn spread(&mut self, graph: &Graph, classes: &[Class], id: NodeId, stream: StreamId) {
        let readers: Vec<_> = graph.readers(stream).collect();
        if let [(reader, side, edge)] = readers.as_slice() {
            let (kind, input) = (graph.nodes[*reader].kind, &graph.nodes[*reader].inputs[*side]);
            let keeps_records = matches!(kind, Kind::Collect | Kind::MapAsync { .. } | Kind::Iterate);
            // A `&str` can go to another process only in a batch of text.
            let packs_text = graph.is_distributed()
                && GIVES_ITEMS_AS_THEY_ARE.contains(&graph.nodes[id].label.as_str())
                && may_cross((classes[id], classes[*reader]), &graph.nodes[*reader], input, edge);
            if input.edges.len() == 1 && !input.is_newly_keyed() && !keeps_records && !packs_text {
                return;
            }
        }
        // When the readers could all share the loop, it takes their parallelism, and the one exchange comes before it.
        let first = readers.first().map(|&(first, ..)| first).filter(|&first| {
            readers.iter().all(|&(reader, _, edge)| {
                can_follow(&graph.nodes[reader]) && classes[reader] == classes[first] && edge.partitioner.is_none()
            })
        });
        let head = first.filter(|&first| readers.len() > 1 && !matches!(classes[first], Class::Of(_))).unwrap_or(id);
        let (from, to) = (self.homes[stream].chain, self.chains.len());
        let clock = graph.streams[stream].facts.timed.then_some(0);
        let in_loop = graph.loop_of(stream).is_some();
        self.links.push(Link { from, to, side: 0, reader: None, clock, may_cross: head != id, in_loop });
        self.chains.push(Chain { head, spreads: Some(stream), clocks: 1, has_loop: true, class: classes[head] });
        self.homes[stream] = Home { chain: to, ..Home::default() };
    }
}
