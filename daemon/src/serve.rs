//! The daemon's standing work: waking the planner, watching files, sending alerts and forgetting old runs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use chains::{Library, RunId, definition::Trigger, run_logs};
use chrono::Utc;
use plugins::files::{Lookout, Wanted};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::block_in_place,
    time::{Interval, MissedTickBehavior, interval},
};
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::{
    alerts,
    failure::{Failure, Result},
    host::Host,
    project::{Listing, Project},
};

const LOOK: Duration = Duration::from_secs(1);
/// An edit is taken up once the files have stood still this long, so that half a save is not.
const SETTLE: Duration = Duration::from_millis(100);
const TIDY: Duration = Duration::from_secs(3600);

/// Runs until it is dropped. Trouble in one duty is logged, and the duty is tried again.
pub async fn serve(host: &Arc<Host>) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup()).map_err(Failure::io("listen for", "SIGHUP"))?;
    let reload_on_hangup = async {
        while hangup.recv().await.is_some() {
            report(host.reload(true));
        }
    };
    let mut duties = tokio::task::JoinSet::new();
    duties.spawn(watch_project(Arc::clone(host)));
    duties.spawn(watch_triggers(Arc::clone(host)));
    duties.spawn(forget_old_runs(Arc::clone(host)));
    duties.spawn(give_memory_back(Arc::clone(host)));
    tokio::select! {
        result = plan(host) => result.map_err(|cause| Failure::failed(format!("the scheduler failed: {cause}"))),
        Some(Err(cause)) = duties.join_next() => Err(Failure::failed(cause.to_string())),
        () = reload_on_hangup => Ok(()),
    }
}

fn report(result: Result<()>) {
    if let Err(failure) = result {
        tracing::error!(help = failure.help, "{failure}");
    }
}

fn every(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// One job in UTC wakes the planner each second. The library's own jobs would keep their UTC offset across
/// clock changes and forget downtime, so the planner decides what is due.
async fn plan(host: &Host) -> Result<(), JobSchedulerError> {
    let (alarm, scheduler) = (Arc::new(tokio::sync::Notify::new()), JobScheduler::new().await?);
    scheduler.start().await?;
    loop {
        let bell = Arc::clone(&alarm);
        let job = scheduler.add(Job::new("* * * * * *", move |_, _| bell.notify_one())?).await?;
        loop {
            report(block_in_place(|| host.wake_scheduler()));
            // The job falls silent when the clock is set back, and is then made anew.
            if tokio::time::timeout(5 * LOOK, alarm.notified()).await.is_err() {
                break;
            }
        }
        scheduler.remove(&job).await?;
    }
}

async fn watch_project(host: Arc<Host>) {
    let mut ticks = every(LOOK);
    loop {
        ticks.tick().await;
        host.runner.record_leftovers();
        let listing = Listing::of(&host.home.root);
        if listing != host.project().listing {
            tokio::time::sleep(SETTLE).await;
            if listing == Listing::of(&host.home.root) {
                report(host.reload(false));
            }
        }
    }
}

/// The allocator returns freed memory to the system only while it is in use, which an idle one is not.
async fn give_memory_back(host: Arc<Host>) {
    let mut ticks = every(LOOK);
    loop {
        ticks.tick().await;
        if host.runner.is_idle() {
            mimalloc::collect(true);
        }
    }
}

#[derive(Default)]
struct Watched {
    lookout: Lookout,
    /// `None` until read from the history.
    seen: Option<BTreeSet<String>>,
}

/// A chain starts once its files are the same at two looks in a row, and one of them is new or changed.
async fn watch_triggers(host: Arc<Host>) {
    let (mut ticks, mut watched) = (every(LOOK), HashMap::<String, Watched>::new());
    loop {
        ticks.tick().await;
        let project = host.project();
        for chain in project
            .chains()
            .iter()
            .filter(|chain| chain.def.on.iter().any(|on| matches!(on, Trigger::File(_))))
        {
            report(block_in_place(|| {
                look_for_files(&host, &project, chain, watched.entry(chain.name.clone()).or_default())
            }));
        }
    }
}

fn look_for_files(
    host: &Host,
    project: &Project,
    chain: &Arc<chains::Chain>,
    watched: &mut Watched,
) -> Result<()> {
    let variables = chain.variables(RunId::default(), chain.date_at(Utc::now()), &Default::default())?;
    let mut wanted = Vec::new();
    for trigger in &chain.def.on {
        if let Trigger::File(pattern) = trigger {
            wanted.push(Wanted::new(&pattern.0, &variables, project.warehouse()?)?);
        }
    }
    let failed =
        |error| Failure::failed(project.secrets().mask(&format!("the trigger of `{}`: {error}", chain.name)));
    let Some(found) = watched.lookout.settled(&wanted).map_err(failed)? else { return Ok(()) };
    let seen = match &mut watched.seen {
        Some(seen) => seen,
        unread => unread.insert(host.history.seen_files(&chain.name)?),
    };
    if !found.is_subset(seen) && host.runner.start_for_files(chain, found)? {
        seen.clone_from(found);
    }
    Ok(())
}

/// Runs until `stop`, but finishes the round that it is in, so that no alert is sent twice.
pub async fn send_alerts(host: Arc<Host>, mut stop: tokio::sync::oneshot::Receiver<()>) {
    let mut ticks = every(LOOK);
    loop {
        tokio::select! {
            biased;
            _ = &mut stop => return,
            _ = ticks.tick() => {}
        }
        let project = host.project();
        alerts::deliver_due(&host.history, &host.home, project.notifiers(), project.secrets()).await;
    }
}

async fn forget_old_runs(host: Arc<Host>) {
    let mut ticks = every(TIDY);
    loop {
        ticks.tick().await;
        report(block_in_place(|| {
            for run in host.history.forget_before(Utc::now() - host.project().retention().delta())? {
                let _ = std::fs::remove_dir_all(run_logs(&host.home.logs(), run));
            }
            Ok(())
        }));
    }
}
