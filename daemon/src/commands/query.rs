//! `query`

use chrono::Utc;
use engine::{Actor, AsOf, Template};

use crate::{
    failure::{Failure, Kind, Result},
    operation::RunRef,
    output::{self, Json},
    rows::{self, Format},
    session::Session,
};

/// Run read-only SQL over the stores, the PSA and the history
#[derive(clap::Args)]
pub struct Args {
    /// One SELECT statement
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// How to write the rows
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// See the data as this run left it
    #[arg(long, value_name = "RUN")]
    as_of: Option<RunRef>,
    #[command(flatten)]
    json: Json,
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        host.project().warehouse()?;
        if !host.project().problems.is_empty() {
            output::note("warning: the project's files have errors, which `deltachain validate` shows");
        }
        let run = self.as_of.map(|run| run.find(&host.history)).transpose()?;
        let as_of =
            run.map(|run| AsOf { run: engine::RunId(run.id.0), ended: run.ended.unwrap_or_else(Utc::now) });
        let format = if self.json.wanted() { Format::Json } else { self.format };
        let written = host.engine(&Actor::Onlooker, |engine, context| {
            let rows = engine.query(context, &Template(self.sql), as_of)?;
            Ok(rows::write(format, &rows.schema(), rows))
        });
        // The project is valid and the command line was understood, so it is the query that failed.
        written.flatten().map_err(|failure| {
            if failure.kind == Kind::Invalid { Failure { kind: Kind::Failed, ..failure } } else { failure }
        })
    }
}
