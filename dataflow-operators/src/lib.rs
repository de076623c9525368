//! What the operators of a job do. The loops that the macro writes call this code, which knows nothing of the
//! scheduler or of a cluster. Users reach it through the `dataflow` library.

pub mod aggregate;
pub mod debounce;
pub mod dedup;
pub mod flat_map;
pub mod interval_join;
pub mod operator;
pub mod passes;
pub mod process;
mod time_map;
pub mod timestamps;
pub mod window;
pub mod with_latest;
