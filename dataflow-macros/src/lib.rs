//! The `dataflow!` macro.
