//! The answers by other algorithms, on one thread: union-find for components, and Dijkstra's for paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::problem::{Digest, Problem, Task};

pub fn run(problem: Problem) -> Digest {
    let values = if problem.task == Task::Paths { distances(problem) } else { components(problem) };
    (0..).zip(values).map(|(vertex, value)| Digest::of(vertex, value)).sum()
}

fn components(problem: Problem) -> Vec<u32> {
    fn root(parents: &mut [u32], mut vertex: u32) -> u32 {
        while parents[vertex as usize] != vertex {
            parents[vertex as usize] = parents[parents[vertex as usize] as usize];
            vertex = parents[vertex as usize];
        }
        vertex
    }
    let mut parents: Vec<u32> = (0..problem.vertices).collect();
    for (from, to, _) in (0..problem.edges).flat_map(|index| problem.edge(index).take(1)) {
        let (from, to) = (root(&mut parents, from), root(&mut parents, to));
        parents[from.max(to) as usize] = from.min(to);
    }
    (0..problem.vertices).map(|vertex| root(&mut parents, vertex)).collect()
}

fn distances(problem: Problem) -> Vec<u32> {
    let mut edges = vec![Vec::new(); problem.vertices as usize];
    for (from, to, length) in (0..problem.edges).flat_map(|index| problem.edge(index)) {
        edges[from as usize].push((to, length));
    }
    let (mut distances, mut nearest) = (vec![u32::MAX; edges.len()], BinaryHeap::from([Reverse((0, 0))]));
    distances[0] = 0;
    while let Some(Reverse((distance, vertex))) = nearest.pop() {
        if distance > distances[vertex as usize] {
            continue;
        }
        for &(to, length) in &edges[vertex as usize] {
            if distance + length < distances[to as usize] {
                distances[to as usize] = distance + length;
                nearest.push(Reverse((distance + length, to)));
            }
        }
    }
    distances
}
