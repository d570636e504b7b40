//! The SQLite catalog. All of its SQL stands in this folder.

mod commit;
mod read;
mod types;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

pub use commit::{Amendment, NewCommit};
use parking_lot::Mutex;
pub use read::Reader;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
pub use types::{Commit, Effect, Horizon, Name, Record, RecordKey, RecordKind, Space};

use crate::{
    error::{Error, Result},
    fail_point::FailPoints,
    ids::{RequestId, SetId},
    storage::CATALOG,
};

/// Each brings the format one version further.
const MIGRATIONS: &[&str] = &[include_str!("0001_initial.sql")];
/// The `died` of a record that is in the newest version.
const ALIVE: i64 = i64::MAX;
/// Readers wait for nothing longer than SQLite's recovery after a crash.
const BUSY: Duration = Duration::from_secs(60);
/// So many free pages are not worth giving back.
const FEW_PAGES: i64 = 1024;

pub struct Catalog {
    path: PathBuf,
    writer: Option<Mutex<Connection>>,
    last_request: AtomicI64,
    last_set: AtomicI64,
    fail_points: FailPoints,
}

impl Catalog {
    pub fn open(home: &Path, fail_points: FailPoints) -> Result<Self> {
        let path = home.join(CATALOG);
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(BUSY)?;
        let version = format_version(&connection, &path)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        migrate(&mut connection, version)?;
        let (request, set): (i64, i64) =
            connection.query_row("SELECT request, set_id FROM counters", (), |row| row.try_into())?;
        Ok(Self {
            path,
            writer: Some(Mutex::new(connection)),
            last_request: request.into(),
            last_set: set.into(),
            fail_points,
        })
    }

    pub fn read_only(home: &Path) -> Self {
        Self {
            path: home.join(CATALOG),
            writer: None,
            last_request: 0.into(),
            last_set: 0.into(),
            fail_points: FailPoints::default(),
        }
    }

    /// The catalog as it is now, whatever is committed while the reader lives.
    pub fn read(&self) -> Result<Reader> {
        if self.path.exists() {
            let connection = self.connect()?;
            connection.execute_batch("PRAGMA query_only = ON; BEGIN")?;
            if format_version(&connection, &self.path)? > 0 {
                return Ok(Reader::new(connection));
            }
        }
        let mut empty = Connection::open_in_memory()?;
        migrate(&mut empty, 0)?;
        Ok(Reader::new(empty))
    }

    /// Writes the catalog, as it is now, into another state folder.
    pub fn copy_into(&self, home: &Path) -> Result<()> {
        if self.path.exists() {
            let (connection, copy) = (self.connect()?, home.join(CATALOG));
            connection.execute("VACUUM INTO CAST(? AS TEXT)", (copy.as_os_str().as_encoded_bytes(),))?;
            crate::storage::sync_path(&copy).map_err(Error::io("sync", copy))?;
        }
        Ok(())
    }

    /// Gives back to the disk what a cleanup has freed, if that is most of the file.
    pub fn shrink(&self) -> Result<()> {
        let Some(connection) = self.writer.as_ref().map(Mutex::lock) else { return Ok(()) };
        let pages = |which| connection.pragma_query_value(None, which, |row| row.get::<_, i64>(0));
        if pages("freelist_count")? > (pages("page_count")? / 2).max(FEW_PAGES) {
            connection.execute_batch("VACUUM")?;
        }
        Ok(())
    }

    fn connect(&self) -> Result<Connection> {
        let connection =
            Connection::open_with_flags(&self.path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        connection.busy_timeout(BUSY)?;
        Ok(connection)
    }

    pub fn next_request(&self) -> RequestId {
        RequestId(self.last_request.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn next_set(&self) -> SetId {
        SetId(self.last_set.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

fn format_version(connection: &Connection, path: &Path) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        return Err(Error::refused(
            format!(
                "the catalog {} has format version {version}, and this deltachain knows only up to {}",
                path.display(),
                MIGRATIONS.len()
            ),
            "use the newer deltachain that wrote it",
        ));
    }
    Ok(version as usize)
}

fn migrate(connection: &mut Connection, from: usize) -> Result<()> {
    for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(from) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}
