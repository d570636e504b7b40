//! A project's way to its stored data, outside a run.

use std::sync::atomic::AtomicBool;

use chains::{Library, RunId, Variables};
use chrono::Utc;
use engine::{Actor, Context, Engine};

use super::Project;
use crate::failure::Result;

impl Project {
    /// The edits that the stored data does not allow, each with its way out.
    pub fn warnings(&self) -> Vec<String> {
        let refusals = self.engine(&Actor::Onlooker, |engine, context| {
            engine.outlook(context, |outlook| outlook.refusals())
        });
        let warning = |refusal: engine::Error| {
            format!(
                "warning: {refusal}, so its steps will fail\n  help: {}",
                refusal.help().unwrap_or_default()
            )
        };
        refusals.into_iter().flatten().map(warning).collect()
    }

    /// Calls the engine outside a run, where `${date}` is today. Only an onlooker needs no lock.
    pub fn engine<T>(
        &self,
        actor: &Actor,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T>,
    ) -> Result<T> {
        let mut variables =
            Variables::plain(RunId::default(), Utc::now().with_timezone(&self.zone()).date_naive());
        // So that views and DTPs which use a parameter work with its default.
        for chain in self.chains().iter().rev() {
            variables.defaults.extend(
                chain
                    .def
                    .sample_variables(variables.date)
                    .defaults
                    .into_iter()
                    .filter(|(_, default)| !default.is_empty()),
            );
        }
        Ok(self.warehouse()?.operate(actor, &variables, &AtomicBool::new(false), operation)?)
    }
}
