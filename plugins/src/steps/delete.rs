//! `delete`: removes the rows of a store that match a filter, or all.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::definition::FilterDef;
use serde::Deserialize;

use super::site::{Bound, Role, Site, StepType, at};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    delete: String,
    #[serde(default)]
    filter: FilterDef,
}

impl StepType for Delete {
    fn argument(&self) -> Option<&str> {
        Some(&self.delete)
    }

    fn role(&self) -> Option<(&str, Role)> {
        Some((&self.delete, Role::DeletesRows))
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.checks.delete(&self.delete, &self.filter).map_err(at("delete"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Delete> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let settings = Arc::clone(&self.settings);
        self.warehouse
            .change(step, &self.settings.delete, move |engine, context| {
                engine.delete(context, &settings.delete, &settings.filter)
            })
            .await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        self.rows_of(&self.settings.delete, &self.settings.filter, variables)
    }
}
