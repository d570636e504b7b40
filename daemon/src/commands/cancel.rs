//! `cancel`

use chains::Run;
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::{Operation, RunRef},
    output::Json,
    session::Session,
};

/// Stop a run; its data steps roll back, and its commands are ended
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    run: RunRef,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/cancel";
    type Reply = Run;

    async fn perform(self, host: &Host) -> Result<Run> {
        let run = host.runner.cancel(self.run.find(&host.history)?.id).await?;
        super::by_hand::audit(host, format!("cancel {}", run.id), outcome(&run));
        Ok(run)
    }
}

fn outcome(run: &Run) -> String {
    format!("run {} of {}: {}", run.id, run.chain, run.status)
}

impl Args {
    pub fn of(run: RunRef) -> Self {
        Self { run, json: Json::default() }
    }

    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.call(self).await?, outcome)
    }
}
