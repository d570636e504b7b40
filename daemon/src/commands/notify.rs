//! `notify`

use chains::{Library, Problem};
use serde::{Deserialize, Serialize};

use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::Operation,
    output::{self, Json},
    project::Reach,
    session::Session,
};

/// Send a trial alert through every notifier, or through one
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// Only this notifier
    notifier: Option<String>,
    /// Send the trial alert
    #[arg(long, required = true)]
    #[serde(skip)]
    test: bool,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    notifier: String,
    error: Option<String>,
}

impl Operation for Args {
    const PATH: &str = "/notify";
    type Reply = Vec<Trial>;

    async fn perform(self, host: &Host) -> Result<Vec<Trial>> {
        let project = &host.project();
        if project.problems.iter().any(|problem| matches!(problem.reach, Reach::Notifier(_) | Reach::Project))
        {
            return Err(project.invalid());
        }
        let chosen = project
            .notifiers()
            .iter()
            .filter(|(name, _)| self.notifier.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(name)));
        let trials = futures::future::join_all(
            chosen
                .collect::<Vec<_>>()
                .into_iter()
                .map(|(name, notifier)| async move {
                    Trial {
                        notifier: name.clone(),
                        error: notifier
                            .send_trial(&host.home)
                            .await
                            .err()
                            .map(|error| project.secrets().mask(&error)),
                    }
                })
                .collect::<Vec<_>>(),
        );
        match (trials.await, &self.notifier) {
            (trials, _) if !trials.is_empty() => Ok(trials),
            (_, Some(name)) => Err(Problem::unknown("notifier", name, project.notifiers().keys()).into()),
            (_, None) => Err(Failure::failed("the project has no notifier").help("add one under `notify`")),
        }
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let (json, trials) = (self.json, session.ask(self).await?);
        let row = |trial: &Trial| {
            [trial.notifier.clone(), trial.error.clone().unwrap_or_else(|| "sent".to_owned())]
        };
        json.print(&trials, |trials| output::table(["NOTIFIER", "RESULT"], trials.iter().map(row)))?;
        match trials.iter().find_map(|trial| Some((&trial.notifier, trial.error.as_ref()?))) {
            Some((name, error)) => Err(Failure::failed(format!("notifier `{name}` failed: {error}"))),
            None => Ok(()),
        }
    }
}
