//! The runner and the scheduler with steps made for the purpose, and a clock that the test turns.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test would")]

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use deltachain_chains::{
    AlertKind, Cause, Chain, Dag, History, Launch, Library, Outcome, Outline, Problem, RunStatus, Runner,
    Schedule, Scheduler, Secrets, Step, StepContext, StepError, Variables, definition::ChainDef,
};
use tempfile::TempDir;

/// Panics in the chain named `panics`.
struct Probe;

#[async_trait]
impl Step for Probe {
    async fn run(&self, step: &StepContext) -> Result<Outcome, StepError> {
        assert!(step.run.chain != "panics", "on purpose");
        Ok(Outcome::default())
    }

    async fn preview(&self, _: &Variables) -> Result<String, StepError> {
        Ok(String::new())
    }
}

struct Chains(Vec<Arc<Chain>>, Secrets);

impl Library for Chains {
    fn chains(&self) -> &[Arc<Chain>] {
        &self.0
    }

    fn chain(&self, name: &str) -> Result<Arc<Chain>, Problem> {
        self.0.iter().find(|chain| chain.name == name).cloned().ok_or_else(|| Problem::new(name))
    }

    fn may_have(&self, name: &str) -> bool {
        self.chain(name).is_ok()
    }

    fn restore(&self, name: &str, _: &str) -> Result<Arc<Chain>, Problem> {
        self.chain(name)
    }

    fn notifiers(&self, _: &str, _: AlertKind, _: bool) -> Vec<String> {
        Vec::new()
    }

    fn secrets(&self) -> &Secrets {
        &self.1
    }
}

/// Chains of one step that are due at 02:30 UTC.
fn nightly(names: impl IntoIterator<Item = String>) -> (Arc<Runner>, Arc<History>, TempDir) {
    let chain = |name| {
        let dag = Dag::build(&[Outline { default_id: "probe".into(), ..Outline::default() }]).unwrap();
        let (zone, steps) = (chrono_tz::UTC, vec![Arc::new(Probe) as _]);
        let schedule = Schedule::new(&["30 2 * * *".into()], zone, None).unwrap();
        Arc::new(Chain { name, def: ChainDef::default(), zone, schedule, dag, steps, source: String::new() })
    };
    let folder = TempDir::new().unwrap();
    let history = Arc::new(History::open(&folder.path().join("history.db")).unwrap());
    let library = Arc::new(Chains(names.into_iter().map(chain).collect(), Secrets::default()));
    (Runner::new(Arc::clone(&history), folder.path().join("logs"), library), history, folder)
}

#[tokio::test]
async fn a_step_that_panics_fails_only_its_own_run() {
    let (runner, history, _folder) = nightly(["panics", "fine"].map(String::from));
    let [panics, fine] =
        ["panics", "fine"].map(|name| runner.start(name, &[Launch::by(Cause::Manual)]).unwrap()[0].id);
    runner.idle().await;
    assert_eq!(history.run(panics).unwrap().message.unwrap(), "step `probe`: the step panicked: on purpose");
    assert_eq!(history.run(fine).unwrap().status, RunStatus::Success);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_chains_run_once_whatever_the_clock_and_restarts_do() {
    let (runner, history, _folder) = nightly((0..1000).map(|number| format!("chain_{number}")));
    let slot: DateTime<Utc> = "2027-01-10T02:30:00Z".parse().unwrap();
    for start in [TimeDelta::seconds(-1), TimeDelta::zero(), TimeDelta::hours(-25)] {
        let mut scheduler = Scheduler::new(Arc::clone(&runner), slot + start).unwrap();
        for now in [slot + start, slot - TimeDelta::days(1), slot, slot + TimeDelta::seconds(1)] {
            scheduler.wake(now).unwrap();
        }
    }
    runner.idle().await;
    let runs = history.runs(None, u32::MAX).unwrap();
    assert_eq!(runs.len(), 1000);
    assert!(runs.iter().all(|run| run.status == RunStatus::Success && run.slot == Some(slot)));
}
