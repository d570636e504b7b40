//! `command`: runs a shell line or a program, with its output in the log of the step.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use serde::Deserialize;

use super::site::{Bound, Site, StepType};
use crate::{
    process::{LastWords, Program, Sink},
    shell::CommandLine,
};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunCommand {
    command: CommandLine,
}

impl StepType for RunCommand {
    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        self.command.command(site.warehouse.root(), site.samples).map_err(|problem| problem.at("command"))?;
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<RunCommand> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let command = self.settings.command.command(self.warehouse.root(), &step.variables)?;
        execute(step, command, &[], None).await.map(|()| Outcome::default())
    }

    async fn preview(&self, _: &Variables) -> Result<String, StepError> {
        Ok(self.settings.command.to_string())
    }

    fn repeatable(&self) -> bool {
        false
    }
}

/// Runs a step's program to a good end. Its standard output goes to `answer` if there is one.
pub(super) async fn execute(
    step: &StepContext,
    mut command: std::process::Command,
    input: &[u8],
    answer: Option<Sink<'_>>,
) -> Result<(), StepError> {
    command.envs([
        ("DELTACHAIN_RUN", step.run.id.to_string()),
        ("DELTACHAIN_CHAIN", step.run.chain.clone()),
        ("DELTACHAIN_STEP", step.step.clone()),
        ("DELTACHAIN_DATE", step.run.date.to_string()),
        ("DELTACHAIN_ATTEMPT", step.attempt.to_string()),
    ]);
    let name = command.get_program().display().to_string();
    let cannot = |cause| StepError::new(format!("cannot run {name}: {cause}"));
    let program = Program::start(&command, answer.is_some()).map_err(cannot)?;
    let noted = step.note_process(&program.identity());
    let last_words = LastWords::default();
    let output = |bytes: &[u8]| {
        last_words.hear(bytes);
        step.log.write(bytes);
    };
    // A process that could not be found again after a crash is not left to run.
    let stop = async {
        if noted.is_ok() {
            step.stopped().await;
        }
    };
    match program.finish(input, (&output, answer.unwrap_or(&output)), stop).await.map_err(cannot)? {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(StepError::new(last_words.explain(status))),
        None => noted.and(Err(StepError::stopped())),
    }
}
