//! One job in several processes.
//!
//! Every process plans the whole job and runs some of its workers, with the same tasks and the same rules as on one
//! machine. A cluster starts in these steps:
//!
//! 1. The processes connect to each other, and check that they run the same job with the same settings (`join`).
//!    The `bootstrap` module of `dataflow-cluster` has the steps of that.
//! 2. Each starts its `control_plane` thread, which from then on mirrors what the threads of one machine would share.
//! 3. Process 0 reads the checkpoint folder, and tells the others what it found.
//! 4. They open each source in turn, and agree on how it reads. So all plan the same edges.
//! 5. Once all have opened their sinks, each starts its workers.
//! 6. The sources begin when every worker of every process has built its tasks.

mod control_plane;
mod join;
mod status;

pub(crate) use control_plane::ControlPlane;
pub(crate) use join::join;
