//! The plan in Flink's layout.

use serde_json::{Value, json};

use super::{Plan, Role};

impl Plan {
    /// The plan in the layout of Flink's `getExecutionPlan()`, which tools for Flink can draw.
    pub fn to_json(&self) -> String {
        let nodes = self.view().vertices.into_iter().map(|vertex| {
            let (pact, prefix) = match vertex.spec.role {
                Role::Source => ("Data Source", "Source: "),
                Role::Sink => ("Data Sink", "Sink: "),
                _ => ("Operator", ""),
            };
            let name = format!("{prefix}{}", vertex.name);
            let mut node = json!({
                "id": vertex.id, "type": name, "pact": pact, "contents": name, "parallelism": vertex.parallelism,
            });
            if !vertex.inputs.is_empty() {
                // Flink gives every edge the side "second".
                let predecessors = vertex.inputs.iter().map(|arrow| {
                    json!({ "id": arrow.from, "ship_strategy": arrow.partitioner.ship_strategy(), "side": "second" })
                });
                node["predecessors"] = predecessors.collect();
            }
            node
        });
        format!("{:#}", json!({ "nodes": nodes.collect::<Value>() }))
    }
}
