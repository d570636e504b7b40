//! Reads a table or a query of PostgreSQL, as a stream of binary COPY.

mod binary;
mod sql;

use std::time::{Duration, Instant};

use binary::Rows;
use engine::Result;
use futures::TryStreamExt;
pub use sql::as_text;

use super::{
    collect::Sink,
    layout::Layout,
    reader::{Clock, Reader, Select, Writers},
};
use crate::connection::{
    Relation, Schema,
    postgres::{Purpose, Session},
    quote,
};

/// So long a delta waits for open transactions, to spare the next one reading its rows again.
const PATIENCE: Duration = Duration::from_secs(1);
pub const POLL: Duration = Duration::from_millis(10);

/// The open transactions of users in this database, as any user may see them; whether a prepared one
/// waits; and on a standby the oldest that is open on the primary, and the next to come.
const OPEN: &str = "
    SELECT array(SELECT pid || ':' || virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
                 WHERE virtualxid = virtualtransaction AND datname = current_database()
                   AND usesysid IS NOT NULL AND application_name <> $1),
           EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()),
           CASE WHEN pg_is_in_recovery() THEN txid_snapshot_xmin(txid_current_snapshot()) END,
           txid_snapshot_xmax(txid_current_snapshot())";

pub struct Table<'a> {
    pub session: Session<'a>,
    /// What stands after `FROM`.
    pub from: String,
    pub schema: Schema,
}

impl<'a> Table<'a> {
    pub fn open(session: Session<'a>, relation: &Relation) -> Result<Self> {
        let (from, schema) = match relation {
            Relation::Table(table) => {
                let (oid, name) = session.require(table)?;
                (name.quoted(), session.columns(oid)?)
            }
            Relation::Query(_) => (relation.sql(), session.describe(relation)?),
        };
        session.execute("SET default_transaction_read_only = on")?;
        Ok(Self { session, from, schema })
    }

    fn copy(&self, query: &str, mut rows: Rows<'_>, sink: &mut dyn Sink) -> Result<()> {
        let Session { client, server, .. } = &self.session;
        self.session.run(async {
            let copy = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
            let mut stream =
                std::pin::pin!(client.copy_out(&copy).await.map_err(|error| server.explain(error))?);
            while let Some(message) = stream.try_next().await.map_err(|error| server.explain(error))? {
                rows.take(&message, sink)?;
            }
            rows.finish(sink)
        })
    }
}

impl Reader for Table<'_> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn read(&self, layout: &Layout<'_>, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        let (columns, wires): (Vec<_>, _) =
            (0..layout.columns.len()).map(|place| sql::output(layout, place)).unzip();
        let order = select.order.and_then(|field| layout.columns[field].as_ref());
        let query = format!(
            "SELECT {} FROM (SELECT * FROM {}{}) AS source{}",
            columns.join(", "),
            self.from,
            sql::filter(layout, &select.conditions),
            order
                .map(|column| format!(" ORDER BY source.{} NULLS FIRST", quote(&column.name)))
                .unwrap_or_default()
        );
        self.copy(&(query + &select.limit_clause()), Rows::new(layout, wires), sink)
    }

    fn read_highest(
        &self,
        layout: &Layout<'_>,
        select: &Select,
        field: usize,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let layout = layout.only(field);
        let Some((column, _)) = layout.plain(field).filter(|(_, field)| !field.round) else {
            return self.read(&layout, select, sink);
        };
        let (columns, wires): (Vec<_>, _) =
            (0..layout.columns.len()).map(|place| sql::output(&layout, place)).unzip();
        let query = format!(
            "SELECT {} FROM (SELECT max({name}) AS {name} FROM {}{}) AS source",
            columns.join(", "),
            self.from,
            sql::filter(&layout, &select.conditions),
            name = quote(&column.name),
        );
        self.copy(&query, Rows::new(&layout, wires), sink)
    }

    /// A column with no zone may be stamped in UTC or in the database's zone, whose clock may be about to
    /// be set back.
    fn clock(&self, layout: &Layout<'_>, field: usize) -> Result<Clock> {
        let micros = |time: &str| format!("(extract(epoch FROM {time}) * 1000000)::int8");
        let (now, floor) = match layout.columns[field].as_ref().is_some_and(sql::has_zone) {
            true => ("now()", "now()"),
            false => (
                "localtimestamp",
                "least(localtimestamp, now() AT TIME ZONE 'UTC', (now() + '2 hours')::timestamp - interval '2 hours')",
            ),
        };
        let row = self.session.query_one(&format!("SELECT {}, {}", micros(now), micros(floor)), &[])?;
        Ok(Clock { now: row.get(0), floor: row.get(1) })
    }

    fn writers(&self) -> Result<Option<Writers>> {
        let open = self.session.query_one(OPEN, &[&Purpose::Reading.application()])?;
        let (writers, since) = (Writers { sessions: open.get(0), horizon: open.get(3) }, Instant::now());
        while !self.have_ended(&writers)? {
            if since.elapsed() > PATIENCE {
                return Ok(Some(writers));
            }
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    fn have_ended(&self, writers: &Writers) -> Result<bool> {
        let open = self.session.query_one(OPEN, &[&Purpose::Reading.application()])?;
        let (sessions, is_prepared, oldest): (Vec<String>, bool, Option<i64>) =
            (open.get(0), open.get(1), open.get(2));
        Ok(!is_prepared
            && oldest.is_none_or(|oldest| oldest >= writers.horizon)
            && !writers.sessions.iter().any(|session| sessions.contains(session)))
    }
}
