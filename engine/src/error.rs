//! What can go wrong, sorted by what the caller can do about it.

use std::{io, path::PathBuf};

use datafusion::{arrow::error::ArrowError, error::DataFusionError};

use crate::problem::{Problem, Unknown};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A name, a definition or an SQL text is wrong. Nothing changes until it is edited.
    #[error("{0}")]
    Invalid(Box<Problem>),
    /// The data or the state of the stores stands in the way; `help` says what clears it.
    #[error("{reason}")]
    Refused { reason: String, help: String },
    /// A computation failed on the values it met, as in an overflow.
    #[error("{0}")]
    Computation(String),
    /// The system refused to read or write. Trying again may work.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// A data file is missing, or is not what was written.
    #[error("the data file {} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("the catalog failed: {0}")]
    Catalog(#[from] rusqlite::Error),
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub fn refused(reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Refused { reason: reason.into(), help: help.into() }
    }

    /// For `map_err`: names the file that could not be read, written or listed.
    pub fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    /// The way out, to show below the message.
    pub fn help(&self) -> Option<&str> {
        const FULL: &str = "free some disk space and run again; nothing was changed";
        match self {
            Self::Invalid(problem) => problem.help.as_deref(),
            Self::Refused { help, .. } => Some(help),
            Self::Damaged { .. } => {
                Some("restore it from a backup; `deltachain verify` lists every damaged file")
            }
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::StorageFull => Some(FULL),
            Self::Catalog(cause) if cause.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull) => {
                Some(FULL)
            }
            _ => None,
        }
    }

    /// The name that was not found, for a suggestion.
    pub fn unknown(&self) -> Option<&Unknown> {
        match self {
            Self::Invalid(problem) => problem.unknown.as_ref(),
            _ => None,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Invalid(Box::new(problem))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Computation(error.to_string())
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::Computation(error.to_string())
    }
}
