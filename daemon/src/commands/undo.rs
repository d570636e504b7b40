//! `undo`

use chains::Run;
use engine::{Actor, RunId};
use serde::{Deserialize, Serialize};

use super::by_hand::{self, Done, Flags};
use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::{Operation, RunRef},
    session::Session,
};

/// Reverse a run: its data, delta positions, error stacks and list of loaded files
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// A run's number, or `last`
    pub run: RunRef,
    /// Also reverse the later work that has built on it
    #[arg(long)]
    #[serde(default)]
    pub cascade: bool,
    #[command(flatten)]
    #[serde(default, rename = "dry_run")]
    pub flags: Flags,
}

impl Operation for Args {
    const PATH: &str = "/undo";
    type Reply = Done;

    async fn perform(self, host: &Host) -> Result<Done> {
        let run = self.run.find(&host.history)?;
        if !run.status.has_ended() {
            let help = format!("wait for it, or end it with `deltachain cancel {}`", run.id);
            return Err(Failure::failed(format!("run {} is {}", run.id, run.status)).help(help));
        }
        let family: Vec<_> = host.history.family(run.id)?.into_iter().map(|id| RunId(id.0)).collect();
        let command = format!("undo {}{}", run.id, if self.cascade { " --cascade" } else { "" });
        by_hand::perform(host, command, self.flags.dry_run, |engine, context| {
            engine.undo(context, &family, self.cascade)
        })
    }
}

/// Whether commits of the run, or of its children, have been reversed.
pub fn is_undone(host: &Host, run: &Run) -> Result<bool> {
    let family = host.history.family(run.id)?;
    host.engine(&Actor::Onlooker, |engine, _| {
        family.iter().try_fold(false, |undone, member| Ok(undone || engine.is_undone(RunId(member.0))?))
    })
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        by_hand::execute(session, self.flags.json, self).await
    }
}
