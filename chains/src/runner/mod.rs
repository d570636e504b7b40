//! Carries runs out: one at a time for each chain, and the steps of a run side by side.

mod attempt;
mod drive;
mod ending;
mod lanes;
mod repair;
mod scope;

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, NaiveDate, Utc};
pub use ending::abandon_interrupted;
use lanes::Lanes;
use parking_lot::{Mutex, RwLock};
pub use repair::Repair;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{
    chain::{Chain, Library},
    definition::{Overlap, Trigger},
    error::{Error, Result},
    history::{History, NewRun, Tables},
    meter::{Meters, Reading},
    record::{Cause, Run, RunId, RunStatus, StepRecord},
    stop::Stop,
    variables::Params,
};

/// How many runs of one chain may wait for their turn.
const MAX_QUEUE: usize = 5000;
/// How long [`Runner::progress`] gathers the endings of quick steps.
const GATHER: Duration = Duration::from_millis(25);

/// A run that is asked for.
#[derive(Debug, Clone)]
pub struct Launch {
    pub cause: Cause,
    /// By default the day of the slot, or today, plus the chain's offset.
    pub date: Option<NaiveDate>,
    pub slot: Option<DateTime<Utc>>,
    pub params: Params,
}

impl Launch {
    pub fn by(cause: Cause) -> Self {
        Self { cause, date: None, slot: None, params: Params::new() }
    }
}

/// A run that the history holds as queued, with the definitions that it keeps to its end.
pub(crate) struct Job {
    run: Run,
    chain: Arc<Chain>,
    library: Arc<dyn Library>,
    /// The chains of its parents, outermost first.
    callers: Vec<String>,
}

/// What has happened in a run since a mark.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Progress {
    pub run: Run,
    /// The steps that have ended, those of child chains included.
    pub steps: Vec<StepRecord>,
    /// How far the others are.
    #[serde(default)]
    pub running: Vec<Reading>,
    /// The mark to ask with next.
    pub mark: i64,
    /// Whether this process is still at work on it.
    pub active: bool,
}

/// A chain that its trigger did not start.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PassedOver {
    pub chain: String,
    pub reason: String,
}

pub struct Runner {
    history: Arc<History>,
    logs: PathBuf,
    library: RwLock<Arc<dyn Library>>,
    lanes: Lanes,
    meters: Meters,
    /// Held from the check that a run may be queued until it is.
    admission: Mutex<()>,
    /// Runs whose failure the history could not take, as on a full disk.
    unrecorded: Mutex<HashMap<RunId, String>>,
    steps_changed: watch::Sender<()>,
    events_raised: watch::Sender<()>,
}

impl Runner {
    pub fn new(history: Arc<History>, logs: PathBuf, library: Arc<dyn Library>) -> Arc<Self> {
        Arc::new(Self {
            history,
            logs,
            library: RwLock::new(library),
            lanes: Lanes::default(),
            meters: Meters::default(),
            admission: Mutex::default(),
            unrecorded: Mutex::default(),
            steps_changed: watch::Sender::default(),
            events_raised: watch::Sender::default(),
        })
    }

    pub fn library(&self) -> Arc<dyn Library> {
        Arc::clone(&self.library.read())
    }

    /// New runs use `library`. Those that exist keep theirs.
    pub fn set_library(&self, library: Arc<dyn Library>) {
        *self.library.write() = library;
    }

    /// Queues runs of one chain, all or none, in this order.
    pub fn start(self: &Arc<Self>, chain: &str, launches: &[Launch]) -> Result<Vec<Run>> {
        let library = self.library();
        let chain = library.chain(chain)?;
        self.admit(|tables| {
            if let Some(reason) = self.no_room(&chain, launches.len()) {
                let reason = format!("chain `{}` was not started: {reason}", chain.name);
                return Err(Error::refused(
                    reason,
                    "`deltachain status` shows its runs; wait for them, or cancel them",
                ));
            }
            let jobs = launches.iter().map(|launch| Job::insert(tables, &library, &chain, launch, None));
            jobs.filter_map(Result::transpose).collect()
        })
    }

    /// Wakes the steps that wait for the event, and starts the chains that it triggers.
    pub fn raise_event(self: &Arc<Self>, name: &str) -> Result<(Vec<Run>, Vec<PassedOver>)> {
        let (trigger, mut passed_over) = (Trigger::Event(name.to_owned()), Vec::new());
        let runs = self.admit(|tables| {
            tables.raise_event(name)?;
            let jobs;
            (jobs, passed_over) = self.triggered(tables, &trigger, &Launch::by(Cause::Event))?;
            Ok(jobs)
        })?;
        self.events_raised.send_replace(());
        Ok((runs, passed_over))
    }

    /// Starts a chain for new files, and notes all of `files` as seen with that. While the chain is
    /// paused or has no room, nothing happens, so the caller comes back with them.
    pub fn start_for_files(self: &Arc<Self>, chain: &Arc<Chain>, files: &BTreeSet<String>) -> Result<bool> {
        if self.no_room(chain, 1).is_some() || self.lanes.length(&chain.name) > 1 {
            return Ok(false);
        }
        let runs = self.admit(|tables| {
            if tables.paused()?.contains(&chain.name.to_lowercase()) {
                return Ok(Vec::new());
            }
            tables.set_seen_files(&chain.name, files)?;
            Ok(Vec::from_iter(Job::insert(tables, &self.library(), chain, &Launch::by(Cause::File), None)?))
        })?;
        Ok(!runs.is_empty())
    }

    /// Goes on with the runs that an earlier process left unfinished.
    pub fn resume(self: &Arc<Self>) -> Result<Vec<Run>> {
        let library = self.library();
        self.admit(|tables| {
            let (unfinished, mut jobs) = (tables.unfinished_runs()?, Vec::new());
            let ids: BTreeSet<_> = unfinished.iter().map(|run| run.id).collect();
            // A child is taken up by its parent's step.
            for run in
                unfinished.into_iter().filter(|run| run.parent.is_none_or(|parent| !ids.contains(&parent)))
            {
                match Job::restore(tables, &library, run.clone()) {
                    Ok(job) => jobs.push(job),
                    Err(Error::Invalid(problem)) => {
                        let message = format!("cannot resume: {problem}");
                        ending::end(tables, &*library, run.id, RunStatus::Failed, Some(&message))?;
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(jobs)
        })
    }

    /// Stops a run with its children, and waits until it has.
    pub async fn cancel(&self, id: RunId) -> Result<Run> {
        if self.lanes.stop(id, Stop::Cancel) {
            self.lanes.left(id).await;
            return self.history.run(id);
        }
        self.history.write(|tables| match tables.run(id)? {
            run if run.status.has_ended() => Err(Error::refused(
                format!("run {id} has already ended: {}", run.status),
                "`deltachain status` shows what is running",
            )),
            _ => ending::end(tables, &*self.library(), id, RunStatus::Cancelled, None),
        })
    }

    /// Waits until steps have ended since `mark`, the run is over, or `patience` is used up.
    pub async fn progress(&self, id: RunId, mark: i64, patience: Duration) -> Result<Progress> {
        let mut changes = self.steps_changed.subscribe();
        let until = tokio::time::Instant::now() + patience;
        loop {
            let _ = tokio::time::timeout(GATHER, self.lanes.left(id)).await;
            changes.mark_unchanged();
            let active = self.lanes.holds(id);
            let (mut run, (steps, next)) =
                self.history.read(|t| Ok((t.run(id)?, t.steps_ended_since(id, mark)?)))?;
            if let Some(message) = self.unrecorded.lock().get(&id) {
                (run.status, run.message) = (RunStatus::Failed, Some(message.clone()));
            }
            if !active || !steps.is_empty() || tokio::time::Instant::now() >= until {
                return Ok(Progress { run, steps, running: self.readings(id), mark: next, active });
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = self.lanes.left(id) => {}
                () = tokio::time::sleep_until(until) => {}
            }
        }
    }

    /// How far the running steps of a run are, if this process carries it out.
    pub fn readings(&self, run: RunId) -> Vec<Reading> {
        self.meters.read(run)
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    pub async fn idle(&self) {
        self.lanes.emptied().await;
    }

    /// Starts no further step, gives running ones until `grace` ends, and leaves unfinished runs queued
    /// for [`Self::resume`].
    pub async fn shut_down(&self, grace: impl Future<Output = ()>) {
        self.lanes.stop_all(Stop::Drain);
        tokio::select! {
            () = self.idle() => {}
            () = grace => self.lanes.stop_all(Stop::Suspend),
        }
        self.idle().await;
    }

    /// Tries again to record failures that the history could not take.
    pub fn record_leftovers(&self) {
        let library = self.library();
        self.unrecorded.lock().retain(|&id, message| {
            self.history
                .write(|tables| ending::end(tables, &*library, id, RunStatus::Failed, Some(message)))
                .is_err()
        });
    }

    /// Makes jobs in one synced transaction, then sets them going.
    pub(crate) fn admit(
        self: &Arc<Self>,
        make: impl FnOnce(&Tables) -> Result<Vec<Job>>,
    ) -> Result<Vec<Run>> {
        let _admission = self.admission.lock();
        let jobs = self.history.write_durably(make)?;
        Ok(jobs.into_iter().map(|job| self.launch(job)).collect())
    }

    fn launch(self: &Arc<Self>, job: Job) -> Run {
        let (run, place) = (job.run.clone(), self.lanes.enter(&job.chain.name, job.run.id));
        tokio::spawn(drive::carry_out(Arc::clone(self), job, place));
        run
    }

    /// Why `count` more runs of the chain cannot be queued.
    pub(crate) fn no_room(&self, chain: &Chain, count: usize) -> Option<String> {
        match self.lanes.length(&chain.name) {
            1.. if chain.def.overlap == Overlap::Skip => {
                Some("an earlier run has not ended, and `overlap` is `skip`".to_owned())
            }
            length if length + count > MAX_QUEUE => {
                Some(format!("more than {MAX_QUEUE} runs would be queued"))
            }
            _ => None,
        }
    }

    fn triggered(
        &self,
        tables: &Tables,
        trigger: &Trigger,
        launch: &Launch,
    ) -> Result<(Vec<Job>, Vec<PassedOver>)> {
        let (library, mut jobs, mut passed_over) = (self.library(), Vec::new(), Vec::new());
        for chain in library.chains().iter().filter(|chain| chain.starts_on(trigger)) {
            let paused = tables.paused()?.contains(&chain.name.to_lowercase());
            match paused.then(|| "it is paused".to_owned()).or_else(|| self.no_room(chain, 1)) {
                Some(reason) => {
                    tracing::warn!(chain = chain.name, "trigger passed over: {reason}");
                    passed_over.push(PassedOver { chain: chain.name.clone(), reason });
                }
                None => jobs.extend(Job::insert(tables, &library, chain, launch, None)?),
            }
        }
        Ok((jobs, passed_over))
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }
}

impl Job {
    /// Returns `None` if the slot has a run already.
    pub(crate) fn insert(
        tables: &Tables,
        library: &Arc<dyn Library>,
        chain: &Arc<Chain>,
        launch: &Launch,
        parent: Option<RunId>,
    ) -> Result<Option<Self>> {
        let Launch { cause, date, slot, ref params } = *launch;
        let date = date.unwrap_or_else(|| chain.date_at(slot.unwrap_or_else(Utc::now)));
        chain.variables(RunId::default(), date, params)?;
        let new = NewRun { chain: &chain.name, source: &chain.source, cause, date, slot, params, parent };
        let job =
            |run| Self { run, chain: Arc::clone(chain), library: Arc::clone(library), callers: Vec::new() };
        Ok(tables.insert_run(&new)?.map(job))
    }

    /// A job for an existing run, under the definition that it began with.
    fn restore(tables: &Tables, library: &Arc<dyn Library>, run: Run) -> Result<Self> {
        let chain = library.restore(&run.chain, &tables.source_of(run.id)?)?;
        Ok(Self { run, chain, library: Arc::clone(library), callers: Vec::new() })
    }
}
