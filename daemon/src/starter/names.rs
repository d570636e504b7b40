//! Names that SQL and YAML take without quotes, and values that YAML reads back as they are.

use std::collections::HashSet;

const MAX_LENGTH: usize = 60;

/// Those that are taken, in lower case.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// A free name that is as near to `wanted` as may be. One that would not start with a letter gets `prefix`.
    pub fn claim(&mut self, wanted: &str, prefix: &str) -> String {
        let words: Vec<_> = wanted
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let plain: String = words.join("_").trim_matches('_').chars().take(MAX_LENGTH).collect();
        let base = match plain.chars().next() {
            None => prefix.to_owned(),
            Some(first) if !first.is_alphabetic() || plain.eq_ignore_ascii_case("null") => {
                format!("{prefix}_{plain}")
            }
            Some(_) => plain,
        };
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        std::iter::once(base.clone())
            .chain(numbered)
            .find(|name| self.0.insert(name.to_lowercase()))
            .unwrap_or_default()
    }
}

/// A scalar that stays text also between braces.
pub fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_alphanumeric() || "_./-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// As [`scalar`], for a setting that may hold variables.
pub fn literal(text: &str) -> String {
    scalar(&text.replace("${", "$${"))
}
