//! `decide`: takes the first branch whose condition is true, or `else`.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::{Context, Engine, Template};
use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    condition::{as_query, evaluate},
    site::{Bound, Site, StepType, at},
};

const ELSE: &str = "else";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    decide: IndexMap<String, Template>,
}

impl StepType for Decide {
    fn branches(&self) -> Vec<String> {
        self.decide.keys().cloned().chain([ELSE.to_owned()]).collect()
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        if self.decide.is_empty() {
            return Err(Problem::new("the decision has no branch").at("decide"));
        }
        for (branch, condition) in &self.decide {
            if branch.contains('.') || [ELSE, "failed", "ended"].contains(&branch.to_lowercase().as_str()) {
                let problem = Problem::new(format!("a branch cannot be named `{branch}`"));
                return Err(problem
                    .help("`else` is there by itself, `failed` and `ended` are links, and a name has no dot")
                    .at(branch)
                    .at("decide"));
            }
            site.checks
                .condition(&as_query(condition))
                .map_err(|problem| at(branch)(problem).at("decide"))?;
        }
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Decide> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let settings = Arc::clone(&self.settings);
        let branch =
            self.warehouse.read(step, move |engine, context| settings.choose(engine, context)).await?;
        Ok(Outcome { branch: Some(branch.clone()), ..Outcome::said(format!("took `{branch}`")) })
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let branch =
            self.warehouse.look(variables, |engine, context| self.settings.choose(engine, context))?;
        Ok(format!("would take `{branch}` now"))
    }
}

impl Decide {
    fn choose(&self, engine: &Engine, context: Context<'_>) -> engine::Result<String> {
        for (branch, condition) in &self.decide {
            if evaluate(engine, context, condition)? == Some(true) {
                return Ok(branch.clone());
            }
        }
        Ok(ELSE.to_owned())
    }
}
