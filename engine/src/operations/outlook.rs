//! Many questions to one version of the project, as for a picture of its data flow.

use super::simulate::{Pending, look_at};
use crate::{
    context::Context,
    dtp::DeletePrevious,
    engine::Engine,
    error::Result,
    query::{RequestInfo, requests_of},
    snapshot::Snapshot,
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

    /// As [`Engine::pending`], in a chain with no `delete_previous`.
    pub fn pending(&self, dtp: &str) -> Result<Pending> {
        look_at(self.0, dtp, DeletePrevious::Nowhere, |_, _, pending| Ok(pending))
    }
}
