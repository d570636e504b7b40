//! The tables under `sys`.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::{
    arrow::array::{
        ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
    },
    catalog::TableProvider,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Planner, tables::in_memory};
use crate::{
    catalog::{Commit, Space},
    error::Result,
    ids::{RequestId, RunId},
    ledger::{Ledger, Origin, Request, Status},
    problem::{Problem, Unknown},
    report::{Report, counted},
    snapshot::Snapshot,
};

/// A request as users see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestInfo {
    pub id: RequestId,
    pub object: String,
    pub status: Status,
    pub rows: u64,
    pub run: Option<RunId>,
    pub dtp: Option<String>,
    pub file: Option<String>,
    pub selection: Option<String>,
    /// `full`, `delta`, `delete` or `archive`.
    pub kind: String,
    pub created: DateTime<Utc>,
    /// Its rows on the error stack.
    pub errors: u64,
    pub activated: bool,
    /// Why it is red, what has replaced it, or that its rows were cleaned up.
    pub note: Option<String>,
}

pub fn requests_of(snapshot: &Snapshot<'_>, ledger: &Ledger) -> Vec<RequestInfo> {
    let info = |request: &Request| {
        let (kind, file) = match &request.origin {
            Origin::Base { .. } => return None,
            Origin::Delete => ("delete", None),
            Origin::Archive => ("archive", None),
            Origin::Load { file, .. } => (if request.full { "full" } else { "delta" }, file.clone()),
            Origin::Dtp { .. } => (
                if request.full { "full" } else { "delta" },
                ledger.marks.get(&request.id.to_string()).cloned(),
            ),
        };
        let note = match (request.status(), request.replaced_by) {
            (Status::Replaced, Some(by)) => Some(format!("replaced by {by}")),
            (Status::Red, _) => request.red.clone(),
            _ if ledger.head.outbox.as_ref().is_some_and(|outbox| outbox.doubts(request.id)) => {
                Some("not known to have arrived; the next run of its DTP sees to it".to_owned())
            }
            _ => request.cleaned.map(|_| "cleaned up".to_owned()),
        };
        Some(RequestInfo {
            id: request.id,
            object: ledger.name.clone(),
            status: request.status(),
            rows: request.rows(),
            run: request.run,
            dtp: request.dtp().map(|dtp| snapshot.name_of(Space::Dtp, dtp)),
            file,
            selection: (!request.selection.is_everything()).then(|| request.selection.to_string()),
            kind: kind.to_owned(),
            created: request.created,
            errors: request.stacked(),
            activated: request.activated,
            note,
        })
    };
    ledger.requests.values().filter_map(info).collect()
}

fn integers<T>(rows: &[T], cell: impl Fn(&T) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(cell).collect::<Int64Array>())
}

fn texts<T>(rows: &[T], cell: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(cell).collect::<StringViewArray>())
}

fn times<T>(rows: &[T], cell: impl Fn(&T) -> DateTime<Utc>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| cell(row).timestamp_micros())))
}

fn requests_table(rows: &[RequestInfo]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("id", integers(rows, |row| Some(row.id.0))),
        ("object", texts(rows, |row| Some(row.object.clone()))),
        ("status", texts(rows, |row| Some(row.status.word().to_owned()))),
        ("rows", integers(rows, |row| Some(row.rows.cast_signed()))),
        ("run", integers(rows, |row| row.run.map(|run| run.0))),
        ("dtp", texts(rows, |row| row.dtp.clone())),
        ("file", texts(rows, |row| row.file.clone())),
        ("selection", texts(rows, |row| row.selection.clone())),
        ("kind", texts(rows, |row| Some(row.kind.clone()))),
        ("created", times(rows, |row| row.created)),
        ("errors", integers(rows, |row| Some(row.errors.cast_signed()))),
        ("activated", Arc::new(rows.iter().map(|row| Some(row.activated)).collect::<BooleanArray>())),
        ("note", texts(rows, |row| row.note.clone())),
    ])?)
}

fn audit_table(rows: &[Commit]) -> Result<RecordBatch> {
    let result = |report: &Report| {
        if report.notes.is_empty() { counted(report.rows, "row") } else { report.notes.join("; ") }
    };
    Ok(RecordBatch::try_from_iter([
        ("id", integers(rows, |row| Some(row.id.0))),
        ("time", times(rows, |row| row.at)),
        ("who", texts(rows, |row| row.user.clone().or_else(|| row.run.map(|run| format!("run {run}"))))),
        ("command", texts(rows, |row| row.command.clone())),
        ("result", texts(rows, |row| Some(result(&row.report)))),
    ])?)
}

impl Planner<'_> {
    pub(super) fn system_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        in_memory(match (name, self.snapshot) {
            ("requests", None) => requests_table(&[])?,
            ("requests", Some(snapshot)) => {
                let requests = snapshot
                    .object_ids()
                    .map(|id| snapshot.ledger(id).map(|ledger| requests_of(snapshot, &ledger)));
                let requests: Vec<RequestInfo> = requests.flatten_ok().try_collect()?;
                requests_table(&requests.into_iter().sorted_by_key(|request| request.id).collect_vec())?
            }
            ("audit", None) => audit_table(&[])?,
            ("audit", Some(snapshot)) => audit_table(&snapshot.catalog().audited_commits()?)?,
            _ => self.context.host.system_table(name)?.ok_or_else(|| {
                Problem::new(format!("there is no table `sys.{name}`"))
                    .unknown(Unknown::new(name, ["runs", "steps", "requests", "audit"]))
            })?,
        })
    }
}
