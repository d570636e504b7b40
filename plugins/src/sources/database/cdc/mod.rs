//! Change data capture: reads a table once, and from then on its changes from PostgreSQL's log.
//!
//! The sources of a connection share one slot. Each has a position of its own, which is committed with its
//! rows, and the slot follows the one that is furthest behind.

mod changes;
mod identity;
mod pgoutput;
mod position;
mod slot;

use std::{collections::BTreeMap, sync::atomic::AtomicBool, thread::sleep};

use changes::Changes;
use engine::{
    Error, Result,
    source::{Intake, Positions, Wanted},
};
use identity::Identity;
use position::{Lsn, Position, Snapshot};
pub use slot::Backlog;
use slot::Slot;

use super::{
    layout::Layout,
    postgres::{POLL, Table},
    query,
    reader::{Reader, Select},
    stretches::{Read, Stretches},
};
use crate::sources::settings::Binding;
use crate::{
    connection::{
        Connection, NEVER, Relation,
        postgres::{Purpose, Server},
    },
    sources::{SourceDef, shape::Shape},
};

/// The transactions that are writing to a table or its partitions.
const WRITERS: &str = "
    SELECT array(SELECT virtualtransaction FROM pg_locks
                 WHERE mode = 'RowExclusiveLock' AND (relation = $1 OR relation IN (SELECT relid FROM pg_partition_tree($1::oid)))
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))";

pub fn read(def: &SourceDef, shape: &Shape, server: &Server, intake: &dyn Intake) -> Result<Read> {
    let result = follow(def, shape, server, intake);
    if result.is_err() && matches!(intake.wanted(), Wanted::Init { .. }) {
        // A slot that nothing reads would fill the server's disk. If this fails too, `status` shows it.
        let _ = release(def, &|name| intake.position_of(name), None);
    }
    result
}

fn follow(def: &SourceDef, shape: &Shape, server: &Server, intake: &dyn Intake) -> Result<Read> {
    let (binding, relation) = (def.binding()?, query::relation(def, intake.variables())?);
    let Relation::Table(name) = &relation else { unreachable!("`check` lets `cdc` have only a table") };
    let session = server.connect(Purpose::Reading, intake.cancel())?;
    session.execute("SET timezone = 'UTC'")?;
    let (oid, name) = session.require(name)?;
    let table = Table { from: name.quoted(), schema: session.columns(oid)?, session };
    let layout = Layout::new(def, shape, &relation, &table.schema, intake)?;
    let conditions = intake.conditions();
    let filtered: Vec<_> = conditions.iter().map(|condition| condition.field).collect();
    let identity = Identity::of(&table.session, oid, &layout, &binding.targets, &filtered)?;

    let (position, read) = match intake.wanted() {
        Wanted::Since(saved) => {
            let position = Position::read(&saved)
                .ok_or_else(|| start_over(shape, "its position is not one in the log"))?;
            let slot = Slot::locked(&table.session, &position.slot)?;
            let end = check_unbroken(&slot, &position, oid, shape)?;
            let columns = column_numbers(&table, oid)?;
            let is_another = |name: &&String| {
                position.columns.get(*name).is_some_and(|old| columns.get(*name) != Some(old))
            };
            if let Some(name) = layout.columns.iter().flatten().map(|column| &column.name).find(is_another) {
                return Err(start_over(
                    shape,
                    &format!("the column `{name}` was made anew, or has traded its name"),
                ));
            }
            let changes =
                Changes { table: &table, layout: &layout, identity: &identity, position: &position, end };
            let read = Stretches::write(intake, |stretches| changes.read(stretches))?;
            if read.restarts {
                intake.note(format!(
                    "{relation} was truncated, so this request takes the place of all earlier ones"
                ));
            }
            (
                Position {
                    next: end,
                    columns,
                    snapshot: position.snapshot.filter(|snapshot| end < snapshot.until),
                    ..position
                },
                read,
            )
        }
        wanted => {
            let slot =
                slot_in_use(binding, &positions_of(binding, &|name| intake.position_of(name))?).to_owned();
            let position = start(&table, oid, slot)?;
            let read = Stretches::write(intake, |stretches| match wanted {
                Wanted::Init { with_data: false } => Ok(()),
                _ => stretches.restart().and_then(|()| {
                    table.read(&layout, &Select { conditions, ..Select::default() }, stretches)
                }),
            })?;
            (position, read)
        }
    };
    Ok(Read { position: Some((serde_json::to_string(&position)?, Vec::new())), ..read })
}

/// Begins the transaction of the first read, and gives the position that goes on from exactly what it sees.
fn start(table: &Table<'_>, oid: u32, name: String) -> Result<Position> {
    let (session, slot) = (&table.session, Slot::locked(&table.session, &name)?);
    slot.collect(oid, &table.from)?;
    let membership = slot.membership(oid)?.flatten();
    let next = session
        .query_one(&format!("SELECT {}", Lsn::sql("pg_current_wal_flush_lsn()")), &[])?
        .get::<_, i64>(0)
        .into();
    // What these have written so far may not be published, so the read must see it.
    let writers = || session.query_one(WRITERS, &[&oid]).map(|row| row.get::<_, Vec<String>>(0));
    let earlier = writers()?;
    while writers()?.iter().any(|writer| earlier.contains(writer)) {
        sleep(POLL);
    }
    // The lock comes first, since a snapshot does not hide a later TRUNCATE.
    session.execute(&format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK {} IN ACCESS SHARE MODE",
        table.from
    ))?;
    let until = Lsn::sql("pg_current_wal_insert_lsn()");
    let seen = session.query_one(
        &format!("SELECT {until}, txid_snapshot_xmax(s), array(SELECT txid_snapshot_xip(s)) FROM txid_current_snapshot() s"),
        &[],
    )?;
    let snapshot = Snapshot {
        until: seen.get::<_, i64>(0).into(),
        horizon: seen.get::<_, i64>(1) as u32,
        open: seen.get::<_, Vec<i64>>(2).into_iter().map(|xid| xid as u32).collect(),
    };
    let columns = column_numbers(table, oid)?;
    Ok(Position { slot: name.clone(), table: oid, columns, membership, next, snapshot: Some(snapshot) })
}

fn column_numbers(table: &Table<'_>, oid: u32) -> Result<BTreeMap<String, i16>> {
    let sql = "SELECT attname::text, attnum FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";
    Ok(table.session.query(sql, &[&oid])?.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// Refuses to go on if a change could have been missed. Gives the end of the log.
fn check_unbroken(slot: &Slot<'_>, position: &Position, table: u32, shape: &Shape) -> Result<Lsn> {
    let name = slot.name;
    let cause = match slot.standing()? {
        None => format!("the replication slot `{name}` is gone"),
        Some(standing) if standing.kept.is_none() => {
            format!(
                "the server has dropped the log of the replication slot `{name}`, as max_slot_wal_keep_size allows"
            )
        }
        Some(standing) if standing.confirmed > position.next => {
            format!(
                "the replication slot `{name}` has moved past its position: it was made anew, or a copy of the project reads it"
            )
        }
        Some(standing) if standing.end < position.next => {
            "the server's log ends before its position".to_owned()
        }
        _ if table != position.table => {
            "its table is another than the one that it was initialised on".to_owned()
        }
        _ if slot.membership(table)? != Some(position.membership) => {
            format!("its table was taken out of the publication `{name}`")
        }
        Some(standing) => return Ok(standing.end),
    };
    Err(start_over(shape, &cause))
}

fn start_over(shape: &Shape, cause: &str) -> Error {
    Error::refused(
        format!("`{}` cannot go on without missing changes, because {cause}", shape.name),
        format!(
            "run `deltachain reset-delta {}`; the next load then reads the whole table, and its rows take the \
             place of the old",
            shape.name
        ),
    )
}

/// Those of the sources that read the log of the connection.
fn positions_of(binding: &Binding, positions: &Positions<'_>) -> Result<Vec<Position>> {
    let saved: Vec<_> = binding.followers.iter().map(|name| positions(name)).collect::<Result<_>>()?;
    Ok(saved.iter().flatten().filter_map(|saved| Position::read(saved)).collect())
}

/// A slot keeps its name when the project is moved or the connection is renamed.
fn slot_in_use<'a>(binding: &'a Binding, positions: &'a [Position]) -> &'a str {
    positions.first().map_or(&binding.slot, |position| &position.slot)
}

/// Moves the slot up to what every source has committed, or drops it if none reads it any more.
pub fn release(def: &SourceDef, positions: &Positions<'_>, forgotten: Option<&str>) -> Result<()> {
    let (binding, forgotten) = (def.binding()?, forgotten.and_then(Position::read));
    let (Connection::Postgres(server), true) = (&binding.connection, def.cdc || forgotten.is_some()) else {
        return Ok(());
    };
    let positions = positions_of(binding, positions)?;
    let name = forgotten.as_ref().map_or(slot_in_use(binding, &positions), |position| &position.slot);
    let behind =
        positions.iter().filter(|position| position.slot == name).map(|position| position.next).min();
    let tell = || {
        let session = server.connect(Purpose::Reading, &NEVER)?;
        session.execute("SET lock_timeout = '30s'")?;
        let slot = Slot::locked(&session, name)?;
        behind.map_or_else(|| slot.remove(), |place| slot.advance(place))
    };
    tell().map_err(|cause| {
        let until =
            if behind.is_some() { "the next load" } else { "it is dropped, with pg_drop_replication_slot" };
        Error::refused(format!("{cause}; the replication slot `{name}` holds the log back until {until}"), "")
    })
}

impl Backlog {
    /// Of the slot that a source with `cdc` reads. `None` if there is none, and none should be.
    pub fn of(def: &SourceDef, positions: &Positions<'_>, give_up: &AtomicBool) -> Result<Option<Self>> {
        let binding = def.binding()?;
        let Connection::Postgres(server) = &binding.connection else { return Ok(None) };
        let positions = positions_of(binding, positions)?;
        let name = slot_in_use(binding, &positions);
        let standing = server
            .connect(Purpose::Reading, give_up)
            .and_then(|session| Slot::new(&session, name).standing());
        let backlog = Self {
            connection: def.connection.clone().unwrap_or_default(),
            slot: name.to_owned(),
            ..Self::default()
        };
        let error = match standing {
            Ok(Some(slot::Standing { confirmed, kept: Some(kept), end })) => {
                let [held_bytes, unread_bytes] =
                    [kept, confirmed].map(|place| Some(end.0.saturating_sub(place.0)));
                return Ok(Some(Self { held_bytes, unread_bytes, ..backlog }));
            }
            Ok(None) | Err(_) if positions.is_empty() => return Ok(None),
            Ok(_) => "it is lost; its sources need `deltachain reset-delta`".to_owned(),
            Err(Error::Cancelled) => "the server does not answer".to_owned(),
            Err(cause) => cause.to_string(),
        };
        Ok(Some(Self { error: Some(error), ..backlog }))
    }
}
