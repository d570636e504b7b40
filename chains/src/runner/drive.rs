//! Drives one run: follows its flow, starts steps, and writes each change to the history.
//!
//! A repair or a restart plays the flow from its beginning. A step that the history holds as ended gives
//! that ending again at once, so only the rest runs.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use chrono::Utc;
use tokio::task::JoinSet;

use super::{
    Job, Launch, Runner,
    attempt::{Attempt, attempt},
    ending::{self, INTERRUPTED},
    lanes::Place,
    scope::Scope,
};
use crate::{
    chain::Chain,
    definition::Trigger,
    error::Result,
    flow::{Ending, Flow, Move},
    history::Tables,
    log::{StepLog, log_path},
    record::{Cause, Run, RunStatus, StepRecord, StepStatus},
    span::Span,
    step::{Outcome, StepContext, StepError},
    stop::{Signal, Stop},
    variables::Variables,
};

const PUT_ASIDE: &str = "the daemon stopped; the run goes on at its next start";
/// Of a step's message in the history. The log has all of it.
const MAX_MESSAGE: usize = 4000;

/// A step's index in the chain, and which of its firings.
type Firing = (usize, u32);

enum Event {
    Ended(Firing, Attempt),
    /// The pause before a retry is over.
    Rested(Firing),
}

pub(super) async fn carry_out(runner: Arc<Runner>, job: Job, place: Place) {
    tokio::select! {
        () = place.turn.notified() => {}
        _ = place.stop.reaches(Stop::Drain) => {}
    }
    let scope = Arc::new(Scope::new(runner, job));
    let (runner, id, chain) = (&scope.runner, scope.job.run.id, &scope.job.chain.name);
    let ending = match place.stop.get() {
        None => Box::pin(drive(&scope, &place.stop)).await,
        Some(stop) => Ok(stopped(stop)),
    };
    let (status, message) = ending.unwrap_or_else(|error| (RunStatus::Failed, Some(error.to_string())));
    match record_ending(&scope, status, message.as_deref()) {
        Ok(()) if status == RunStatus::Failed => {
            tracing::error!(run = id.0, chain, "run failed: {}", message.unwrap_or_default())
        }
        Ok(()) => tracing::info!(run = id.0, chain, %status, "run ended"),
        Err(error) => {
            tracing::error!(run = id.0, chain, "{error}");
            runner.unrecorded.lock().insert(id, message.unwrap_or_else(|| error.to_string()));
        }
    }
}

fn stopped(stop: Stop) -> (RunStatus, Option<String>) {
    if stop == Stop::Cancel {
        (RunStatus::Cancelled, None)
    } else {
        (RunStatus::Queued, Some(PUT_ASIDE.to_owned()))
    }
}

/// The chains that follow on a success are queued in the same transaction, so a crash loses none.
fn record_ending(Scope { runner, job, .. }: &Scope, status: RunStatus, message: Option<&str>) -> Result<()> {
    let (library, trigger) = (runner.library(), Trigger::Chain(job.chain.name.clone()));
    let end = |tables: &Tables| match status {
        RunStatus::Queued => tables.set_run_status(job.run.id, status, message),
        _ => ending::end(tables, &*library, job.run.id, status, message),
    };
    if status != RunStatus::Success || !library.chains().iter().any(|chain| chain.starts_on(&trigger)) {
        return runner.history.write(end).map(drop);
    }
    let launch = Launch { date: Some(job.run.date), ..Launch::by(Cause::Chain) };
    runner
        .admit(|tables| end(tables).and_then(|_| Ok(runner.triggered(tables, &trigger, &launch)?.0)))
        .map(drop)
}

async fn drive(scope: &Arc<Scope>, stop: &Signal) -> Result<(RunStatus, Option<String>)> {
    let mut driver = Driver::begin(scope, stop)?;
    let result = driver.work().await;
    if result.is_err() {
        stop.raise(Stop::Cancel);
        while driver.tasks.join_next().await.is_some() {}
    }
    result
}

struct Driver<'a> {
    scope: &'a Arc<Scope>,
    chain: &'a Chain,
    stop: &'a Signal,
    run: Arc<Run>,
    origin: Arc<Run>,
    variables: Arc<Variables>,
    flow: Flow<'a>,
    records: HashMap<Firing, StepRecord>,
    unsaved: Vec<Firing>,
    /// Due, and waiting for room under `max_parallel`.
    ready: VecDeque<Firing>,
    tasks: JoinSet<Event>,
    /// A step gave way to a stop.
    cut_short: bool,
    failure: Option<String>,
}

impl<'a> Driver<'a> {
    fn begin(scope: &'a Arc<Scope>, stop: &'a Signal) -> Result<Self> {
        let Job { run, chain, .. } = &scope.job;
        let mut params = run.params.clone();
        params.retain(|name, _| chain.has_param(name));
        let variables = Arc::new(chain.variables(run.id, run.date, &params)?);
        let mut records = HashMap::new();
        let run = scope.runner.history.write(|tables| {
            for record in tables.steps_of(run.id)? {
                match chain.dag.find(&record.step) {
                    Some(step) => drop(
                        records.insert((step, record.firing), StepRecord { place: step as u32, ..record }),
                    ),
                    None if record.status == StepStatus::Success => {}
                    None => tables.delete_step(&record)?,
                }
            }
            for (step, node) in chain.dag.nodes().iter().enumerate() {
                if let std::collections::hash_map::Entry::Vacant(entry) = records.entry((step, 1)) {
                    tables.save_step(entry.insert(StepRecord::waiting(run.id, &node.id, step, 1)))?;
                }
            }
            tables.begin_run(run.id)
        })?;
        tracing::info!(run = run.id.0, chain = run.chain, date = %run.date, cause = %run.cause, "run started");
        Ok(Self {
            scope,
            chain,
            stop,
            origin: Arc::new(scope.runner.history.origin_of(&run)?),
            run: Arc::new(run),
            variables,
            flow: Flow::new(&chain.dag),
            records,
            unsaved: Vec::new(),
            ready: VecDeque::new(),
            tasks: JoinSet::new(),
            cut_short: false,
            failure: None,
        })
    }

    async fn work(&mut self) -> Result<(RunStatus, Option<String>)> {
        loop {
            while let Some(next) = self.flow.next() {
                self.make(next);
            }
            self.start_ready()?;
            let mut joined = self.tasks.join_next().await;
            if joined.is_none() {
                break;
            }
            while let Some(event) = joined {
                match event {
                    Ok(Event::Ended(firing, attempt)) => self.ended(firing, attempt),
                    Ok(Event::Rested(firing)) => self.ready.push_front(firing),
                    Err(cause) => drop(self.failure.get_or_insert(cause.to_string())),
                }
                joined = self.tasks.try_join_next();
            }
        }
        Ok(match (self.stop.get(), self.failure.take()) {
            (Some(stop), _) if self.cut_short || !self.ready.is_empty() => stopped(stop),
            (_, None) => (RunStatus::Success, None),
            (_, failure) => (RunStatus::Failed, failure),
        })
    }

    fn make(&mut self, next: Move) {
        match next {
            Move::Start { step, firing } => self.due((step, firing)),
            Move::Skip(step) => self.pass_by(step, StepStatus::Skipped),
            Move::Block(step) => self.pass_by(step, StepStatus::Blocked),
            Move::FailWith { step, member } => {
                let message = format!("step `{}` failed", self.chain.dag.nodes()[member].id);
                let record = self.change((step, 1));
                (record.status, record.message) = (StepStatus::Failed, Some(message));
            }
        }
    }

    fn pass_by(&mut self, step: usize, status: StepStatus) {
        if self.records[&(step, 1)].status != StepStatus::Success {
            self.change((step, 1)).status = status;
        }
    }

    fn due(&mut self, firing: Firing) {
        let (step, node) = (firing.0, &self.chain.dag.nodes()[firing.0]);
        let blank = || StepRecord::waiting(self.run.id, &node.id, step, firing.1);
        let record = self.records.entry(firing).or_insert_with(blank);
        let interrupted = record.tries > 0;
        let may_retry = node.def.retry.as_ref().is_some_and(|retry| record.tries <= retry.times);
        match record.status {
            StepStatus::Success | StepStatus::Failed => self.conclude(firing),
            StepStatus::Skipped if record.passed => self.conclude(firing),
            _ if node.def.skip => {
                let record = self.change(firing);
                (record.status, record.passed) = (StepStatus::Skipped, true);
                self.conclude(firing);
            }
            _ if interrupted && self.chain.steps[step].repeatable() => {
                record.tries -= 1;
                self.ready.push_back(firing);
            }
            _ if interrupted && !may_retry => {
                let help = "see how far it got, then repair the run; with `retry` it would be started again";
                self.finish(firing, Err(StepError::new(INTERRUPTED).help(help)));
            }
            _ => self.ready.push_back(firing),
        }
    }

    /// Saves what has changed, with the starts of the steps that have room, and only then starts them.
    fn start_ready(&mut self) -> Result<()> {
        let limit = self.chain.def.max_parallel.map_or(usize::MAX, usize::from);
        let room = if self.stop.get().is_some() { 0 } else { limit.saturating_sub(self.tasks.len()) };
        let starting: Vec<_> = self.ready.drain(..room.min(self.ready.len())).collect();
        for &firing in &starting {
            let record = self.change(firing);
            record.status = StepStatus::Running;
            record.started.get_or_insert_with(Utc::now);
            record.attempt += 1;
            record.tries += 1;
        }
        let (unsaved, history) = (std::mem::take(&mut self.unsaved), &self.scope.runner.history);
        let save =
            |tables: &Tables| unsaved.iter().try_for_each(|firing| tables.save_step(&self.records[firing]));
        if starting.iter().any(|&(step, _)| !self.chain.steps[step].repeatable()) {
            history.write_durably(save)?;
        } else if !unsaved.is_empty() {
            history.write(save)?;
        }
        self.scope.runner.steps_changed.send_replace(());
        for firing in starting {
            let timeout = self.chain.dag.nodes()[firing.0].def.timeout.clone();
            let work = attempt(
                Arc::clone(&self.chain.steps[firing.0]),
                self.context(firing),
                timeout,
                self.stop.clone(),
            );
            self.tasks.spawn(async move { Event::Ended(firing, work.await) });
        }
        Ok(())
    }

    fn context(&self, firing: Firing) -> StepContext {
        let (run, record) = (&self.run, &self.records[&firing]);
        let log = log_path(&self.scope.runner.logs, run.id, &record.step);
        StepContext {
            run: Arc::clone(run),
            origin: Arc::clone(&self.origin),
            step: record.step.clone(),
            attempt: record.attempt,
            key: record.key(run),
            variables: Arc::clone(&self.variables),
            zone: self.chain.zone,
            started: record.started.unwrap_or(run.created),
            log: Arc::new(StepLog::new(log, self.scope.job.library.secrets().clone())),
            meter: self.scope.runner.meters.list(
                record.key(run),
                (run.id, self.origin.id),
                record.step.clone(),
            ),
            firing: record.firing,
            stop: Signal::default(),
            services: Arc::clone(self.scope) as _,
        }
    }

    fn ended(&mut self, firing: Firing, attempt: Attempt) {
        let retry = self.chain.dag.nodes()[firing.0].def.retry.as_ref();
        let pause = retry.map_or(Ok(None), |retry| retry.pause(self.records[&firing].tries, &self.variables));
        let record = self.change(firing);
        record.generation += 1;
        match (attempt, pause) {
            (Attempt::Succeeded(outcome), _) => self.finish(firing, Ok(outcome)),
            (Attempt::Failed(error), Ok(None)) => self.finish(firing, Err(error)),
            (Attempt::Failed(mut error), Err(problem)) => {
                error.message += &format!("; not tried again, as `retry.wait` is wrong: {}", problem.message);
                self.finish(firing, Err(error));
            }
            (Attempt::Failed(error), Ok(Some(pause))) => {
                let message = format!("attempt {} failed, next in {}: {error}", record.attempt, Span(pause));
                let message = self.for_history(&message);
                tracing::warn!(run = self.run.id.0, step = self.records[&firing].step, "{message}");
                self.change(firing).message = Some(message);
                let stop = self.stop.clone();
                self.tasks.spawn(async move {
                    let _ = tokio::time::timeout(pause, stop.reaches(Stop::Drain)).await;
                    Event::Rested(firing)
                });
            }
            (Attempt::Stopped(stop), _) => {
                tracing::debug!(step = record.step, ?stop, "step stopped");
                record.status = StepStatus::Waiting;
                self.cut_short = true;
            }
        }
    }

    fn finish(&mut self, firing: Firing, result: Result<Outcome, StepError>) {
        let (status, outcome, help) = match result {
            Ok(outcome) => (StepStatus::Success, outcome, None),
            Err(error) => (StepStatus::Failed, Outcome::said(error.message), error.help),
        };
        let [message, help] = [outcome.message, help].map(|text| text.map(|text| self.for_history(&text)));
        let record = self.change(firing);
        (record.status, record.ended, record.message, record.help) =
            (status, Some(Utc::now()), message, help);
        (record.rows, record.branch) = (outcome.rows.and_then(|rows| rows.try_into().ok()), outcome.branch);
        tracing::info!(run = record.run.0, step = record.step, %status, detail = record.message, "step ended");
        self.conclude(firing);
    }

    /// Tells the flow how a firing ended, by its record.
    fn conclude(&mut self, firing: Firing) {
        let (step, record) = (firing.0, &self.records[&firing]);
        let ending = match record.status {
            StepStatus::Success => {
                self.scope.note_success(step);
                Ending::Succeeded { branch: record.branch.clone() }
            }
            StepStatus::Failed => Ending::Failed,
            _ => Ending::Passed,
        };
        if ending == Ending::Failed && !self.chain.dag.nodes()[step].def.may_fail {
            let cause = record.message.as_deref().unwrap_or_default();
            self.failure.get_or_insert_with(|| format!("step `{}`: {cause}", record.step));
        }
        self.flow.end(step, &ending);
    }

    fn change(&mut self, firing: Firing) -> &mut StepRecord {
        if self.unsaved.last() != Some(&firing) {
            self.unsaved.push(firing);
        }
        let id = &self.chain.dag.nodes()[firing.0].id;
        self.records.entry(firing).or_insert_with(|| StepRecord::waiting(self.run.id, id, firing.0, firing.1))
    }

    fn for_history(&self, text: &str) -> String {
        let mut text = self.scope.job.library.secrets().mask(text);
        text.truncate(text.floor_char_boundary(MAX_MESSAGE));
        text
    }
}
