//! `load`: copies a source's new deliveries into its PSA.

use serde::Deserialize;

use crate::{
    context::Context,
    definition::FilterDef,
    engine::Engine,
    error::{Error, Result},
    intake::{Loading, Sink},
    mode::DeltaProcess,
    query::Planner,
    report::{Report, counted},
    source::Source,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadMode {
    /// Whatever is new.
    #[default]
    Delta,
    /// The same, as an inventory's opening stock.
    InitNoncumulative,
    /// Checks the source against its fields, and moves nothing.
    Activate,
}

impl Engine {
    /// Deliveries that came before a bad one are committed, and the report then holds the failure.
    pub fn load(
        &self,
        context: Context<'_>,
        name: &str,
        source: &dyn Source,
        mode: LoadMode,
        filter: &FilterDef,
    ) -> Result<Report> {
        let table = context.model.source(name)?;
        self.change(context, name, |draft| {
            let mut psa = draft.object(table)?;
            let table = psa.table.clone();
            let selection = Planner::new(&draft).selection(filter, &table)?;
            if mode == LoadMode::Activate {
                let mut loading = Loading::new(context, &table, Sink::Nowhere, selection);
                source.load(&mut loading)?;
                let mut report = Report { notes: loading.notes.into_inner(), ..Report::default() };
                report.note(format!(
                    "checked {} against the fields; nothing was loaded",
                    counted(loading.rows, "row")
                ));
                return Ok(report);
            }

            let mut loading = Loading::new(context, &table, Sink::Files(&draft), selection);
            loading.marks = std::mem::take(&mut psa.marks);
            loading.last_delivery = psa
                .requests
                .values()
                .rfind(|request| request.deleted.is_none())
                .map(|request| request.created);
            let failure = match source.load(&mut loading) {
                Ok(()) => None,
                Err(error) if matches!(error, Error::Cancelled) || error.is_disk_full() => return Err(error),
                Err(error) if loading.requests.is_empty() => return Err(error),
                Err(error) => Some(error.into()),
            };

            let Loading { marks, notes, requests, rows, .. } = loading;
            let mut report = Report { rows, notes: notes.into_inner(), failure, ..Report::default() };
            psa.marks = marks;
            for mut request in requests {
                request.opening = mode == LoadMode::InitNoncumulative;
                request.full = request.opening || context.model.process(&table) == DeltaProcess::Full;
                report.requests.push(request.id);
                psa.requests.insert(request.id, request);
            }
            draft.commit(&[&psa], report)
        })
    }
}
