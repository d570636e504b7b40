//! `backfill`

use chains::{Cause, Launch, Params};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::{
    follow::{Started, run_to_end},
    run::{param, runnable},
};
use crate::{
    failure::{Failure, Result},
    host::Host,
    operation::Operation,
    output::Json,
    session::Session,
};

const MAX_DAYS: i64 = 3660;

/// Run a chain for each business date in a range, one after the other
///
/// Dates that the chain's schedule or calendar would not have are left out.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    /// The chain to run
    chain: String,
    /// The first business date
    #[arg(long, value_name = "YYYY-MM-DD")]
    from: NaiveDate,
    /// The last business date
    #[arg(long, value_name = "YYYY-MM-DD")]
    to: NaiveDate,
    /// A value for one of the chain's parameters
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = param)]
    #[serde(skip)]
    given: Vec<(String, String)>,
    #[arg(skip)]
    #[serde(default)]
    params: Params,
    #[command(flatten)]
    #[serde(skip)]
    json: Json,
}

impl Operation for Args {
    const PATH: &str = "/backfill";
    type Reply = Started;

    async fn perform(self, host: &Host) -> Result<Started> {
        let chain = runnable(host, &self.chain)?;
        if !(0..MAX_DAYS).contains(&(self.to - self.from).num_days()) {
            return Err(Failure::invalid(format!(
                "--to must not lie before --from, nor {MAX_DAYS} days or more after it"
            )));
        }
        let launch =
            |date| Launch { date: Some(date), params: self.params.clone(), ..Launch::by(Cause::Backfill) };
        let launches: Vec<_> = chain.dates_between(self.from, self.to).into_iter().map(launch).collect();
        if launches.is_empty() {
            return Err(Failure::failed(format!("chain `{}` is not due for any of these dates", chain.name))
                .help("`deltachain run CHAIN --date D` runs it for any date"));
        }
        let started = Started::by(host, || host.runner.start(&self.chain, &launches))?;
        let command = format!("backfill {} --from {} --to {}", chain.name, self.from, self.to);
        super::by_hand::audit(
            host,
            command,
            format!("started {}", plugins::counted(started.runs.len() as u64, "run")),
        );
        Ok(started)
    }
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let (params, json) = (self.given.iter().cloned().collect(), self.json);
        run_to_end(session, Self { params, ..self }, json).await
    }
}
