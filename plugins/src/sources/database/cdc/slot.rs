//! A connection's replication slot, and its publication of the same name.

use engine::{Error, Result};
use serde::{Deserialize, Serialize};

use super::position::Lsn;
use crate::connection::{postgres::Session, quote};

/// The comment on a publication that a first load has made.
const OURS: &str = "made by deltachain";

pub struct Slot<'a> {
    session: &'a Session<'a>,
    pub name: &'a str,
}

/// How much of the log a slot holds back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub connection: String,
    pub slot: String,
    /// The log that the server must keep.
    pub held_bytes: Option<u64>,
    /// The part of it that not every source has loaded.
    pub unread_bytes: Option<u64>,
    /// Why there are no figures.
    pub error: Option<String>,
}

pub struct Standing {
    /// It can deliver the transactions that committed from here on.
    pub confirmed: Lsn,
    /// The server keeps its log from here on. `None`: it has given the slot up.
    pub kept: Option<Lsn>,
    /// The end of the log.
    pub end: Lsn,
}

impl<'a> Slot<'a> {
    pub fn new(session: &'a Session<'a>, name: &'a str) -> Self {
        Self { session, name }
    }

    /// Waits until no other session uses the slot, such as one that a killed process has left at work.
    pub fn locked(session: &'a Session<'a>, name: &'a str) -> Result<Self> {
        session.query("SELECT pg_advisory_lock(hashtextextended($1, 0))", &[&name])?;
        Ok(Self::new(session, name))
    }

    /// `None` if there is no such slot.
    pub fn standing(&self) -> Result<Option<Standing>> {
        let [confirmed, kept, end] =
            ["coalesce(confirmed_flush_lsn, '0/0')", "restart_lsn", "pg_current_wal_flush_lsn()"]
                .map(Lsn::sql);
        let sql = format!(
            "SELECT {confirmed}, CASE WHEN wal_status <> 'lost' THEN {kept} END, {end}
             FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()"
        );
        Ok(self.session.query(&sql, &[&self.name])?.pop().map(|row| Standing {
            confirmed: row.get::<_, i64>(0).into(),
            kept: row.get::<_, Option<i64>>(1).map(Lsn::from),
            end: row.get::<_, i64>(2).into(),
        }))
    }

    /// `None` unless every change to every row of the table is published; else its entry, if it has its own.
    pub fn membership(&self, table: u32) -> Result<Option<Option<u32>>> {
        let sql = "SELECT (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = $2)
                   FROM pg_publication p
                   WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
                     AND $2 IN (SELECT relid FROM pg_get_publication_tables(pubname::text) t
                                WHERE to_jsonb(t) ->> 'qual' IS NULL)";
        Ok(self.session.query(sql, &[&self.name, &table])?.pop().map(|row| row.get(0)))
    }

    /// Makes sure that the slot collects the table's changes from now on. `sql` is the table's name.
    pub fn collect(&self, table: u32, sql: &str) -> Result<()> {
        let (session, publication) = (self.session, quote(self.name));
        let is_new =
            session.query("SELECT FROM pg_publication WHERE pubname = $1", &[&self.name])?.is_empty();
        // A slot cannot read the log from before its publication was made.
        if is_new || self.standing()?.is_some_and(|standing| standing.kept.is_none()) {
            self.drop_slot()?;
        }
        if is_new {
            session.execute(&format!(
                "CREATE PUBLICATION {publication} WITH (publish_via_partition_root);
                 COMMENT ON PUBLICATION {publication} IS '{OURS}'"
            ))?;
        }
        let listed = "SELECT FROM pg_get_publication_tables($1) WHERE relid = $2";
        if session.query(listed, &[&self.name, &table])?.is_empty() {
            session.execute(&format!("ALTER PUBLICATION {publication} ADD TABLE ONLY {sql}"))?;
        }
        if self.membership(table)?.is_none() {
            return Err(Error::refused(
                format!(
                    "the publication {publication} leaves out some rows of {sql}, or some kinds of change"
                ),
                "publish all of them, or give the connection another `slot`",
            ));
        }
        if self.standing()?.is_none() {
            session.query("SELECT FROM pg_create_logical_replication_slot($1, 'pgoutput')", &[&self.name])?;
        }
        Ok(())
    }

    /// Lets the server forget the log before `place`.
    pub fn advance(&self, place: Lsn) -> Result<()> {
        if self.standing()?.is_some_and(|standing| standing.kept.is_some() && standing.confirmed < place) {
            self.session
                .query(&format!("SELECT FROM pg_replication_slot_advance($1, '{place}')"), &[&self.name])?;
        }
        Ok(())
    }

    /// A publication that someone else has made stays.
    pub fn remove(&self) -> Result<()> {
        self.drop_slot()?;
        let own =
            "SELECT FROM pg_publication WHERE pubname = $1 AND obj_description(oid, 'pg_publication') = $2";
        match self.session.query(own, &[&self.name, &OURS])?.is_empty() {
            true => Ok(()),
            false => self.session.execute(&format!("DROP PUBLICATION {}", quote(self.name))),
        }
    }

    fn drop_slot(&self) -> Result<()> {
        let sql = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
                   WHERE slot_name = $1 AND database = current_database()";
        self.session.query(sql, &[&self.name]).map(drop)
    }
}
