//! `event`

use chains::{PassedOver, Run};
use serde::{Deserialize, Serialize};

use crate::{failure::Result, host::Host, operation::Operation, output::Json, session::Session};

/// Raise an event: steps that wait for it go on, and chains that it triggers start
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The event's name
    name: String,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Raised {
    event: String,
    runs: Vec<Run>,
    passed_over: Vec<PassedOver>,
}

impl Raised {
    fn text(&self) -> String {
        let started = self.runs.iter().map(|run| format!("\nstarted run {} of {}", run.id, run.chain));
        let passed_over = self
            .passed_over
            .iter()
            .map(|PassedOver { chain, reason }| format!("\ndid not start {chain}: {reason}"));
        let chains: String = started.chain(passed_over).collect();
        let effect = if chains.is_empty() {
            "; steps that wait for it go on, and it starts no chain"
        } else {
            &chains
        };
        format!("raised `{}`{effect}", self.event)
    }
}

impl Operation for Args {
    const PATH: &str = "/event";
    type Reply = Raised;

    async fn perform(self, host: &Host) -> Result<Raised> {
        host.project().warehouse()?;
        let (runs, passed_over) = host.runner.raise_event(&self.name)?;
        let raised = Raised { event: self.name, runs, passed_over };
        super::by_hand::audit(host, format!("event {}", raised.event), raised.text().replace('\n', "; "));
        Ok(raised)
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.call(self).await?, Raised::text)
    }
}
