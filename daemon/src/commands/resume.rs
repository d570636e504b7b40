//! `resume`

use serde::{Deserialize, Serialize};

use super::pause::Pause;
use crate::{failure::Result, host::Host, operation::Operation, output::Json, session::Session};

/// End a pause; the slots that fell into it are not made up for
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The chain to resume
    pub chain: String,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

impl Operation for Args {
    const PATH: &str = "/resume";
    type Reply = Pause;

    async fn perform(self, host: &Host) -> Result<Pause> {
        Pause::set(host, self.chain, false)
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.call(self).await?, Pause::text)
    }
}
