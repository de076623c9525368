//! Everything that generated code names, which it knows as `__df`. None of it is for users, and any of it may change in
//! any release.

pub mod bounds;
mod claim;
mod connectors;
mod kept;
mod narrowed;
mod probe;
mod replay;
mod shape;
mod stores;
mod switched;
mod tuples;

pub use dataflow_connectors::{NotFed, SavedCollected, over_batches};
pub use dataflow_core::batch::wire::WireFormat;
pub use dataflow_core::batch::{Batch, Borrowed, Either, Flatten, Lend, NotKept, TextSpan};
pub use dataflow_core::codec::{Data, Exact};
pub use dataflow_core::error::{Flow, Halt};
pub use dataflow_core::key::{KeyFunction, KeySelector, key_parts_2, key_parts_3, key_parts_4};
pub use dataflow_core::kind::{Kind, never};
pub use dataflow_core::panics::{Blame, call, on_edge};
pub use dataflow_macros::{dataflow, preview, splice};
pub use dataflow_operators as operators;
pub use dataflow_operators::aggregate::*;
pub use dataflow_operators::dedup::*;
pub use dataflow_operators::flat_map::*;
pub use dataflow_operators::join::{FullOuter, Inner, LeftOuter, pairs};
pub use dataflow_operators::operator::{Driver, Left, Only, Right, keys_beside, owned_input, pair_input};
pub use dataflow_operators::passes::*;
pub use dataflow_operators::process::*;
pub use dataflow_operators::timestamps::*;
pub use dataflow_operators::window::*;
pub use dataflow_runtime::glue::*;
pub use dataflow_state::snapshot::Upgradable;
pub use dataflow_state::{HashedKey, check_ttl};

pub use self::claim::{Claim, Passed, claim};
pub use self::connectors::*;
pub use self::kept::*;
pub use self::narrowed::*;
pub use self::probe::*;
pub use self::replay::*;
pub use self::shape::*;
pub use self::stores::*;
pub use self::switched::*;
pub use self::tuples::*;
#[cfg(feature = "tokio")]
pub use crate::async_runtime::start_runtime;
pub use crate::words;
