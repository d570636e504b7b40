//! `release`: turns a red request green.

use itertools::Itertools;

use crate::{
    context::Context,
    engine::Engine,
    error::{Error, Result},
    ids::RequestId,
    report::Report,
    store::catch_up,
};

impl Engine {
    pub fn release(&self, context: Context<'_>, id: RequestId) -> Result<Report> {
        self.change_any(context, |draft| {
            let mut store = draft.owner_of(id)?;
            let (request, name) = (&store.requests[&id], store.name.clone());
            // A green full load may still be kept from replacing by a `delete_previous` step.
            let may_be_refused =
                request.full && request.dtp().is_some() && request.replaces.is_empty() && !request.released;
            if !request.is_live() || request.red.is_none() && !may_be_refused {
                return Err(Error::refused(
                    format!("request {id} of `{name}` is {}, not red", request.status().word()),
                    format!("`deltachain requests {name}` shows which are"),
                ));
            }
            let request = store.request_mut(id);
            (request.red, request.released) = (None, true);

            let mut report = Report { rows: request.rows(), ..Report::default() };
            report.note(format!("released request {id} of `{name}`"));
            let replaced = store.settle(id)?;
            if !replaced.is_empty() {
                report.note(format!("it replaces request {}", replaced.iter().join(", ")));
            }
            if store.table.defers() {
                report.note(format!("the next activation of `{name}` applies it"));
            } else {
                report.changes = catch_up(&draft, &mut store)?;
            }
            draft.commit(&[&store], report)
        })
    }
}
