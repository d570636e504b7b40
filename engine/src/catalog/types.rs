//! The rows of the catalog's tables.

use chrono::{DateTime, Utc};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

use crate::ids::{CommitId, ObjectId, RequestId, RunId};

/// An enum that the catalog holds as a word.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant),+
        }

        impl ToSql for $name {
            fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
                match self {
                    $(Self::$variant => $word.to_sql(assign)),+
                }
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                match value.as_str()? {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(FromSqlError::InvalidType),
                }
            }
        }
    };
}

words! {
    RecordKind { Head = "head", Request = "request", LogEntry = "log", Mark = "mark" }
}

words! {
    /// Sources and stores share their names; DTPs have their own.
    Space { Object = "object", Dtp = "dtp" }
}

words! {
    Effect {
        Change = "change",
        /// A change that an undo has reversed.
        Undone = "undone",
        Undo = "undo",
        Cleanup = "cleanup",
    }
}

pub type RecordKey = (RecordKind, String);

pub struct Record {
    pub key: RecordKey,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    pub space: Space,
    pub id: ObjectId,
    /// In lower case.
    pub name: String,
}

/// How far `cleanup` has freed an object's history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Horizon {
    /// The oldest version that can still be read.
    pub version: CommitId,
    /// The newest change log entry that is gone.
    pub log: RequestId,
}

#[derive(Debug, Clone)]
pub struct Commit {
    pub id: CommitId,
    pub at: DateTime<Utc>,
    pub run: Option<RunId>,
    pub user: Option<String>,
    pub command: Option<String>,
    pub effect: Effect,
    pub report: crate::report::Report,
    pub wrote: Vec<ObjectId>,
    pub fetched_from: Vec<ObjectId>,
}
