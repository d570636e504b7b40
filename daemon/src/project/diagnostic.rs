//! A problem with its place in a file, as users see it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a problem puts out of use.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Reach {
    /// The data definitions, and so every chain.
    #[default]
    Project,
    /// By name in lower case.
    Chain(String),
    Notifier(String),
    /// The chains of a file that cannot be read, whichever they are.
    File,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Option<String>,
    #[serde(skip)]
    pub reach: Reach,
}

impl Reach {
    /// Of a problem at this path of keys.
    pub fn of(path: &[String]) -> Self {
        match path {
            [section, name, ..] if section == "chains" => Self::Chain(name.to_lowercase()),
            [section, name, ..] if section == "notify" => Self::Notifier(name.to_lowercase()),
            // The chains that use it are then refused for their own part.
            [section, _, ..] if section == "calendars" => Self::File,
            _ => Self::Project,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "error: {}\n  --> {}:{}:{}",
            self.message.replace('\n', "\n  "),
            self.file,
            self.line,
            self.column
        )?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}
