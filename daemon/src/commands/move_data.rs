//! `move-data`

use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Move the data files to where the `storage` setting says
///
/// Every file is checked as it is copied, and the old ones are removed last. A move that was cut short goes on
/// when it is run again.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// Take the place although another project, or another copy of this one, owns it. Files there that this
    /// project does not know will be removed
    #[arg(long)]
    #[serde(default)]
    take_over: bool,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/move-data";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        let command = if self.take_over { "move-data --take-over" } else { "move-data" };
        by_hand::perform(host, command.to_owned(), self.flags.dry_run, |engine, context| {
            engine.move_data(context, self.take_over)
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
