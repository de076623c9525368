//! Which `event_time` and `wall_time` stages each subtask's watermark comes of.

use std::collections::BTreeSet;

use super::Route;
use crate::plan::Partitioner;

/// A stage that takes timestamps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub chain: usize,
    pub clock: usize,
    /// One of its subtasks, or all of them.
    pub subtask: Option<usize>,
}

/// All that feed one watermark, which is idle only while each of them is.
#[derive(Clone, Default)]
pub(crate) struct Origins(BTreeSet<Origin>);

impl Origins {
    pub fn iter(&self) -> impl Iterator<Item = &Origin> {
        self.0.iter()
    }

    /// Whether all that feeds `other` feeds this too.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|&origin| self.0.contains(&origin) || self.0.contains(&Origin { subtask: None, ..origin }))
    }
}

/// For each route, the origins of each sender's watermark. A route without time has none.
pub(super) fn trace(routes: &[Route]) -> Vec<Vec<Origins>> {
    let mut traced = vec![Vec::new(); routes.len()];
    (0..routes.len()).for_each(|route| trace_route(routes, route, &mut traced));
    traced
}

fn trace_route(routes: &[Route], index: usize, traced: &mut [Vec<Origins>]) {
    if !traced[index].is_empty() {
        return;
    }
    let route = &routes[index];
    let mut senders = vec![Origins::default(); route.senders];
    match route.clock {
        None => {}
        // The first clock of a chain is that of its input.
        Some(0) => {
            for input in routes.iter().filter(|input| input.to == route.from) {
                trace_route(routes, input.index, traced);
                pass_on(input, &traced[input.index], &mut senders);
            }
        }
        Some(clock) => {
            for (subtask, origins) in senders.iter_mut().enumerate() {
                origins.0.insert(Origin { chain: route.from, clock, subtask: (route.senders > 1).then_some(subtask) });
            }
        }
    }
    traced[index] = senders;
}

/// Adds the origins of the `senders` of `route` to those of its `receivers`.
fn pass_on(route: &Route, senders: &[Origins], receivers: &mut [Origins]) {
    if route.receivers > 1 && matches!(route.partitioner, Partitioner::Forward | Partitioner::Rescale) {
        for (sender, origins) in senders.iter().enumerate() {
            receivers[route.targets(sender)].iter_mut().for_each(|receiver| receiver.0.extend(origins.iter()));
        }
    } else {
        let all = senders.iter().flat_map(Origins::iter).map(|&origin| Origin { subtask: None, ..origin });
        let all: BTreeSet<Origin> = all.collect();
        receivers.iter_mut().for_each(|receiver| receiver.0.extend(&all));
    }
}
