//! `assert`: fails unless a query gives true.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::Template;
use serde::Deserialize;

use super::{
    condition::{as_query, evaluate},
    site::{Bound, Site, StepType, at},
};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assert {
    assert: Template,
}

impl StepType for Assert {
    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.checks.condition(&as_query(&self.assert)).map_err(at("assert"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Assert> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let sql = self.settings.assert.clone();
        let found =
            match self.warehouse.read(step, move |engine, context| evaluate(engine, context, &sql)).await? {
                Some(true) => return Ok(Outcome::said("true")),
                Some(false) => "is false",
                None => "gives no value",
            };
        Err(StepError::new(format!("the assertion {found}: {}", self.settings.assert.0.trim())))
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let value = self
            .warehouse
            .look(variables, |engine, context| evaluate(engine, context, &self.settings.assert))?;
        Ok(format!("{} now", value == Some(true)))
    }
}
