//! Which of a cluster's processes runs which worker.

/// One of a job's processes. Workers are dealt to the processes in turn, so a stage of few subtasks spreads too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub process: usize,
    pub processes: usize,
}

impl Member {
    pub const ALONE: Self = Self { process: 0, processes: 1 };

    /// The process that runs a worker. The subtask with the same number is in that process too.
    pub fn process_of(self, worker: usize) -> usize {
        worker % self.processes
    }

    /// The place of `worker` among those of its process.
    pub fn rank_of(self, worker: usize) -> usize {
        worker / self.processes
    }

    pub fn runs(self, worker: usize) -> bool {
        self.process_of(worker) == self.process
    }

    /// Which of so many workers, or subtasks, are in this process.
    pub fn share(self, workers: usize) -> impl Iterator<Item = usize> + Clone {
        (self.process..workers).step_by(self.processes)
    }

    /// Given a list for each chain with an item for each subtask, the items of the subtasks in `process`.
    pub fn among<T>(
        self,
        process: usize,
        chains: impl IntoIterator<Item: IntoIterator<Item = T>>,
    ) -> impl Iterator<Item = T> {
        chains.into_iter().flat_map(move |subtasks| subtasks.into_iter().skip(process).step_by(self.processes))
    }

    /// Whether this process runs any subtask of a stage with this parallelism.
    pub fn takes_part(self, parallelism: usize) -> bool {
        self.process < parallelism
    }

    pub fn others(self) -> impl Iterator<Item = usize> {
        (0..self.processes).filter(move |&process| process != self.process)
    }
}
