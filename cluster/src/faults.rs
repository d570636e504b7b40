//! Finds the cause in the text of a failed job. Ballista sends it as Rust's debug form of a nest of errors.

use datafusion::{arrow::error::ArrowError, error::DataFusionError};
use engine::Error;

/// An error of the engine in a form that [`read`] gets back.
pub fn carry(error: Error) -> DataFusionError {
    let help = match error {
        Error::Damaged { .. } => {
            "see that it reaches the same server or folder as the project; `deltachain verify` checks the files"
        }
        _ => error.help().unwrap_or_default(),
    };
    DataFusionError::Execution(format!(
        "on the executor {}: {error}\n{help}",
        gethostname::gethostname().display()
    ))
}

pub fn read(text: &str) -> Error {
    let quoted = text.find('"').and_then(|start| {
        serde_json::Deserializer::from_str(&text[start..]).into_iter::<String>().next()?.ok()
    });
    match quoted {
        _ if text.contains("(DivideByZero") => ArrowError::DivideByZero.into(),
        Some(cause) if text.contains("(ArithmeticOverflow(") => ArrowError::ArithmeticOverflow(cause).into(),
        Some(cause) if text.contains("(InvalidArgumentError(") => {
            ArrowError::InvalidArgumentError(cause).into()
        }
        Some(cause) => match cause.split_once('\n') {
            Some((reason, help)) if !help.is_empty() => Error::refused(reason, help),
            _ => Error::Computation(cause.trim_end().to_owned()),
        },
        None => Error::refused(
            format!("the cluster has given up: {}", text.trim()),
            "the logs of its executors say why",
        ),
    }
}
