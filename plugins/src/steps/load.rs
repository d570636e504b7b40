//! `load`: copies what is new in a source into its PSA.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use engine::{LoadMode, definition::FilterDef};
use serde::Deserialize;

use super::site::{Bound, Site, StepType, at};
use crate::sources::SourceDef;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub load: String,
    #[serde(default)]
    pub mode: LoadMode,
    #[serde(default)]
    pub filter: FilterDef,
    /// A full source may have no file.
    #[serde(default)]
    pub optional: bool,
}

impl StepType for Load {
    fn argument(&self) -> Option<&str> {
        Some(&self.load)
    }

    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        site.checks.load(&self.load, &self.filter).map_err(at("load"))?;
        let source = site.warehouse.source(&self.load).map_err(at("load"))?;
        let tracking = source.open(&self.load, site.warehouse.root(), false).tracking();
        self.mode.check(&self.load, tracking).map_err(|refusal| at("mode")(refusal.into()))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Load> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let (settings, warehouse) = (Arc::clone(&self.settings), Arc::clone(&self.warehouse));
        let load = move |engine: &engine::Engine, context: engine::Context<'_>| {
            let Load { load: name, mode, filter, optional } = &*settings;
            let source = warehouse.source(name)?.open(name, warehouse.root(), *optional);
            engine.load(context, name, &*source, *mode, filter)
        };
        let followed = self.warehouse.source(&self.settings.load).ok().and_then(SourceDef::follows);
        let turn =
            followed.map_or(self.settings.load.clone(), |connection| format!("connections.{connection}"));
        self.warehouse.change(step, &turn, load).await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        let rows = self.rows_of(&self.settings.load, &self.settings.filter, variables)?;
        let from = match self.settings.mode {
            LoadMode::Delta | LoadMode::InitNoncumulative => "from what is new",
            LoadMode::Full | LoadMode::Init => "from all that it has",
            LoadMode::Repeat => "from the last delta and what is newer",
            LoadMode::InitWithoutData | LoadMode::Activate => "loading nothing",
        };
        Ok(format!("{from}, {rows}"))
    }
}
