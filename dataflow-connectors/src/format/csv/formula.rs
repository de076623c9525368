//! Keeps a spreadsheet from running text as a formula, by putting an apostrophe before the text.
//!
//! Text that already looks guarded gets a second apostrophe, so that taking one away always gives the original.

pub(super) const GUARD: char = '\'';

/// A plain number such as `-12.50` needs no guard. Decimal types serialize as such text.
#[inline]
pub(super) fn needs_guard(text: &str) -> bool {
    starts_like_formula(text) && !is_signed_number(text)
}

/// This also takes the apostrophe off `'-3`, which is how a spreadsheet marks a number as text.
#[inline]
pub(super) fn unguard(text: &str) -> &str {
    text.strip_prefix(GUARD).filter(|rest| starts_like_formula(rest)).unwrap_or(text)
}

#[inline]
fn starts_like_formula(text: &str) -> bool {
    // Some spreadsheets trim spaces first, and some take the full-width signs for the plain ones.
    text.trim_start_matches([GUARD, ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '＝', '＋', '－', '＠'])
}

/// Whether `text` is a sign, digits with at most one decimal mark, and perhaps an exponent.
fn is_signed_number(text: &str) -> bool {
    let is_digits = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
    let Some(unsigned) = text.strip_prefix(['+', '-']) else { return false };
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    [whole, fraction, exponent].into_iter().all(is_digits) && whole.len() + fraction.len() > 0 && !exponent.is_empty()
}
