//! Users' text in error messages.

/// The most characters of one text to repeat in a message.
const EXCERPT_CHARS: usize = 60;

/// The most names to list in a message.
const LISTED_NAMES: usize = 40;

/// The text in backticks, shortened, and with control characters escaped.
pub(super) fn excerpt(text: &str) -> String {
    let mut shown = String::from("`");
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == EXCERPT_CHARS => return shown + "…`",
            _ if character.is_control() => shown.extend(character.escape_debug()),
            _ => shown.push(character),
        }
    }
    shown + "`"
}

/// The first of many names, separated by commas.
pub(super) fn list_names(names: &[impl AsRef<str>]) -> String {
    let listed: Vec<String> = names.iter().take(LISTED_NAMES).map(|name| excerpt(name.as_ref())).collect();
    match names.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}
