//! `simulate`

use engine::Actor;

use crate::{
    failure::Result,
    output::{self, Json},
    rows::{self, Format},
    session::Session,
};

/// Show the rows that wait for a DTP at each of its stages, and write nothing
#[derive(clap::Args)]
pub struct Args {
    /// The DTP to try
    dtp: String,
    /// How many source rows to take
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    json: Json,
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        let simulation =
            host.engine(&Actor::Onlooker, |engine, context| engine.simulate(context, &self.dtp, self.limit))?;
        let pending = &simulation.pending;
        if self.json.wanted() {
            output::print(format!("{{\"pending\": {}", serde_json::json!(pending)))?;
            for (title, rows) in &simulation.stages {
                output::print(format!(", \"{title}\":"))?;
                rows::write_batch(Format::Json, rows)?;
            }
            return output::print("}");
        }

        let filter = pending.selection.iter().map(|selection| format!("filter: {selection}"));
        filter.chain(pending.notes.iter().cloned()).try_for_each(output::print)?;
        if simulation.stages.iter().all(|(_, rows)| rows.num_rows() == 0) {
            return output::print(format!(
                "nothing waits for `{}`; a `load` or an `activate` upstream brings rows",
                self.dtp
            ));
        }
        for (title, rows) in &simulation.stages {
            output::print(format!("{title}: {}", plugins::counted(rows.num_rows() as u64, "row")))?;
            if rows.num_rows() > 0 {
                rows::write_batch(Format::Table, rows)?;
            }
        }
        Ok(())
    }
}
