//! What is drawn anew for each run of a job: its parallelisms, its input and what its functions do.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dataflow::prelude::*;
use tempfile::TempDir;

/// The job and the model call the same functions, each with the number of its step.
pub struct Knobs {
    seed: u64,
    /// That of the steps without one of their own.
    pub parallelism: usize,
    /// The length of each source's input.
    pub lens: Vec<u64>,
    /// How often [`join`](Self::join) has been called, which measures a job's progress.
    pub calls: AtomicU64,
    /// The call that panics.
    pub fuse: Option<u64>,
    folder: TempDir,
}

impl Knobs {
    pub fn new(seed: u64, parallelism: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lens = (0..3).map(|_| [0, 1, 5, 40, 300, 300, 300, 300][rng.u32(..8) as usize]).collect();
        Self { seed, parallelism, lens, calls: 0.into(), fuse: None, folder: TempDir::new().unwrap() }
    }

    /// Halves the inputs, and says whether any is left.
    pub fn shorten(&mut self) -> bool {
        self.lens.iter_mut().for_each(|len| *len /= 2);
        self.lens.iter().any(|&len| len > 0)
    }

    /// A number that depends on both, and on their order.
    pub fn join(&self, a: u64, b: u64) -> u64 {
        assert!(Some(self.calls.fetch_add(1, Relaxed)) != self.fuse, "the fuse blew");
        self.mix(a, b)
    }

    fn mix(&self, a: u64, b: u64) -> u64 {
        fastrand::Rng::with_seed(a.rotate_left(23).wrapping_add(b) ^ self.seed.rotate_left(47)).u64(..)
    }

    fn draw(&self, step: usize, n: u64, below: u64) -> u64 {
        self.mix(step as u64, n) % below
    }

    /// How a step behaves in this run: 0 and 1 are its extremes.
    fn mood(&self, step: usize) -> u64 {
        self.draw(step, u64::MAX, 6)
    }

    pub fn width(&self, step: usize) -> usize {
        1 + self.draw(step, u64::MAX - 1, 8) as usize
    }

    pub fn input(&self, step: usize) -> Range<u64> {
        let first = 1000 * step as u64;
        first..first + self.lens[step]
    }

    /// A folder of three files that hold the input.
    pub fn file(&self, step: usize) -> PathBuf {
        let folder = self.folder.path().join(step.to_string());
        fs::create_dir(&folder).unwrap();
        let lines: Vec<String> = self.input(step).map(|n| format!("{n}\n")).collect();
        let (first, rest) = lines.split_at(lines.len() / 2);
        let (second, third) = rest.split_at(rest.len() / 8);
        for (name, lines) in [("a", first), ("b", second), ("c", third)] {
            fs::write(folder.join(name), lines.concat()).unwrap();
        }
        folder
    }

    /// Up to five sources of two kinds that hold the input.
    pub fn list(&self, step: usize) -> Vec<BoxSource<u64>> {
        let (Range { start, end }, pieces) = (self.input(step), self.mood(step).max(1));
        let cut = |piece: u64| start + (end - start) * piece / pieces;
        let source = |piece: u64| match cut(piece)..cut(piece + 1) {
            numbers if self.draw(step, piece, 3) == 0 => elements(numbers).boxed(),
            numbers => range(numbers).boxed(),
        };
        (0..pieces).map(|piece| source(piece).named(piece.to_string()).boxed()).collect()
    }

    pub fn is_on(&self, step: usize) -> bool {
        self.draw(step, u64::MAX - 2, 2) == 0
    }

    /// Whether a record goes round a loop again. So few do that each has less than one offspring on average.
    pub fn returns(&self, step: usize, n: u64) -> bool {
        self.draw(step, n.rotate_left(1), 2) == 0
    }

    pub fn map(&self, step: usize, n: u64) -> u64 {
        self.join(n, step as u64)
    }

    pub fn keeps(&self, step: usize, n: u64) -> bool {
        match self.mood(step) {
            0 => self.draw(step, n, 30) == 0,
            1 => true,
            _ => self.draw(step, n, 3) != 0,
        }
    }

    pub fn expand(&self, step: usize, n: u64) -> impl Iterator<Item = u64> {
        let count = match self.mood(step) {
            0 if self.draw(step, n, 20) == 0 => 30,
            0 => 0,
            _ => self.draw(step, n, 3),
        };
        (0..count).map(move |index| self.join(n, index))
    }

    /// 0 for the tag `a`, 1 for both, 2 for `b` and 3 for neither.
    pub fn route(&self, step: usize, n: u64) -> u64 {
        if self.mood(step) == 0 { self.draw(step, 0, 3) } else { self.draw(step, n, 4) }
    }

    pub fn choose(&self, step: usize, n: u64, subtasks: usize) -> usize {
        if self.mood(step) == 1 { subtasks - 1 } else { self.draw(step, !n, subtasks as u64) as usize }
    }

    pub fn key(&self, step: usize, n: u64) -> u64 {
        self.draw(step, n, [1, 1000, 3, 3, 10, 10][self.mood(step) as usize])
    }

    /// What a subtask emits at the end of its input: often more than its queues hold.
    pub fn trailer(&self, step: usize, subtask: usize) -> impl Iterator<Item = u64> {
        (0..self.draw(step, subtask as u64, 5)).map(move |index| self.join(index, subtask as u64))
    }
}
