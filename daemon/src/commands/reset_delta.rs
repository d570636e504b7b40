//! `reset-delta`

use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Forget how far a source has been read, so that its next load is an init
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The source whose position is dropped
    source: String,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/reset-delta";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        by_hand::perform(
            host,
            format!("reset-delta {}", self.source),
            self.flags.dry_run,
            |engine, context| engine.reset_delta(context, &self.source),
        )
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
