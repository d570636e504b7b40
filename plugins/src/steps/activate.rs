//! `activate`: applies the waiting requests of a store.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use serde::Deserialize;

use super::site::{Bound, Site, StepType, at};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    pub activate: String,
}

impl StepType for Activate {
    fn argument(&self) -> Option<&str> {
        Some(&self.activate)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.warehouse.model.store(&self.activate).map_err(at("activate"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Activate> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let store = self.settings.activate.clone();
        self.warehouse
            .change(step, &self.settings.activate, move |engine, context| engine.activate(context, &store))
            .await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let requests = self
            .warehouse
            .look(variables, |engine, context| engine.requests(context, &self.settings.activate))?;
        let waiting =
            requests.iter().filter(|request| request.status == engine::Status::Green && !request.activated);
        Ok(format!("{} waiting now", crate::counted(waiting.count() as u64, "request")))
    }
}
