//! Operators, aggregates, window assigners and triggers of your own. [`manual::extending`](crate::manual::extending)
//! has an example of each.
//!
//! ```
//! use dataflow::Cause;
//! use dataflow::operator::{Context, Key, KeyedState, Operator, Record};
//! use dataflow::prelude::*;
//!
//! /// Gives the difference between each number and the last of its key.
//! struct Deltas<K>(KeyedState<K, i64>);
//!
//! impl<K: Key> Operator<K, i64> for Deltas<K> {
//!     type Out = i64;
//!
//!     fn on_record(&mut self, record: impl Record<K, i64>, ctx: &mut impl Context<K, i64>) -> Result<(), Cause> {
//!         match self.0.insert(record.key(), *record.value()) {
//!             Some(last) => ctx.emit(record.value() - last),
//!             None => Ok(()),
//!         }
//!     }
//! }
//!
//! let job = dataflow! {
//!     let deltas = elements([1, 4, 9]) -> key_by(|_| "meter") -> transform(Deltas(KeyedState::new())) -> collect();
//! };
//! assert_eq!(job.run()?.deltas, [3, 5]);
//! # Ok::<(), dataflow::Error>(())
//! ```

pub use dataflow_core::batch::Either;
pub use dataflow_core::codec::Data;
pub use dataflow_operators::aggregate::Aggregate;
pub use dataflow_operators::operator::{Context, Operator, Record, Timer};
pub use dataflow_operators::window::{Action, Trigger, TriggerContext, WindowAssigner};
pub use dataflow_state::snapshot::{Checkpointed, Stores};
pub use dataflow_state::{Key, KeyRef, KeyedState, TimeRange};
