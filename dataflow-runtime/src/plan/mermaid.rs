//! The plan as a Mermaid flowchart.

use super::view::printable;
use super::{Plan, Role};

impl Plan {
    /// The plan as a [Mermaid](https://mermaid.js.org) flowchart, which GitHub draws in Markdown. Each chain is a box.
    pub fn to_mermaid(&self) -> String {
        let view = self.view();
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, chain) in view.chains.iter().enumerate() {
            lines.push(format!("  subgraph chain{}[\"parallelism {}\"]", index + 1, chain.parallelism));
            for vertex in view.members(chain) {
                let is_end = matches!(vertex.spec.role, Role::Source | Role::Sink);
                let (open, close) = if is_end { ("([", "])") } else { ("[", "]") };
                let (name, file, line) = (text(vertex.name), text(vertex.spec.place.file), vertex.spec.place.line);
                lines.push(format!("    n{}{open}\"{name}<br>{file}:{line}\"{close}", vertex.id));
            }
            lines.push("  end".to_owned());
        }
        for vertex in &view.vertices {
            for arrow in &vertex.inputs {
                let label = arrow.label().map(|line| text(&line)).join("<br>");
                lines.push(format!("  n{} -->|\"{label}\"| n{}", arrow.from, vertex.id));
            }
        }
        lines.join("\n")
    }
}

/// Mermaid reads a label as its own syntax, as Markdown and as HTML, so all but plain words become entity codes.
fn text(text: &str) -> String {
    let (mut escaped, mut previous) = (String::new(), ' ');
    for character in printable(text).chars() {
        let is_within_word = matches!(character, '_' | '.' | '-') && previous.is_alphabetic();
        if character.is_alphanumeric() || is_within_word || matches!(character, ' ' | ',' | '(' | ')' | '/') {
            escaped.push(character);
        } else {
            escaped += &format!("#{};", u32::from(character));
        }
        previous = character;
    }
    escaped
}
