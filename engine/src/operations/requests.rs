//! `requests`: lists the requests of a source or a store.

use crate::{
    context::Context,
    engine::Engine,
    error::Result,
    query::{RequestInfo, requests_of},
};

impl Engine {
    /// Oldest first.
    pub fn requests(&self, context: Context<'_>, name: &str) -> Result<Vec<RequestInfo>> {
        let snapshot = self.snapshot(context)?;
        let object = snapshot.object_as_defined(context.model.object(name)?)?;
        Ok(requests_of(&snapshot, &object))
    }
}
