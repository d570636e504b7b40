//! A commit in the making: the files and segment lists of one operation.

use std::{collections::HashSet, ops::Deref, sync::Arc};

use itertools::Itertools;
use parking_lot::Mutex;

use crate::{
    catalog::{Amendment, Catalog, Effect, Name, NewCommit, Space},
    context::Actor,
    error::Result,
    ids::{CommitId, ObjectId, RequestId, SetId},
    ledger::{Ledger, Origin, Request},
    report::Report,
    snapshot::Snapshot,
    spread::{Hands, Spread},
    storage::{Folder, Segment, Writer},
    table::Kind,
};

pub struct Draft<'a> {
    snapshot: Snapshot<'a>,
    catalog: &'a Catalog,
    folder: &'a Folder,
    pub writer: Writer<'a>,
    pub spread: Option<Spread<'a>>,
    fresh: Mutex<HashSet<SetId>>,
    fetched_from: Mutex<Vec<ObjectId>>,
}

impl<'a> Deref for Draft<'a> {
    type Target = Snapshot<'a>;

    fn deref(&self) -> &Snapshot<'a> {
        &self.snapshot
    }
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: Snapshot<'a>, catalog: &'a Catalog, folder: &'a Folder) -> Self {
        let context = snapshot.context;
        let writer = Writer::new(
            folder,
            Arc::clone(&snapshot.shelf),
            context.cancel,
            context.progress,
            context.model.memory,
        );
        let (fresh, fetched_from) = Default::default();
        Self { snapshot, catalog, folder, writer, spread: context.spread(), fresh, fetched_from }
    }

    pub fn hands(&self) -> Hands<'_> {
        (&self.writer, self.spread.as_ref())
    }

    pub fn next_id(&self) -> RequestId {
        self.catalog.next_request()
    }

    pub fn new_request(&self, origin: Origin) -> Request {
        let run = match self.context.actor {
            Actor::Step { run, .. } => Some(*run),
            _ => None,
        };
        Request::new(self.next_id(), run, origin)
    }

    /// Numbers a list of segments. It is stored if a committed ledger refers to it.
    pub fn set(&self, mut segments: Vec<Segment>) -> SetId {
        segments.retain(|segment| !segment.is_empty());
        if segments.is_empty() {
            return SetId::EMPTY;
        }
        let set = self.catalog.next_set();
        self.remember(set, Arc::new(segments));
        self.fresh.lock().insert(set);
        set
    }

    /// Notes that the commit builds on what `source` holds.
    pub fn fetches_from(&self, source: &ObjectId) {
        self.fetched_from.lock().push(source.clone());
    }

    /// Stores what has changed in `ledgers`. If nothing has, there is no commit.
    pub fn commit(self, ledgers: &[&Ledger], report: Report) -> Result<Report> {
        self.publish(ledgers, report, |_| {})
    }

    /// As [`Self::commit`], in another name than the operation's.
    pub fn commit_as(mut self, actor: &'a Actor, ledgers: &[&Ledger], report: Report) -> Result<Report> {
        self.snapshot.context.actor = actor;
        self.commit(ledgers, report)
    }

    /// As [`Self::commit`], for a step that `sys.audit` lists as `command`.
    pub fn commit_audited(self, ledgers: &[&Ledger], command: String, report: Report) -> Result<Report> {
        self.publish(ledgers, report, |commit| commit.audited = Some(command))
    }

    pub fn commit_undo(self, ledgers: &[&Ledger], undone: Vec<CommitId>, report: Report) -> Result<Report> {
        self.publish(ledgers, report, |commit| (commit.effect, commit.undone) = (Effect::Undo, undone))
    }

    /// Stores the changes in `ledgers` as if they had been made at their horizons.
    pub fn commit_cleanup(
        self,
        ledgers: &[&Ledger],
        dropped_sets: Vec<SetId>,
        report: Report,
    ) -> Result<Report> {
        self.publish(ledgers, report, |commit| {
            let mut changes =
                std::mem::take(&mut commit.changes).into_iter().collect::<std::collections::HashMap<_, _>>();
            let amend = |ledger: &&Ledger| Amendment {
                object: ledger.id.clone(),
                horizon: ledger.horizon,
                changes: changes.remove(&ledger.id).unwrap_or_default(),
            };
            commit.amendments = ledgers.iter().map(amend).collect();
            (commit.effect, commit.dropped_sets) = (Effect::Cleanup, dropped_sets);
        })
    }

    fn publish(
        self,
        ledgers: &[&Ledger],
        mut report: Report,
        adjust: impl FnOnce(&mut NewCommit<'_>),
    ) -> Result<Report> {
        // First, as the last note may be taken for the summary.
        report.notes.splice(..0, self.spread.as_ref().and_then(Spread::note));
        let changes =
            ledgers.iter().map(|ledger| ledger.changes().map(|changes| (ledger.id.clone(), changes)));
        let fresh = self.fresh.lock();
        let sets = ledgers.iter().flat_map(|ledger| ledger.sets()).filter(|set| fresh.contains(set)).unique();
        let mut commit = NewCommit {
            changes: changes.filter_ok(|(_, changes)| !changes.is_empty()).try_collect()?,
            fetched_from: self.fetched_from.lock().clone(),
            names: self.new_names(ledgers),
            sets: sets.map(|set| self.segments(set).map(|segments| (set, segments))).try_collect()?,
            ..NewCommit::empty(self.context.actor, &report)
        };
        adjust(&mut commit);
        let renames = commit
            .names
            .iter()
            .any(|new| self.names.iter().any(|old| (old.space, &old.id) == (new.space, &new.id)));
        let idle =
            commit.changes.is_empty() && commit.amendments.is_empty() && commit.undone.is_empty() && !renames;
        if idle || matches!(commit.actor, Actor::Rehearsal | Actor::Onlooker) {
            return Ok(report);
        }

        // Files first: a crash here leaves orphans to sweep, not a record that points at nothing.
        let segments = commit.sets.iter().flat_map(|(_, segments)| segments.iter());
        self.writer.seal(&segments.map(|segment| segment.file.name.as_str()).collect())?;
        // A commit that reports a failure may have gone through, so only a sweep may remove its files.
        self.catalog.commit(&commit).inspect_err(|_| self.folder.expect_orphans())?;
        Ok(report)
    }

    /// The names of what gets its first data, and of what has been renamed.
    fn new_names(&self, ledgers: &[&Ledger]) -> Vec<Name> {
        let model = self.context.model;
        let name = |space, id, name: &str| Name { space, id, name: name.to_lowercase() };
        let objects = model.tables().filter(|table| table.kind != Kind::View);
        let objects = objects.map(|table| name(Space::Object, self.object_id(table), &table.name));
        let dtps = model.dtps().map(|dtp| name(Space::Dtp, self.dtp_id(dtp), &dtp.name));

        let used: HashSet<(Space, &ObjectId)> = (ledgers.iter())
            .filter(|ledger| ledger.is_used())
            .flat_map(|ledger| {
                let dtps = ledger.requests.values().filter_map(Request::dtp).map(|dtp| (Space::Dtp, dtp));
                dtps.chain([(Space::Object, &ledger.id)])
            })
            .collect();
        let is_new =
            |new: &Name| match self.names.iter().find(|old| (old.space, &old.id) == (new.space, &new.id)) {
                Some(old) => old.name != new.name,
                None => used.contains(&(new.space, &new.id)),
            };
        objects.chain(dtps).filter(is_new).collect()
    }
}
