//! What the steps of one run can ask of the runner.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;

use super::{Job, Launch, Repair, Runner};
use crate::{
    chain::MAX_DEPTH,
    error::{Error, Result},
    history::Tables,
    record::{Cause, Run, RunStatus},
    step::{Services, StepContext},
    stop::Stop,
    variables::Params,
};

pub(super) struct Scope {
    pub runner: Arc<Runner>,
    pub job: Job,
    succeeded: Vec<AtomicBool>,
}

impl Scope {
    pub fn new(runner: Arc<Runner>, job: Job) -> Self {
        Self { succeeded: job.chain.steps.iter().map(|_| AtomicBool::new(false)).collect(), runner, job }
    }

    pub fn note_success(&self, step: usize) {
        self.succeeded[step].store(true, Ordering::Release);
    }

    /// The step's earlier child made ready to go on, or else a new one. `None`: nothing is left to start.
    fn child_job(
        &self,
        tables: &Tables,
        context: &StepContext,
        name: &str,
        mut params: Params,
    ) -> Result<Option<Job>> {
        let Job { run, library, .. } = &self.job;
        match tables.child_of(run.id, &context.step, context.firing)?.map(|id| tables.run(id)).transpose()? {
            Some(child) if child.status == RunStatus::Success || self.runner.lanes.holds(child.id) => {
                Ok(None)
            }
            Some(child) if child.status.has_ended() => {
                self.runner.reopen(tables, library, child, &Repair::default()).map(Some)
            }
            Some(child) => Job::restore(tables, library, child).map(Some),
            None => {
                let chain = library.chain(name)?;
                for (name, value) in run.params.iter().filter(|(name, _)| chain.has_param(name)) {
                    params.entry(name.to_lowercase()).or_insert_with(|| value.clone());
                }
                let launch = Launch { date: Some(run.date), params, ..Launch::by(Cause::Parent) };
                let job = Job::insert(tables, library, &chain, &launch, Some(run.id))?;
                tables.set_child(
                    run.id,
                    &context.step,
                    context.firing,
                    job.as_ref().map(|job| job.run.id),
                )?;
                Ok(job)
            }
        }
    }
}

#[async_trait]
impl Services for Scope {
    fn has_succeeded(&self, step: usize) -> bool {
        self.succeeded.get(step).is_some_and(|flag| flag.load(Ordering::Acquire))
    }

    fn note_process(&self, context: &StepContext, process: &str) -> Result<()> {
        self.runner
            .history
            .write(|tables| tables.set_process(self.job.run.id, &context.step, context.firing, process))
    }

    async fn event(&self, name: &str) -> Result<()> {
        let mut raised = self.runner.events_raised.subscribe();
        while !self.runner.history.read(|tables| tables.event_since(name, self.job.run.created))? {
            let _ = raised.changed().await;
        }
        Ok(())
    }

    async fn run_chain(self: Arc<Self>, context: &StepContext, name: &str, params: Params) -> Result<Run> {
        let mut callers = self.job.callers.clone();
        callers.push(self.job.chain.name.to_lowercase());
        // Validation sees today's chains only, and a repaired run may have an older one.
        if callers.len() >= MAX_DEPTH || callers.contains(&name.to_lowercase()) {
            let reason = format!("chain `{name}` would be nested in itself, or too deep");
            return Err(Error::refused(reason, "repair the run with --reload"));
        }
        let runner = &self.runner;
        runner.admit(|tables| {
            let job = self.child_job(tables, context, name, params)?;
            Ok(Vec::from_iter(job.map(|job| Job { callers, ..job })))
        })?;
        let child =
            runner.history.read(|tables| tables.child_of(self.job.run.id, &context.step, context.firing))?;
        let child = child.unwrap_or_default();
        tokio::select! {
            () = runner.lanes.left(child) => {}
            // A shutdown reaches the child by itself.
            _ = context.stop.reaches(Stop::Timeout) => {
                runner.lanes.stop(child, Stop::Cancel);
                runner.lanes.left(child).await;
            }
        }
        runner.history.run(child)
    }
}
