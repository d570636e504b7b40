//! The end of a run in the history, with the alerts that it raises.

use chrono::Utc;

use crate::{
    alert::{Alert, AlertKind},
    chain::Library,
    error::Result,
    history::{History, Tables},
    record::{Cause, Run, RunId, RunStatus, StepStatus},
};

pub(super) const INTERRUPTED: &str = "interrupted: the process that ran it ended";

/// Ends a run, with whatever of its steps and children has not ended.
pub(super) fn end(
    tables: &Tables,
    library: &dyn Library,
    id: RunId,
    status: RunStatus,
    message: Option<&str>,
) -> Result<Run> {
    for child in tables.unfinished_children(id)? {
        let status = if status == RunStatus::Success { RunStatus::Cancelled } else { status };
        end(tables, library, child.id, status, message)?;
    }
    match status {
        RunStatus::Failed => {
            tables.close_steps(id, StepStatus::Failed, StepStatus::Blocked, message.unwrap_or_default())?
        }
        RunStatus::Cancelled => {
            tables.close_steps(id, StepStatus::Cancelled, StepStatus::Cancelled, "cancelled")?
        }
        _ => tables.close_steps(id, StepStatus::Skipped, StepStatus::Skipped, "")?,
    }
    let run = tables.set_run_status(id, status, message)?;
    let (event, message) = match status {
        RunStatus::Failed => {
            tables.set_failing(&run.chain, true)?;
            (AlertKind::Failed, message.unwrap_or_default().to_owned())
        }
        RunStatus::Success => {
            tables.clear_late(&run.chain)?;
            if !tables.set_failing(&run.chain, false)? {
                return Ok(run);
            }
            (AlertKind::Recovered, format!("run {id} succeeded"))
        }
        _ => return Ok(run),
    };
    let chain = run.chain.clone();
    let alert = Alert {
        event,
        chain,
        run: Some(id),
        date: Some(run.date),
        slot: run.slot,
        time: Utc::now(),
        message,
    };
    tables.raise_alert(&alert, &library.notifiers(&run.chain, event, run.parent.is_some()))?;
    Ok(run)
}

impl Run {
    /// Whether the run is lost if no process is at work on it. The others wait for a daemon: those that
    /// one queued by itself, or put aside when it stopped.
    pub fn needs_its_process(&self) -> bool {
        let by_hand = matches!(self.cause, Cause::Manual | Cause::Backfill);
        self.status == RunStatus::Running
            || (self.status == RunStatus::Queued && by_hand && self.message.is_none())
    }
}

/// Ends the runs that a process which is gone was at work on. The caller holds the project's lock.
pub fn abandon_interrupted(history: &History, library: &dyn Library) -> Result<Vec<Run>> {
    if !history.unfinished_runs()?.iter().any(Run::needs_its_process) {
        return Ok(Vec::new());
    }
    history.write(|tables| {
        let mut ended = Vec::new();
        for id in tables.unfinished_runs()?.iter().map(|run| run.id) {
            let run = tables.run(id)?;
            if run.needs_its_process() {
                let status = if run.started.is_some() { RunStatus::Failed } else { RunStatus::Cancelled };
                ended.push(end(tables, library, id, status, Some(INTERRUPTED))?);
            }
        }
        Ok(ended)
    })
}
