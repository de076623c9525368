//! The plan in Graphviz's language.

use super::view::printable;
use super::{Plan, Role};

impl Plan {
    /// The plan for [Graphviz](https://graphviz.org), as in `dot -Tsvg`. Each chain is a box.
    pub fn to_dot(&self) -> String {
        let view = self.view();
        let mut lines = vec![
            "digraph {".to_owned(),
            format!("  graph [label=\"{}\", labelloc=t, rankdir=LR, fontname=Helvetica]", text(self.job_name())),
            "  node [shape=box, fontname=Helvetica, fontsize=11]".to_owned(),
            "  edge [fontname=Helvetica, fontsize=9]".to_owned(),
        ];
        for (index, chain) in view.chains.iter().enumerate() {
            lines.push(format!("  subgraph cluster_{} {{", index + 1));
            lines.push(format!("    graph [label=\"parallelism {}\", fontsize=9, color=gray]", chain.parallelism));
            for vertex in view.members(chain) {
                let style = if matches!(vertex.spec.role, Role::Source | Role::Sink) { ", style=rounded" } else { "" };
                let (name, file, line) = (text(vertex.name), text(vertex.spec.place.file), vertex.spec.place.line);
                lines.push(format!("    n{} [label=\"{name}\\n{file}:{line}\"{style}]", vertex.id));
            }
            lines.push("  }".to_owned());
        }
        for vertex in &view.vertices {
            for arrow in &vertex.inputs {
                let label = arrow.label().map(|line| text(&line)).join("\\n");
                lines.push(format!("  n{} -> n{} [label=\"{label}\"]", arrow.from, vertex.id));
            }
        }
        lines.push("}".to_owned());
        lines.join("\n")
    }
}

/// In a quoted label, Graphviz reads escapes such as `\N` and entities such as `&lt;`.
fn text(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
