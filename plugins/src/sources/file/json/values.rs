//! Finds where JSON values end without parsing them, to cut arrays and indented text into records.

use std::ops::Range;

pub const MAX_DEPTH: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Value(Range<usize>),
    /// The text from here on is empty, ends an array, or is a value that does not end.
    Rest(usize),
    TooDeep(usize),
}

/// The next value from `from` on, after any white space and commas.
pub fn next(text: &[u8], from: usize) -> Next {
    let is_gap = |byte: &u8| byte.is_ascii_whitespace() || *byte == b',';
    let start = from + text[from..].iter().take_while(|byte| is_gap(byte)).count();
    let (mut at, mut depth) = (start, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => loop {
                let Some(step) = text.get(at + 1..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
                else {
                    return Next::Rest(start);
                };
                at += 1 + step;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            b'{' | b'[' if depth == MAX_DEPTH => return Next::TooDeep(start),
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Next::Value(start..at + 1),
            b'}' | b']' if depth > 1 => depth -= 1,
            b'}' | b']' if at == start => break,
            _ if depth == 0 && (is_gap(byte) || b"}]".contains(byte)) => return Next::Value(start..at),
            _ => {}
        }
        at += 1;
    }
    Next::Rest(start)
}

/// How much of `text` is whole values.
pub fn whole_values(text: &[u8]) -> usize {
    let mut end = 0;
    loop {
        match next(text, end) {
            Next::Value(value) => end = value.end,
            Next::Rest(_) => return end,
            // The parser refuses it, and names its line.
            Next::TooDeep(_) => return whole_letters(text),
        }
    }
}

/// The length of `text` without its last character, which may be cut.
fn whole_letters(text: &[u8]) -> usize {
    text.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0)
}
