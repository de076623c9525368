//! Adding the two ends of a loop.

use dataflow_core::Batch;

use super::JobBuilder;
use crate::exchange::{Gate, Outlet};
use crate::task::{Feedback, HeadFactory, TailFactory};

impl<'a> JobBuilder<'a> {
    /// Adds the head of an `iterate`. Gives the outlet that is its `self`, and the way back for its tail.
    #[allow(clippy::type_complexity, reason = "generated code takes the pair apart at once")]
    pub fn loop_head<B: Batch<Owned: Send + 'a> + 'a>(
        &mut self,
        chain: usize,
        gate: Gate<'a, B>,
    ) -> (Outlet<'a, Vec<B::Owned>>, Feedback<B::Owned>) {
        let feedback = Feedback::new(self.job.plan.chain_parallelism(chain), self.job.config.batch_size);
        let outlet = Outlet::plain();
        self.add(chain, Box::new(HeadFactory { gate, outlet: outlet.clone(), feedback: feedback.clone() }));
        (outlet, feedback)
    }

    /// Adds the tail of an `iterate`, which takes the records tagged `again`.
    pub fn loop_tail<B: Batch<Owned: Send + 'a> + 'a>(
        &mut self,
        chain: usize,
        gate: Gate<'a, B>,
        feedback: Feedback<B::Owned>,
    ) {
        self.add(chain, Box::new(TailFactory { gate, feedback }));
    }
}
