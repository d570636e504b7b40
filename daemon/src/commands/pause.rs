//! `pause`

use serde::{Deserialize, Serialize};

use crate::{failure::Result, host::Host, operation::Operation, output::Json, session::Session};

/// Keep a chain's schedule and triggers from starting it; runs that exist go on
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The chain to pause
    pub chain: String,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Pause {
    chain: String,
    paused: bool,
    changed: bool,
}

impl Pause {
    /// A chain with errors can be paused too.
    pub fn set(host: &Host, chain: String, paused: bool) -> Result<Self> {
        let project = host.project();
        if !project.chain_names().any(|name| *name == chain.to_lowercase()) {
            project.require_chain(&chain)?;
        }
        let pause = Self { changed: host.set_paused(&chain.to_lowercase(), paused)?, chain, paused };
        if pause.changed {
            super::by_hand::audit(
                host,
                format!("{} {}", if paused { "pause" } else { "resume" }, pause.chain),
                pause.text(),
            );
        }
        Ok(pause)
    }

    pub fn text(&self) -> String {
        let state = match (self.paused, self.changed) {
            (true, true) => "is paused",
            (true, false) => "was paused already",
            (false, true) => "is resumed; its schedule starts from now",
            (false, false) => "was not paused",
        };
        format!("{} {state}", self.chain)
    }
}

impl Operation for Args {
    const PATH: &str = "/pause";
    type Reply = Pause;

    async fn perform(self, host: &Host) -> Result<Pause> {
        Pause::set(host, self.chain, true)
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.call(self).await?, Pause::text)
    }
}
