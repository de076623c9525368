//! Finds a message in the text of a `.proto` file. The registry checks the file, so this only follows its braces.

/// The place of the message `name` among the file's messages, and then within each message around it. `name` has dots
/// between those messages, and no package.
pub(super) fn find_message(proto: &str, name: &str) -> Option<Vec<usize>> {
    let (wanted, mut indexes) = (name.split('.').collect::<Vec<_>>(), Vec::new());
    let (mut depth, mut earlier) = (0, 0);
    for three in tokens(proto).windows(3) {
        match *three {
            // Only the messages directly inside those that have been found count.
            ["message", name, "{"] if depth == indexes.len() => {
                if name != wanted[depth] {
                    earlier += 1;
                    depth += 1;
                    continue;
                }
                indexes.push(std::mem::take(&mut earlier));
                if indexes.len() == wanted.len() {
                    return Some(indexes);
                }
                depth += 1;
            }
            [_, _, "{"] => depth += 1,
            [_, _, "}"] if depth == indexes.len() => return None,
            [_, _, "}"] => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The words, strings and marks of a file, without its comments.
fn tokens(mut rest: &str) -> Vec<&str> {
    let (is_word, mut tokens) = (|character: char| character.is_alphanumeric() || character == '_', Vec::new());
    while let Some(first) = rest.chars().next() {
        let after = |end: &str| rest[2..].find(end).map(|at| 2 + at + end.len());
        let len = match first {
            '/' if rest.starts_with("//") => after("\n"),
            '/' if rest.starts_with("/*") => after("*/"),
            '"' | '\'' => {
                let mut is_escaped = false;
                let is_end = |next: char| {
                    let was_escaped = is_escaped;
                    is_escaped = !was_escaped && next == '\\';
                    !was_escaped && next == first
                };
                rest[1..].find(is_end).map(|at| at + 2)
            }
            _ if is_word(first) => rest.find(|character| !is_word(character)),
            _ => Some(first.len_utf8()),
        };
        let (token, later) = rest.split_at(len.unwrap_or(rest.len()));
        if first != '/' && !first.is_whitespace() {
            tokens.push(token);
        }
        rest = later;
    }
    tokens
}
