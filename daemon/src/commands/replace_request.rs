//! `replace-request`

use std::path::PathBuf;

use engine::{RequestId, s3::Address};
use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{failure::Result, host::Host, operation::Operation, session::Session};

/// Put a corrected file in the place of a source's request, and correct what was built from it
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A request's number, as `requests` lists it
    id: i64,
    /// The corrected file: from the current folder or, failing that, from the project's; or s3://BUCKET/KEY
    file: PathBuf,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/replace-request";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        let command = format!("replace-request {} {}", self.id, self.file.display());
        let file = match self.file.to_str().and_then(Address::parse).transpose()? {
            Some(_) => self.file,
            None => host.home.root.join(&self.file),
        };
        by_hand::perform(host, command, self.flags.dry_run, |engine, context| {
            engine.replace_request(context, RequestId(self.id), &file)
        })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, Self { file: super::from_here(self.file), ..self }).await
    }
}
