//! `delete_previous`: lets the newest requests of a DTP replace its earlier ones.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::definition::Which;
use serde::Deserialize;

use super::{
    noop::Note,
    site::{Bound, Role, Site, StepType, at},
};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeletePrevious {
    delete_previous: String,
    #[serde(default)]
    which: Which,
}

impl StepType for DeletePrevious {
    fn argument(&self) -> Option<&str> {
        Some(&self.delete_previous)
    }

    fn role(&self) -> Option<(&str, Role)> {
        Some((&self.delete_previous, Role::DeletesPrevious(self.which)))
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        let dtp = &self.delete_previous;
        site.checks.delete_previous(dtp).map_err(at("delete_previous"))?;
        let runs: Vec<_> =
            site.roles(dtp).filter(|(_, role)| *role == Role::RunsDtp).map(|(step, _)| step).collect();
        if runs.iter().any(|&step| site.precedes(step)) {
            // That step sees that this one has succeeded, and does both in one commit.
            return Ok(Arc::new(Note(Some(format!("takes effect with the next request of `{dtp}`")))));
        }
        if !runs.is_empty() && !runs.iter().any(|&step| site.follows(step)) {
            return Err(Problem::new(format!("this step and the DTP `{dtp}` could run in either order"))
                .help("name this step in the `after` of the DTP")
                .at("delete_previous"));
        }
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<DeletePrevious> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let DeletePrevious { delete_previous: dtp, which } = (*self.settings).clone();
        let target = &self.warehouse.model.dtp(&dtp).map_err(crate::chain_problem)?.target.name;
        self.warehouse
            .change(step, target, move |engine, context| engine.delete_previous(context, &dtp, which))
            .await
    }

    async fn preview(&self, _: &Variables) -> Result<String, StepError> {
        Ok("acts at once".to_owned())
    }
}
