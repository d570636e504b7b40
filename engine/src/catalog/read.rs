//! Reading the catalog.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use roaring::RoaringBitmap;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::types::{Commit, Effect, Horizon, Name, Record, RecordKind};
use crate::{
    error::{Error, Result},
    ids::{CommitId, ObjectId, RequestId, RunId, SetId},
    report::Report,
    storage::{DataFile, Layout, Segment, Shelf},
};

/// One read transaction.
pub struct Reader {
    connection: Connection,
    files: HashMap<String, Arc<DataFile>>,
    layouts: HashMap<String, Arc<Layout>>,
}

impl Reader {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, files: HashMap::new(), layouts: HashMap::new() }
    }

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<C> {
        self.connection.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    fn commit_where(&self, condition: &str, params: impl Params) -> Result<Option<CommitId>> {
        let sql = format!("SELECT max(id) FROM commits WHERE {condition}");
        Ok(self.connection.query_row(&sql, params, |row| row.get(0))?)
    }

    pub fn version(&self) -> Result<CommitId> {
        Ok(self.commit_where("true", ())?.unwrap_or_default())
    }

    pub fn version_at(&self, time: DateTime<Utc>) -> Result<CommitId> {
        Ok(self.commit_where("at <= ?", (time,))?.unwrap_or_default())
    }

    pub fn last_commit_of(&self, run: RunId) -> Result<Option<CommitId>> {
        self.commit_where("run = ?", (run,))
    }

    pub fn is_undone(&self, run: RunId) -> Result<bool> {
        Ok(self.commit_where("run = ? AND effect = ?", (run, Effect::Undone))?.is_some())
    }

    pub fn report_of_step(&self, key: &str) -> Result<Option<Report>> {
        let sql = "SELECT report FROM commits WHERE step = ?";
        let report: Option<String> = self.connection.query_row(sql, (key,), |row| row.get(0)).optional()?;
        Ok(report.map(|report| serde_json::from_str(&report)).transpose()?)
    }

    /// The key of the step of `run` that made a request of `object`.
    pub fn step_behind(&self, run: RunId, object: &ObjectId, request: RequestId) -> Result<Option<String>> {
        let sql = "SELECT step FROM commits WHERE run = ?1 AND step IS NOT NULL
                     AND EXISTS (SELECT 1 FROM touches WHERE commit_id = commits.id AND object = ?2 AND wrote = 1)
                     AND EXISTS (SELECT 1 FROM json_each(report, '$.requests') WHERE value = ?3)";
        let mut select = self.connection.prepare_cached(sql)?;
        Ok(select.query_row((run, &object.0, request.0), |row| row.get(0)).optional()?)
    }

    /// The first commit of a run and all after it, whoever made them.
    pub fn commits_since(&self, run: RunId) -> Result<Vec<Commit>> {
        self.commits("id >= (SELECT min(id) FROM commits WHERE run = ?)", (run,))
    }

    pub fn audited_commits(&self) -> Result<Vec<Commit>> {
        self.commits("command IS NOT NULL", ())
    }

    fn commits(&self, condition: &str, params: impl Params) -> Result<Vec<Commit>> {
        let touched = |id: CommitId, wrote: bool| {
            let sql = "SELECT object FROM touches WHERE commit_id = ? AND wrote = ?";
            self.all(sql, (id, wrote), |row| Ok(ObjectId(row.get(0)?)))
        };
        let sql = format!(
            "SELECT id, at, run, user, command, effect, report FROM commits WHERE {condition} ORDER BY id"
        );
        self.all(&sql, params, |row| {
            let (id, at, run, user, command, effect, report): (_, _, _, _, _, _, String) = row.try_into()?;
            let report = serde_json::from_str(&report)?;
            let (wrote, fetched_from) = (touched(id, true)?, touched(id, false)?);
            Ok(Commit { id, at, run, user, command, effect, report, wrote, fetched_from })
        })
    }

    pub fn names(&self) -> Result<Vec<Name>> {
        self.all("SELECT space, id, name FROM names", (), |row| {
            Ok(Name { space: row.get(0)?, id: ObjectId(row.get(1)?), name: row.get(2)? })
        })
    }

    pub fn horizon(&self, object: &ObjectId) -> Result<Horizon> {
        let sql = "SELECT version, log FROM horizons WHERE object = ?";
        let read = |row: &Row<'_>| Ok(Horizon { version: row.get(0)?, log: row.get(1)? });
        Ok(self.connection.query_row(sql, (&object.0,), read).optional()?.unwrap_or_default())
    }

    pub fn records(&self, object: &ObjectId, version: CommitId) -> Result<Vec<Record>> {
        self.records_where("object = ?1 AND died > ?2 AND born <= ?2", (&object.0, version))
    }

    /// One record of the newest version.
    pub fn record(&self, object: &ObjectId, (kind, key): super::RecordKey) -> Result<Option<Record>> {
        let condition = "object = ? AND died = ? AND kind = ? AND key = ?";
        Ok(self.records_where(condition, (&object.0, super::ALIVE, kind, key))?.pop())
    }

    /// An object's newest head alone.
    pub fn head(&self, object: &ObjectId) -> Result<Vec<Record>> {
        self.records_where(
            "object = ? AND died = ? AND kind = ?",
            (&object.0, super::ALIVE, RecordKind::Head),
        )
    }

    /// The records of an object that are in `version` or a later one, but not in the newest.
    pub fn past_records(&self, object: &ObjectId, version: CommitId) -> Result<Vec<Record>> {
        self.records_where("object = ? AND died > ? AND died < ?", (&object.0, version, super::ALIVE))
    }

    /// Whether an object has records that only versions before `version` need.
    pub fn has_records_before(&self, object: &ObjectId, version: CommitId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM records WHERE object = ? AND died <= ?)";
        Ok(self.connection.query_row(sql, (&object.0, version), |row| row.get(0))?)
    }

    /// The requests and log entries of an object that have not changed since `version`.
    pub fn settled(&self, object: &ObjectId, version: CommitId) -> Result<HashSet<RequestId>> {
        let sql = "SELECT CAST(key AS INTEGER) FROM records
                   WHERE object = ? AND died = ? AND kind IN ('request', 'log') AND born <= ?";
        self.all(sql, (&object.0, super::ALIVE, version), |row| Ok(row.get(0)?))
    }

    fn records_where(&self, condition: &str, params: impl Params) -> Result<Vec<Record>> {
        let sql = format!("SELECT kind, key, body FROM records WHERE {condition}");
        self.all(&sql, params, |row| Ok(Record { key: (row.get(0)?, row.get(1)?), body: row.get(2)? }))
    }

    pub fn owner_of(&self, request: RequestId) -> Result<Option<ObjectId>> {
        let sql = "SELECT object FROM records WHERE died = ? AND kind = 'request' AND key = ?";
        let owner = self.connection.query_row(sql, (super::ALIVE, request.to_string()), |row| row.get(0));
        Ok(owner.optional()?.map(ObjectId))
    }

    pub fn segments(&mut self, set: SetId, shelf: &Arc<Shelf>) -> Result<Vec<Segment>> {
        let sql = "SELECT file, layout, rows FROM segments WHERE set_id = ? ORDER BY ordinal";
        let rows: Vec<(String, String, Vec<u8>)> = self.all(sql, (set,), |row| Ok(row.try_into()?))?;
        let damaged =
            |cause: String| Error::Record(serde::de::Error::custom(format!("segment list {set}: {cause}")));
        if rows.is_empty() {
            return Err(damaged("it is missing".to_owned()));
        }
        let segment = |(file, layout, rows): (String, String, Vec<u8>)| {
            let rows = RoaringBitmap::deserialize_from(rows.as_slice())
                .map_err(|cause| damaged(cause.to_string()))?;
            if !self.layouts.contains_key(&layout) {
                self.layouts.insert(layout.clone(), serde_json::from_str(&layout)?);
            }
            Ok(Segment { file: self.file(&file, shelf)?, rows, layout: Arc::clone(&self.layouts[&layout]) })
        };
        rows.into_iter().map(segment).collect()
    }

    fn file(&mut self, name: &str, shelf: &Arc<Shelf>) -> Result<Arc<DataFile>> {
        if !self.files.contains_key(name) {
            let mut select = self.connection.prepare_cached("SELECT body FROM files WHERE name = ?")?;
            let body: String = select.query_row((name,), |row| row.get(0))?;
            let file =
                DataFile { name: name.to_owned(), shelf: Arc::clone(shelf), ..serde_json::from_str(&body)? };
            self.files.insert(name.to_owned(), Arc::new(file));
        }
        Ok(Arc::clone(&self.files[name]))
    }

    /// All data files, by name.
    pub fn files(&mut self, shelf: &Arc<Shelf>) -> Result<Vec<Arc<DataFile>>> {
        self.file_names()?.iter().sorted().map(|name| self.file(name, shelf)).collect()
    }

    pub fn file_names(&self) -> Result<HashSet<String>> {
        self.all("SELECT name FROM files", (), |row| Ok(row.get(0)?))
    }

    pub fn set_ids(&self) -> Result<Vec<SetId>> {
        self.all("SELECT DISTINCT set_id FROM segments", (), |row| Ok(row.get(0)?))
    }

    /// What SQLite's own check of the file finds.
    pub fn faults(&self) -> Result<Vec<String>> {
        let lines: Vec<String> = self.all("PRAGMA integrity_check", (), |row| Ok(row.get(0)?))?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    }
}
