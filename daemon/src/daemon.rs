//! `daemon`. It stands above the other commands, as its monitor calls them.

use std::time::Duration;

use chains::{Library, Span};
use tokio::time::{sleep, timeout};

use crate::{
    failure::{Failure, Result},
    host::Role,
    lock::Lock,
    monitor,
    serve::{send_alerts, serve},
    session::{Interrupts, Session},
};

const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// For the last answers to reach those who follow a run.
const FAREWELL: Duration = Duration::from_secs(1);

/// Run chains on their schedules and triggers, reload on edits, and serve the socket and the monitor
#[derive(clap::Args)]
pub struct Args {
    /// How long running steps get to finish after SIGTERM, before they are rolled back or ended
    #[arg(long, value_name = "TIME", default_value = "5s")]
    grace: Span,
    #[command(flatten)]
    monitor: monitor::Options,
}

impl Args {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let mut interrupts = Interrupts::listen();
        // Listened for from the start, so that an early one does not end the process.
        let _hangup = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup());
        let lock = tokio::select! {
            lock = take_lock(session) => lock?,
            () = interrupts.next() => return Ok(()),
        };
        // Before any run is resumed, as the address may be taken.
        let monitor = self.monitor.listen(&session.home()?).await?;
        let holding = session.hold(lock, Role::Daemon).await?;
        let host = &holding.host;
        host.take_note_of_project();
        monitor.into_iter().for_each(|monitor| monitor.serve(host));
        tracing::info!(project = %host.home.root.display(), chains = host.project().chains().len(), "daemon ready");
        let (stop_alerts, stop) = tokio::sync::oneshot::channel();
        let alerts = tokio::spawn(send_alerts(std::sync::Arc::clone(host), stop));
        let result = tokio::select! {
            result = serve(host) => result,
            () = interrupts.next() => Ok(()),
        };
        tracing::info!("stopping; running steps get {}", self.grace);
        drop(stop_alerts);
        // A second signal ends the grace period.
        let grace = async { timeout(self.grace.0, interrupts.next()).await.unwrap_or_default() };
        let _ = tokio::join!(host.runner.shut_down(grace), timeout(self.grace.0, alerts));
        let _closed = timeout(FAREWELL, holding.server.close_door()).await;
        result
    }
}

/// Waits for a command that holds the lock, but not for another daemon.
async fn take_lock(session: &Session) -> Result<Lock> {
    let (home, mut before) = (session.home()?, String::new());
    loop {
        if let Some(lock) = Lock::try_take(&home, true)? {
            return Ok(lock);
        }
        // Seen twice, as the name of a holder that has crashed stands until the next has written its own.
        let holder = Lock::holder(&home);
        match holder.strip_prefix("daemon ") {
            Some(process) if holder == before => {
                return Err(Failure::failed(format!(
                    "a daemon is already running for this project, as process {process}"
                ))
                .help("`deltachain status` talks to it; stop it before you start another"));
            }
            None if holder != before && !holder.is_empty() => tracing::info!("waiting for {holder} to end"),
            _ => {}
        }
        before = holder;
        sleep(LOOK_AGAIN).await;
    }
}
