//! `repair`

use chains::Repair;
use engine::Actor;
use serde::{Deserialize, Serialize};

use super::follow::{Started, run_to_end};
use crate::{failure::{Failure, Result}, host::Host, operation::{Operation, RunRef}, output::Json, session::Session};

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
        let family = host.history.family(run.id)?;
        if host.engine(&Actor::Onlooker, |engine, _| {
family.iter().try_fold(false, |any, run| Ok(any || engine.is_undone(engine::RunId(run.0))?))
})? {
            let failure = Failure::failed(format!("run {} has been undone, so its earlier steps no longer count", run.id));
            return Err(failure.help(format!("start afresh: `deltachain run {} --date {}`", run.chain, run.date)));
        }
        if self.reload {
            host.project().require_chain(&run.chain)?;
        }
        let repair = Repair { from: self.from, skip: self.skip, reload: self.reload };
        Started::by(host, || Ok(vec![host.runner.repair(run.id, &repair)?]))
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let json = self.json;
        run_to_end(session, self, json).await
    }
}
