//! The plan as users see it, where a split is part of an edge. Every format is written from this.

use super::{NodeSpec, Partitioner, Plan, Role};

pub(crate) struct View<'p> {
    pub vertices: Vec<Vertex<'p>>,
    /// The chains that have a vertex.
    pub chains: Vec<ShownChain>,
    /// For each chain of the spec, its place in `chains`. One without a vertex counts as part of the chain before it.
    pub shown_as: Vec<usize>,
}

pub(crate) struct ShownChain {
    /// Its index in the spec.
    pub spec: usize,
    pub parallelism: usize,
    /// By id.
    pub vertices: Vec<usize>,
}

impl<'p> View<'p> {
    pub fn members(&self, chain: &ShownChain) -> impl Iterator<Item = &Vertex<'p>> {
        chain.vertices.iter().map(|id| &self.vertices[id - 1])
    }
}

/// A source, operator or sink.
pub(crate) struct Vertex<'p> {
    /// Counted from 1.
    pub id: usize,
    /// Its index in the spec.
    pub node: usize,
    /// The number of its chain, counted from 1.
    pub chain: usize,
    pub spec: &'static NodeSpec,
    pub name: &'p str,
    pub parallelism: usize,
    pub inputs: Vec<Arrow>,
}

/// An edge into a [`Vertex`].
#[derive(Clone)]
pub(crate) struct Arrow {
    /// The id of the vertex that it leaves.
    pub from: usize,
    /// Resolved for the parallelisms at its ends.
    pub partitioner: Partitioner,
    /// The side output and the tags that its records have, outermost first.
    pub tags: Vec<&'static str>,
    pub record_type: &'static str,
    /// The nodes that are shown as part of it, such as a `split`.
    pub through: Vec<usize>,
    /// The chain and the counter of its records, unless they are counted together with another arrow's.
    pub counter: Option<(usize, usize)>,
}

impl Arrow {
    pub fn tag(&self) -> Option<String> {
        (!self.tags.is_empty()).then(|| self.tags.join("."))
    }

    /// The two lines beside it in a drawing.
    pub fn label(&self) -> [String; 2] {
        let tag = self.tag().map(|tag| tag + ", ").unwrap_or_default();
        [tag + &self.partitioner.ship_strategy(), short_type(self.record_type)]
    }
}

impl Plan {
    pub(crate) fn view(&self) -> View<'_> {
        let (mut vertices, mut chains, mut shown_as) = (self.vertices(), Vec::new(), Vec::new());
        for spec in 0..self.spec().chains.len() {
            let mut members = Vec::new();
            for vertex in vertices.iter_mut().filter(|vertex| vertex.spec.chain == spec) {
                vertex.chain = chains.len() + 1;
                members.push(vertex.id);
            }
            match self.spec().edges.iter().find(|edge| members.is_empty() && edge.to == spec) {
                Some(edge) => shown_as.push(shown_as[edge.from]),
                None => {
                    shown_as.push(chains.len());
                    chains.push(ShownChain { spec, parallelism: self.chain_parallelism(spec), vertices: members });
                }
            }
        }
        View { vertices, chains, shown_as }
    }

    fn vertices(&self) -> Vec<Vertex<'_>> {
        let mut vertices: Vec<Vertex<'_>> = Vec::new();
        // For each node, the arrows that a reader of it inherits.
        let mut leaving: Vec<Vec<Arrow>> = Vec::new();
        for (index, spec) in self.spec().nodes.iter().enumerate() {
            let parallelism = self.parallelism(index);
            let inputs = spec.inputs.iter().flat_map(|input| {
                let record_type = self.description.types[input.stream];
                let partitioner =
                    self.partitioner_into(index, input.partitioner).resolve(self.parallelism(input.from), parallelism);
                let counter = (self.spec().nodes[input.from].chain, input.counter);
                let counter = (leaving[input.from].len() == 1).then_some(counter);
                leaving[input.from].iter().map(move |inherited| {
                    let tags = inherited.tags.iter().copied().chain(input.tag).collect();
                    let is_forward = inherited.partitioner == Partitioner::Forward;
                    let partitioner = if is_forward { partitioner } else { inherited.partitioner };
                    let through = inherited.through.clone();
                    Arrow { from: inherited.from, partitioner, tags, record_type, through, counter }
                })
            });
            let mut inputs: Vec<Arrow> = inputs.collect();
            if let Some(head) = self.head_for(index) {
                let head = vertices.iter_mut().find(|vertex| vertex.node == head).expect("a loop's head is shown");
                head.inputs.extend(inputs.iter().cloned());
            }
            let stays = inputs.iter().all(|arrow| arrow.partitioner == Partitioner::Forward);
            if spec.role == Role::Hidden || self.is_off(index) || (spec.role == Role::Split && stays) {
                inputs.iter_mut().for_each(|arrow| arrow.through.push(index));
                leaving.push(inputs);
                continue;
            }
            let id = vertices.len() + 1;
            leaving.push(vec![Arrow {
                from: id,
                partitioner: Partitioner::Forward,
                tags: Vec::new(),
                record_type: "",
                through: Vec::new(),
                counter: None,
            }]);
            vertices.push(Vertex { id, node: index, chain: 0, spec, name: self.name(index), parallelism, inputs });
        }
        vertices
    }
}

/// A name with its control characters spelled out, so that it stays on its line.
pub(super) fn printable(name: &str) -> String {
    name.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A type's name without the paths of its parts: `(String, u64)` for `(alloc::string::String, u64)`.
pub(crate) fn short_type(name: &str) -> String {
    let is_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':' | '{' | '}');
    let parts = name.split_inclusive(|c| !is_path(c));
    parts.map(|part| part.rsplit_once("::").map_or(part, |(_, last)| last)).collect()
}
