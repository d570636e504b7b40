//! `/health` and `/metrics`, for monitoring systems.

use chains::RunStatus;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::status::{ChainStatus, Status};
use crate::{
    failure::Result,
    host::{Host, Role},
    operation::Operation,
};

/// Succeeds as long as the process answers and can read its history.
#[derive(Clone, Serialize, Deserialize)]
pub struct Health {}

impl Operation for Health {
    const PATH: &str = "/health";
    const CHANGES: bool = false;
    type Reply = Value;

    async fn perform(self, host: &Host) -> Result<Value> {
        host.history.runs(None, 1)?;
        let problems = host.project().problems.len();
        Ok(
            json!({"status": "ok", "daemon": host.role == Role::Daemon, "pid": std::process::id(), "problems": problems}),
        )
    }
}

/// In the text format of Prometheus.
pub fn page(host: &Host) -> Result<String> {
    let status = Status::of(host)?;
    let mut page = String::new();
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        page += &format!("# HELP deltachain_{name} {help}\n# TYPE deltachain_{name} gauge\n");
        page.extend(samples.iter().map(|(labels, value)| format!("deltachain_{name}{labels} {value}\n")));
    };
    let single = |value: usize| vec![(String::new(), value as f64)];
    let each = |value: &dyn Fn(&ChainStatus) -> Option<f64>| {
        let label = |name: &str| name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        status
            .chains
            .iter()
            .filter_map(|chain| Some((format!("{{chain=\"{}\"}}", label(&chain.name)), value(chain)?)))
            .collect()
    };
    let is = |chain: &ChainStatus, status| {
        Some(chain.last_run.as_ref().is_some_and(|run| run.status == status).into())
    };
    let duration = |chain: &ChainStatus| {
        chain.last_run.as_ref().and_then(|run| Some(run.ended.and(run.duration())?.as_secs_f64()))
    };
    let success =
        |chain: &ChainStatus| Some(host.history.last_success_of(&chain.name).ok()??.timestamp() as f64);

    gauge("up", "1 if a daemon is running.", single(status.daemon.is_some().into()));
    gauge("project_errors", "Errors in the project's files.", single(status.problems.len()));
    gauge(
        "alerts_failing",
        "Notifiers whose oldest alert could not be delivered.",
        single(status.alerts.len()),
    );
    gauge("chain_failed", "1 if the last run failed.", each(&|chain| is(chain, RunStatus::Failed)));
    gauge("chain_running", "1 if a run is running.", each(&|chain| is(chain, RunStatus::Running)));
    gauge("chain_queued_runs", "Runs that wait for their turn.", each(&|chain| Some(chain.queued as f64)));
    gauge(
        "chain_late",
        "1 from a missed deadline until a run succeeds.",
        each(&|chain| Some(chain.late_since.is_some().into())),
    );
    gauge("chain_paused", "1 if the chain is paused.", each(&|chain| Some(chain.paused.into())));
    gauge("chain_last_duration_seconds", "How long the last run took.", each(&duration));
    gauge("chain_last_success_timestamp_seconds", "When a run last succeeded.", each(&success));
    gauge(
        "chain_next_slot_timestamp_seconds",
        "When the chain is next due.",
        each(&|chain| Some(chain.next_slot?.timestamp() as f64)),
    );
    Ok(page)
}
