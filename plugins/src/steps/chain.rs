//! `chain`: runs another chain under the same date, and waits for it.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use chains::{RunStatus, Template};
use indexmap::IndexMap;
use serde::Deserialize;

use super::site::{Site, StepType};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallChain {
    chain: String,
    #[serde(default)]
    params: IndexMap<String, Template>,
}

impl StepType for CallChain {
    fn argument(&self) -> Option<&str> {
        Some(&self.chain)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        let known = site.chains.get(&self.chain.to_lowercase());
        let known =
            known.ok_or_else(|| Problem::unknown("chain", &self.chain, site.chains.keys()).at("chain"))?;
        for (name, value) in &self.params {
            if !known.contains(&name.to_lowercase()) {
                return Err(Problem::unknown("parameter", name, known).at(name).at("params"));
            }
            if value.0.contains("${env.") {
                let problem = Problem::new(
                    "a parameter that is passed on is kept in the history, so it cannot come from \
                     the environment",
                );
                return Err(problem.help("use the variable in the other chain").at(name).at("params"));
            }
            site.samples.text(&value.0).map_err(|problem| problem.at(name).at("params"))?;
        }
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Step for CallChain {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let value =
            |(name, value): (&String, &Template)| Ok((name.to_lowercase(), step.variables.text(&value.0)?));
        let params = self.params.iter().map(value).collect::<Result<_, Problem>>()?;
        let child = step.run_chain(&self.chain, params).await?;
        let name = format!("run {} of `{}`", child.id, child.chain);
        match child.status {
            RunStatus::Success => Ok(Outcome::said(name)),
            RunStatus::Failed => {
                Err(StepError::new(format!("{name} failed: {}", child.message.unwrap_or_default())))
            }
            RunStatus::Cancelled => Err(StepError::new(format!("{name} was cancelled"))),
            RunStatus::Queued | RunStatus::Running => Err(StepError::stopped()),
        }
    }

    async fn preview(&self, _: &Variables) -> Result<String, StepError> {
        Ok(format!("runs chain `{}`", self.chain))
    }

    fn child(&self) -> Option<&str> {
        Some(&self.chain)
    }
}
