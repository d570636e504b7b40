//! What can go wrong, sorted by what the caller can do about it.

use crate::problem::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name or a value that the caller gave is wrong.
    #[error(transparent)]
    Invalid(#[from] Problem),
    /// The state of the runs stands in the way; `help` says what clears it.
    #[error("{reason}")]
    Refused { reason: String, help: String },
    #[error("the run history failed: {0}")]
    History(#[from] rusqlite::Error),
}

impl Error {
    pub fn refused(reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Refused { reason: reason.into(), help: help.into() }
    }

    /// The way out, to show below the message.
    pub fn help(&self) -> Option<&str> {
        match self {
            Self::Invalid(problem) => problem.help.as_deref(),
            Self::Refused { help, .. } => Some(help),
            Self::History(_) => Some("see that `.deltachain` can be written and that its disk has room"),
        }
    }
}
