//! `requests`

use chains::StepRecord;
use engine::{Actor, RequestInfo};
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::{self, Json, cell, time},
    session::Session,
};

/// List the requests of a source or a store, oldest first
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A source or a store
    pub object: String,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

impl Operation for Args {
    const PATH: &str = "/requests";
    const CHANGES: bool = false;
    type Reply = Vec<RequestInfo>;

    async fn perform(self, host: &Host) -> Result<Self::Reply> {
        host.engine(&Actor::Onlooker, |engine, context| engine.requests(context, &self.object))
    }
}

/// For each request, the step that made it, where the history has one.
pub fn steps_behind(host: &Host, requests: &[RequestInfo]) -> Result<Vec<Option<StepRecord>>> {
    let keys = host.engine(&Actor::Onlooker, |engine, context| engine.steps_behind(context, requests))?;
    keys.into_iter().map(|key| Ok(key.map_or(Ok(None), |key| host.history.step_with_key(&key))?)).collect()
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        let row = |request: &RequestInfo| {
            let stacked = (request.errors > 0).then(|| format!("{} on the error stack", request.errors));
            [
                request.id.to_string(),
                request.status.word().to_owned(),
                request.kind.clone(),
                request.rows.to_string(),
                cell(request.run),
                time(request.created, host.project().zone()),
                cell(match (&request.dtp, &request.file) {
                    (Some(dtp), Some(file)) => Some(format!("{dtp}, to {file}")),
                    (dtp, file) => dtp.clone().or(file.clone()),
                }),
                cell(request.selection.as_ref()),
                request.note.iter().cloned().chain(stacked).collect::<Vec<_>>().join("; "),
            ]
        };
        self.json.print(&self.perform(&host).await?, |requests| {
            output::table(
                ["ID", "STATUS", "KIND", "ROWS", "RUN", "CREATED", "FROM", "SELECTION", "NOTE"],
                requests.iter().map(row),
            )
        })
    }
}
