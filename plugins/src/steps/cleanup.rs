//! `cleanup`: frees old requests, change log entries and files.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use chains::{Span, SpanSetting};
use chrono::{TimeDelta, Utc};
use serde::Deserialize;

use super::site::{Bound, Site, StepType, at};

const DEFAULT_KEEP: TimeDelta = TimeDelta::days(30);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cleanup {
    /// A source, a store or `all`.
    cleanup: String,
    keep: Option<SpanSetting>,
}

impl StepType for Cleanup {
    fn argument(&self) -> Option<&str> {
        Some(&self.cleanup)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        if let Some(object) = self.object() {
            site.warehouse.model.object(object).map_err(at("cleanup"))?;
        }
        self.keep
            .iter()
            .try_for_each(|keep| keep.check(site.samples))
            .map_err(|problem| problem.at("keep"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Cleanup> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let (settings, before) = (Arc::clone(&self.settings), self.settings.before(&step.variables)?);
        self.warehouse
            .change(step, &self.settings.cleanup, move |engine, context| {
                engine.cleanup(context, settings.object(), before)
            })
            .await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        Ok(format!(
            "frees what has not been needed since {}",
            self.settings.before(variables)?.format("%Y-%m-%d %H:%M UTC")
        ))
    }
}

impl Cleanup {
    fn object(&self) -> Option<&str> {
        Some(self.cleanup.as_str()).filter(|name| !name.eq_ignore_ascii_case("all"))
    }

    fn before(&self, variables: &Variables) -> Result<chrono::DateTime<Utc>, Problem> {
        let keep = self.keep.as_ref().map(|keep| keep.resolve(variables)).transpose()?;
        Ok(Utc::now() - keep.map_or(DEFAULT_KEEP, Span::delta))
    }
}
