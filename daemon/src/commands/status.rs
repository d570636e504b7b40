//! `status`

use std::collections::HashMap;

use chains::{Chain, History, Library, PendingAlert, Run, RunStatus, StepRecord, StepStatus};
use chrono::{DateTime, FixedOffset, Utc};
use chrono_tz::Tz;
use engine::Actor;
use plugins::sources::Backlog;
use serde::{Deserialize, Serialize};

use crate::{
    failure::Result,
    host::{Host, Role},
    operation::Operation,
    output::{self, Json, cell, elapsed, run_time, time},
    project::Diagnostic,
    session::Session,
};

/// Show what failed and why, what is late or running, and what comes next
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// The daemon's process id, if one is running.
    pub daemon: Option<u32>,
    /// The link that signs in to the monitor, if the daemon serves one.
    #[serde(default)]
    pub monitor: Option<String>,
    pub timezone: Tz,
    pub chains: Vec<ChainStatus>,
    /// Errors in the project's files.
    pub problems: Vec<Diagnostic>,
    /// Edits that the stored data does not allow.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Alerts that could not be delivered so far.
    pub alerts: Vec<PendingAlert>,
    /// The replication slots of the sources with `cdc`.
    #[serde(default)]
    pub slots: Vec<Backlog>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ChainStatus {
    pub name: String,
    /// False if it has errors, and no earlier version is in force.
    pub valid: bool,
    pub paused: bool,
    pub next_slot: Option<DateTime<FixedOffset>>,
    /// The newest that has begun.
    pub last_run: Option<Run>,
    /// The steps of that run which are running, or which made it fail.
    pub steps: Vec<StepRecord>,
    pub queued: usize,
    /// The deadline that it has missed, until a run succeeds.
    pub late_since: Option<DateTime<Utc>>,
    /// Slots missed since the last run was created.
    pub missed: u32,
    /// The command that repairs the last run.
    pub repair: Option<String>,
}

impl Operation for Args {
    const PATH: &str = "/status";
    const CHANGES: bool = false;
    type Reply = Status;

    async fn perform(self, host: &Host) -> Result<Status> {
        let status = Status::of(host)?;
        Ok(Status { slots: backlogs(host)?, ..status })
    }
}

/// Asks the database servers, so it is left out of what is polled often.
fn backlogs(host: &Host) -> Result<Vec<Backlog>> {
    match host.project().warehouse() {
        Ok(warehouse) => host.engine(&Actor::Onlooker, |engine, context| warehouse.backlogs(engine, context)),
        Err(_) => Ok(Vec::new()),
    }
}

fn backlog_line(Backlog { connection, slot, held_bytes, unread_bytes, error }: &Backlog) -> String {
    let size = |bytes: &Option<u64>| engine::mebibytes(bytes.unwrap_or_default());
    match error {
        Some(error) => format!("replication slot {slot} of {connection}: {error}"),
        None => format!(
            "replication slot {slot} of {connection} holds back {} of log, of which {} is not loaded yet",
            size(held_bytes),
            size(unread_bytes)
        ),
    }
}

impl Status {
    pub fn of(host: &Host) -> Result<Self> {
        host.reload(false)?;
        let (project, history, now) = (host.project(), &*host.history, Utc::now());
        let (paused, late, mut queued) = (history.paused()?, history.late()?, HashMap::<_, usize>::new());
        for run in history.unfinished_runs()?.iter().filter(|run| run.status == RunStatus::Queued) {
            *queued.entry(run.chain.to_lowercase()).or_default() += 1;
        }
        let mut broken: Vec<_> = project.chain_names().filter(|name| project.chain(name).is_err()).collect();
        broken.sort();
        let valid = project.chains().iter().map(|chain| (&chain.name, Some(&**chain)));
        let status = |(name, chain): (&String, Option<&Chain>)| {
            let key = name.to_lowercase();
            let next = |chain: &Chain| {
                Some(chain.schedule.slots_after(now).next()?.with_timezone(&chain.zone).fixed_offset())
            };
            Ok(ChainStatus {
                valid: chain.is_some(),
                paused: paused.contains(&key),
                next_slot: chain.filter(|_| !paused.contains(&key)).and_then(next),
                queued: queued.get(&key).copied().unwrap_or(0),
                late_since: late.get(&key).copied(),
                ..ChainStatus::from_history(history, name)?
            })
        };
        Ok(Self {
            daemon: (host.role == Role::Daemon).then(std::process::id),
            monitor: host.monitor.get().cloned(),
            timezone: project.zone(),
            chains: valid
                .chain(broken.into_iter().map(|name| (name, None)))
                .map(status)
                .collect::<Result<_>>()?,
            problems: project.problems.clone(),
            warnings: project.warnings(),
            slots: Vec::new(),
            alerts: history.pending_alerts()?.into_iter().filter(|alert| alert.error.is_some()).collect(),
        })
    }

    fn text(&self) -> String {
        let zone = self.timezone;
        let daemon =
            self.daemon.map_or("no daemon is running, so nothing starts by itself".to_owned(), |id| {
                format!("daemon running as process {id}")
            });
        let monitor = cell(self.monitor.as_ref().map(|link| format!("\nmonitor: {link}")));
        let mut parts = vec![format!("{daemon}; times are in {zone}{monitor}")];
        parts.extend(self.chains.iter().filter_map(|chain| chain.trouble(zone)));
        parts.extend(self.alerts.iter().map(
            |PendingAlert { notifier, alert, attempts, next_try, error, .. }| {
                let (error, next) = (cell(error.as_ref()), time(*next_try, zone));
                format!(
                    "notifier {notifier} could not deliver `{}` of {}\n  {error}\n  try {} is due at {next}",
                    alert.event,
                    alert.chain,
                    attempts + 1
                )
            },
        ));
        parts.extend(self.warnings.iter().cloned());
        parts.extend(self.slots.iter().map(backlog_line));
        parts.extend(self.problems.iter().take(10).map(ToString::to_string));
        if !self.problems.is_empty() && self.daemon.is_some() {
            parts.push(
                "the daemon goes on with the last good definitions; `deltachain validate` lists all errors"
                    .to_owned(),
            );
        }
        parts.push(output::table(
            ["CHAIN", "LAST RUN", "STATUS", "STARTED", "TIME", "NEXT"],
            self.chains.iter().map(|chain| chain.row(zone)),
        ));
        parts.join("\n\n")
    }
}

impl ChainStatus {
    fn from_history(history: &History, name: &str) -> Result<Self> {
        let last_run = history.last_run_of(name)?;
        let missed =
            history.missed_since(name, last_run.as_ref().map_or(DateTime::UNIX_EPOCH, |run| run.created))?;
        let mut status = Self { name: name.to_owned(), missed, ..Self::default() };
        if let Some(run) =
            last_run.as_ref().filter(|run| matches!(run.status, RunStatus::Failed | RunStatus::Running))
        {
            status.steps = history.notable_steps(run.id)?;
            status.repair = (run.status == RunStatus::Failed)
                .then(|| history.origin_of(run))
                .transpose()?
                .map(|origin| format!("deltachain repair {}", origin.id));
        }
        Ok(Self { last_run, ..status })
    }

    /// What an operator should look at.
    fn trouble(&self, zone: Tz) -> Option<String> {
        let (name, mut lines) = (&self.name, Vec::new());
        lines.extend(
            self.late_since
                .map(|deadline| format!("{name} is late: no run had succeeded by {}", time(deadline, zone))),
        );
        lines.extend(
            (self.missed > 0)
                .then(|| format!("{name} missed {}", plugins::counted(self.missed.into(), "slot"))),
        );
        match &self.last_run {
            Some(run) if run.status == RunStatus::Failed => {
                lines.push(format!("{name} failed in run {} for {}", run.id, run.date));
                lines.extend(
                    run.message
                        .iter()
                        .filter(|_| self.steps.is_empty())
                        .map(|message| format!("  {message}")),
                );
            }
            Some(run) if run.status == RunStatus::Running => {
                lines.push(format!("{name} is running, as run {}", run.id))
            }
            _ => {}
        }
        for step in self.steps.iter().take(5) {
            let state = match step.status {
                StepStatus::Running => format!("running for {}", elapsed(step.started, None)),
                status => status.to_string(),
            };
            let message =
                cell(step.message.as_ref().map(|message| format!(": {}", message.replace('\n', "\n    "))));
            lines.push(format!("  {} {state}{message}", step.step));
            lines.extend(step.help.iter().map(|help| format!("  help: {help}")));
        }
        lines.extend(self.repair.iter().map(|command| format!("  to go on: {command}")));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn row(&self, zone: Tz) -> [String; 6] {
        let run = self.last_run.as_ref();
        let queued = cell((self.queued > 0).then(|| format!(", {} queued", self.queued)));
        let next = match self {
            Self { valid: false, .. } => "invalid".to_owned(),
            Self { paused: true, .. } => "paused".to_owned(),
            _ => cell(self.next_slot.map(|slot| time(slot.to_utc(), zone))),
        };
        [
            self.name.clone(),
            cell(run.map(|run| run.id)),
            run.map_or("never run".to_owned(), |run| format!("{}{queued}", run.status)),
            cell(run.and_then(|run| run.started).map(|started| time(started, zone))),
            cell(run.map(run_time)),
            next,
        ]
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        self.json.print(&session.ask(self).await?, Status::text)
    }
}
