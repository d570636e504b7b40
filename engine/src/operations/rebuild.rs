//! `rebuild`: computes a store afresh from its feeders, under today's definitions.

use itertools::Itertools;

use super::{activate::activate, delete_request::show};
use crate::{
    context::Context,
    draft::Draft,
    dtp::refeed_all,
    engine::Engine,
    error::{Error, Result},
    ledger::Ledger,
    parallel,
    report::Report,
    snapshot::Object,
    table::{Kind, Table},
};

impl Engine {
    /// For a source, it only takes over changed types, if the loaded rows fit them.
    pub fn rebuild(&self, context: Context<'_>, name: &str) -> Result<Report> {
        let table = context.model.object(name)?;
        self.change_any(context, |draft| {
            let mut report = Report::default();
            if table.kind == Kind::Psa {
                let psa = retyped(&draft, table, &mut report)?;
                return draft.commit(&[&psa], report);
            }
            let sources =
                context.model.dtps_into(name).map(|dtp| &dtp.source).unique_by(|source| &source.name);
            let sources: Vec<Object> =
                sources.map(|source| retyped(&draft, source, &mut report)).try_collect()?;
            let mut store = draft.object_as_defined(table)?;
            refeed_all(&draft, &mut store, &sources, &mut report)?;

            report.note(format!("rebuilt `{}`", store.name));
            report.rows = 0;
            if store.table.defers() {
                activate(&draft, &mut store, &mut report)?;
                report.note(format!("`{}`: {}", store.name, report.changes.unwrap_or_default()));
            } else {
                show(&draft, &mut store, &mut report)?;
            }
            let psas = sources.iter().filter(|source| source.table.kind == Kind::Psa);
            let ledgers: Vec<&Ledger> = psas.chain([&store]).map(|object| &object.ledger).collect();
            draft.commit(&ledgers, report)
        })
    }
}

/// A feeder under today's definition. A PSA's files stay as they are, and are converted as they are read.
fn retyped(draft: &Draft<'_>, table: &Table, report: &mut Report) -> Result<Object> {
    let mut psa = draft.object_as_defined(table)?;
    let Some(breach) = psa.breach().filter(|_| table.kind == Kind::Psa) else { return draft.object(table) };
    for (request, part) in psa.deliveries() {
        let read = parallel::map(&draft.segments(part.rows)?, true, |segment| {
            segment.read_all(&psa.table.fields).map(drop)
        });
        read.map_err(|cause| match cause {
            Error::Computation(cause) => Error::refused(
                format!("request {} of `{}` does not fit the new types: {cause}", request.id, psa.name),
                "take the edit back, or define a new source",
            ),
            other => other,
        })?;
    }
    psa.adopt_shape();
    report.note(format!("`{}` is read in its new types: {breach}", psa.name));
    Ok(psa)
}
