//! `schema`

use crate::{failure::Result, output::Json, schema, session::Session};

/// Print the JSON Schema of project files, which gives editors completion and hover text
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    json: Json,
}

impl Args {
    pub async fn execute(self, _: &Session) -> Result<()> {
        self.json.print(&schema::json(), |schema| format!("{schema:#}"))
    }
}
