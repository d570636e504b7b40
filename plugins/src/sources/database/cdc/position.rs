//! How far a source has read the log.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// A place in the log, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lsn(pub u64);

impl Lsn {
    /// The SQL that gives a place as a number.
    pub fn sql(place: &str) -> String {
        format!("({place} - '0/0')::int8")
    }
}

impl From<i64> for Lsn {
    fn from(bytes: i64) -> Self {
        Self(bytes.cast_unsigned())
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    pub slot: String,
    pub table: u32,
    /// The number of each of its columns, which a column made anew or renamed does not have.
    pub columns: BTreeMap<String, i16>,
    /// The table's entry in the publication, which changes if it is taken out and put back.
    pub membership: Option<u32>,
    /// Every transaction that committed before it is loaded.
    pub next: Lsn,
    /// Some later ones are too, if the first read saw them.
    pub snapshot: Option<Snapshot>,
}

impl Position {
    pub fn read(saved: &str) -> Option<Self> {
        serde_json::from_str(saved).ok()
    }

    pub fn has_loaded(&self, commit: Lsn, xid: u32) -> bool {
        commit < self.next
            || self.snapshot.as_ref().is_some_and(|snapshot| commit < snapshot.until && snapshot.sees(xid))
    }
}

/// The transactions that the first read of a table saw.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// None of them committed from here on.
    pub until: Lsn,
    /// They are those that began before this one, except for the `open`.
    pub horizon: u32,
    pub open: Vec<u32>,
}

impl Snapshot {
    /// Transaction numbers run in a circle.
    fn sees(&self, xid: u32) -> bool {
        xid.wrapping_sub(self.horizon).cast_signed() < 0 && !self.open.contains(&xid)
    }
}
