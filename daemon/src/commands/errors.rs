//! `errors`

use std::path::PathBuf;

use engine::{Actor, Context, Engine, Rows, Sheet, Template};
use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done};
use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::Json,
    rows::{self, Format},
    session::Session,
    sheet,
};

const DEFAULT_LIMIT: usize = 1000;

/// Show a DTP's error stack, or correct it in a spreadsheet
#[derive(clap::Args)]
pub struct Args {
    /// The DTP whose stack it is
    dtp: String,
    /// Write the stack to a CSV file
    #[arg(long, value_name = "FILE", conflicts_with = "import")]
    export: Option<PathBuf>,
    /// Take over the cells that were changed in an exported file
    #[arg(long, value_name = "FILE")]
    import: Option<PathBuf>,
    /// Tell what the import would do, and change nothing
    #[arg(long, requires = "import")]
    dry_run: bool,
    #[command(flatten)]
    json: Json,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    dtp: String,
    file: PathBuf,
    #[serde(default)]
    dry_run: bool,
}

impl Operation for Import {
    const PATH: &str = "/errors/import";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        let sheet: Sheet = sheet::read(&host.home.root.join(&self.file))?;
        let command = format!("errors {} --import {}", self.dtp, self.file.display());
        by_hand::perform(host, command, self.dry_run, |engine, context| {
            engine.import_errors(context, &self.dtp, &sheet)
        })
    }
}

/// The first rows of an error stack, as text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    pub dtp: String,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Stacked {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Operation for Stack {
    const PATH: &str = "/errors";
    const CHANGES: bool = false;
    type Reply = Stacked;

    async fn perform(self, host: &Host) -> Result<Stacked> {
        let (limit, mut rows) = (self.limit.unwrap_or(DEFAULT_LIMIT), Vec::new());
        let read = host.engine(&Actor::Onlooker, |engine, context| {
            let batches = stacked(engine, context, &self.dtp)?;
            let columns = batches.schema().fields().iter().map(|field| field.name().clone()).collect();
            let keep = |cells: &[Option<String>]| {
                rows.extend((rows.len() < limit).then(|| cells.to_vec()));
                Ok(rows.len() < limit)
            };
            Ok(rows::each_row(batches, keep).map(|()| columns))
        });
        Ok(Stacked { columns: read.flatten()?, rows })
    }
}

fn stacked(engine: &Engine, context: Context<'_>, dtp: &str) -> engine::Result<Rows> {
    let name = context.model.dtp(dtp)?.name.replace('"', "\"\"");
    engine.query(context, &Template(format!("SELECT * FROM errors.\"{name}\"")), None)
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let Self { dtp, export, import, dry_run, json } = self;
        if let Some(file) = import {
            return by_hand::execute(session, json, Import { dtp, file: super::from_here(file), dry_run })
                .await;
        }
        let host = session.reader().await?;
        if let Some(file) = export {
            let sheet =
                host.engine(&Actor::Onlooker, |engine, context| engine.export_errors(context, &dtp))?;
            sheet::write(&file, &sheet)?;
            let (rows, file) = (sheet.rows.len() as u64, file.display().to_string());
            let text = format!("wrote {} to {file}", plugins::counted(rows, "row"));
            return json.print(&serde_json::json!({"file": file, "rows": rows}), |_| text);
        }
        let written = host.engine(&Actor::Onlooker, |engine, context| {
            let rows = stacked(engine, context, &dtp)?;
            Ok(rows::write(if json.wanted() { Format::Json } else { Format::Table }, &rows.schema(), rows))
        });
        written.flatten()
    }
}
