//! The ways in which YAML surprises people, and what to tell them.

use std::ops::Range;

use chains::Problem;

use super::node::{Entry, Kind, Node};

/// The parser's time grows with the square of the depth, and it refuses more than 128 levels only afterwards.
const MAX_OPEN_BRACKETS: usize = 1000;

pub fn too_deep(text: &str) -> Option<usize> {
    let mut depth: usize = 0;
    text.bytes().position(|byte| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_OPEN_BRACKETS
    })
}

/// Keys whose values no message may show.
const SECRET_KEYS: [&str; 2] = ["password", "webhook"];

/// Inside braces, what follows a comma in a password or a URL becomes keys without values, which would be
/// reported by name. Finds the whole of such a value.
pub fn secret_split_at_comma(node: &Node, text: &str) -> Option<Range<usize>> {
    let entries = node.entries();
    let end_of_piece = |entry: &Entry| {
        let is_quoted = text[..entry.at?].ends_with(['"', '\'']);
        let end = entry.at? + entry.key.len() + usize::from(is_quoted);
        (matches!(entry.value.kind, Kind::Null) && !text.get(end..)?.starts_with(':')).then_some(end)
    };
    let whole = |(index, entry): (usize, &Entry)| {
        let (value, start) = (entry.value.text()?, entry.value.at?);
        let is_secret = SECRET_KEYS.contains(&entry.key.as_str()) || value.contains("://");
        let is_cut = is_secret && text.get(start + value.len()..)?.trim_start_matches(' ').starts_with(',');
        let end = is_cut.then(|| entries[index + 1..].iter().map_while(end_of_piece).last())??;
        (start < end).then_some(start..end)
    };
    let mut children = node.items().iter().chain(entries.iter().map(|entry| &entry.value));
    entries
        .iter()
        .enumerate()
        .find_map(whole)
        .or_else(|| children.find_map(|child| secret_split_at_comma(child, text)))
}

/// Inside braces or brackets, `decimal(15,2)` ends at its comma. Finds the whole of such a value.
pub fn split_at_comma(node: &Node, text: &str) -> Option<Range<usize>> {
    let (Some(scalar), Some(start)) = (node.text(), node.at) else {
        let mut children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
        return children.find_map(|child| split_at_comma(child, text));
    };
    let after = text.get(start + scalar.len()..)?;
    let unclosed = scalar.matches('(').count() > scalar.matches(')').count();
    (unclosed && after.trim_start_matches(' ').starts_with(','))
        .then(|| value_end(text, start).map(|end| start..end))?
}

/// Inside braces or brackets, the `{` of `${date}` is a syntax error at `at`. Finds the value that holds it.
pub fn variable_in_braces(text: &str, at: usize) -> Option<Range<usize>> {
    let before = text.get(..at).filter(|before| before.ends_with('$') && text[at..].starts_with('{'))?;
    let after_key = before.rfind(": ").map(|colon| colon + 1);
    let mut start = before.rfind(['[', '{', ',', '\n']).max(after_key)? + 1;
    // A URL is taken whole, lest the end of a password that has a comma be shown as a value of its own.
    let opening = before.rfind(['[', '{', '\n']).max(after_key)? + 1;
    if before[opening..].contains("://") && !before[opening..].contains(", ") {
        start = opening;
    }
    let scanned = start.max(before.rfind(',').map_or(0, |comma| comma + 1));
    let start = at - before[start..].trim_start().len();
    Some(start..value_end(text, scanned)?)
}

/// Where a value ends if its own brackets are paired.
fn value_end(text: &str, start: usize) -> Option<usize> {
    let (line, mut depth) = (text[start..].lines().next()?, 0);
    let length = line.find(|c| {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        depth < 0 || (depth == 0 && c == ',')
    });
    (depth <= 0).then(|| start + line[..length.unwrap_or(line.len())].trim_end().len())
}

/// The value at `range` in quotes, and the problem that says so.
pub fn quote(text: &str, range: Range<usize>) -> (String, Problem) {
    let quoted = |value: &str| serde_json::Value::from(value).to_string();
    let (before, value) = (&text[..range.start], &text[range]);
    let shown = masked(before, value);
    let problem = Problem::new(format!("inside braces or brackets, YAML cuts `{shown}` apart"));
    (quoted(value), problem.help(format!("put it in quotes: {}", quoted(&shown))))
}

/// A value without the password that it is or holds. One that is only a variable gives nothing away.
fn masked(before: &str, value: &str) -> String {
    let key = before.rsplit_once(": ").map_or("", |(key, _)| key);
    let secret = match value.split_once("://") {
        _ if SECRET_KEYS.iter().any(|secret| key.ends_with(secret)) => Some(value),
        Some((_, rest)) => match rest.split_once("password=") {
            Some((_, password)) => Some(password),
            None => rest.rsplit_once('@').and_then(|(login, _)| Some(login.split_once(':')?.1)),
        },
        None => None,
    };
    let is_variable = |text: &str| text.starts_with("${") && text.find('}') == Some(text.len() - 1);
    let secret = secret.filter(|secret| !secret.is_empty() && !is_variable(secret));
    secret.map_or_else(|| value.to_owned(), |secret| value.replace(secret, "***"))
}

/// Where YAML needs a space: in the indentation, or after a `-` or `:`.
fn has_no_break_space(line: &str) -> bool {
    line.match_indices(['\u{a0}', '\u{202f}'])
        .any(|(at, _)| line[..at].ends_with(':') || line[..at].trim_matches([' ', '-']).is_empty())
}

/// Puts an error of the parser in users' words.
pub fn explain(text: &str, at: usize, message: &str) -> Problem {
    let start = text[..text.floor_char_boundary(at)].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    // The parser stumbles over a key with such a space only on the line after it.
    let above = text[..start].lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let (message, help) = if [line, above].into_iter().any(has_no_break_space) {
        (
            "this line or the one above has a no-break space, which YAML takes for a letter",
            "type a plain space in its place; such spaces come with text copied from web pages and mails",
        )
    } else if line[..line.len() - line.trim_start().len()].contains('\t') {
        ("this line is indented with a tab", "YAML takes only spaces there")
    } else if message.contains("recursion limit") {
        ("the file is nested more than 128 levels deep", "flatten it")
    } else if message.contains("repetition limit") {
        (
            "the file has more than a million values, counting what its aliases stand for",
            "split it, or use fewer aliases",
        )
    } else if message.contains("more than one document") {
        ("the file has several YAML documents", "take out the `---` between them, or make a file of each")
    } else if message.contains("mapping values are not allowed") {
        ("YAML cannot have a key here", "check the indentation, and put a value that holds `: ` in quotes")
    } else if message.contains("while scanning an alias") || message.contains("unknown anchor") {
        (
            "a value that begins with `*` is read as an alias, and there is none such",
            "put it in quotes, as in \"*/5 * * * *\"",
        )
    } else if message.contains("cannot start any token") {
        ("a value cannot begin with this character", "put it in quotes, as in \"@daily\"")
    } else {
        let help = "check the indentation, the brackets and the quotes here and on the lines above";
        return Problem::new(format!("this is not valid YAML: {message}")).help(help);
    };
    Problem::new(message).help(help)
}
