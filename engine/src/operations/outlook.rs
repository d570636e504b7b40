//! Many questions to one version of the project, as for a picture of its data flow.

use super::simulate::{Pending, look_at};
use crate::{
    context::Context,
    dtp::DeletePrevious,
    engine::Engine,
    error::{Error, Result},
    ledger::Ledger,
    query::{RequestInfo, requests_of},
    snapshot::Snapshot,
    table::{Kind, Table},
};

pub struct Outlook<'a>(&'a Snapshot<'a>);

impl Engine {
    pub fn outlook<T>(&self, context: Context<'_>, ask: impl FnOnce(Outlook<'_>) -> Result<T>) -> Result<T> {
        let _pin = self.folder.pin()?;
        ask(Outlook(&self.snapshot(context)?))
    }
}

impl Outlook<'_> {
    /// Oldest first.
    pub fn requests(&self, name: &str) -> Result<Vec<RequestInfo>> {
        Ok(requests_of(self.0, &self.0.object_as_defined(self.0.context.model.object(name)?)?.ledger))
    }

    /// The refusal that each source or store would meet whose data does not allow its definition.
    pub fn refusals(&self) -> Result<Vec<Error>> {
        let mut refusals = Vec::new();
        for table in
            self.0.context.model.tables().filter(|table| matches!(table.kind, Kind::Psa | Kind::Store(_)))
        {
            // The head tells of nearly all, and costs nothing to read.
            let (id, mut defined) = (self.0.object_id(table), Table::clone(table));
            let head = self.0.catalog().head(&id)?;
            if let Some(shape) = Ledger::from_records(id, Default::default(), head)?.head.shape {
                shape.identify(&mut defined);
                refusals.extend(shape.breach(&defined).and_then(|_| self.0.object(table).err()));
            }
        }
        Ok(refusals)
    }

    /// As [`Engine::pending`], in a chain with no `delete_previous`.
    pub fn pending(&self, dtp: &str) -> Result<Pending> {
        look_at(self.0, dtp, DeletePrevious::Nowhere, |_, _, pending| Ok(pending))
    }
}
