//! `requests`: lists the requests of a source or a store.

use crate::{context::Context, engine::Engine, error::Result, query::RequestInfo};

impl Engine {
    /// Oldest first.
    pub fn requests(&self, context: Context<'_>, name: &str) -> Result<Vec<RequestInfo>> {
        self.outlook(context, |outlook| outlook.requests(name))
    }

    /// For each of some requests, the key of the [`Actor::Step`](crate::Actor::Step) that made it.
    pub fn steps_behind(
        &self,
        context: Context<'_>,
        requests: &[RequestInfo],
    ) -> Result<Vec<Option<String>>> {
        let snapshot = self.snapshot(context)?;
        let step = |request: &RequestInfo| {
            let object = snapshot.object_id(context.model.anything(&request.object)?);
            request.run.map_or(Ok(None), |run| snapshot.catalog().step_behind(run, &object, request.id))
        };
        requests.iter().map(step).collect()
    }
}
