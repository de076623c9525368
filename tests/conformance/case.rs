//! Reads the results recorded from Flink, and puts ours in the same form. `tests/examples` uses it too.
#![allow(dead_code)]

use std::fs;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/cases");

/// One file of `cases/`.
pub struct Case(Value);

pub fn case(name: &str) -> Case {
    Case(serde_json::from_str(&fs::read_to_string(format!("{FOLDER}/{name}.json")).unwrap()).unwrap())
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_else(|error| panic!("{error}: {value}"))
}

impl Case {
    pub fn parallelism<T: DeserializeOwned>(&self) -> T {
        typed(&self.0["parallelism"])
    }

    pub fn input<T: DeserializeOwned>(&self) -> T {
        typed(&self.0["input"])
    }

    pub fn input_of<T: DeserializeOwned>(&self, source: &str) -> T {
        typed(&self.0["input"][source])
    }

    pub fn expected<T: DeserializeOwned>(&self, entry: &str) -> Vec<T> {
        typed(&self.0["expected"][entry])
    }

    /// The lines of an entry, sorted.
    pub fn lines(&self, entry: &str) -> Vec<String> {
        let mut lines = self.expected(entry);
        lines.sort();
        lines
    }

    pub fn entries(&self) -> Vec<&str> {
        self.0["expected"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    /// When Flink refused an entry's job, if it did: `fails when built` or `fails when run`.
    pub fn refusal(&self, entry: &str) -> Option<&str> {
        self.0["expected"][entry][0][0].as_str().filter(|outcome| outcome.starts_with("fails"))
    }

    pub fn graph(&self) -> Vec<Node> {
        graph(&self.0["expected"])
    }
}

/// A line of ours as Flink prints it: `(a,1)` for `("a", 1)`.
pub fn as_flink(line: &str) -> String {
    match line.split_once('(') {
        Some((prefix, tuple)) => format!("{prefix}({}", tuple.replace('"', "").replace(", ", ",")),
        None => line.to_owned(),
    }
}

/// The lines that `print(label)` wrote, at any parallelism.
pub fn labelled(lines: &[String], label: &str) -> Vec<String> {
    let has_label = |line: &&String| line.strip_prefix(label).is_some_and(|rest| rest.starts_with(['>', ':']));
    lines.iter().filter(has_label).cloned().collect()
}

/// A printed line's subtask, counted from 1, and its record.
pub fn numbered(line: &str) -> (usize, &str) {
    let (prefix, record) = line.split_once("> ").unwrap_or_else(|| panic!("no prefix: {line}"));
    (prefix.rsplit(':').next().unwrap().parse().unwrap_or_else(|_| panic!("no subtask: {line}")), record)
}

/// A node of a plan with all that leads to it, but no id or name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub pact: String,
    pub parallelism: usize,
    /// Each with its ship strategy, in the order of the plan.
    pub inputs: Vec<(String, Node)>,
}

/// The nodes of one of our plans, in its order.
pub fn plan(json: &str) -> Vec<Node> {
    graph(&serde_json::from_str(json).unwrap())
}

fn graph(plan: &Value) -> Vec<Node> {
    let nodes = plan["nodes"].as_array().unwrap();
    // Flink's file source is two nodes, where ours is one.
    let is_reader = |node: &&Value| node["type"].as_str().unwrap().starts_with("Split Reader");
    let mut known: Vec<(&Value, Node)> = Vec::new();
    for node in nodes {
        let inputs = node["predecessors"].as_array().into_iter().flatten().map(|edge| {
            let (_, from) = known.iter().find(|(id, _)| **id == edge["id"]).unwrap();
            (typed(&edge["ship_strategy"]), from.clone())
        });
        let built =
            Node { pact: typed(&node["pact"]), parallelism: typed(&node["parallelism"]), inputs: inputs.collect() };
        if is_reader(&node) {
            known.last_mut().unwrap().0 = &node["id"];
        } else {
            known.push((&node["id"], built));
        }
    }
    known.into_iter().map(|(_, node)| node).collect()
}
