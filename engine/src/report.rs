//! What an operation did.

use std::{fmt, ops::AddAssign};

use serde::{Deserialize, Serialize};

use crate::{error::Error, ids::RequestId};

#[must_use = "a report may hold a failure"]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The rows that came in: loaded, read by a DTP, or activated.
    pub rows: u64,
    /// What happened to the keys of a store, if its active data was reconciled.
    pub changes: Option<Changes>,
    /// The requests that were made.
    pub requests: Vec<RequestId>,
    /// Lines for the user or the step's log.
    pub notes: Vec<String>,
    /// Set if the operation failed after doing the rest of what is reported, such as loading the files
    /// before a bad one. An operation that returns an [`Error`] has done nothing.
    pub failure: Option<Failure>,
}

impl Report {
    pub(crate) fn note(&mut self, line: impl Into<String>) {
        self.notes.push(line.into());
    }

    pub(crate) fn count(&mut self, changes: Changes) {
        *self.changes.get_or_insert_default() += changes;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: String,
    pub help: Option<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { reason: error.to_string(), help: error.help().map(str::to_owned) }
    }
}

impl From<Failure> for Error {
    fn from(Failure { reason, help }: Failure) -> Self {
        match help {
            Some(help) => Self::Refused { reason, help },
            None => Self::Computation(reason),
        }
    }
}

/// Counts of keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub new: u64,
    pub changed: u64,
    pub removed: u64,
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} new, {} changed, {} removed", self.new, self.changed, self.removed)
    }
}

impl AddAssign for Changes {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.changed += other.changed;
        self.removed += other.removed;
    }
}

/// `1 row`, `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
