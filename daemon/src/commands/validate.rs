//! `validate`

use std::sync::atomic::Ordering;

use chains::Library;
use plugins::counted;
use serde_json::json;

use crate::{
    failure::Result,
    host::Host,
    output::{self, Json},
    project::Project,
    session::Session,
};

/// Check the project, and report every error with its file and line
#[derive(clap::Args)]
pub struct Args {
    /// Ask the databases again for the fields that are left to them
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    json: Json,
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let home = session.home()?;
        let state = Host::state(&home);
        state.refreshes.store(self.refresh, Ordering::Relaxed);
        let project = tokio::task::block_in_place(|| Project::load(&home, &state, None));
        let valid = project.problems.is_empty();
        let warnings = if valid && home.state().exists() { project.warnings() } else { Vec::new() };
        warnings.iter().for_each(output::note);
        let printed = self.json.print(
            &json!({"valid": valid, "errors": project.problems, "warnings": warnings}),
            |_| match project.warehouse() {
                Ok(warehouse) if valid => {
                    let count = |fits: fn(engine::Kind) -> bool| {
                        warehouse.model.tables().filter(|table| fits(table.kind)).count()
                    };
                    let counts = [
                        (count(|kind| kind == engine::Kind::Psa), "source"),
                        (count(|kind| matches!(kind, engine::Kind::Store(_))), "store"),
                        (count(engine::Kind::is_destination), "destination"),
                        (warehouse.model.dtps().count(), "DTP"),
                        (project.chains().len(), "chain"),
                    ];
                    let counts = counts.into_iter().filter(|count| *count != (0, "destination"));
                    let counts: Vec<_> = counts.map(|(count, noun)| counted(count as u64, noun)).collect();
                    format!("ok: {}", counts.join(", "))
                }
                _ => String::new(),
            },
        );
        if valid { printed } else { Err(project.invalid()) }
    }
}
