//! `repair`

use chains::Repair;
use engine::Actor;
use serde::{Deserialize, Serialize};

use super::follow::{Started, run_to_end};
use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::{Operation, RunRef},
    output::Json,
    session::Session,
};

/// Go on with a run from its failed steps, also inside child chains
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    run: RunRef,
    /// Run this step and all that follows it again, even if they succeeded
    #[arg(long, value_name = "STEP")]
    #[serde(default)]
    from: Vec<String>,
    /// Leave this step out, and go on behind it
    #[arg(long, value_name = "STEP")]
    #[serde(default)]
    skip: Vec<String>,
    /// Use today's definition of the chain, not the one that the run began with
    #[arg(long)]
    #[serde(default)]
    reload: bool,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/repair";
    type Reply = Started;

    async fn perform(self, host: &Host) -> Result<Started> {
        let run = self.run.find(&host.history)?;
        check_not_undone(host, &run)?;
        if self.reload {
            host.project().require_chain(&run.chain)?;
        }
        let repair = Repair { from: self.from, skip: self.skip, reload: self.reload };
        let started = Started::by(host, || Ok(vec![host.runner.repair(run.id, &repair)?]))?;
        let from = repair.from.iter().map(|step| format!(" --from {step}"));
        let options = from.chain(repair.skip.iter().map(|step| format!(" --skip {step}")));
        let options: String = options.chain(repair.reload.then(|| " --reload".to_owned())).collect();
        super::by_hand::audit(host, format!("repair {}{options}", run.id), format!("run {} goes on", run.id));
        Ok(started)
    }
}

fn check_not_undone(host: &Host, run: &chains::Run) -> Result<()> {
    for member in host.history.family(run.id)? {
        if host.engine(&Actor::Onlooker, |engine, _| engine.is_undone(engine::RunId(member.0)))? {
            let help = format!("start afresh: `deltachain run {} --date {}`", run.chain, run.date);
            return Err(Failure::failed(format!("run {} has been undone", run.id)).help(help));
        }
    }
    Ok(())
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let json = self.json;
        run_to_end(session, self, json).await
    }
}
