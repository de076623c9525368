//! The plan as users see it, where a split is part of an edge. Every format is written from this.

use super::{NodeSpec, Partitioner, Plan, Role};

/// A source, operator or sink.
pub(crate) struct Vertex<'p> {
    /// Counted from 1.
    pub id: usize,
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
}

impl Plan {
    pub(crate) fn vertices(&self) -> Vec<Vertex<'_>> {
        let mut vertices: Vec<Vertex<'_>> = Vec::new();
        // For each node, the arrows that a reader of it inherits.
        let mut leaving: Vec<Vec<Arrow>> = Vec::new();
        for (index, spec) in self.spec().nodes.iter().enumerate() {
            let parallelism = self.parallelism(index);
            let inputs = spec.inputs.iter().flat_map(|input| {
                let record_type = self.description.types[input.stream];
                let partitioner = input.partitioner.resolve(self.parallelism(input.from), parallelism);
                leaving[input.from].iter().map(move |inherited| {
                    let tags = inherited.tags.iter().copied().chain(input.tag).collect();
                    let is_forward = inherited.partitioner == Partitioner::Forward;
                    let partitioner = if is_forward { partitioner } else { inherited.partitioner };
                    Arrow { from: inherited.from, partitioner, tags, record_type }
                })
            });
            let inputs: Vec<Arrow> = inputs.collect();
            let stays = inputs.iter().all(|arrow| arrow.partitioner == Partitioner::Forward);
            if spec.role == Role::Hidden || (spec.role == Role::Split && stays) {
                leaving.push(inputs);
                continue;
            }
            let id = vertices.len() + 1;
            leaving.push(vec![Arrow {
                from: id,
                partitioner: Partitioner::Forward,
                tags: Vec::new(),
                record_type: "",
            }]);
            vertices.push(Vertex { id, spec, name: self.name(index), parallelism, inputs });
        }
        vertices
    }
}

/// A type's name without the paths of its parts: `(String, u64)` for `(alloc::string::String, u64)`.
pub(crate) fn short_type(name: &str) -> String {
    let is_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':' | '{' | '}');
    let parts = name.split_inclusive(|c| !is_path(c));
    parts.map(|part| part.rsplit_once("::").map_or(part, |(_, last)| last)).collect()
}
