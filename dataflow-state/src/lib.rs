//! What operators keep: state for each key, timers, and the snapshots that checkpoints make of both. It knows nothing of
//! tasks or edges. Users reach it through the `dataflow` library.

mod dense_index;
pub mod snapshot;
mod state;
mod table;
mod timers;
mod wheel;

pub use state::{Expiring, KeyCopy, State};
pub use table::Table;
pub use timers::{Requests, Timers};
pub use wheel::TimerWheel;
