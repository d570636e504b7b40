//! `delete`: removes the rows that match a filter, as a request that can be taken back.

use crate::{
    context::Context,
    definition::{FilterDef, StoreType, Which},
    engine::Engine,
    error::Result,
    ledger::{Among, Origin, Part, Replaces, Request},
    query::Planner,
    report::Report,
    store::{catch_up, staging},
};

impl Engine {
    /// With no filter it empties the store.
    pub fn delete(&self, context: Context<'_>, name: &str, filter: &FilterDef) -> Result<Report> {
        let table = context.model.store(name)?;
        self.change(context, name, |draft| {
            let mut store = draft.object(table)?;
            let selection = Planner::new(&draft).selection(filter, &store.table)?;
            let mut request = Request { selection, activated: true, ..draft.new_request(Origin::Delete) };
            request.parts.push(Part { place: request.place.clone(), ..Part::default() });

            let mut report = Report { requests: vec![request.id], ..Report::default() };
            if request.selection.is_everything() {
                request.replaces.push(Replaces::new(Which::All, Among::AllBut(Vec::new())));
                let shown = store.parts(Request::is_green).into_iter().filter(|_| !store.table.is_keyed());
                report.rows = shown
                    .map(|(_, part)| draft.segments(part.shown()).map(|rows| crate::storage::count(&rows)))
                    .sum::<Result<_>>()?;
            } else if store.table.is(StoreType::Staging) {
                report.rows = staging::delete(&draft, &mut store, &request.selection)?;
            }
            let id = request.id;
            store.requests.insert(id, request);
            store.settle(id)?;
            report.changes = catch_up(&draft, &mut store)?;
            report.rows = report.changes.map_or(report.rows, |changes| changes.removed);
            store.request_mut(id).parts[0].count = report.rows;
            let command = format!("delete {} {}", store.name, store.requests[&id].selection);
            draft.commit_audited(&[&store], command.trim_end().to_owned(), report)
        })
    }
}
