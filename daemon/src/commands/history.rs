//! `history`

use chains::{Library, LostSlot, Run, RunId, RunStatus};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::{self, Json, cell, run_time, time},
    session::Session,
};

const DEFAULT_LIMIT: u32 = 100;

/// List runs, and slots that got none, newest first
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// Only the runs of this chain
    pub chain: Option<String>,
    /// How many to list [default: 100]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<u32>,
    /// Only runs that are queued, running, success, failed or cancelled
    #[arg(long)]
    pub status: Option<RunStatus>,
    /// Only what came before this run
    #[arg(long, value_name = "RUN")]
    pub before: Option<i64>,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Item {
    Run(Run),
    Slot(LostSlot),
}

impl Operation for Args {
    const PATH: &str = "/history";
    const CHANGES: bool = false;
    type Reply = Vec<Item>;

    async fn perform(self, host: &Host) -> Result<Vec<Item>> {
        let (chain, limit) = (self.chain.as_deref(), self.limit.unwrap_or(DEFAULT_LIMIT));
        let (before, due) = (self.before.map(RunId), |run: &Run| run.slot.unwrap_or(run.created));
        let until = before.map(|id| host.history.run(id)).transpose()?.as_ref().map(due);
        let slots = host.history.lost_slots(chain, until, if self.status.is_some() { 0 } else { limit })?;
        let mut slots = slots.into_iter().peekable();
        let mut items = Vec::new();
        for run in host.history.runs_before(chain, self.status, before, limit)? {
            let due = due(&run);
            items.extend(std::iter::from_fn(|| slots.next_if(|lost| lost.slot > due)).map(Item::Slot));
            items.push(Item::Run(run));
        }
        items.extend(slots.map(Item::Slot));
        items.truncate(limit as usize);
        // A chain that was removed keeps its history.
        if let Some(chain) = chain.filter(|chain| items.is_empty() && !host.project().may_have(chain)) {
            host.project().require_chain(chain)?;
        }
        Ok(items)
    }
}

impl Item {
    fn row(&self, zone: Tz) -> [String; 8] {
        match self {
            Self::Run(run) => [
                run.id.to_string(),
                run.chain.clone(),
                run.status.to_string(),
                run.date.to_string(),
                run.cause.to_string(),
                cell(run.started.map(|started| time(started, zone))),
                run_time(run),
                cell(run.message.as_ref().and_then(|message| message.lines().next())),
            ],
            Self::Slot(LostSlot { chain, slot, status, message }) => {
                ["-", chain, status.word(), "", "schedule", &time(*slot, zone), "", message]
                    .map(str::to_owned)
            }
        }
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let host = session.reader().await?;
        self.json.print(&self.perform(&host).await?, |items| {
            let rows = items.iter().map(|item| item.row(host.project().zone()));
            output::table(["RUN", "CHAIN", "STATUS", "DATE", "CAUSE", "STARTED", "TIME", "MESSAGE"], rows)
        })
    }
}
