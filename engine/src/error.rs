//! What can go wrong, sorted by what the caller can do about it.

use std::{io, path::PathBuf, sync::Arc};

use datafusion::{arrow::error::ArrowError, common::SchemaError, error::DataFusionError};

use itertools::Itertools;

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
    #[error("a record in the catalog is damaged: {0}")]
    Record(#[from] serde_json::Error),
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

    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match self {
            Self::Io { cause, .. } => matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge),
            Self::Catalog(cause) => cause.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull),
            _ => false,
        }
    }

    /// The way out, to show below the message.
    pub fn help(&self) -> Option<&str> {
        match self {
            Self::Invalid(problem) => problem.help.as_deref(),
            Self::Refused { help, .. } => Some(help),
            Self::Damaged { .. } => {
                Some("restore it from a backup; `deltachain verify` lists every damaged file")
            }
            _ => self.is_disk_full().then_some("free some disk space and run again; nothing was changed"),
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
        Self::Computation(match error {
            ArrowError::DivideByZero => "division by zero".to_owned(),
            ArrowError::ArithmeticOverflow(cause) => {
                format!("overflow in {}", cause.trim_start_matches("Overflow happened on: "))
            }
            ArrowError::InvalidArgumentError(cause) if cause.contains("to store in") => {
                format!("overflow: {cause}")
            }
            ArrowError::CastError(cause) | ArrowError::InvalidArgumentError(cause) => cause,
            other => other.to_string(),
        })
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError as E;
        match error {
            E::Context(_, cause) | E::Diagnostic(_, cause) => Self::from(*cause),
            E::Collection(mut causes) if !causes.is_empty() => Self::from(causes.swap_remove(0)),
            E::Shared(cause) => Arc::try_unwrap(cause)
                .map_or_else(|cause| Self::Computation(cause.find_root().message().into()), Self::from),
            E::ArrowError(cause, _) => Self::from(*cause),
            E::External(cause) => {
                cause.downcast().map_or_else(|other| Self::Computation(other.to_string()), |own| *own)
            }
            E::SQL(cause, _) => {
                let cause = cause.to_string();
                Problem::new(format!(
                    "this is not valid SQL: {}",
                    cause.trim_start_matches("sql parser error: ")
                ))
                .into()
            }
            E::SchemaError(cause, _) => match *cause {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    let known = valid_fields
                        .iter()
                        .map(|column| &column.name)
                        .filter(|name| !name.starts_with('$'))
                        .unique();
                    Problem::new(format!("there is no field `{}`", field.flat_name()))
                        .unknown(Unknown::new(&field.name, known))
                        .into()
                }
                other => Problem::new(other.to_string()).into(),
            },
            E::ResourcesExhausted(_) => Self::refused(
                "the query needs more memory than it may hold",
                "raise the project's `memory`, or join and sort fewer rows at once",
            ),
            E::Plan(cause) | E::NotImplemented(cause) => Problem::new(cause).into(),
            other => Self::Computation(other.message().into()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Where a definition is checked, whatever goes wrong is a fault in it.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(problem) => *problem,
            other => Self { help: other.help().map(str::to_owned), ..Self::new(other.to_string()) },
        }
    }
}
