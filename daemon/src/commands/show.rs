//! `show`

use chains::{Reading, Run, RunStatus, StepRecord};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    bars,
    failure::Result,
    host::Host,
    operation::{Operation, RunRef},
    output::{self, Json, cell, elapsed, run_time, step_name, time},
    session::Session,
};

/// Show a run with each step's state, rows and time
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    pub run: RunRef,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    #[serde(flatten)]
    pub run: Run,
    pub steps: Vec<StepRecord>,
    /// How far its running steps are. Only the process that carries them out knows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running: Vec<Reading>,
}

impl Operation for Args {
    const PATH: &str = "/show";
    const CHANGES: bool = false;
    type Reply = Shown;

    async fn perform(self, host: &Host) -> Result<Shown> {
        let run = self.run.find(&host.history)?;
        Ok(Shown { steps: host.history.steps(run.id)?, running: host.runner.readings(run.id), run })
    }
}

impl Shown {
    pub fn reading(&self, step: &StepRecord) -> Option<&Reading> {
        self.running.iter().find(|own| step.ended.is_none() && own.run == step.run && own.step == step.step)
    }

    fn text(&self, zone: Tz) -> String {
        let Self { run, steps, .. } = self;
        let mut lines = vec![format!("run {} of {} for {}: {}", run.id, run.chain, run.date, run.status)];
        let mut fact = |label: &str, value: Option<String>| {
            lines.extend(value.map(|value| format!("  {label:<8} {value}")))
        };
        fact(
            "cause",
            Some(
                run.parent.map_or_else(|| run.cause.to_string(), |parent| format!("a step of run {parent}")),
            ),
        );
        fact("slot", run.slot.map(|slot| time(slot, zone)));
        fact("started", run.started.map(|started| time(started, zone)));
        fact("time", run.started.map(|_| run_time(run)));
        fact("repairs", (run.repairs > 0).then(|| run.repairs.to_string()));
        run.params.iter().for_each(|(name, value)| fact("param", Some(format!("{name}={value}"))));
        fact("message", run.message.clone());
        steps.iter().for_each(|step| fact("help", step.help.clone()));
        fact(
            "to go on",
            matches!(run.status, RunStatus::Failed | RunStatus::Cancelled)
                .then(|| format!("deltachain repair {}", run.id)),
        );
        let row = |step: &StepRecord| {
            let attempt = cell((step.attempt > 0).then_some(step.attempt));
            [
                step_name(step),
                step.status.to_string(),
                attempt,
                cell(step.rows),
                elapsed(step.started, step.ended),
                cell(self.reading(step).map(bars::figures).or(step.message.clone())),
            ]
        };
        format!(
            "{}\n\n{}",
            lines.join("\n"),
            output::table(["STEP", "STATUS", "ATTEMPT", "ROWS", "TIME", "MESSAGE"], steps.iter().map(row))
        )
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        self.json.print(&session.ask(self).await?, |shown| shown.text(host.project().zone()))
    }
}
