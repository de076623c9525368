//! The manual: the pages of `docs/`, whose examples run as tests.

#[doc = include_str!("../docs/language.md")]
pub mod language {}
