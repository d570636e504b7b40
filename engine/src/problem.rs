//! Faults in definitions.

use std::fmt;

/// A name that nothing has, with the names that could have been meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unknown {
    pub name: String,
    pub known: Vec<String>,
}

impl Unknown {
    pub fn new(name: &str, known: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { name: name.to_owned(), known: known.into_iter().map(|name| name.to_string()).collect() }
    }
}

/// A fault in a definition. The caller, who read the definitions, turns `path` into a file and line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// The keys that lead to the setting, such as `dtps`, `orders_in`, `from`. A list's item is its index.
    pub path: Vec<String>,
    pub message: String,
    pub help: Option<String>,
    pub unknown: Option<Unknown>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into(), help: None, unknown: None }
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    #[must_use]
    pub fn unknown(mut self, unknown: Unknown) -> Self {
        self.unknown = Some(unknown);
        self
    }

    /// Puts `keys` in front of the path.
    #[must_use]
    pub fn under(mut self, keys: &[&str]) -> Self {
        self.path.splice(0..0, keys.iter().map(|key| (*key).to_owned()));
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
