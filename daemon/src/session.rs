//! A command's way to its project: through the process that holds the lock, or by taking it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use chains::{History, Library, Run, RunId};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep},
};

use crate::{
    alerts,
    failure::{Failure, Result},
    home::Home,
    host::{Host, Role},
    lock::Lock,
    operation::Operation,
    output,
    socket::{self, Answer, Routes, Server},
};

/// How long a holder of the lock may take to begin or to end serving the socket.
const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How long steps get to end when a command is interrupted while it carries out the runs of others.
const GRACE: Duration = Duration::from_secs(2);

pub struct Session {
    folder: PathBuf,
    routes: fn() -> Routes,
    holding: Mutex<Option<Holding>>,
}

/// The lock, and what its holder owes to others. The fields are dropped in this order.
pub struct Holding {
    pub server: Server,
    pub host: Arc<Host>,
    _lock: Lock,
}

impl Session {
    pub fn new(folder: PathBuf, routes: fn() -> Routes) -> Self {
        Self { folder, routes, holding: Mutex::default() }
    }

    /// As it was given. It need not be a project.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn home(&self) -> Result<Home> {
        Home::find(&self.folder)
    }

    /// The project, to read. Runs that a crash left behind are marked as failed first.
    pub async fn reader(&self) -> Result<Arc<Host>> {
        let home = self.home()?;
        if let Some(host) = self.held() {
            return Ok(host);
        }
        let reader = Host::open(home.clone(), Role::Reader)?;
        if reader.history.unfinished_runs()?.iter().any(Run::needs_its_process)
            && let Ok(Some(_lock)) = Lock::try_take(&home, false)
        {
            let history = History::open(&home.history())?;
            end_leftovers(&history).await?;
            chains::abandon_interrupted(&history, &*reader.project())?;
        }
        Ok(reader)
    }

    /// Performs an operation that only reads: in the process that has the project open, if there is one.
    pub async fn ask<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        match socket::ask(&self.home()?.socket(), &operation).await {
            Answer::Given(result) => result,
            Answer::Nobody => operation.perform(&*self.reader().await?).await,
        }
    }

    /// As [`Self::ask`], for work that a daemon has taken on. If the daemon is gone, its runs are left as
    /// they are, for it to resume.
    pub async fn ask_daemon<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        let home = self.home()?;
        loop {
            match socket::ask(&home.socket(), &operation).await {
                Answer::Given(result) => return result,
                Answer::Nobody if socket::is_served(&home.socket()).await => sleep(LOOK_AGAIN).await,
                Answer::Nobody => return operation.perform(&*Host::open(home, Role::Reader)?).await,
            }
        }
    }

    /// For a command that watches a run: marks what a crashed command has left, but not a daemon's runs.
    pub async fn check_on(&self, run: RunId) -> Result<()> {
        let home = self.home()?;
        if !Lock::holder(&home).starts_with("daemon ") {
            return self.reader().await.map(drop);
        }
        if socket::is_served(&home.socket()).await { Ok(()) } else { Err(daemon_gone(run)) }
    }

    /// Performs an operation under the project's lock, be it this process's or another's.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        let (home, until) = (self.home()?, Instant::now() + PATIENCE);
        loop {
            if let Some(host) = self.held() {
                return operation.perform(&host).await;
            }
            if let Answer::Given(result) = socket::ask(&home.socket(), &operation).await {
                return result;
            }
            match Lock::try_take(&home, false)? {
                Some(lock) => {
                    let holding = self.hold(lock, Role::Command).await?;
                    *self.holding.lock() = Some(holding);
                }
                None if Instant::now() < until => sleep(LOOK_AGAIN).await,
                None => {
                    return Err(Failure::failed(format!(
                        "{} has the project open and does not answer",
                        Lock::holder(&home)
                    ))
                    .help("wait for that process, or end it"));
                }
            }
        }
    }

    /// Opens the project for writing, deals with what a crash left, and serves the socket.
    pub async fn hold(&self, lock: Lock, role: Role) -> Result<Holding> {
        // Each command that runs side by side takes a few files.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: files.maximum.map(|most| most.min(1 << 16)).max(files.current), ..files },
        );
        let host = Host::open(self.home()?, role)?;
        end_leftovers(&host.history).await?;
        if role == Role::Daemon {
            host.project().warehouse()?;
            host.runner.resume()?;
            host.start_scheduler()?;
        } else {
            chains::abandon_interrupted(&host.history, &*host.project())?;
        }
        Ok(Holding { server: Server::start(Arc::clone(&host), (self.routes)())?, host, _lock: lock })
    }

    fn held(&self) -> Option<Arc<Host>> {
        self.holding.lock().as_ref().map(|holding| Arc::clone(&holding.host))
    }

    /// If this process holds the lock, it first finishes the runs that others, or triggers,
    /// have started in it.
    pub async fn close(self) {
        let Some(Holding { server, host, _lock: lock }) = self.holding.into_inner() else { return };
        let project = host.project();
        let send_alerts =
            || alerts::deliver_due(&host.history, &host.home, project.notifiers(), project.secrets());
        let finish = async {
            loop {
                if !host.runner.is_idle() {
                    output::note("waiting for other runs that were started in this process");
                }
                host.runner.idle().await;
                host.runner.record_leftovers();
                // With the door still open, so that a slow notifier holds up no other command.
                let mark = host.history.mark();
                send_alerts().await;
                let _closed = server.close_door().await;
                if host.runner.is_idle() && host.history.mark() == mark {
                    return server.stop();
                }
            }
        };
        tokio::select! {
            biased;
            () = finish => {}
            () = async { Interrupts::listen().next().await } => host.runner.shut_down(sleep(GRACE)).await,
        }
        drop((server, lock));
    }
}

pub fn daemon_gone(run: RunId) -> Failure {
    Failure::failed(format!("the daemon is gone; it resumes run {run} when it starts again"))
        .help("start `deltachain daemon` first: after a crash, another command marks the run as failed")
}

async fn end_leftovers(history: &History) -> Result<()> {
    let processes = history.noted_processes()?;
    futures::future::join_all(processes.iter().map(|process| plugins::process::end_leftover(process))).await;
    Ok(())
}

/// SIGINT and SIGTERM. Once they are listened for, they no longer end the process by themselves.
pub struct Interrupts(Vec<Signal>);

impl Interrupts {
    pub fn listen() -> Self {
        Self(
            [SignalKind::interrupt(), SignalKind::terminate()]
                .into_iter()
                .filter_map(|kind| signal(kind).ok())
                .collect(),
        )
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|waker| {
            if self.0.iter_mut().any(|signal| signal.poll_recv(waker).is_ready()) {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        })
        .await;
    }
}
