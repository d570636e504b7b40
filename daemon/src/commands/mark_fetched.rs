//! `mark-fetched`

use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Count all that waits for a delta DTP as fetched, without loading it
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A delta DTP
    dtp: String,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/mark-fetched";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        by_hand::perform(host, format!("mark-fetched {}", self.dtp), self.flags.dry_run, |engine, context| {
            engine.mark_fetched(context, &self.dtp)
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
