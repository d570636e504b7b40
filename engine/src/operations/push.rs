//! Takes rows that were sent to a source. It costs the same however many requests the PSA has.

use serde::{Deserialize, Serialize};

use crate::{
    catalog::RecordKind,
    context::Context,
    draft::Draft,
    engine::Engine,
    error::Result,
    ids::RequestId,
    intake::{Loading, Sink},
    ledger::Ledger,
    mode::DeltaProcess,
    report::Report,
    selection::Selection,
    snapshot::Object,
    source::Intake,
    table::Table,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pushed {
    Taken(Report),
    /// The same rows came under this key before, as that request. A post without rows has none.
    Repeated(Option<RequestId>),
    /// Other rows did.
    KeyInUse(Option<RequestId>),
}

/// What a key's mark holds.
#[derive(Serialize, Deserialize)]
struct Receipt {
    request: Option<RequestId>,
    digest: String,
}

impl Engine {
    /// `once` is the sender's key for the rows, and a digest of them. `read` delivers them.
    pub fn push(
        &self,
        context: Context<'_>,
        name: &str,
        once: Option<(&str, &str)>,
        read: impl FnOnce(&mut dyn Intake) -> Result<()>,
    ) -> Result<Pushed> {
        let (table, mut earlier) = (context.model.source(name)?, None);
        let report = self.change(context, name, |draft| {
            let mark = once.map(|(key, _)| format!("key {key}"));
            let mut psa = glimpse(&draft, table, mark.as_deref())?;
            if let Some(known) = mark.as_ref().and_then(|mark| psa.marks.get(mark)) {
                earlier = Some(serde_json::from_str::<Receipt>(known)?);
                return Ok(Report::default());
            }
            let table = psa.table.clone();
            let mut loading = Loading::new(context, &table, Sink::Files(&draft), Selection::default());
            read(&mut loading)?;
            let mut report =
                Report { rows: loading.rows, notes: loading.notes.into_inner(), ..Report::default() };
            if let Some(mut request) = loading.requests.pop() {
                request.full = context.model.process(&table) == DeltaProcess::Full;
                report.requests.push(request.id);
                psa.requests.insert(request.id, request);
            }
            match mark.zip(once) {
                Some((mark, (_, digest))) => {
                    let receipt =
                        Receipt { request: report.requests.first().copied(), digest: digest.to_owned() };
                    psa.marks.insert(mark, serde_json::to_string(&receipt)?);
                }
                None if report.requests.is_empty() => return Ok(report),
                None => {}
            }
            draft.commit(&[&psa], report)
        })?;
        Ok(match earlier.zip(once) {
            Some((first, (_, digest))) if first.digest == digest => Pushed::Repeated(first.request),
            Some((first, _)) => Pushed::KeyInUse(first.request),
            None => Pushed::Taken(report),
        })
    }
}

/// The PSA with only its head and one mark. A commit leaves alone the records that were not read.
fn glimpse(draft: &Draft<'_>, table: &Table, mark: Option<&str>) -> Result<Object> {
    let id = draft.object_id(table);
    let mut records = Vec::from_iter(draft.catalog().record(&id, (RecordKind::Head, String::new()))?);
    if let Some(mark) = mark {
        records.extend(draft.catalog().record(&id, (RecordKind::Mark, mark.to_owned()))?);
    }
    let (ledger, mut own) = (Ledger::from_records(id, Default::default(), records)?, table.clone());
    if let Some(shape) = &ledger.head.shape {
        shape.identify(&mut own);
        // Whether that matters depends on its requests.
        if shape.breach(&own).is_some() {
            return draft.object(table);
        }
    }
    let mut psa = Object { table: own.into(), ledger };
    psa.adopt_shape();
    Ok(psa)
}
