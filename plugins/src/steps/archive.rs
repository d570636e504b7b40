//! `archive`: moves rows to cold files, and locks their range.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::definition::FilterDef;
use serde::Deserialize;

use super::site::{Bound, Site, StepType, at};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    archive: String,
    #[serde(default)]
    filter: FilterDef,
}

impl StepType for Archive {
    fn argument(&self) -> Option<&str> {
        Some(&self.archive)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.checks.archive(&self.archive, &self.filter).map_err(at("archive"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Archive> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let settings = Arc::clone(&self.settings);
        self.warehouse
            .change(step, &self.settings.archive, move |engine, context| {
                engine.archive(context, &settings.archive, &settings.filter)
            })
            .await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        self.rows_of(&self.settings.archive, &self.settings.filter, variables)
    }
}
