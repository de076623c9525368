//! Keeps a spreadsheet from running text as a formula, by an apostrophe before it.
//!
//! Text that only looks guarded gets an apostrophe too, so that taking one away always gives the original.

pub(super) const GUARD: char = '\'';

#[inline]
pub(super) fn needs_guard(text: &str) -> bool {
    // Some spreadsheets trim spaces first, and some take the full-width signs for the plain ones.
    text.trim_start_matches([GUARD, ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠'])
}

#[inline]
pub(super) fn unguard(text: &str) -> &str {
    text.strip_prefix(GUARD).filter(|rest| needs_guard(rest)).unwrap_or(text)
}
