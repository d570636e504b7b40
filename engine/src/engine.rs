//! The engine of one project. Its operations are in [`crate::operations`], one to a file.

use std::{collections::HashMap, path::Path, sync::Arc};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

use crate::{
    catalog::Catalog,
    context::{Actor, Context},
    draft::Draft,
    error::{Error, Result},
    fail_point::FailPoints,
    ids::RunId,
    report::Report,
    snapshot::Snapshot,
    storage::{Folder, Grain, Whereabouts, fill, resolve},
};

/// Every operation blocks, and may be called from many threads at once.
pub struct Engine {
    pub(crate) catalog: Catalog,
    pub(crate) folder: Folder,
    /// Shared by operations on one object, held alone by those that span objects.
    project: RwLock<()>,
    /// Held while it is decided where a new project's data goes.
    settling: Mutex<()>,
    objects: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

impl Engine {
    /// Opens the state in `home` for writing, creating it if need be. The caller makes sure that
    /// no other process writes it.
    pub fn open(home: &Path) -> Result<Self> {
        Self::open_with(home, FailPoints::default(), Grain::default())
    }

    /// As [`Self::open`], for tests: with a disk that can fail, and small data cut as large data is.
    pub fn open_with(home: &Path, fail_points: FailPoints, grain: Grain) -> Result<Self> {
        let folder = Folder::open(home, fail_points.clone(), grain)?;
        let catalog = Catalog::open(home, fail_points)?;
        if folder.may_hold_orphans() {
            // Orphans do no harm, and a bucket that is out of reach now is swept another time.
            let _ = folder.sweep(&catalog.read()?.file_names()?);
        }
        Ok(Self::new(catalog, folder))
    }

    /// For queries and listings, also beside a writer in another process. It creates nothing.
    pub fn read_only(home: &Path) -> Self {
        Self::new(Catalog::read_only(home), Folder::read_only(home))
    }

    fn new(catalog: Catalog, folder: Folder) -> Self {
        let (project, settling, objects) = Default::default();
        Self { catalog, folder, project, settling, objects }
    }

    /// Whether `undo` has reversed commits of this run.
    pub fn is_undone(&self, run: RunId) -> Result<bool> {
        self.catalog.read()?.is_undone(run)
    }

    pub(crate) fn snapshot<'a>(&self, context: Context<'a>) -> Result<Snapshot<'a>> {
        Snapshot::latest(&self.catalog, &self.folder, context)
    }

    /// Runs an operation that changes one object, while no other does.
    pub(crate) fn change(
        &self,
        context: Context<'_>,
        object: &str,
        operation: impl FnOnce(Draft<'_>) -> Result<Report>,
    ) -> Result<Report> {
        let turn = Arc::clone(self.objects.lock().entry(object.to_lowercase()).or_default());
        let _turn = turn.lock();
        self.settle(context)?;
        let _project = self.project.read();
        self.run_once(context, operation)
    }

    /// Runs an operation that may change any object, while nothing else changes.
    pub(crate) fn change_any(
        &self,
        context: Context<'_>,
        operation: impl FnOnce(Draft<'_>) -> Result<Report>,
    ) -> Result<Report> {
        self.settle(context)?;
        let _project = self.alone();
        self.run_once(context, operation)
    }

    pub(crate) fn alone(&self) -> RwLockWriteGuard<'_, ()> {
        self.project.write()
    }

    /// A project with no data yet goes where its `storage` setting says.
    fn settle(&self, context: Context<'_>) -> Result<()> {
        let (home, wanted) = (&self.folder.home, context.model.storage.as_ref());
        let is_due = || -> Result<bool> {
            Ok(!Whereabouts::read(home)?.suit(wanted) && self.catalog.read()?.file_names()?.is_empty())
        };
        let _settling = self.settling.lock();
        if let Some(_project) = is_due()?.then(|| self.alone())
            && is_due()?
        {
            let claim = Some(fill(home, &resolve(home, wanted), &[], false)?);
            Whereabouts { at: wanted.cloned(), claim, ..Whereabouts::default() }.write(home)?;
        }
        Ok(())
    }

    /// Refuses unless the data is where the setting says, and is this project's to change.
    fn check_storage(&self, context: Context<'_>) -> Result<()> {
        let (home, wanted) = (&self.folder.home, context.model.storage.as_ref());
        let record = Whereabouts::read(home)?;
        if !record.suit(wanted) {
            return Err(Error::refused(
                format!(
                    "the project's data is in {}, and its `storage` setting says {}",
                    resolve(home, record.at.as_ref()),
                    resolve(home, wanted)
                ),
                "run `deltachain move-data`, or take the edit back",
            ));
        }
        let at = if record.are_as(wanted) { wanted } else { record.at.as_ref() };
        self.folder.check_own(&record, &resolve(home, at))?;
        if record.at.as_ref() != at {
            // The server has a new address.
            Whereabouts { at: wanted.cloned(), ..record }.write(home)?;
        }
        Ok(())
    }

    fn run_once(
        &self,
        context: Context<'_>,
        operation: impl FnOnce(Draft<'_>) -> Result<Report>,
    ) -> Result<Report> {
        let snapshot = self.snapshot(context)?;
        if let Actor::Step { key, .. } = context.actor
            && let Some(report) = snapshot.catalog().report_of_step(key)?
        {
            return Ok(report);
        }
        self.check_storage(context)?;
        operation(Draft::new(snapshot, &self.catalog, &self.folder))
    }
}
