//! How the processes of a cluster share the blocks of a source, with no one counter to claim them from.
//!
//! On one machine the blocks that have been begun are always a prefix of the input. Ordered edges, stops and checkpoints
//! all rely on that, and a cluster restores it as follows:
//!
//! 1. Every process cuts the same blocks in the same order. It reads its own, and passes over the others.
//! 2. Each tells the others how far its cursor is, and how far it lets them get ahead.
//! 3. A process *owes* the blocks before the furthest cursor that it has heard of. Nothing may keep it from those.
//! 4. For a stop or a checkpoint, all freeze their cursors, tell each other where they are, and go on to the furthest.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use dataflow_core::sync::lock;
use serde::{Deserialize, Serialize};

use crate::plan::Member;

/// A process lets the others get as far ahead as it would get in [`LEAD`] times this, at its latest speed. That bounds
/// how long it takes to catch up for a stop or a checkpoint.
const RECENTLY: Duration = Duration::from_millis(100);
const LEAD: u64 = 4;

/// However slow it is, they may be this many blocks ahead for each subtask.
const LEAST_LEAD: u64 = 2;

pub(crate) struct BlockCursor {
    member: Member,
    parallelism: usize,
    state: Mutex<State>,
}

struct State {
    /// The blocks cut or being cut.
    cut: u64,
    /// The most that any process has said that it cut.
    furthest: u64,
    /// For each process that reads the source, how far it lets the others go.
    allowances: Vec<u64>,
    /// How many stops and checkpoints keep it from going past `furthest`.
    freezes: usize,
    /// Where it was at recent moments, oldest first.
    trail: VecDeque<(Instant, u64)>,
}

/// What a process tells the others of its cursor.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CursorStatus {
    furthest: u64,
    allowance: u64,
}

impl BlockCursor {
    pub fn new(member: Member, parallelism: usize) -> Self {
        let mut allowances = vec![LEAST_LEAD * parallelism as u64; member.processes.min(parallelism)];
        allowances.get_mut(member.process).into_iter().for_each(|own| *own = u64::MAX);
        let trail = [(Instant::now(), 0)].into();
        Self { member, parallelism, state: State { cut: 0, furthest: 0, allowances, freezes: 0, trail }.into() }
    }

    /// Whether this process reads that block.
    pub fn owns(&self, block: u64) -> bool {
        self.member.runs((block % self.parallelism as u64) as usize)
    }

    /// Whether one more block may be cut. If so, it counts as cut unless [`step_back`](Self::step_back) follows.
    pub fn step(&self) -> bool {
        let state = &mut *lock(&self.state);
        let is_free = state.freezes == 0 && state.allowances.iter().all(|&allowance| state.cut < allowance);
        let may = is_free || state.cut < state.furthest;
        state.cut += u64::from(may);
        may
    }

    pub fn step_back(&self) {
        lock(&self.state).cut -= 1;
    }

    pub fn owes_blocks(&self) -> bool {
        let state = lock(&self.state);
        state.cut < state.furthest
    }

    /// From now on it goes only as far as some process has been.
    pub fn freeze(&self) {
        let state = &mut *lock(&self.state);
        (state.freezes, state.furthest) = (state.freezes + 1, state.furthest.max(state.cut));
    }

    pub fn thaw(&self) {
        lock(&self.state).freezes -= 1;
    }

    /// What to tell the others. This process then owes all that it has reported, even if it takes its latest step back.
    pub fn status(&self) -> CursorStatus {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        state.furthest = state.furthest.max(state.cut);
        while state.trail.get(1).is_some_and(|(moment, _)| now - *moment >= RECENTLY) {
            state.trail.pop_front();
        }
        let lately = state.cut.saturating_sub(state.trail[0].1);
        state.trail.push_back((now, state.cut));
        let lead = (LEAD * lately).max(LEAST_LEAD * self.parallelism as u64);
        CursorStatus { furthest: state.furthest, allowance: state.cut + lead }
    }

    /// Takes in the status of another process, and says whether this one may now go further.
    pub fn merge(&self, process: usize, status: CursorStatus) -> bool {
        let state = &mut *lock(&self.state);
        let raise = |known: &mut u64, told: u64| std::mem::replace(known, told.max(*known)) < told;
        let allows_more = state.allowances.get_mut(process).is_some_and(|known| raise(known, status.allowance));
        raise(&mut state.furthest, status.furthest) | allows_more
    }
}
