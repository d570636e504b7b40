//! `repair`

use chains::{Repair, Run, StepRecord, StepStatus};
use serde::{Deserialize, Serialize};

use super::follow::{Started, run_to_end};
use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::{Operation, RunRef},
    output::{self, Json, step_name},
    session::Session,
};

/// Go on with a run from its failed steps, also inside child chains
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    pub run: RunRef,
    /// Run this step and all that follows it again, even if they succeeded
    #[arg(long, value_name = "STEP")]
    #[serde(default)]
    pub from: Vec<String>,
    /// Leave this step out, and go on behind it
    #[arg(long, value_name = "STEP")]
    #[serde(default)]
    pub skip: Vec<String>,
    /// Use today's definition of the chain, not the one that the run began with
    #[arg(long)]
    #[serde(default)]
    pub reload: bool,
    /// Show which steps would run, and change nothing
    #[arg(long)]
    #[serde(skip)]
    pub dry_run: bool,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

impl Operation for Args {
    const PATH: &str = "/repair";
    type Reply = Started;

    async fn perform(self, host: &Host) -> Result<Started> {
        let (run, repair) = self.checked(host)?;
        let started = Started::by(host, || Ok(vec![host.runner.repair(run.id, &repair)?]))?;
        let from = repair.from.iter().map(|step| format!(" --from {step}"));
        let options = from.chain(repair.skip.iter().map(|step| format!(" --skip {step}")));
        let options: String = options.chain(repair.reload.then(|| " --reload".to_owned())).collect();
        super::by_hand::audit(host, format!("repair {}{options}", run.id), format!("run {} goes on", run.id));
        Ok(started)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DryRun(pub Args);

#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub run: Run,
    /// As the repair would leave them before it starts: those that would run are waiting.
    pub steps: Vec<StepRecord>,
}

impl Operation for DryRun {
    const PATH: &str = "/repair/dry-run";
    type Reply = Preview;

    async fn perform(self, host: &Host) -> Result<Preview> {
        let (run, repair) = self.0.checked(host)?;
        Ok(Preview { steps: host.runner.rehearse_repair(run.id, &repair)?, run })
    }
}

impl Preview {
    /// What would become of one of its steps.
    pub fn fate(step: &StepRecord) -> &'static str {
        match step.status {
            StepStatus::Waiting if step.attempt > 0 => "runs again",
            StepStatus::Waiting => "runs, if its links allow",
            StepStatus::Skipped => "is left out",
            StepStatus::Failed => "stays failed, as it may",
            _ => "stays done",
        }
    }

    fn text(&self) -> String {
        let row = |step: &StepRecord| [step_name(step), step.run.to_string(), Self::fate(step).to_owned()];
        let steps = output::table(["STEP", "RUN", "IN THE REPAIR"], self.steps.iter().map(row));
        format!("dry run of a repair of run {}\n{steps}", self.run.id)
    }
}

impl Args {
    fn checked(self, host: &Host) -> Result<(Run, Repair)> {
        let run = self.run.find(&host.history)?;
        if super::undo::is_undone(host, &run)? {
            let help = format!("start afresh: `deltachain run {} --date {}`", run.chain, run.date);
            return Err(Failure::failed(format!("run {} has been undone", run.id)).help(help));
        }
        if self.reload {
            host.project().require_chain(&run.chain)?;
        }
        Ok((run, Repair { from: self.from, skip: self.skip, reload: self.reload }))
    }

    pub async fn execute(self, session: &Session) -> Result<()> {
        let json = self.json;
        if self.dry_run {
            return json.print(&session.call(DryRun(self)).await?, Preview::text);
        }
        run_to_end(session, self, json).await
    }
}
