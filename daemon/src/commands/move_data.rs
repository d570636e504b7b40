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
    /// Take this place although another project, or another copy of this one, owns it. Data files there that
    /// this project does not know will be removed
    #[arg(long, value_name = "URL")]
    #[serde(default)]
    take_over: Option<String>,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/move-data";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        let option = self.take_over.as_ref().map_or_else(String::new, |url| format!(" --take-over {url}"));
        by_hand::perform(host, format!("move-data{option}"), self.flags.dry_run, |engine, context| {
            engine.move_data(context, self.take_over.as_deref())
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
