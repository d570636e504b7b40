//! `archive`: moves rows to cold files, and locks their range against changes.

use crate::{
    context::Context,
    definition::FilterDef,
    engine::Engine,
    error::Result,
    ledger::{Origin, Part, Request},
    query::Planner,
    report::Report,
    store::archive::{arrange, locks},
};

impl Engine {
    pub fn archive(&self, context: Context<'_>, name: &str, filter: &FilterDef) -> Result<Report> {
        let table = context.model.store(name)?;
        self.change(context, name, |draft| {
            let mut store = draft.object(table)?;
            let selection = Planner::new(&draft).selection(filter, &store.table)?;
            if let Some(lock) = locks(&store).find(|lock| lock.selection.covers(&selection)) {
                return Ok(Report {
                    notes: vec![format!("request {} has archived that range already", lock.id)],
                    ..Report::default()
                });
            }
            let request = Request { selection, activated: true, ..draft.new_request(Origin::Archive) };
            let (id, place) = (request.id, request.place.clone());
            store.requests.insert(id, request);
            let rows = arrange(&draft, &mut store)?;
            store.request_mut(id).parts.push(Part { place, count: rows, ..Part::default() });
            draft.commit(&[&store], Report { rows, requests: vec![id], ..Report::default() })
        })
    }
}
