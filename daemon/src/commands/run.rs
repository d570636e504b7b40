//! `run`

use std::sync::Arc;

use chains::{Cause, Chain, Launch, Params, RunId};
use chrono::{NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use super::follow::{Started, run_to_end};
use crate::{
    failure::Result,
    host::Host,
    operation::Operation,
    output::{self, Json},
    session::Session,
};

/// Run a chain and wait for it
#[derive(clap::Args)]
pub struct Args {
    /// The chain to run
    chain: String,
    /// The business date [default: today plus the chain's date_offset]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<NaiveDate>,
    /// A value for one of the chain's parameters
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = param)]
    params: Vec<(String, String)>,
    /// Show each step's resolved filter and pending requests, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    json: Json,
}

pub fn param(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .ok_or("write NAME=VALUE")
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    pub chain: String,
    pub date: Option<NaiveDate>,
    #[serde(default)]
    pub params: Params,
}

impl Operation for Start {
    const PATH: &str = "/run";
    type Reply = Started;

    async fn perform(self, host: &Host) -> Result<Started> {
        runnable(host, &self.chain)?;
        let launch = Launch { date: self.date, params: self.params, ..Launch::by(Cause::Manual) };
        Started::by(host, || host.runner.start(&self.chain, &[launch]))
    }
}

/// The chain, if it and all that it calls are free of errors.
pub fn runnable(host: &Host, name: &str) -> Result<Arc<Chain>> {
    let project = host.project();
    let chain = project.require_chain(name)?;
    let (mut pending, mut seen) = (vec![Arc::clone(&chain)], std::collections::HashSet::new());
    while let Some(caller) = pending.pop() {
        for child in caller
            .steps
            .iter()
            .filter_map(|step| step.child())
            .filter(|child| seen.insert(child.to_lowercase()))
        {
            pending.push(project.require_chain(child)?);
        }
    }
    Ok(chain)
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DryRun(pub Start);

#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub chain: String,
    pub date: NaiveDate,
    pub steps: Vec<StepPreview>,
}

#[derive(Serialize, Deserialize)]
pub struct StepPreview {
    pub step: String,
    pub would: String,
}

impl Operation for DryRun {
    const PATH: &str = "/dry-run";
    type Reply = Preview;

    async fn perform(self, host: &Host) -> Result<Preview> {
        let Self(Start { chain, date, params }) = self;
        let (chain, project) = (runnable(host, &chain)?, host.project());
        let date = date.unwrap_or_else(|| chain.date_at(Utc::now()));
        let next = host.history.runs(None, 1)?.first().map_or(1, |run| run.id.0 + 1);
        let (variables, mut steps) = (chain.variables(RunId(next), date, &params)?, Vec::new());
        for (node, step) in chain.dag.nodes().iter().zip(&chain.steps) {
            let would = match node.def.skip {
                true => "skipped".to_owned(),
                false => {
                    step.preview(&variables).await.unwrap_or_else(|error| format!("would fail now: {error}"))
                }
            };
            steps.push(StepPreview {
                step: node.id.clone(),
                would: chains::Library::secrets(&*project).mask(&would),
            });
        }
        Ok(Preview { chain: chain.name.clone(), date, steps })
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let start = Start { chain: self.chain, date: self.date, params: self.params.into_iter().collect() };
        if !self.dry_run {
            return run_to_end(session, start, self.json).await;
        }
        self.json.print(&session.ask(DryRun(start)).await?, |preview| {
            let steps = output::table(
                ["STEP", "AS THINGS STAND"],
                preview.steps.iter().map(|step| [step.step.clone(), step.would.clone()]),
            );
            format!("dry run of {} for {}\n{steps}", preview.chain, preview.date)
        })
    }
}
