//! A project that is open in this process: what every operation works on.

use std::sync::{Arc, OnceLock};

use chains::{History, Runner, Scheduler};
use chrono::Utc;
use engine::{Actor, Context, Engine};
use parking_lot::{Mutex, RwLock};
use plugins::State;

use crate::{
    cluster::CLUSTER,
    failure::Result,
    home::Home,
    lock::Lock,
    project::{Listing, Project},
    system_tables::HistoryTables,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Has no lock, and changes nothing.
    Reader,
    /// Holds the lock for as long as one command takes.
    Command,
    Daemon,
}

pub struct Host {
    pub home: Home,
    pub role: Role,
    pub history: Arc<History>,
    pub runner: Arc<Runner>,
    /// The link that signs in to the monitor, if this process serves one.
    pub monitor: OnceLock<String>,
    state: Arc<State>,
    project: RwLock<Arc<Project>>,
    /// Held while the project is read again.
    reloading: Mutex<()>,
    scheduler: Mutex<Option<Scheduler>>,
}

impl Host {
    /// Any role but a reader needs the project's lock.
    pub fn open(home: Home, role: Role) -> Result<Arc<Self>> {
        let history = Arc::new(match role {
            Role::Reader => History::open_to_read(&home.history())?,
            Role::Command | Role::Daemon => History::open(&home.history())?,
        });
        let state = Self::state(&home);
        let has_daemon =
            role == Role::Daemon || role == Role::Reader && Lock::holder(&home).starts_with("daemon ");
        let project = Arc::new(tokio::task::block_in_place(|| match has_daemon {
            true => Project::load_or_last_good(&home, &state),
            false => Project::load(&home, &state, None),
        }));
        let runner = Runner::new(Arc::clone(&history), home.logs(), Arc::clone(&project) as _);
        let (project, reloading, scheduler) = (RwLock::new(project), Mutex::default(), Mutex::default());
        Ok(Arc::new(Self {
            home,
            role,
            history,
            runner,
            monitor: OnceLock::new(),
            state,
            project,
            reloading,
            scheduler,
        }))
    }

    pub fn state(home: &Home) -> Arc<State> {
        State::new(home.root.clone(), home.state(), Box::new(HistoryTables(home.history())), CLUSTER)
    }

    /// The version in force.
    pub fn project(&self) -> Arc<Project> {
        Arc::clone(&self.project.read())
    }

    /// Reads the project again if its files have changed, or in any case if `forced`.
    pub fn reload(&self, forced: bool) -> Result<()> {
        let _reloading = self.reloading.lock();
        let before = self.project();
        if !forced && Listing::of(&self.home.root) == before.listing {
            return Ok(());
        }
        let project =
            Arc::new(tokio::task::block_in_place(|| Project::load(&self.home, &self.state, Some(&before))));
        *self.project.write() = Arc::clone(&project);
        self.runner.set_library(project);
        tracing::info!("project read again");
        self.take_note_of_project();
        self.reschedule()
    }

    /// The daemon logs the errors of each version that it reads, and keeps a copy of a good one.
    pub fn take_note_of_project(&self) {
        if self.role != Role::Daemon {
            return;
        }
        if let Err(cause) = self.project().keep_as_last_good(&self.home) {
            tracing::warn!("cannot keep a copy of the project's files: {cause}");
        }
        for problem in &self.project().problems {
            tracing::error!(
                file = problem.file,
                line = problem.line,
                help = problem.help,
                "{}",
                problem.message
            );
        }
    }

    pub fn start_scheduler(&self) -> Result<()> {
        *self.scheduler.lock() = Some(Scheduler::new(Arc::clone(&self.runner), Utc::now())?);
        Ok(())
    }

    /// Starts the runs that are due.
    pub fn wake_scheduler(&self) -> Result<()> {
        Ok(self.scheduler.lock().as_mut().map_or(Ok(()), |scheduler| scheduler.wake(Utc::now()))?)
    }

    fn reschedule(&self) -> Result<()> {
        Ok(self.scheduler.lock().as_mut().map_or(Ok(()), |scheduler| scheduler.refresh(Utc::now()))?)
    }

    /// Returns whether that is a change.
    pub fn set_paused(&self, chain: &str, paused: bool) -> Result<bool> {
        let mut scheduler = self.scheduler.lock();
        let changed = self.history.set_paused(chain, paused, Utc::now())?;
        scheduler.as_mut().map_or(Ok(()), |scheduler| scheduler.refresh(Utc::now()))?;
        Ok(changed)
    }

    /// As [`Project::engine`], under the version in force.
    pub fn engine<T>(
        &self,
        actor: &Actor,
        operation: impl FnOnce(&Engine, Context<'_>) -> engine::Result<T>,
    ) -> Result<T> {
        self.project().engine(actor, operation)
    }
}
