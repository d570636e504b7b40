//! The table of runs.

use chrono::{DateTime, NaiveDate, Utc};
use rusqlite::params;

use super::{History, Tables, from_json, to_json};
use crate::{
    error::{Error, Result},
    record::{Cause, Period, Run, RunId, RunStatus},
    variables::Params,
};

pub(crate) struct NewRun<'a> {
    pub chain: &'a str,
    pub source: &'a str,
    pub cause: Cause,
    pub date: NaiveDate,
    pub slot: Option<DateTime<Utc>>,
    pub params: &'a Params,
    pub parent: Option<RunId>,
}

impl History {
    pub fn run(&self, id: RunId) -> Result<Run> {
        self.read(|tables| tables.run(id))
    }

    /// The newest run that is no step of another.
    pub fn last_run(&self) -> Result<Run> {
        let run = self.read(|tables| tables.runs("WHERE parent IS NULL ORDER BY id DESC LIMIT 1", []))?.pop();
        run.ok_or_else(|| Error::refused("nothing has run yet", "start a chain with `deltachain run CHAIN`"))
    }

    /// Newest first.
    pub fn runs(&self, chain: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        self.runs_before(chain, None, None, limit)
    }

    /// Newest first.
    pub fn runs_before(
        &self,
        chain: Option<&str>,
        status: Option<RunStatus>,
        before: Option<RunId>,
        limit: u32,
    ) -> Result<Vec<Run>> {
        let only = if chain.is_some() { "chain = ?1" } else { "?1 IS NULL" };
        let clause =
            format!("WHERE {only} AND (?2 IS NULL OR status = ?2) AND id < ?3 ORDER BY id DESC LIMIT ?4");
        let before = before.unwrap_or(RunId(i64::MAX));
        self.read(|tables| tables.runs(&clause, params![chain, status, before, limit]))
    }

    /// The runs that were created since `time`. At most `limit` of those that went wrong are listed.
    pub fn since(&self, time: DateTime<Utc>, limit: u32) -> Result<Period> {
        self.read(|tables| {
            let first = tables.first_since(time)?;
            let sql = "SELECT count(*) FILTER (WHERE status = 'success'), count(*) FILTER (WHERE status = 'failed'),
                              count(*) FILTER (WHERE status = 'cancelled')
                       FROM runs WHERE id >= ?1";
            let (succeeded, failed, cancelled): (u32, u32, u32) =
                tables.all(sql, [first], |row| row.try_into())?.pop().unwrap_or_default();
            let clause = "WHERE id >= ?1 AND status IN ('failed', 'cancelled') ORDER BY id DESC LIMIT ?2";
            let gone_wrong = tables.runs(clause, params![first, limit.min(failed + cancelled)])?;
            Ok(Period { succeeded, failed, cancelled, gone_wrong })
        })
    }

    /// The [`Chain::source`](crate::Chain::source) that a run began with.
    pub fn source_of(&self, run: RunId) -> Result<String> {
        self.read(|tables| tables.source_of(run))
    }

    /// The newest run of a chain that has begun, or else its newest.
    pub fn last_run_of(&self, chain: &str) -> Result<Option<Run>> {
        self.read(|tables| {
            match tables
                .runs("WHERE chain = ?1 AND started IS NOT NULL ORDER BY id DESC LIMIT 1", [chain])?
                .pop()
            {
                None => Ok(tables.runs("WHERE chain = ?1 ORDER BY id DESC LIMIT 1", [chain])?.pop()),
                begun => Ok(begun),
            }
        })
    }

    /// A run, then the runs that its steps started, and theirs.
    pub fn family(&self, id: RunId) -> Result<Vec<RunId>> {
        self.read(|tables| {
            let (mut family, mut next) = (vec![id], 0);
            while let Some(&parent) = family.get(next) {
                family.extend(tables.runs("WHERE parent = ?1", [parent])?.iter().map(|child| child.id));
                next += 1;
            }
            Ok(family)
        })
    }

    /// The outermost of a run's parents, or else the run itself.
    pub fn origin_of(&self, run: &Run) -> Result<Run> {
        self.read(|tables| {
            let mut run = run.clone();
            while let Some(parent) = tables.runs("WHERE id = ?1", [run.parent])?.pop() {
                run = parent;
            }
            Ok(run)
        })
    }

    pub fn last_success_of(&self, chain: &str) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT ended FROM runs WHERE chain = ?1 AND status = 'success' ORDER BY id DESC LIMIT 1";
        Ok(self.read(|tables| tables.column(sql, [chain]))?.pop())
    }

    /// The runs that are queued or running, oldest first.
    pub fn unfinished_runs(&self) -> Result<Vec<Run>> {
        self.read(|tables| tables.unfinished_runs())
    }

    /// Forgets runs that ended before `time`, and returns them. Each chain's newest stays, and a child
    /// stays as long as its parent.
    pub fn forget_before(&self, time: DateTime<Utc>) -> Result<Vec<RunId>> {
        self.write(|tables| {
            let runs = tables.column::<RunId>(
                "DELETE FROM runs WHERE ended < ?1
                   AND id NOT IN (SELECT max(id) FROM runs GROUP BY chain)
                   AND (parent IS NULL OR parent NOT IN (SELECT id FROM runs))
                 RETURNING id",
                [time],
            )?;
            for run in &runs {
                tables.execute("DELETE FROM steps WHERE run = ?1", [run])?;
            }
            tables.execute("DELETE FROM lost_slots WHERE slot < ?1", [time])?;
            if !runs.is_empty() {
                tables
                    .execute("DELETE FROM definitions WHERE id NOT IN (SELECT definition FROM runs)", [])?;
            }
            Ok(runs)
        })
    }
}

impl Tables<'_> {
    fn runs(&self, clause: &str, params: impl rusqlite::Params) -> Result<Vec<Run>> {
        let sql = format!(
            "SELECT id, chain, status, cause, date, slot, params, parent, created, started, ended, repairs, message,
                    idle_us
             FROM runs {clause}"
        );
        self.all(&sql, params, |row| {
            Ok(Run {
                id: row.get(0)?,
                chain: row.get(1)?,
                status: row.get(2)?,
                cause: row.get(3)?,
                date: row.get(4)?,
                slot: row.get(5)?,
                params: from_json(row, 6)?,
                parent: row.get(7)?,
                created: row.get(8)?,
                started: row.get(9)?,
                ended: row.get(10)?,
                repairs: row.get(11)?,
                message: row.get(12)?,
                idle_us: row.get(13)?,
            })
        })
    }

    /// Numbers rise with time, so a binary search does the work of an index.
    fn first_since(&self, time: DateTime<Utc>) -> Result<RunId> {
        let last: Option<i64> = self.column("SELECT max(id) FROM runs", [])?.pop().flatten();
        let (mut low, mut high) = (0, last.unwrap_or(0) + 1);
        while low < high {
            let middle = low.midpoint(high);
            let sql = "SELECT created FROM runs WHERE id >= ?1 ORDER BY id LIMIT 1";
            match self.column::<DateTime<Utc>>(sql, [middle])?.pop() {
                Some(created) if created < time => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(RunId(low))
    }

    pub fn run(&self, id: RunId) -> Result<Run> {
        let run = self.runs("WHERE id = ?1", [id])?.pop();
        run.ok_or_else(|| {
            Error::refused(format!("there is no run {id}"), "`deltachain history` lists the runs")
        })
    }

    pub fn unfinished_runs(&self) -> Result<Vec<Run>> {
        self.runs("WHERE ended IS NULL ORDER BY id", [])
    }

    pub fn unfinished_children(&self, parent: RunId) -> Result<Vec<Run>> {
        self.runs("WHERE parent = ?1 AND ended IS NULL", [parent])
    }

    /// Returns `None` if the slot has a run already.
    pub fn insert_run(&self, run: &NewRun) -> Result<Option<Run>> {
        let NewRun { chain, source, cause, date, slot, params, parent } = run;
        let id = self.column(
            "INSERT INTO runs (chain, status, cause, date, slot, params, parent, created, definition)
             VALUES (?1, 'queued', ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING RETURNING id",
            params![
                chain,
                cause,
                date,
                slot,
                to_json(params)?,
                parent,
                Utc::now(),
                self.definition_id(source)?
            ],
        )?;
        id.first().map(|&id| self.run(id)).transpose()
    }

    fn definition_id(&self, source: &str) -> Result<Option<i64>> {
        self.execute("INSERT OR IGNORE INTO definitions (source) VALUES (?1)", [source])?;
        Ok(self.column("SELECT id FROM definitions WHERE source = ?1", [source])?.pop())
    }

    pub fn source_of(&self, run: RunId) -> Result<String> {
        let sql =
            "SELECT source FROM definitions JOIN runs ON definition = definitions.id WHERE runs.id = ?1";
        Ok(self.column(sql, [run])?.pop().unwrap_or_default())
    }

    pub fn begin_run(&self, run: RunId) -> Result<Run> {
        let sql = "UPDATE runs SET status = 'running', started = coalesce(started, ?2), message \
         = NULL WHERE id = ?1";
        self.execute(sql, params![run, Utc::now()])?;
        self.run(run)
    }

    pub fn set_run_status(&self, run: RunId, status: RunStatus, message: Option<&str>) -> Result<Run> {
        let ended = status.has_ended().then(Utc::now);
        let sql = "UPDATE runs SET status = ?2, ended = ?3, message = ?4 WHERE id = ?1";
        self.execute(sql, params![run, status, ended, message])?;
        self.run(run)
    }

    /// Queues an ended run again, under this definition.
    pub fn reopen_run(&self, run: RunId, source: &str) -> Result<Run> {
        let Run { started, ended, .. } = self.run(run)?;
        let idle = started.and(ended).and_then(|ended| (Utc::now() - ended).num_microseconds());
        let sql =
            "UPDATE runs SET repairs = repairs + 1, definition = ?2, idle_us = idle_us + ?3 WHERE id = ?1";
        self.execute(sql, params![run, self.definition_id(source)?, idle.unwrap_or(0).max(0)])?;
        self.set_run_status(run, RunStatus::Queued, None)
    }

    /// Whether a run for `since` or later had succeeded by `deadline`.
    pub fn succeeded_between(
        &self,
        chain: &str,
        since: DateTime<Utc>,
        deadline: DateTime<Utc>,
    ) -> Result<bool> {
        let sql = "SELECT id FROM runs WHERE chain = ?1 AND status = 'success'
                     AND coalesce(slot, created) >= ?2 AND ended <= ?3 ORDER BY id DESC LIMIT 1";
        Ok(!self.column::<RunId>(sql, params![chain, since, deadline])?.is_empty())
    }

    /// Notes whether the chain's newest ending was a failure. Returns whether that is a change.
    pub fn set_failing(&self, chain: &str, failing: bool) -> Result<bool> {
        let sql = if failing {
            "INSERT OR IGNORE INTO failing VALUES (?1)"
        } else {
            "DELETE FROM failing WHERE chain = ?1"
        };
        Ok(self.execute(sql, [chain])? > 0)
    }
}
