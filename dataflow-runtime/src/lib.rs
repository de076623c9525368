//! The runtime under `dataflow!` jobs: the planner, the exchanges, the workers and the checkpoint protocol. It knows no
//! particular operator. Users reach it through the `dataflow` library.
//!
//! Each module uses only those before it in this list:
//!
//! | module | holds |
//! |---|---|
//! | `network`, `config` | what a job is given from outside |
//! | `plan` | the job's graph, and the planner that decides how each edge works |
//! | `job` | what the threads of a running job share |
//! | `restored`, `starting` | the checkpoint that a job resumes from, and how it is chosen |
//! | `context`, `new_ttl` | what a task and its operators see of their worker |
//! | `query` | questions about a running job's state |
//! | `exchange` | how batches pass from one task to the next |
//! | `task` | the tasks of sources, chains, async calls and sinks |
//! | `worker` | the thread that runs tasks |
//! | `coordinator` | the checkpoint protocol |
//! | `metrics`, `cluster` | showing a job to observers, and to the other processes of a cluster |
//! | `execution`, `builder` | starting a job, wiring it from generated code, and ending it |

mod builder;
mod cluster;
mod config;
mod context;
mod coordinator;
mod exchange;
mod execution;
mod job;
pub mod metrics;
pub mod network;
mod new_ttl;
mod plan;
mod query;
mod restored;
mod starting;
mod task;
mod worker;

pub use config::Config;
pub use execution::{Attempt, Execution, Launch};
pub use job::{MemoryUse, SavepointPath};
pub use plan::Plan;
pub use query::{Answer, QueryError, Queryable};

/// What generated code names. None of it is for users.
pub mod glue {
    pub use crate::builder::JobBuilder;
    pub use crate::context::{TaskContext, TaskState};
    pub use crate::exchange::{Gate, NarrowingFunction, Outlet};
    pub use crate::plan::spec::*;
    pub use crate::query::{Answerer, Queries, no_answers};
    pub use crate::task::Step;
    #[cfg(feature = "async")]
    pub use crate::task::{Enter, Request};
}
