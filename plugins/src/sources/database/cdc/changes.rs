//! Turns the log's changes to one table into images.

use engine::{DeltaProcess, Error, FieldType, RecordMode, Result, source::UNAVAILABLE};
use futures::future::try_join_all;
use tokio_postgres::{Row, types::ToSql};

use super::{
    identity::Identity,
    pgoutput::{Message, Tuple, Value},
    position::{Lsn, Position},
};
use crate::{
    connection::{Column, literal, quote},
    sources::database::{
        collect::Collector,
        layout::Layout,
        postgres::{Table, as_text},
        stretches::Stretches,
    },
};

/// So many messages are in memory at a time.
const FETCHED: usize = 4096;

pub struct Changes<'a> {
    pub table: &'a Table<'a>,
    pub layout: &'a Layout<'a>,
    pub identity: &'a Identity,
    pub position: &'a Position,
    /// Transactions that commit from here on are left to the next load.
    pub end: Lsn,
}

struct Image<'a> {
    mode: RecordMode,
    /// For each place of the layout.
    values: Tuple<'a>,
    /// If a value is missing: the row's key, to ask the table for it.
    key: Option<Vec<&'a str>>,
}

/// Where the log's tuples have each column.
#[derive(Default)]
struct Places {
    fields: Vec<Option<usize>>,
    key: Vec<Option<usize>>,
    moving: Option<Vec<usize>>,
    /// Whether old rows are whole.
    is_full: bool,
}

impl Places {
    /// Stands in for the old row of an update that has kept its key, if that may have moved it all the same.
    fn old_key<'m>(&self, new: &Tuple<'m>) -> Option<Tuple<'m>> {
        let key_only = |(place, value): (usize, &Value<'m>)| {
            if self.key.contains(&Some(place)) { *value } else { Value::Null }
        };
        self.moving.is_none().then(|| new.iter().enumerate().map(key_only).collect())
    }
}

fn garbled() -> Error {
    Error::refused("a message of the log cannot be read", "run again; nothing was loaded")
}

impl Changes<'_> {
    /// Only peeks: the slot stays where it is until the rows are committed.
    pub fn read(&self, stretches: &mut Stretches<'_>) -> Result<()> {
        let (session, Position { slot, table, .. }) = (&self.table.session, self.position);
        session.execute(&format!(
            "BEGIN; DECLARE changes NO SCROLL CURSOR FOR
             SELECT data FROM pg_logical_slot_peek_binary_changes(
                 {}, '{}', NULL, 'proto_version', '1', 'publication_names', {})
             WHERE get_byte(data, 0) IN (ascii('B'), ascii('T')) OR substr(data, 2, 4) = '\\x{table:08x}'",
            literal(slot),
            self.end,
            literal(&quote(slot)),
        ))?;
        let (mut collector, mut places, mut is_due) = (Collector::new(self.layout), Places::default(), false);
        loop {
            let (messages, mut images) =
                (session.query(&format!("FETCH {FETCHED} FROM changes"), &[])?, Vec::new());
            for message in &messages {
                match Message::read(message.get(0)).ok_or_else(garbled)? {
                    Message::Begin { commit, xid } => {
                        is_due = commit < self.end && !self.position.has_loaded(commit, xid)
                    }
                    Message::Relation(columns) => places = self.places(&columns),
                    Message::Change { is_update, old, new } if is_due => {
                        let old = old.or_else(|| places.old_key(new.as_ref().filter(|_| is_update)?));
                        self.images(&places, old, new, &mut images)?;
                    }
                    Message::Truncate(tables) if is_due && tables.contains(table) => {
                        (collector, images) = (Collector::new(self.layout), Vec::new());
                        stretches.restart()?;
                    }
                    _ => {}
                }
            }
            let mut rows = self.look_up(&images)?.into_iter();
            for image in &images {
                let row = image.key.as_ref().and_then(|_| rows.next()).flatten();
                self.collect(image, row.as_ref(), &mut collector);
                collector.end_row(Some(image.mode), stretches)?;
            }
            if messages.len() < FETCHED {
                collector.flush(stretches)?;
                return session.execute("COMMIT");
            }
        }
    }

    fn places(&self, columns: &[(&[u8], bool)]) -> Places {
        let place = |name: &String| columns.iter().position(|(own, _)| *own == name.as_bytes());
        Places {
            fields: self.layout.columns.iter().map(|column| place(&column.as_ref()?.name)).collect(),
            key: self.identity.key.iter().map(place).collect(),
            moving: self.identity.moving.as_ref().and_then(|names| names.iter().map(place).collect()),
            is_full: columns.iter().all(|(_, is_old)| *is_old),
        }
    }

    fn images<'m>(
        &self,
        places: &Places,
        old: Option<Tuple<'m>>,
        mut new: Option<Tuple<'m>>,
        images: &mut Vec<Image<'m>>,
    ) -> Result<()> {
        for (new, old) in new.iter_mut().flatten().zip(old.iter().flatten()) {
            if *new == Value::Unchanged && *old != Value::Null {
                *new = *old;
            }
        }
        let moves = match (&old, &new, &places.moving) {
            (Some(old), Some(new), Some(moving)) => {
                moving.iter().any(|&place| old.get(place) != new.get(place))
            }
            _ => true,
        };
        let mut add = |mode, tuple: &Tuple<'m>| images.push(self.image(mode, tuple, places));
        if self.layout.shape.process == DeltaProcess::BeforeAfter {
            self.check_whole(places)?;
            old.iter().for_each(|old| add(if moves { RecordMode::Reverse } else { RecordMode::Before }, old));
        } else if let Some(old) = old.as_ref().filter(|_| moves) {
            add(RecordMode::Delete, old);
        }
        new.iter().for_each(|new| add(if moves { RecordMode::New } else { RecordMode::After }, new));
        Ok(())
    }

    /// An old row cannot be completed from the table.
    fn check_whole(&self, places: &Places) -> Result<()> {
        let mut columns = self.layout.columns.iter().zip(&places.fields);
        let what = match columns.find_map(|(column, place)| column.as_ref().filter(|_| place.is_none())) {
            Some(column) => format!("the column `{}`, which is generated or was added later", column.name),
            None if places.is_full => return Ok(()),
            None => "whole old rows".to_owned(),
        };
        Err(Error::refused(
            format!("the log of {} lacks {what}, so it has no before images", self.layout.origin),
            format!(
                "leave such a field out, or start over with `deltachain reset-delta {}`",
                self.layout.shape.name
            ),
        ))
    }

    /// The log lacks long values that an update has not touched, generated columns, and columns that
    /// were added or renamed since.
    fn image<'m>(&self, mode: RecordMode, tuple: &Tuple<'m>, places: &Places) -> Image<'m> {
        let at = |place: &Option<usize>| tuple.get((*place)?).copied();
        let value = |(place, column): (_, &Option<Column>)| match at(place) {
            None if column.is_some() && mode != RecordMode::Delete => Value::Unchanged,
            found => found.unwrap_or(Value::Null),
        };
        let values: Tuple<'m> = places.fields.iter().zip(&self.layout.columns).map(value).collect();
        let text = |place| match at(place)? {
            Value::Text(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        };
        let is_partial = values.contains(&Value::Unchanged) && !places.key.is_empty();
        Image { mode, values, key: is_partial.then(|| places.key.iter().map(text).collect()).flatten() }
    }

    /// Today's row for each image that has a key. It may be newer than the image; the change that made it
    /// so is then still to come, so the store ends up right.
    fn look_up(&self, images: &[Image<'_>]) -> Result<Vec<Option<Row>>> {
        let keys: Vec<_> = images.iter().filter_map(|image| image.key.as_ref()).collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let Table { session, from, schema } = self.table;
        let columns =
            self.layout.columns.iter().map(|column| column.as_ref().map_or("NULL::text".to_owned(), as_text));
        let tests = self.identity.key.iter().filter_map(|name| schema.column(name)).zip(1..);
        let tests = tests.map(|(column, number)| {
            format!("{} = ${number}::text::{}", quote(&column.name), column.declared)
        });
        let sql = format!(
            "SELECT {} FROM {from} WHERE {}",
            columns.collect::<Vec<_>>().join(", "),
            tests.collect::<Vec<_>>().join(" AND ")
        );
        let statement = &session.wait(session.client.prepare(&sql))?;
        // The questions are sent without waiting for the answers.
        let ask = async |key: &Vec<&str>| {
            let key: Vec<_> = key.iter().map(|value| value as &(dyn ToSql + Sync)).collect();
            session.client.query_opt(statement, &key).await
        };
        session.wait(try_join_all(keys.into_iter().map(ask)))
    }

    fn collect(&self, image: &Image<'_>, row: Option<&Row>, collector: &mut Collector<'_>) {
        let Layout { shape, columns, figures, .. } = self.layout;
        for (place, value) in image.values.iter().enumerate() {
            let text = match (value, row) {
                (Value::Text(text), _) => Some(*text),
                (Value::Unchanged, Some(row)) => row.get::<_, Option<&str>>(place).map(str::as_bytes),
                // The row has gone since, which a later change will tell.
                (Value::Unchanged, None) if shape.fields[place].field_type == FieldType::Text => {
                    Some(UNAVAILABLE.as_bytes())
                }
                _ => None,
            };
            match text {
                None => collector.null(place),
                Some(text) if image.mode.retracts() && figures.contains(&place) => {
                    match text.strip_prefix(b"-") {
                        Some(size) => collector.text(place, size),
                        None => collector.text(place, &[b"-", text].concat()),
                    }
                }
                Some(text) if columns[place].as_ref().is_some_and(Column::is_padded) => {
                    let length = text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
                    collector.text(place, &text[..length]);
                }
                Some(text) => collector.text(place, text),
            }
        }
    }
}
