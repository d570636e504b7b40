//! `error_dtp`: tries the rows on the error stack of a DTP again.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use serde::Deserialize;

use super::site::{Bound, Site, StepType, at};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorDtp {
    error_dtp: String,
}

impl StepType for ErrorDtp {
    fn argument(&self) -> Option<&str> {
        Some(&self.error_dtp)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.warehouse.model.dtp(&self.error_dtp).map_err(at("error_dtp"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<ErrorDtp> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let dtp = self.settings.error_dtp.clone();
        let target = &self.warehouse.model.dtp(&dtp).map_err(crate::chain_problem)?.target.name;
        self.warehouse.change(step, target, move |engine, context| engine.error_dtp(context, &dtp)).await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let stacked = self.warehouse.look(variables, |engine, context| {
            let dtp = context.model.dtp(&self.settings.error_dtp)?;
            let requests = engine.requests(context, &dtp.target.name)?;
            Ok(requests
                .iter()
                .filter(|request| request.dtp.as_ref() == Some(&dtp.name))
                .map(|request| request.errors)
                .sum())
        })?;
        Ok(format!("{} on the stack now", crate::counted(stacked, "row")))
    }
}
