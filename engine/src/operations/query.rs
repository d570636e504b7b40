//! `query`: read-only SQL over one version of the project.

use chrono::{DateTime, Utc};

use crate::{
    context::Context,
    engine::Engine,
    error::Result,
    ids::RunId,
    query::{Planner, Rows},
    sql::Text,
    variables::Template,
};

/// The data as a run left it.
#[derive(Debug, Clone, Copy)]
pub struct AsOf {
    pub run: RunId,
    /// When the run ended, which tells the version if it committed nothing.
    pub ended: DateTime<Utc>,
}

impl Engine {
    /// Sees all of a step or none of it, and holds up no load.
    pub fn query(&self, context: Context<'_>, sql: &Template, as_of: Option<AsOf>) -> Result<Rows> {
        let pin = self.folder.pin()?;
        let mut snapshot = self.snapshot(context)?;
        if let Some(AsOf { run, ended }) = as_of {
            let last = snapshot.catalog().last_commit_of(run)?;
            let version = last.map_or_else(|| snapshot.catalog().version_at(ended), Ok)?;
            snapshot.version = version;
        }
        let mut rows = Planner::new(&snapshot).run(&Text::bind(sql, context.variables)?)?;
        rows.pin = Some(pin);
        Ok(rows)
    }
}
