//! The outbox of alerts.

use chrono::{DateTime, Utc};
use rusqlite::params;

use super::{History, Tables, from_json, to_json};
use crate::{
    alert::{Alert, PendingAlert},
    error::Result,
};

/// A notifier that stays down keeps only its newest alerts.
const MAX_PENDING: u32 = 1000;

impl History {
    /// Oldest first.
    pub fn pending_alerts(&self) -> Result<Vec<PendingAlert>> {
        let sql = "SELECT id, notifier, alert, attempts, next_try, error FROM alerts ORDER BY id";
        self.read(|tables| {
            tables.all(sql, [], |row| {
                Ok(PendingAlert {
                    id: row.get(0)?,
                    notifier: row.get(1)?,
                    alert: from_json(row, 2)?,
                    attempts: row.get(3)?,
                    next_try: row.get(4)?,
                    error: row.get(5)?,
                })
            })
        })
    }

    pub fn remove_alert(&self, id: i64) -> Result<()> {
        self.write(|tables| tables.execute("DELETE FROM alerts WHERE id = ?1", [id]).map(drop))
    }

    pub fn postpone_alert(&self, id: i64, until: DateTime<Utc>, error: &str) -> Result<()> {
        let sql = "UPDATE alerts SET attempts = attempts + 1, next_try = ?2, error = ?3 WHERE id = ?1";
        self.write(|tables| tables.execute(sql, params![id, until, error]).map(drop))
    }
}

impl Tables<'_> {
    pub fn raise_alert(&self, alert: &Alert, notifiers: &[String]) -> Result<()> {
        for notifier in notifiers {
            let sql = "INSERT INTO alerts (notifier, alert, next_try) VALUES (?1, ?2, ?3)";
            self.execute(sql, params![notifier, to_json(alert)?, alert.time])?;
            let sql = "DELETE FROM alerts WHERE id IN
                           (SELECT id FROM alerts WHERE notifier = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)";
            self.execute(sql, params![notifier, MAX_PENDING])?;
        }
        Ok(())
    }
}
