//! The one commit point.

use std::sync::atomic::Ordering;

use chrono::Utc;
use rusqlite::{Transaction, TransactionBehavior};

use super::{
    ALIVE, Catalog,
    types::{Effect, Horizon, Name, RecordKey},
};
use crate::{
    context::Actor,
    error::{Error, Result},
    fail_point::FailPoint,
    ids::{CommitId, ObjectId, SetId},
    report::Report,
    storage::Segments,
};

/// A record's new body, or `None` for its removal.
type Change = (RecordKey, Option<String>);

pub struct NewCommit<'a> {
    pub actor: &'a Actor,
    pub effect: Effect,
    /// What a step did, if `sys.audit` is to list it.
    pub audited: Option<String>,
    pub report: &'a Report,
    pub changes: Vec<(ObjectId, Vec<Change>)>,
    pub fetched_from: Vec<ObjectId>,
    pub names: Vec<Name>,
    pub sets: Vec<(SetId, Segments)>,
    pub undone: Vec<CommitId>,
    pub amendments: Vec<Amendment>,
    pub dropped_sets: Vec<SetId>,
}

impl<'a> NewCommit<'a> {
    pub fn empty(actor: &'a Actor, report: &'a Report) -> Self {
        let (changes, fetched_from, names, sets, undone, amendments, dropped_sets) = Default::default();
        Self {
            actor,
            effect: Effect::Change,
            audited: None,
            report,
            changes,
            fetched_from,
            names,
            sets,
            undone,
            amendments,
            dropped_sets,
        }
    }
}

/// A cleanup of one object. It changes records in all versions from the horizon on, so that undoing a
/// later run does not bring back what was freed.
pub struct Amendment {
    pub object: ObjectId,
    pub horizon: Horizon,
    pub changes: Vec<Change>,
}

impl Catalog {
    pub fn commit(&self, commit: &NewCommit<'_>) -> Result<()> {
        let read_only = || Error::refused("the project is open only for reading", "open it for writing");
        let mut connection = self.writer.as_ref().ok_or_else(read_only)?.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;

        let id = insert_commit(&transaction, commit)?;
        for (object, changes) in &commit.changes {
            change_records(&transaction, id, object, changes)?;
        }
        for (set, segments) in &commit.sets {
            insert_segments(&transaction, *set, segments)?;
        }
        for amendment in &commit.amendments {
            amend(&transaction, amendment)?;
        }
        drop_sets(&transaction, &commit.dropped_sets)?;
        let counters = (self.last_request.load(Ordering::Relaxed), self.last_set.load(Ordering::Relaxed));
        transaction.execute("UPDATE counters SET request = ?, set_id = ?", counters)?;

        self.fail_points.pass(FailPoint::BeforeCommit).map_err(Error::io("write", &self.path))?;
        transaction.commit()?;
        self.fail_points.pass(FailPoint::AfterCommit).map_err(Error::io("write", &self.path))
    }
}

fn insert_commit(transaction: &Transaction<'_>, commit: &NewCommit<'_>) -> Result<CommitId> {
    let (run, step, user, command) = match commit.actor {
        Actor::Step { run, key } => (Some(run), Some(key), None, commit.audited.as_ref()),
        Actor::Person { user, command } => (None, None, Some(user), Some(command)),
        Actor::Sender | Actor::Rehearsal | Actor::Onlooker => (None, None, None, None),
    };
    transaction.execute(
        "INSERT INTO commits (at, run, step, user, command, effect, report) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (Utc::now(), run, step, user, command, commit.effect, serde_json::to_string(commit.report)?),
    )?;
    let id = CommitId(transaction.last_insert_rowid());

    let written = commit.changes.iter().map(|(object, _)| (object, true));
    for (object, wrote) in written.chain(commit.fetched_from.iter().map(|object| (object, false))) {
        transaction.execute("INSERT OR IGNORE INTO touches VALUES (?, ?, ?)", (id, &object.0, wrote))?;
    }
    for Name { space, id, name } in &commit.names {
        transaction.execute("REPLACE INTO names VALUES (?, ?, ?)", (space, &id.0, name))?;
    }
    for undone in &commit.undone {
        transaction.execute("UPDATE commits SET effect = ? WHERE id = ?", (Effect::Undone, undone))?;
    }
    Ok(id)
}

const INSERT_RECORD: &str = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)";

fn change_records(
    transaction: &Transaction<'_>,
    id: CommitId,
    object: &ObjectId,
    changes: &[Change],
) -> Result<()> {
    let mut end = transaction.prepare_cached(
        "UPDATE records SET died = ? WHERE object = ? AND died = ? AND kind = ? AND key = ?",
    )?;
    let mut insert = transaction.prepare_cached(INSERT_RECORD)?;
    for ((kind, key), body) in changes {
        end.execute((id, &object.0, ALIVE, kind, key))?;
        if let Some(body) = body {
            insert.execute((&object.0, kind, key, id, ALIVE, body))?;
        }
    }
    Ok(())
}

fn insert_segments(transaction: &Transaction<'_>, set: SetId, segments: &Segments) -> Result<()> {
    let mut known = transaction.prepare_cached("SELECT 1 FROM files WHERE name = ?")?;
    let mut insert_file = transaction.prepare_cached("INSERT INTO files VALUES (?, ?)")?;
    let mut insert = transaction.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?, ?)")?;
    for (ordinal, segment) in (0_i64..).zip(segments.iter()) {
        let name = &segment.file.name;
        if !known.exists((name,))? {
            insert_file.execute((name, serde_json::to_string(&segment.file)?))?;
        }
        let mut rows = segment.rows.clone();
        rows.optimize();
        let mut bitmap = Vec::with_capacity(rows.serialized_size());
        rows.serialize_into(&mut bitmap).map_err(Error::io("write", segment.file.path()))?;
        insert.execute((set, ordinal, name, serde_json::to_string(&segment.layout)?, bitmap))?;
    }
    Ok(())
}

fn amend(transaction: &Transaction<'_>, amendment: &Amendment) -> Result<()> {
    let Amendment { object: ObjectId(object), horizon, changes } = amendment;
    transaction.execute("REPLACE INTO horizons VALUES (?, ?, ?)", (object, horizon.version, horizon.log))?;
    transaction.execute("DELETE FROM records WHERE object = ? AND died <= ?", (object, horizon.version))?;
    let mut delete = transaction
        .prepare_cached("DELETE FROM records WHERE object = ? AND died = ? AND kind = ? AND key = ?")?;
    let mut insert = transaction.prepare_cached(INSERT_RECORD)?;
    for ((kind, key), body) in changes {
        delete.execute((object, ALIVE, kind, key))?;
        if let Some(body) = body {
            insert.execute((object, kind, key, horizon.version, ALIVE, body))?;
        }
    }
    Ok(())
}

fn drop_sets(transaction: &Transaction<'_>, sets: &[SetId]) -> Result<()> {
    for set in sets {
        transaction.prepare_cached("DELETE FROM segments WHERE set_id = ?")?.execute((set,))?;
    }
    if !sets.is_empty() {
        transaction.execute("DELETE FROM files WHERE name NOT IN (SELECT file FROM segments)", ())?;
    }
    Ok(())
}
