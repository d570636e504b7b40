//! Follows runs to their end, with a line for each step. `run`, `repair` and `backfill` share it.

use std::time::Duration;

use chains::{Progress, Run, RunId, RunStatus, StepRecord, StepStatus};
use serde::{Deserialize, Serialize};

use super::cancel;
use crate::{
    bars::Bars,
    failure::{Failure, Kind, Result},
    host::{Host, Role},
    operation::{Operation, RunRef},
    output::{self, Json, elapsed, step_name},
    session::{Interrupts, Session, daemon_gone},
};

const PATIENCE: Duration = Duration::from_secs(2);
const EAGER: Duration = Duration::from_millis(200);
const MAX_ID_WIDTH: usize = 40;

/// The reply of an operation that starts runs.
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub runs: Vec<Run>,
    /// To follow them from.
    pub mark: i64,
    pub warnings: Vec<String>,
    /// The length of the longest step id, to line output up by.
    pub width: usize,
    /// Whether a daemon carries them out.
    pub daemon: bool,
}

impl Started {
    pub fn by(host: &Host, start: impl FnOnce() -> chains::Result<Vec<Run>>) -> Result<Self> {
        let (mark, project) = (host.history.mark(), host.project());
        let runs = start()?;
        let chain = runs.first().and_then(|run| project.require_chain(&run.chain).ok());
        let width = chain.and_then(|chain| chain.dag.nodes().iter().map(|node| node.id.len()).max());
        let warning = |problem: &crate::project::Diagnostic| {
            format!("{}:{}: {}", problem.file, problem.line, problem.message)
        };
        let warnings = project.problems.iter().take(5).map(warning).collect();
        Ok(Self {
            runs,
            mark,
            warnings,
            width: width.unwrap_or(0).min(MAX_ID_WIDTH),
            daemon: host.role == Role::Daemon,
        })
    }
}

/// Answers as soon as steps have ended since `mark`, or the run has, or after two seconds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    run: RunId,
    #[serde(default)]
    mark: i64,
    /// Answers sooner, for one who shows how far the running steps are.
    #[serde(default)]
    eager: bool,
}

impl Operation for Follow {
    const PATH: &str = "/follow";
    const CHANGES: bool = false;
    type Reply = Progress;

    async fn perform(self, host: &Host) -> Result<Progress> {
        Ok(host.runner.progress(self.run, self.mark, if self.eager { EAGER } else { PATIENCE }).await?)
    }
}

/// Starts runs and waits for them. An interrupt cancels them; output that nobody reads does not.
pub async fn run_to_end(session: &Session, start: impl Operation<Reply = Started>, json: Json) -> Result<()> {
    let started = session.call(start).await?;
    started.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
    let mut interrupts = Interrupts::listen();
    let cancel_on_interrupt = async {
        interrupts.next().await;
        output::note("cancelling");
        // Newest first, so that none begins when the one before it ends.
        for run in started.runs.iter().rev() {
            let _ = session.call(cancel::Args::of(RunRef::Number(run.id))).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        result = follow(session, &started, json) => result,
        never = cancel_on_interrupt => never,
    }
}

async fn follow(session: &Session, started: &Started, json: Json) -> Result<()> {
    let (mut printed, mut failures, mut ended) = (Ok(()), Vec::new(), Vec::new());
    let mut print = |text: String| {
        if printed.is_ok() && !json.wanted() {
            printed = output::print(text);
        }
    };
    for run in &started.runs {
        let (mut mark, mut failed) = (started.mark, Vec::new());
        let mut bars = Bars::new(started.width);
        let run = loop {
            let follow = Follow { run: run.id, mark, eager: bars.are_seen() };
            let progress =
                if started.daemon { session.ask_daemon(follow).await? } else { session.call(follow).await? };
            bars.show(&progress.running);
            let lines: Vec<_> = progress.steps.iter().map(|step| line(step, run.id, started.width)).collect();
            if !lines.is_empty() {
                bars.around(|| print(lines.join("\n")));
            }
            failed.extend(progress.steps.into_iter().filter(|step| step.status == StepStatus::Failed));
            mark = progress.mark;
            if !progress.active {
                break progress.run;
            }
        };
        drop(bars);
        if started.daemon && !run.status.has_ended() {
            failures.push(daemon_gone(run.id));
            ended.push(run);
            break;
        }
        let time = output::length(run.duration().unwrap_or_default());
        print(format!("run {} of {} for {}: {} in {time}", run.id, run.chain, run.date, run.status));
        // The step whose message the run has taken over, and not one that was allowed to fail.
        failed.retain(|step| {
            step.message.as_ref().zip(run.message.as_ref()).is_some_and(|(own, whole)| whole.ends_with(own))
        });
        failures.extend(failure(&run, failed.into_iter().find_map(|step| step.help)));
        ended.push(run);
    }
    if json.wanted() {
        printed = match &ended[..] {
            [run] => json.print(run, |_| String::new()),
            _ => json.print(&ended, |_| String::new()),
        };
    }
    match (failures.pop(), printed) {
        (Some(last), _) => {
            Err(Failure { causes: failures.iter().filter_map(Failure::render).collect(), ..last })
        }
        (None, Err(failure)) if failure.kind != Kind::Unread => Err(failure),
        (None, _) => Ok(()),
    }
}

fn line(step: &StepRecord, run: RunId, width: usize) -> String {
    let name = format!("{}{}", if step.run == run { "" } else { "  " }, step_name(step));
    let start = format!("{:<9} {name:<width$} {:>7}  ", step.status, elapsed(step.started, step.ended));
    let indent = format!("\n{:1$}", "", start.chars().count());
    format!("{start}{}", step.message.as_deref().unwrap_or_default().replace('\n', &indent))
        .trim_end()
        .to_owned()
}

fn failure(run: &Run, help: Option<String>) -> Option<Failure> {
    let (id, message) = (run.id, run.message.as_deref().unwrap_or_default());
    let repair = format!("`deltachain repair {id}` goes on from there");
    Some(match run.status {
        RunStatus::Success => return None,
        RunStatus::Failed => Failure::failed(format!("run {id} failed: {message}"))
            .help(help.map_or_else(|| repair.clone(), |help| format!("{help}\n  help: {repair}"))),
        RunStatus::Cancelled => Failure::failed(format!("run {id} was cancelled")).help(repair),
        RunStatus::Queued | RunStatus::Running => {
            Failure::failed(format!("run {id} has not ended: {message}")).help(repair)
        }
    })
}
