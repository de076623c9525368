//! What operators keep: state for each key, timers, and the snapshots that checkpoints make of both. It knows nothing of
//! tasks or edges. Users reach it through the `dataflow` library.
//!
//! All keyed state lies in a [`KeyedState`]. [`ExpiringState`], [`WindowedState`], [`ListState`] and [`MapState`] are
//! built on it.
//! All timers wait in a [`TimerWheel`]. [`Timers`] is a wheel that names its timers by key and time.
//! Tables, wheels and other [`Queue`]s that outgrow their share of the memory keep the rest on disk, in a [`WorkingFolder`].

mod backlog;
mod by_entry;
mod dense_index;
mod disk;
mod expiring;
mod footprint;
mod key;
mod keyed;
mod slots;
pub mod snapshot;
mod timers;
mod wheel;
mod windowed;

pub use backlog::{Backlog, Queue};
pub use by_entry::{ByEntry, ListState, MapState, Places};
pub use disk::WorkingFolder;
pub use expiring::{ExpiringState, check_ttl};
pub use key::{HashedKey, Key, KeyCopy, KeyRef};
pub use keyed::{KeyedState, Row};
pub use timers::{TimerRequests, Timers};
pub use wheel::{TimerEntry, TimerId, TimerWheel};
pub use windowed::{TimeRange, WindowedState};
