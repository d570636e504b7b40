//! Why a command ends badly. It travels over the socket as it is.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

use crate::suggest::help_for;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It failed, or was refused.
    Failed,
    /// Bad usage, or an invalid project.
    Invalid,
    /// Nobody reads the output any more, as with `| head`. That is no fault.
    Unread,
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub kind: Kind,
    pub error: String,
    pub help: Option<String>,
    /// Rendered errors that led to this one, such as those of the project's files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
}

impl Failure {
    pub fn failed(error: impl Into<String>) -> Self {
        Self { kind: Kind::Failed, error: error.into(), help: None, causes: Vec::new() }
    }

    pub fn invalid(error: impl Into<String>) -> Self {
        Self { kind: Kind::Invalid, ..Self::failed(error) }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// For `map_err`.
    pub fn io(action: &'static str, path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::failed(format!("cannot {action} {}: {cause}", path.as_ref().display()))
    }

    /// For `map_err` on writes to standard output.
    pub fn output(cause: io::Error) -> Self {
        let kind = if cause.kind() == io::ErrorKind::BrokenPipe { Kind::Unread } else { Kind::Failed };
        Self { kind, ..Self::io("write", "the output")(cause) }
    }

    pub fn exit_status(&self) -> u8 {
        match self.kind {
            Kind::Unread => 0,
            Kind::Failed => 1,
            Kind::Invalid => 2,
        }
    }

    pub fn render(&self) -> Option<String> {
        let causes: String = self.causes.iter().map(|cause| format!("{cause}\n\n")).collect();
        let help = self.help.as_ref().map(|help| format!("\n  help: {help}")).unwrap_or_default();
        (self.kind != Kind::Unread)
            .then(|| format!("{causes}error: {}{help}", self.error.replace('\n', "\n  ")))
    }
}

impl From<chains::Problem> for Failure {
    fn from(problem: chains::Problem) -> Self {
        Self { help: help_for(&problem), ..Self::invalid(problem.message) }
    }
}

impl From<chains::Error> for Failure {
    fn from(error: chains::Error) -> Self {
        match error {
            chains::Error::Invalid(problem) => problem.into(),
            _ => Self { help: error.help().map(str::to_owned), ..Self::failed(error.to_string()) },
        }
    }
}

impl From<engine::Problem> for Failure {
    fn from(problem: engine::Problem) -> Self {
        plugins::chain_problem(problem).into()
    }
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        match error {
            engine::Error::Invalid(problem) => (*problem).into(),
            _ => Self { help: error.help().map(str::to_owned), ..Self::failed(error.to_string()) },
        }
    }
}

impl From<engine::Failure> for Failure {
    fn from(failure: engine::Failure) -> Self {
        Self { help: failure.help, ..Self::failed(failure.reason) }
    }
}
