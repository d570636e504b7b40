//! The run history in SQLite. All of this crate's SQL stands in this module.

mod alerts;
mod runs;
mod slots;
mod steps;

use std::{
    path::Path,
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use chrono::Utc;
use parking_lot::Mutex;
pub(crate) use runs::NewRun;
use rusqlite::{Connection, Params, Row, TransactionBehavior};
pub(crate) use slots::Position;

use crate::error::{Error, Result};

const MIGRATIONS: [&str; 2] =
    [include_str!("schema.sql"), "ALTER TABLE runs ADD COLUMN idle_us INTEGER NOT NULL DEFAULT 0"];
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct History {
    connection: Mutex<Connection>,
    change: AtomicI64,
}

/// The tables, inside one transaction.
pub(crate) struct Tables<'a> {
    connection: &'a Connection,
    change: &'a AtomicI64,
}

impl History {
    /// Opens the history for the one process that writes it, and makes it if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let history = Self::on(Connection::open(path)?)?;
        history.connection.lock().pragma_update(None, "journal_mode", "WAL")?;
        history.migrate()?;
        Ok(history)
    }

    /// Opens the history beside its writer. One that has not been made yet reads as empty.
    pub fn open_to_read(path: &Path) -> Result<Self> {
        if path.exists() {
            let history = Self::on(Connection::open(path)?)?;
            if history.version()? > 0 {
                history.migrate()?;
                return Ok(history);
            }
        }
        let empty = Self::on(Connection::open_in_memory()?)?;
        empty.migrate()?;
        Ok(empty)
    }

    fn on(connection: Connection) -> Result<Self> {
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self { connection: Mutex::new(connection), change: AtomicI64::new(Utc::now().timestamp_micros()) })
    }

    fn version(&self) -> Result<usize> {
        self.read(|tables| tables.version())
    }

    fn migrate(&self) -> Result<()> {
        if self.version()? == MIGRATIONS.len() {
            return Ok(());
        }
        self.write(|tables| {
            let version = tables.version()?;
            let missing = MIGRATIONS.get(version..).ok_or_else(|| {
                let reason = format!("the run history has format {version}, which a newer deltachain wrote");
                Error::refused(reason, "upgrade deltachain")
            })?;
            missing.iter().try_for_each(|migration| tables.connection.execute_batch(migration))?;
            Ok(tables.connection.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?)
        })
    }

    /// Writes the history, as it is now, to a new file.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        self.connection
            .lock()
            .execute("VACUUM INTO CAST(? AS TEXT)", [path.as_os_str().as_encoded_bytes()])?;
        Ok(())
    }

    /// A number above that of every step written so far.
    pub fn mark(&self) -> i64 {
        self.change.load(Ordering::Relaxed)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        self.transact(&mut self.connection.lock(), TransactionBehavior::Deferred, read)
    }

    /// One transaction, which outlives a crash of the process but maybe not of the machine.
    pub(crate) fn write<T>(&self, write: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        self.transact(&mut self.connection.lock(), TransactionBehavior::Immediate, write)
    }

    /// One transaction that is synced to disk, with all before it: for what others will rely on, such
    /// as a run's number or the start of a command.
    pub(crate) fn write_durably<T>(&self, write: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        connection.pragma_update(None, "synchronous", "FULL")?;
        let result = self.transact(&mut connection, TransactionBehavior::Immediate, write);
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        result
    }

    /// One transaction that is rolled back.
    pub(crate) fn rehearse<T>(&self, write: impl FnOnce(&Tables) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        write(&Tables { connection: &transaction, change: &self.change })
    }

    fn transact<T>(
        &self,
        connection: &mut Connection,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Tables) -> Result<T>,
    ) -> Result<T> {
        let transaction = connection.transaction_with_behavior(behavior)?;
        let value = work(&Tables { connection: &transaction, change: &self.change })?;
        transaction.commit()?;
        Ok(value)
    }
}

impl Tables<'_> {
    fn version(&self) -> Result<usize> {
        Ok(self.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
    }

    /// Returns the number of rows changed.
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    fn column<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }
}

fn from_json<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, cause.into())
    })
}

fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}
