//! Translates between `chains` and `engine`, which do not know each other.

use chains::{Piece, StepError, Value};
use engine::{Literal, Report, counted};

/// A run's variables, as the engine asks for them.
pub struct RunVariables(pub chains::Variables);

impl engine::Variables for RunVariables {
    fn expand(&self, text: &str) -> Result<Vec<engine::Piece>, String> {
        let resolve = |piece| match piece {
            Piece::Text(text) => Ok(engine::Piece::Text(text.to_owned())),
            Piece::Variable(variable) => Ok(engine::Piece::Value(match self.0.resolve(variable)? {
                Value::Text(text) => Literal::Text(text),
                Value::Int(number) => Literal::Int(number),
                Value::Date(date) => Literal::Date(date),
            })),
        };
        let pieces: Result<_, chains::Problem> =
            Piece::split(text).and_then(|pieces| pieces.into_iter().map(resolve).collect());
        pieces.map_err(|problem| match problem.unknown.filter(|unknown| !unknown.known.is_empty()) {
            Some(unknown) => format!("{}; there are {}", problem.message, unknown.known.join(", ")),
            None => [problem.message].into_iter().chain(problem.help).collect::<Vec<_>>().join("; "),
        })
    }

    fn save(&self) -> String {
        serde_json::json!(self.0).to_string()
    }

    fn restore(&self, saved: &str) -> Result<Box<dyn engine::Variables>, String> {
        Ok(Box::new(Self(serde_json::from_str(saved).map_err(|cause| cause.to_string())?)))
    }
}

pub fn chain_problem(engine::Problem { path, message, help, unknown }: engine::Problem) -> chains::Problem {
    let unknown =
        unknown.map(|unknown| Box::new(chains::Unknown { name: unknown.name, known: unknown.known }));
    chains::Problem { path, message, help, unknown }
}

pub(crate) fn step_error(error: engine::Error) -> StepError {
    match error {
        engine::Error::Cancelled => StepError::stopped(),
        _ => StepError { message: error.to_string(), help: error.help().map(str::to_owned) },
    }
}

/// A report in one line. Where it has no figures, its last note says why.
pub fn summary(report: &Report) -> String {
    let Report { rows, changes, requests, notes, .. } = report;
    if *rows == 0 && requests.is_empty() && changes.is_none_or(|changes| changes == Default::default()) {
        return notes.last().cloned().unwrap_or_else(|| "nothing new".to_owned());
    }
    let mut line = counted(*rows, "row");
    if let Some(changes) = changes {
        line += &format!(": {} new, {} changed, {} removed", changes.new, changes.changed, changes.removed);
    }
    match requests.as_slice() {
        [] => line,
        [one] => format!("{line} (request {one})"),
        [first, .., last] => format!("{line} ({} requests, {first} to {last})", requests.len()),
    }
}
