//! Faults in the definition of a chain.

/// A name that nothing has, with the names that could have been meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unknown {
    pub name: String,
    pub known: Vec<String>,
}

/// The caller, who read the definitions, turns `path` into a file and line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The keys that lead to the setting. A list's item is its index.
    pub path: Vec<String>,
    pub message: String,
    pub help: Option<String>,
    pub unknown: Option<Box<Unknown>>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into(), help: None, unknown: None }
    }

    /// There is no `kind` of thing, such as a step, with this name.
    pub fn unknown(kind: &str, name: &str, known: impl IntoIterator<Item = impl ToString>) -> Self {
        let known = known.into_iter().map(|name| name.to_string()).collect();
        let unknown = Some(Box::new(Unknown { name: name.to_owned(), known }));
        Self { unknown, ..Self::new(format!("unknown {kind} `{name}`")) }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Puts `key` in front of the path.
    #[must_use]
    pub fn at(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }

    /// Moves the problem under a chain's step, counted from 0.
    #[must_use]
    pub fn in_step(self, place: usize) -> Self {
        self.at(place).at("steps")
    }
}
