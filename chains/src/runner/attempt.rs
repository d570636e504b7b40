//! One attempt at a step, under its timeout and the run's stop signal.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures::FutureExt;

use crate::{
    step::{Outcome, Step, StepContext, StepError},
    stop::{Signal, Stop},
    variables::SpanSetting,
};

pub(super) enum Attempt {
    Succeeded(Outcome),
    Failed(StepError),
    /// The run was cancelled or put aside, and the step gave way.
    Stopped(Stop),
}

pub(super) async fn attempt(
    step: Arc<dyn Step>,
    context: StepContext,
    timeout: Option<SpanSetting>,
    run: Signal,
) -> Attempt {
    let timeout = match timeout.map(|timeout| timeout.resolve(&context.variables)).transpose() {
        Ok(timeout) => timeout,
        Err(problem) => return Attempt::Failed(problem.into()),
    };
    let mut work = pin!(AssertUnwindSafe(step.run(&context)).catch_unwind());
    let pass_on_stops = async {
        for stop in [Stop::Drain, Stop::Suspend, Stop::Cancel] {
            context.stop.raise(run.reaches(stop).await);
        }
    };
    let time_out = async {
        if let Some(timeout) = timeout {
            tokio::time::sleep(timeout.0).await;
            context.stop.raise(Stop::Timeout);
        }
    };
    let result = tokio::select! {
        biased;
        result = &mut work => result,
        _ = futures::future::join(pass_on_stops, time_out) => work.await,
    };
    let result = result.unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or_else(|| panic.downcast_ref::<&str>().copied());
        let error = StepError::new(format!("the step panicked: {}", text.unwrap_or("no message")));
        Err(error.help("this is a fault in deltachain; please report it"))
    });
    // Work that was done in spite of a stop stays done, so it counts.
    let ending = match (result, context.stop.get().max(run.get()), timeout) {
        (Ok(outcome), ..) => Attempt::Succeeded(outcome),
        (Err(_), Some(Stop::Timeout), Some(timeout)) => Attempt::Failed(
            StepError::new(format!("timed out after {timeout}")).help("raise the step's `timeout`"),
        ),
        (Err(error), Some(stop), _) if stop > Stop::Drain || error == StepError::stopped() => {
            Attempt::Stopped(stop)
        }
        (Err(error), ..) => Attempt::Failed(error),
    };
    context.log.flush();
    if let Attempt::Failed(error) = &ending {
        context.log.line(&format!("attempt {} failed: {error}", context.attempt));
        context.log.flush();
    }
    ending
}
