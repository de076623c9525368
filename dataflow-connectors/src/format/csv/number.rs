//! Numbers as people write them: with a decimal comma, or with marks between the thousands.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::fault::Fault;
use crate::format::excerpt::excerpt;
use crate::read::SeenMarks;
use crate::text::all_digits;

const REMEDY: &str = "say which with `.decimal_comma()` or `.decimal_point()`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// Reads the numbers of one file.
#[derive(Clone)]
pub(super) struct Numbers {
    stated: Option<DecimalMark>,
    /// Whether a decimal comma is taken without being asked for.
    allows_comma: bool,
    seen: Arc<Seen>,
}

/// `1.234` is read as a fraction. In a file that also has `12,5` its point may mark thousands, so whichever of the two is
/// read second fails the job.
#[derive(Default)]
#[repr(align(128))] // Every subtask reads it, so nothing else may share its cache line.
struct Seen {
    has_decimal_comma: AtomicBool,
    has_doubtful_point: AtomicBool,
}

impl Numbers {
    pub fn new(stated: Option<DecimalMark>, delimiter: u8) -> Self {
        let allows_comma = stated.is_none() && delimiter != b',';
        Self { stated, allows_comma, seen: Arc::default() }
    }

    pub fn seen(&self) -> SeenMarks {
        SeenMarks {
            decimal_comma: self.seen.has_decimal_comma.load(Ordering::SeqCst),
            doubtful_point: self.seen.has_doubtful_point.load(Ordering::SeqCst),
        }
    }

    pub fn recall(&self, seen: SeenMarks) {
        self.seen.has_decimal_comma.store(seen.decimal_comma, Ordering::SeqCst);
        self.seen.has_doubtful_point.store(seen.doubtful_point, Ordering::SeqCst);
    }

    #[inline(always)]
    pub fn integer<N: FromStr + TryFrom<u64>>(&self, text: &str, from_hex: fn(&str) -> Option<N>) -> Result<N, Fault> {
        match all_digits(text.as_bytes()).and_then(|number| N::try_from(number).ok()) {
            Some(number) => Ok(number),
            None => self.any_integer(text, from_hex),
        }
    }

    #[inline(never)]
    fn any_integer<N: FromStr>(&self, text: &str, from_hex: fn(&str) -> Option<N>) -> Result<N, Fault> {
        text.parse().or_else(|_| {
            if let Some(number) = text.strip_prefix("0x").and_then(from_hex) {
                return Ok(number);
            }
            let plain = self.plain(text)?;
            // Spreadsheets and data frames write a whole number as `7.0` once its column has a gap.
            let whole = plain.split_once('.').filter(|(_, zeros)| matches!(*zeros, "0" | "00")).map(|(whole, _)| whole);
            let whole = whole.unwrap_or(&plain);
            whole.parse().map_err(|_| {
                let digits = whole.trim_start_matches(['-', '+']);
                if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
                    return Fault::row(format_args!("{} does not fit `{}`", excerpt(text), std::any::type_name::<N>()));
                }
                not_a("whole number", text)
            })
        })
    }

    #[inline]
    pub fn float<N: FromStr>(&self, text: &str) -> Result<N, Fault> {
        let needs_care =
            self.stated == Some(DecimalMark::Comma) || (self.allows_comma && could_be_thousands(text, '.'));
        match text.parse() {
            Ok(number) if !needs_care => Ok(number),
            _ => self.plain(text)?.parse().map_err(|_| not_a("number", text)),
        }
    }

    /// For a field that need not be a number. If a decimal mark was stated, this gives the number as Rust spells it, or
    /// nothing if `text` is not a number. Otherwise it gives `text` unchanged.
    pub fn as_stated<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.stated.is_some() { self.plain(text).unwrap_or_default().into() } else { text.into() }
    }

    /// `text` as Rust spells it, if it is a number at all.
    fn plain(&self, text: &str) -> Result<String, Fault> {
        let number = text.trim().replace('\u{2212}', "-");
        let mark = match self.stated {
            Some(DecimalMark::Point) => '.',
            Some(DecimalMark::Comma) => ',',
            None => self.infer_mark(&number)?,
        };
        let (whole, fraction) = number.split_once(mark).map_or((&*number, None), |(whole, rest)| (whole, Some(rest)));
        let mut plain = ungroup(whole).ok_or_else(|| not_a("number", text))?;
        if let Some(fraction) = fraction {
            plain.push('.');
            plain.push_str(fraction);
        }
        // A bad value, such as a date, says nothing of how the file writes its numbers.
        if self.allows_comma && plain.parse::<f64>().is_ok() {
            self.note_mark(mark, &number)?;
        }
        Ok(plain)
    }

    fn infer_mark(&self, number: &str) -> Result<char, Fault> {
        let is_numeric = number.ends_with(|last: char| last.is_ascii_digit())
            && number.chars().all(|it| it.is_ascii_digit() || "+-.,eE".contains(it) || GROUP_MARKS.contains(&it));
        let Some(last) = number.rfind(['.', ',']).filter(|_| is_numeric) else { return Ok('.') };
        let (mark, other) = if number[last..].starts_with('.') { ('.', ',') } else { (',', '.') };
        // A mark that comes twice is between thousands.
        let mark = if number[..last].contains(mark) { other } else { mark };
        if could_be_thousands(number, ',') {
            let (fraction, whole) = (number.replace(',', "."), number.replace(',', ""));
            return Err(Fault::row(format_args!("{} could be {fraction} or {whole}; {REMEDY}", excerpt(number))));
        }
        if mark == ',' && !self.allows_comma {
            return Err(Fault::row(format_args!("{} is a number only with `.decimal_comma()`", excerpt(number))));
        }
        Ok(mark)
    }

    fn note_mark(&self, mark: char, number: &str) -> Result<(), Fault> {
        let Seen { has_decimal_comma, has_doubtful_point } = &*self.seen;
        let (seen, rival) = match mark {
            ',' => (has_decimal_comma, has_doubtful_point),
            _ if could_be_thousands(number, '.') => (has_doubtful_point, has_decimal_comma),
            _ => return Ok(()),
        };
        // Writing only once keeps the flags in every core's cache.
        if !seen.load(Ordering::SeqCst) {
            seen.store(true, Ordering::SeqCst);
        }
        if rival.load(Ordering::SeqCst) {
            let doubt = "the file has both decimal commas and numbers like `1.234`, whose point may mark thousands or a fraction";
            return Err(Fault::file(format_args!("at {}, {doubt}; {REMEDY}", excerpt(number))));
        }
        Ok(())
    }
}

/// Whether `number` is like `1,234`, where the one `mark` may come before a fraction or between thousands.
#[inline]
fn could_be_thousands(number: &str, mark: char) -> bool {
    number.len() > 4 && number.as_bytes()[number.len() - 4] == mark as u8 && {
        let (before, after) = (&number[..number.len() - 4], &number[number.len() - 3..]);
        is_first_group(before.trim_start_matches(['-', '+'])) && is_group(after)
    }
}

const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The part of a number before its fraction, without the marks between its thousands. None if they are out of place.
fn ungroup(whole: &str) -> Option<String> {
    let Some(mark) = whole.chars().find(|it| GROUP_MARKS.contains(it)) else { return Some(whole.to_owned()) };
    let mut groups = whole.trim_start_matches(['-', '+']).split(mark);
    (groups.next().is_some_and(is_first_group) && groups.all(is_group)).then(|| whole.replace(mark, ""))
}

fn is_first_group(digits: &str) -> bool {
    matches!(digits.as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3 && rest.iter().all(u8::is_ascii_digit))
}

fn is_group(digits: &str) -> bool {
    digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

#[cold]
fn not_a(kind: &str, text: &str) -> Fault {
    match text.trim() {
        "" => Fault::row(format_args!("it is empty, but must be a {kind}; an `Option` field would allow that")),
        _ => Fault::row(format_args!("{} is not a {kind}", excerpt(text))),
    }
}
