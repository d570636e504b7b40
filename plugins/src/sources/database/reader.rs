//! What loads ask of a database, whichever it is.

use engine::{Result, source::Condition};
use serde::{Deserialize, Serialize};

use super::{collect::Sink, layout::Layout};
use crate::connection::Schema;

/// Which rows to read. The database may send more.
#[derive(Clone, Default)]
pub struct Select {
    pub conditions: Vec<Condition>,
    /// The field that they must rise by.
    pub order: Option<usize>,
    pub limit: Option<usize>,
}

impl Select {
    /// What ends the statement.
    pub fn limit_clause(&self) -> String {
        self.limit
            .and_then(|rows| i64::try_from(rows).ok())
            .map(|rows| format!(" LIMIT {rows}"))
            .unwrap_or_default()
    }
}

/// The database's time, in microseconds and as a column has it.
pub struct Clock {
    pub now: i64,
    /// No row that is written from now on has an earlier stamp.
    pub floor: i64,
}

/// Transactions that were open at some moment, and could still commit rows with older stamps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Writers {
    /// Each is `PROCESS:TRANSACTION`.
    pub sessions: Vec<String>,
    /// On a standby, which sees no sessions of its primary: the first transaction that came later.
    pub horizon: i64,
}

/// A table or a query.
pub trait Reader {
    fn schema(&self) -> &Schema;

    fn read(&self, layout: &Layout<'_>, select: &Select, sink: &mut dyn Sink) -> Result<()>;

    /// Reads the row with the highest value in a field, and maybe others.
    fn read_highest(
        &self,
        layout: &Layout<'_>,
        select: &Select,
        field: usize,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.read(&layout.only(field), select, sink)
    }

    fn clock(&self, layout: &Layout<'_>, field: usize) -> Result<Clock>;

    /// The transactions that are open now and do not end within a moment, if there are any.
    fn writers(&self) -> Result<Option<Writers>>;

    fn have_ended(&self, writers: &Writers) -> Result<bool>;
}
