//! What the runner asks of a step, and what it offers one.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use crate::{
    error::Error,
    log::StepLog,
    meter::Listed,
    problem::Problem,
    record::Run,
    stop::{Signal, Stop},
    variables::{Params, Variables},
};

#[async_trait]
pub trait Step: Send + Sync {
    /// The runner never drops this future. It must end soon after [`StepContext::stopped`] does.
    async fn run(&self, context: &StepContext) -> Result<Outcome, StepError>;

    /// What the step would do now, for a dry run. It changes nothing.
    async fn preview(&self, variables: &Variables) -> Result<String, StepError>;

    /// Whether it is safe to start again after a crash, not knowing how far it got.
    fn repeatable(&self) -> bool {
        true
    }

    /// The chain that it runs.
    fn child(&self) -> Option<&str> {
        None
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    pub message: Option<String>,
    pub rows: Option<u64>,
    /// The branch that a decision took.
    pub branch: Option<String>,
}

impl Outcome {
    pub fn said(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    pub message: String,
    pub help: Option<String>,
}

impl StepError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    /// The step gave up because it was told to. The runner knows why.
    pub fn stopped() -> Self {
        Self::new("stopped")
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl From<Problem> for StepError {
    fn from(problem: Problem) -> Self {
        Self { message: problem.message, help: problem.help }
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), help: error.help().map(str::to_owned) }
    }
}

/// The runner's side of a [`StepContext`].
#[async_trait]
pub(crate) trait Services: Send + Sync {
    fn has_succeeded(&self, step: usize) -> bool;
    fn note_process(&self, context: &StepContext, process: &str) -> Result<(), Error>;
    async fn event(&self, name: &str) -> Result<(), Error>;
    async fn run_chain(
        self: Arc<Self>,
        context: &StepContext,
        name: &str,
        params: Params,
    ) -> Result<Run, Error>;
}

/// One attempt at one step.
pub struct StepContext {
    pub run: Arc<Run>,
    /// The outermost of its parents, or else the run itself.
    pub origin: Arc<Run>,
    pub step: String,
    pub attempt: u32,
    /// The same only for an attempt that takes over from one which a crash cut short.
    pub key: String,
    pub variables: Arc<Variables>,
    pub zone: Tz,
    /// When the step began, which is before a restart if there was one.
    pub started: DateTime<Utc>,
    pub log: Arc<StepLog>,
    /// For a step that can tell how far it is.
    pub meter: Listed,
    pub(crate) firing: u32,
    pub(crate) stop: Signal,
    pub(crate) services: Arc<dyn Services>,
}

impl StepContext {
    /// Ends when the step must stop: on cancel, on timeout, or after the grace period of a shutdown.
    pub async fn stopped(&self) {
        self.stop.reaches(Stop::Suspend).await;
    }

    /// Awaits something that can be dropped at any point, such as a wait. A shutdown gives it no grace.
    pub async fn interruptible<T>(
        &self,
        work: impl Future<Output = Result<T, StepError>>,
    ) -> Result<T, StepError> {
        tokio::select! {
            result = work => result,
            _ = self.stop.reaches(Stop::Drain) => Err(StepError::stopped()),
        }
    }

    /// Whether the step at this index of the chain's nodes has succeeded in this run.
    pub fn has_succeeded(&self, step: usize) -> bool {
        self.services.has_succeeded(step)
    }

    /// Notes a process that the step started, so that it can be ended after a crash.
    pub fn note_process(&self, process: &str) -> Result<(), StepError> {
        Ok(self.services.note_process(self, process)?)
    }

    /// Ends once the event has been raised since the run was created.
    pub async fn event(&self, name: &str) -> Result<(), StepError> {
        Ok(self.services.event(name).await?)
    }

    /// Runs a chain under this run's date to its end. If the step did so before, that run goes on.
    pub async fn run_chain(&self, name: &str, params: Params) -> Result<Run, StepError> {
        Ok(Arc::clone(&self.services).run_chain(self, name, params).await?)
    }
}
