//! What the log tells of a table's old rows, and whether that is enough for the source's targets.

use engine::{DeltaProcess, Error, Result};

use crate::{
    connection::postgres::Session,
    sources::{database::layout::Layout, settings::Target},
};

/// What keeps a table from being followed, whether it logs whole old rows, and the columns by which it
/// knows a row otherwise. Each partition has a setting of its own.
const FACTS: &str = "
    SELECT CASE WHEN current_setting('wal_level') <> 'logical' THEN 'level'
                WHEN relkind NOT IN ('r', 'p') OR relpersistence <> 'p' THEN 'kind'
                WHEN relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) THEN 'kind'
                WHEN EXISTS (SELECT FROM pg_partition_tree(c.oid) JOIN pg_class leaf ON leaf.oid = relid
                             WHERE isleaf AND leaf.relreplident <> c.relreplident) THEN 'partitions' END,
           relreplident = 'f',
           array(SELECT attname::text FROM pg_index
                 JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                 WHERE indrelid = c.oid AND indimmediate
                   AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END)
    FROM pg_class c WHERE oid = $1";

pub struct Identity {
    /// The columns that tell rows apart. A table that logs whole rows may have none.
    pub key: Vec<String>,
    /// The columns whose change moves a row to another key in some target, or out of the load's filter.
    /// `None`: any update may.
    pub moving: Option<Vec<String>>,
}

impl Identity {
    /// This must pass before the table is published, or the server would refuse its owner's updates.
    pub fn of(
        session: &Session<'_>,
        table: u32,
        layout: &Layout<'_>,
        targets: &[Target],
        filtered: &[usize],
    ) -> Result<Self> {
        let (facts, origin) = (session.query_one(FACTS, &[&table])?, &layout.origin);
        let refuse = |reason: String, help: &str| Err(session.server.refusal(reason, help));
        match facts.get::<_, Option<&str>>(0) {
            None => {}
            Some("level") => {
                return refuse(
                    "`cdc` needs logical decoding".into(),
                    "set wal_level = logical, and restart the server",
                );
            }
            Some("kind") => {
                let reason = format!(
                    "{origin} is a view, is unlogged or has heirs, so the log does not tell its changes"
                );
                return refuse(reason, "read it by a `delta_field`, or follow the tables that hold its rows");
            }
            Some(_) => {
                return refuse(
                    format!("the partitions of {origin} differ in their replica identity"),
                    "give them all that of the table",
                );
            }
        }
        let (is_full, key): (bool, Vec<String>) = (facts.get(1), facts.get(2));
        let lacks = |what: String| {
            let help = "have the log keep whole old rows, with ALTER TABLE … REPLICA IDENTITY FULL";
            Err(Error::refused(format!("the log of {origin} does not tell {what}"), help))
        };
        if !is_full && key.is_empty() {
            return lacks("which row has changed, as it has no primary key".into());
        }
        if !is_full && layout.shape.process == DeltaProcess::BeforeAfter {
            return lacks("the old rows that `delta: before_after` needs".into());
        }

        let column = |field: usize| layout.columns[field].as_ref().map(|column| column.name.clone());
        let mut moving: Vec<String> =
            key.iter().cloned().chain(filtered.iter().copied().filter_map(column)).collect();
        let mut is_unknown = key.is_empty() || !is_full && moving.iter().any(|name| !key.contains(name));
        for target in targets {
            let Target::Keyed { store, copied, computed } = target else { continue };
            let copied: Vec<_> = copied.iter().filter_map(|name| column(layout.field(name)?)).collect();
            if let Some(name) = copied.iter().find(|name| !is_full && !key.contains(name)) {
                return lacks(format!("the `{name}` of a deleted row, which the key of `{store}` needs"));
            }
            moving.extend(copied);
            is_unknown |= *computed && is_full;
        }
        Ok(Self { key, moving: (!is_unknown).then_some(moving) })
    }
}
