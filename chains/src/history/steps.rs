//! The table of steps.

use std::sync::atomic::Ordering;

use chrono::Utc;
use rusqlite::params;

use super::{History, Tables};
use crate::{
    error::Result,
    record::{RunId, StepRecord, StepStatus},
};

impl History {
    /// In the order of the chain.
    pub fn steps(&self, run: RunId) -> Result<Vec<StepRecord>> {
        self.read(|tables| tables.steps_of(run))
    }

    /// The step that worked under this [`key`](crate::StepContext::key), unless it has been forgotten.
    pub fn step_with_key(&self, key: &str) -> Result<Option<StepRecord>> {
        let Some(step) = StepRecord::named_by(key) else { return Ok(None) };
        Ok(self.read(|tables| tables.steps("WHERE run = ?1 AND step = ?2 AND firing = ?3", step))?.pop())
    }

    pub fn all_steps(&self) -> Result<Vec<StepRecord>> {
        self.read(|tables| tables.steps("ORDER BY run, place, firing", []))
    }

    /// The steps of a run that are running or have failed. One that only fails with its members never starts.
    pub fn notable_steps(&self, run: RunId) -> Result<Vec<StepRecord>> {
        self.read(|tables| {
            let clause =
                "WHERE run = ?1 AND status IN ('running', 'failed') AND started IS NOT NULL ORDER BY place";
            tables.steps(clause, [run])
        })
    }

    /// What steps noted with [`note_process`](crate::StepContext::note_process) and did not see end.
    pub fn noted_processes(&self) -> Result<Vec<String>> {
        let sql = "SELECT process FROM steps
                   WHERE run IN (SELECT id FROM runs WHERE ended IS NULL) AND process IS NOT NULL";
        self.read(|tables| tables.column(sql, []))
    }
}

impl Tables<'_> {
    fn steps(&self, clause: &str, params: impl rusqlite::Params) -> Result<Vec<StepRecord>> {
        let sql = format!(
            "SELECT run, step, firing, status, attempt, started, ended, rows, message, help, branch, child,
                    place, tries, generation, passed
             FROM steps {clause}"
        );
        self.all(&sql, params, |row| {
            Ok(StepRecord {
                run: row.get(0)?,
                step: row.get(1)?,
                firing: row.get(2)?,
                status: row.get(3)?,
                attempt: row.get(4)?,
                started: row.get(5)?,
                ended: row.get(6)?,
                rows: row.get(7)?,
                message: row.get(8)?,
                help: row.get(9)?,
                branch: row.get(10)?,
                child: row.get(11)?,
                place: row.get(12)?,
                tries: row.get(13)?,
                generation: row.get(14)?,
                passed: row.get(15)?,
            })
        })
    }

    pub fn steps_of(&self, run: RunId) -> Result<Vec<StepRecord>> {
        self.steps("WHERE run = ?1 ORDER BY place, firing", [run])
    }

    /// The steps of a run and of its children that have ended since `mark`, in that order, and the next mark.
    pub fn steps_ended_since(&self, run: RunId, mark: i64) -> Result<(Vec<StepRecord>, i64)> {
        let clause = "WHERE run IN (
                          WITH RECURSIVE family (id) AS (
                              SELECT ?1 UNION SELECT runs.id FROM runs JOIN family ON runs.parent = family.id)
                          SELECT id FROM family)
                      AND change >= ?2 AND status NOT IN ('waiting', 'running') ORDER BY change, place";
        Ok((self.steps(clause, params![run, mark])?, self.change.load(Ordering::Relaxed)))
    }

    /// Writes all but `child`, which belongs to [`Self::set_child`].
    pub fn save_step(&self, step: &StepRecord) -> Result<()> {
        self.execute(
            "INSERT INTO steps (run, step, firing, status, attempt, started, ended, rows, message, help, branch,
                                place, tries, generation, passed, change)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
             ON CONFLICT DO UPDATE SET
                 status = ?4, attempt = ?5, started = ?6, ended = ?7, rows = ?8, message = ?9, help = ?10,
                 branch = ?11, place = ?12, tries = ?13, generation = ?14, passed = ?15, change = ?16,
                 process = NULL",
            params![
                step.run, step.step, step.firing, step.status, step.attempt, step.started, step.ended, step.rows,
                step.message, step.help, step.branch, step.place, step.tries, step.generation, step.passed,
                self.next_change(),
            ],
        )?;
        Ok(())
    }

    fn next_change(&self) -> i64 {
        self.change.fetch_add(1, Ordering::Relaxed)
    }

    pub fn delete_step(&self, step: &StepRecord) -> Result<()> {
        let sql = "DELETE FROM steps WHERE run = ?1 AND step = ?2 AND firing = ?3";
        self.execute(sql, params![step.run, step.step, step.firing]).map(drop)
    }

    pub fn child_of(&self, run: RunId, step: &str, firing: u32) -> Result<Option<RunId>> {
        let sql = "SELECT child FROM steps WHERE run = ?1 AND step = ?2 AND firing = ?3";
        Ok(self.column(sql, params![run, step, firing])?.pop().flatten())
    }

    pub fn set_child(&self, run: RunId, step: &str, firing: u32, child: Option<RunId>) -> Result<()> {
        let sql = "UPDATE steps SET child = ?4 WHERE run = ?1 AND step = ?2 AND firing = ?3";
        self.execute(sql, params![run, step, firing, child]).map(drop)
    }

    pub fn set_process(&self, run: RunId, step: &str, firing: u32, process: &str) -> Result<()> {
        let sql = "UPDATE steps SET process = ?4 WHERE run = ?1 AND step = ?2 AND firing = ?3";
        self.execute(sql, params![run, step, firing, process]).map(drop)
    }

    /// Gives the steps that have not ended the status for those that had begun, or that for the rest.
    pub fn close_steps(&self, run: RunId, begun: StepStatus, rest: StepStatus, message: &str) -> Result<()> {
        let sql = "UPDATE steps SET status = iif(tries > 0, ?2, ?3), message = iif(tries > 0, ?4, NULL),
                                    ended = iif(tries > 0, ?5, NULL), process = NULL, change = ?6
                   WHERE run = ?1 AND status IN ('waiting', 'running')";
        self.execute(sql, params![run, begun, rest, message, Utc::now(), self.next_change()]).map(drop)
    }
}
