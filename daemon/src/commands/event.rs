//! `event`

use chains::Run;
use serde::{Deserialize, Serialize};

use crate::{failure::Result, host::Host, operation::Operation, output::Json, session::Session};

/// Raise an event: steps that wait for it go on, and chains that it triggers start
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    name: String,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Raised {
    event: String,
    runs: Vec<Run>,
}

impl Operation for Args {
    const PATH: &str = "/event";
    type Reply = Raised;

    async fn perform(self, host: &Host) -> Result<Raised> {
        host.project().warehouse()?;
        Ok(Raised { runs: host.runner.raise_event(&self.name)?, event: self.name })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.call(self).await?, |Raised { event, runs }| {
            let started: String =
                runs.iter().map(|run| format!("\nstarted run {} of {}", run.id, run.chain)).collect();
            format!("raised `{event}`{}", if runs.is_empty() { "; it starts no chain" } else { &started })
        })
    }
}
