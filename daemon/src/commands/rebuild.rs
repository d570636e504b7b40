//! `rebuild`

use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Compute a store afresh from its feeders, under today's definitions
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The store to compute afresh
    store: String,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/rebuild";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        // A daemon keeps the last good definitions, which are not the ones that were just edited.
        if !host.project().problems.is_empty() {
            return Err(host.project().invalid());
        }
        by_hand::perform(host, format!("rebuild {}", self.store), self.flags.dry_run, |engine, context| {
            engine.rebuild(context, &self.store)
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
