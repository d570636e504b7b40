//! `verify`

use engine::{Actor, Verification};
use plugins::counted;
use serde::{Deserialize, Serialize};

use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::Operation,
    output::Json,
    session::Session,
};

/// Check the catalog, every data file, each store against its change log, and destinations' tables
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/verify";
    const CHANGES: bool = false;
    type Reply = Verification;

    async fn perform(self, host: &Host) -> Result<Verification> {
        host.engine(&Actor::Onlooker, |engine, context| engine.verify(context))
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let (json, found) = (self.json, self.perform(&*session.reader().await?).await?);
        json.print(&found, |found| {
            let checked = format!(
                "checked {} and the change logs of {}",
                counted(found.files, "file"),
                counted(found.stores, "store")
            );
            let compared = (found.destinations > 0)
                .then(|| format!("compared {} with what was sent", counted(found.destinations, "table")));
            let orphans = (found.orphans > 0).then(|| {
                format!(
                    "{} in no request: a load is writing them, or the next one removes them",
                    counted(found.orphans, "orphaned file")
                )
            });
            found
                .faults
                .iter()
                .cloned()
                .chain([checked])
                .chain(compared)
                .chain(orphans)
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        match found.faults.len() as u64 {
            0 => Ok(()),
            faults => Err(Failure::failed(format!("found {}", counted(faults, "fault")))
                .help("where a fault names no other way out, restore its file or the project from a backup")),
        }
    }
}
