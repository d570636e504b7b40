//! `release`

use engine::RequestId;
use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Turn a red request green
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A request's number, as `requests` lists it
    pub id: i64,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    pub flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/release";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        by_hand::perform(host, format!("release {}", self.id), self.flags.dry_run, |engine, context| {
            engine.release(context, RequestId(self.id))
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
