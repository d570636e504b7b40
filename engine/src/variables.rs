//! Settings that hold variables. The caller resolves them; the engine binds them as values.

use std::fmt;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

/// A setting's text, which may hold `${…}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template(pub String);

impl Template {
    /// Whether its value can differ from run to run.
    pub fn moves(&self) -> bool {
        self.0.split("${").skip(1).any(|variable| !variable.trim_start().starts_with("env."))
    }

    /// The text with each variable's value written out.
    pub fn text(&self, variables: &dyn Variables) -> Result<String, String> {
        let written = |piece: Piece| match piece {
            Piece::Text(text) => text,
            Piece::Value(value) => value.to_string(),
        };
        Ok(variables.expand(&self.0)?.into_iter().map(written).collect())
    }
}

/// The value of a variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Literal {
    Text(String),
    Int(i64),
    Date(NaiveDate),
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Date(date) => date.fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Piece {
    /// What the user wrote between variables.
    Text(String),
    Value(Literal),
}

/// The variables of a run or, for validation, samples of them.
pub trait Variables: Send + Sync {
    /// Splits `text` at its variables and resolves them, or says which one is wrong.
    fn expand(&self, text: &str) -> Result<Vec<Piece>, String>;

    /// What fixes their values, in a form that [`Self::restore`] reads. It is stored with a request,
    /// so that computing the request again gives `${date}` the value that it had. It holds no secret.
    fn save(&self) -> String;

    fn restore(&self, saved: &str) -> Result<Box<dyn Variables>, String>;
}
