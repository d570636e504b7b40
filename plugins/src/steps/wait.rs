//! `wait`: holds its followers back until a file, an event or a time has come.

use std::sync::Arc;

use async_trait::async_trait;
use chains::{Cause, Span, Template, TimeOfDay, next_time_of_day, on_day};
use chains::{Outcome, Problem, Step, StepContext, StepError, Variables};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use std::time::Duration;

use super::site::{Bound, Site, StepType};
use crate::{
    bridge::step_error,
    files::{Lookout, Wanted},
};

/// A file has come once two looks, this far apart, find it the same.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A long wait follows the wall clock, which may be set or stand still in a suspend.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Until {
    File(Template),
    Event(Template),
    #[serde(rename = "until")]
    Time(Template),
    For(Template),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    wait: Until,
}

impl StepType for Wait {
    fn build(&self, site: &Site) -> Result<Arc<dyn Step>, Problem> {
        self.wait.describe(site.samples).map_err(|problem| problem.at("wait"))?;
        if let Until::File(pattern) = &self.wait {
            Wanted::check(&pattern.0, site.samples).map_err(|problem| problem.at("wait"))?;
        }
        Ok(site.bind(self))
    }
}

#[async_trait]
impl Step for Bound<Wait> {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        let (until, variables) = (&self.settings.wait, &step.variables);
        step.log.line(&format!("waiting {}", until.describe(variables)?));
        let wait = async {
            match until {
                Until::File(pattern) => {
                    files_come(Wanted::new(&pattern.0, variables, &self.warehouse)?, step).await?
                }
                Until::Event(name) => step.event(&variables.text(&name.0)?).await?,
                Until::Time(time) => sleep_until(moment(read(time, variables)?, step)).await,
                Until::For(span) => sleep_until(step.started + read::<Span>(span, variables)?.delta()).await,
            }
            Ok(Outcome::said(format!("waited {}", until.describe(variables)?)))
        };
        step.interruptible(wait).await
    }

    async fn preview(&self, variables: &Variables) -> Result<String, StepError> {
        Ok(format!("waits {}", self.settings.wait.describe(variables)?))
    }
}

impl Until {
    fn describe(&self, variables: &Variables) -> Result<String, Problem> {
        Ok(match self {
            Self::File(pattern) => format!("for file {}", variables.text(&pattern.0)?),
            Self::Event(name) => format!("for event `{}`", variables.text(&name.0)?),
            Self::Time(time) => format!("until {}", read::<TimeOfDay>(time, variables)?.0),
            Self::For(span) => format!("for {}", read::<Span>(span, variables)?),
        })
    }
}

fn read<T: TryFrom<String, Error = String>>(setting: &Template, variables: &Variables) -> Result<T, Problem> {
    T::try_from(variables.text(&setting.0)?).map_err(Problem::new)
}

/// The first such time since the run was due, so that a late run does not wait for another day. A run by
/// hand was never due, and takes the day on which it was started.
fn moment(TimeOfDay(time): TimeOfDay, step: &StepContext) -> DateTime<Utc> {
    let due = step.origin.slot.unwrap_or(step.origin.created);
    match step.origin.cause {
        Cause::Manual | Cause::Backfill => {
            on_day(due.with_timezone(&step.zone).date_naive(), time, step.zone)
        }
        _ => next_time_of_day(due - chrono::TimeDelta::seconds(1), time, step.zone),
    }
}

async fn sleep_until(time: DateTime<Utc>) {
    while let Ok(left) = (time - Utc::now()).to_std() {
        tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
    }
}

/// A failure of the first look is likely a wrong setting. Later ones are waited out.
async fn files_come(wanted: Wanted, step: &StepContext) -> Result<(), StepError> {
    let (wanted, mut lookout) = ([wanted], Lookout::default());
    loop {
        match lookout.settled(&wanted).map(|files| files.is_some_and(|files| !files.is_empty())) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if lookout.has_seen() => step.log.line(&format!("{error}; still waiting")),
            Err(error) => return Err(step_error(error)),
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}
