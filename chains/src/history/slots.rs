//! The tables behind schedules and triggers.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, NaiveTime, Utc};
use rusqlite::params;

use super::{History, Tables};
use crate::{error::Result, record::LostSlot};

/// How far the planner has got with a chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Position {
    pub fingerprint: String,
    /// Since when the schedule is as it is.
    pub known: DateTime<Utc>,
    pub last_slot: DateTime<Utc>,
    pub deadline: Option<NaiveTime>,
    pub last_deadline: DateTime<Utc>,
}

impl History {
    /// The paused chains, in lower case.
    pub fn paused(&self) -> Result<HashSet<String>> {
        self.read(|tables| tables.paused())
    }

    /// Returns whether that is a change. A resumed schedule starts from `now`.
    pub fn set_paused(&self, chain: &str, paused: bool, now: DateTime<Utc>) -> Result<bool> {
        self.write_durably(|tables| {
            if paused {
                return Ok(tables.execute("INSERT OR IGNORE INTO paused VALUES (?1)", [chain])? > 0);
            }
            let resumed = tables.execute("DELETE FROM paused WHERE chain = ?1", [chain])? > 0;
            if resumed {
                let sql = "UPDATE positions SET last_slot = max(last_slot, ?2) WHERE chain = ?1";
                tables.execute(sql, params![chain.to_lowercase(), now])?;
            }
            Ok(resumed)
        })
    }

    /// The deadline that each late chain has missed, by its name in lower case.
    pub fn late(&self) -> Result<HashMap<String, DateTime<Utc>>> {
        let entry = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?.to_lowercase(), row.get(1)?));
        Ok(self
            .read(|tables| tables.all("SELECT chain, deadline FROM late", [], entry))?
            .into_iter()
            .collect())
    }

    /// Newest first.
    pub fn lost_slots(
        &self,
        chain: Option<&str>,
        until: Option<DateTime<Utc>>,
        limit: u32,
    ) -> Result<Vec<LostSlot>> {
        let only = if chain.is_some() { "chain = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT chain, slot, status, message FROM lost_slots
             WHERE {only} AND (?3 IS NULL OR slot <= ?3) ORDER BY slot DESC LIMIT ?2"
        );
        self.read(|tables| {
            tables.all(&sql, params![chain, limit, until], |row| {
                Ok(LostSlot {
                    chain: row.get(0)?,
                    slot: row.get(1)?,
                    status: row.get(2)?,
                    message: row.get(3)?,
                })
            })
        })
    }

    pub fn missed_since(&self, chain: &str, since: DateTime<Utc>) -> Result<u32> {
        let sql = "SELECT count(*) FROM lost_slots WHERE chain = ?1 AND slot >= ?2 AND status = 'missed'";
        Ok(self.read(|tables| tables.column(sql, params![chain, since]))?.pop().unwrap_or(0))
    }

    /// The files that have already started the chain, as the caller described them.
    pub fn seen_files(&self, chain: &str) -> Result<BTreeSet<String>> {
        let files =
            self.read(|tables| tables.column("SELECT file FROM seen_files WHERE chain = ?1", [chain]))?;
        Ok(files.into_iter().collect())
    }
}

impl Tables<'_> {
    pub fn paused(&self) -> Result<HashSet<String>> {
        Ok(self
            .column::<String>("SELECT chain FROM paused", [])?
            .iter()
            .map(|name| name.to_lowercase())
            .collect())
    }

    /// By the chain's name in lower case.
    pub fn positions(&self) -> Result<HashMap<String, Position>> {
        let sql = "SELECT chain, fingerprint, known, last_slot, deadline, last_deadline FROM positions";
        let positions = self.all(sql, [], |row| {
            let position = Position {
                fingerprint: row.get(1)?,
                known: row.get(2)?,
                last_slot: row.get(3)?,
                deadline: row.get(4)?,
                last_deadline: row.get(5)?,
            };
            Ok((row.get::<_, String>(0)?.to_lowercase(), position))
        })?;
        Ok(positions.into_iter().collect())
    }

    pub fn save_position(&self, chain: &str, position: &Position) -> Result<()> {
        let Position { fingerprint, known, last_slot, deadline, last_deadline } = position;
        let sql = "INSERT OR REPLACE INTO positions VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.execute(
            sql,
            params![chain.to_lowercase(), fingerprint, known, last_slot, deadline, last_deadline],
        )
        .map(drop)
    }

    pub fn delete_position(&self, chain: &str) -> Result<()> {
        self.execute("DELETE FROM positions WHERE chain = ?1", [chain]).map(drop)
    }

    pub fn lose_slot(&self, LostSlot { chain, slot, status, message }: &LostSlot) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO lost_slots VALUES (?1, ?2, ?3, ?4)";
        self.execute(sql, params![chain, slot, status, message]).map(drop)
    }

    pub fn set_late(&self, chain: &str, deadline: DateTime<Utc>) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO late VALUES (?1, ?2)", params![chain, deadline]).map(drop)
    }

    pub fn clear_late(&self, chain: &str) -> Result<()> {
        self.execute("DELETE FROM late WHERE chain = ?1", [chain]).map(drop)
    }

    pub fn raise_event(&self, name: &str) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO events VALUES (?1, ?2)", params![name, Utc::now()]).map(drop)
    }

    pub fn event_since(&self, name: &str, since: DateTime<Utc>) -> Result<bool> {
        let sql = "SELECT name FROM events WHERE name = ?1 AND time >= ?2";
        Ok(!self.column::<String>(sql, params![name, since])?.is_empty())
    }

    pub fn set_seen_files(&self, chain: &str, files: &BTreeSet<String>) -> Result<()> {
        self.execute("DELETE FROM seen_files WHERE chain = ?1", [chain])?;
        files.iter().try_for_each(|file| {
            self.execute("INSERT INTO seen_files VALUES (?1, ?2)", [chain, file]).map(drop)
        })
    }
}
