//! What the commands that change something by hand have in common.

use engine::{Actor, Context, Engine, Report};
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::Host,
    operation::{CALLER, Operation},
    output::Json,
    session::Session,
};

/// On the socket this is `dry_run` alone.
#[derive(Clone, Copy, Default, clap::Args, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Flags {
    /// Tell what it would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    #[serde(skip)]
    pub json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub dry_run: bool,
    pub report: Report,
}

/// Performs a change, which `sys.audit` lists as `command`. A dry run does all but commit it.
pub fn perform(
    host: &Host,
    command: String,
    dry_run: bool,
    change: impl FnOnce(&Engine, Context<'_>) -> engine::Result<Report>,
) -> Result<Done> {
    let actor = if dry_run { Actor::Rehearsal } else { Actor::Person { user: user(), command } };
    Ok(Done { dry_run, report: host.engine(&actor, change)? })
}

/// Lists a control of runs in `sys.audit`. The control stands even if that fails, as it does while the
/// definitions are broken.
pub fn audit(host: &Host, command: String, result: String) {
    if let Err(failure) = host.engine(&Actor::Person { user: user(), command }, |engine, context| {
        engine.audit(context.actor, result)
    }) {
        tracing::warn!("not listed in sys.audit: {failure}");
    }
}

/// Only the project's owner can reach the socket, so the process's user is the one who asked. The
/// monitor's token may be in other hands.
fn user() -> String {
    if let Ok(caller) = CALLER.try_with(Clone::clone) {
        return caller;
    }
    let named = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

pub async fn execute(session: &Session, json: Json, operation: impl Operation<Reply = Done>) -> Result<()> {
    let done = session.call(operation).await?;
    json.print(&done, |Done { dry_run, report }| {
        let lines =
            if report.notes.is_empty() { "nothing to do".to_owned() } else { report.notes.join("\n") };
        if *dry_run { format!("dry run, so nothing was changed; otherwise:\n{lines}") } else { lines }
    })?;
    done.report.failure.map_or(Ok(()), |failure| Err(failure.into()))
}
