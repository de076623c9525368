//! What a job shows of itself: a [`Snapshot`] to its observers while it runs, and a [`Report`] when it has ended.
//!
//! Tasks write their counts once for each batch, and their gauges only if the job has an `observer`. The `sampler` finds
//! where the time goes. A `monitor` reads all of these into a `snapshot`.

mod monitor;
mod observer;
mod report;
mod sampler;
mod snapshot;
mod user;
mod watermarks;

pub use monitor::Monitor;
pub use observer::Observer;
pub use report::{OperatorReport, Report};
pub use snapshot::*;
pub use user::{Buckets, MetricValue, UserMetric, UserMetrics};

pub use crate::job::Times;

pub(crate) use observer::Observation;
