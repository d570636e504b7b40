//! The run history as the tables `sys.runs` and `sys.steps`.

use std::{path::PathBuf, sync::Arc};

use chains::{History, Run, StepRecord};
use chrono::{DateTime, Utc};
use engine::arrow::{
    array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray},
    datatypes::Date32Type,
    error::ArrowError,
};

/// Holds the path of the history.
pub struct HistoryTables(pub PathBuf);

impl plugins::SystemTables for HistoryTables {
    fn table(&self, name: &str, rows: bool) -> engine::Result<Option<RecordBatch>> {
        let failed = |error: chains::Error| {
            engine::Error::refused(error.to_string(), error.help().unwrap_or_default())
        };
        let history = rows.then(|| History::open_to_read(&self.0)).transpose().map_err(failed)?;
        Ok(Some(match name {
            "runs" => {
                let mut list =
                    history.map_or(Ok(Vec::new()), |history| history.runs(None, u32::MAX)).map_err(failed)?;
                list.reverse();
                runs(&list)?
            }
            "steps" => {
                steps(&history.map_or(Ok(Vec::new()), |history| history.all_steps()).map_err(failed)?)?
            }
            _ => return Ok(None),
        }))
    }
}

fn runs(runs: &[Run]) -> Result<RecordBatch, ArrowError> {
    let dates = Date32Array::from_iter_values(runs.iter().map(|run| Date32Type::from_naive_date(run.date)));
    batch([
        ("id", numbers(runs, |run| Some(run.id.0))),
        ("chain", texts(runs, |run| Some(&run.chain))),
        ("status", texts(runs, |run| Some(run.status.word()))),
        ("date", Arc::new(dates)),
        ("slot", times(runs, |run| run.slot)),
        ("started", times(runs, |run| run.started)),
        ("ended", times(runs, |run| run.ended)),
        ("cause", texts(runs, |run| Some(run.cause.word()))),
        ("parent", numbers(runs, |run| Some(run.parent?.0))),
        ("repairs", numbers(runs, |run| Some(run.repairs.into()))),
        ("message", texts(runs, |run| run.message.as_deref())),
    ])
}

fn steps(steps: &[StepRecord]) -> Result<RecordBatch, ArrowError> {
    batch([
        ("run", numbers(steps, |step| Some(step.run.0))),
        ("step", texts(steps, |step| Some(&step.step))),
        ("status", texts(steps, |step| Some(step.status.word()))),
        ("attempt", numbers(steps, |step| Some(step.attempt.into()))),
        ("rows", numbers(steps, |step| step.rows)),
        ("message", texts(steps, |step| step.message.as_deref())),
        ("firing", numbers(steps, |step| Some(step.firing.into()))),
        ("started", times(steps, |step| step.started)),
        ("ended", times(steps, |step| step.ended)),
    ])
}

/// All columns may hold NULL, so that the schema does not depend on the rows.
fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
}

fn numbers<T>(rows: &[T], get: fn(&T) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(get).collect::<Int64Array>())
}

fn texts<T>(rows: &[T], get: fn(&T) -> Option<&str>) -> ArrayRef {
    Arc::new(rows.iter().map(get).collect::<StringViewArray>())
}

fn times<T>(rows: &[T], get: fn(&T) -> Option<DateTime<Utc>>) -> ArrayRef {
    Arc::new(rows.iter().map(|row| Some(get(row)?.timestamp_micros())).collect::<TimestampMicrosecondArray>())
}
