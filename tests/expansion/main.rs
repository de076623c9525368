//! What a job expands to raises no lint in the user's crate, and is at home inside the user's own macros.
//!
//! Clippy's lints bite when it is run on the tests. `ui/warnings.rs` checks that the user's own warnings still show.

#![forbid(unsafe_code)]
#![deny(warnings, rust_2018_idioms, clippy::pedantic, clippy::nursery)]
#![deny(let_underscore_drop, trivial_casts, trivial_numeric_casts, unused_qualifications, unused_results)]

mod fragments;
mod jobs;

#[test]
fn every_construct_expands_without_a_lint_or_an_annotation() {
    jobs::check_all();
}
