//! What a user's function is given beside its record: its `ctx`, and outputs to emit to.

mod ctx;
mod emitter;

pub use ctx::{Absent, Ctx, Output, Timed, WithKey};
pub use emitter::{Emitter, Port};
