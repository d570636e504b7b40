//! `release`

use engine::RequestId;
use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done};
use crate::{failure::Result, host::Host, operation::Operation, output::Json, session::Session};

/// Turn a red request green
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A request's number, as `requests` lists it
    id: i64,
    /// Tell what it would do, and change nothing
    #[arg(long)]
    #[serde(default)]
    dry_run: bool,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/release";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        by_hand::perform(host, format!("release {}", self.id), self.dry_run, |engine, context| {
            engine.release(context, RequestId(self.id))
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.json, self).await
    }
}
