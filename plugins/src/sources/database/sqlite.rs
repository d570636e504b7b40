//! Reads a table or a query of SQLite, where any column may hold any kind of value.

use std::{
    fmt::Write,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use chrono::Utc;
use engine::{FieldType, Result, convert::Typed};
use rusqlite::types::ValueRef;

use super::{
    collect::{Collector, Sink},
    layout::Layout,
    pushdown::{self, Comparison},
    reader::{Clock, Reader, Select, Writers},
};
use crate::connection::{
    Relation, Schema, literal, quote,
    sqlite::{Access, File, Session},
};

const CANCEL_POLL: Duration = Duration::from_millis(50);
/// Below this, fifteen digits of a float still reach the cents.
const EXACT_FLOATS: f64 = 1e13;

pub struct Table<'a> {
    session: Session<'a>,
    from: String,
    schema: Schema,
    cancel: &'a AtomicBool,
}

impl<'a> Table<'a> {
    pub fn open(file: &'a File, relation: &Relation, cancel: &'a AtomicBool) -> Result<Self> {
        let session = file.open(Access::Read)?;
        Ok(Self { schema: session.describe(relation)?, session, from: relation.sql(), cancel })
    }

    fn scan(&self, sql: &str, layout: &Layout<'_>, sink: &mut dyn Sink) -> Result<()> {
        let explain = |cause| self.session.file.explain(cause);
        let mut statement = self.session.database.prepare(sql).map_err(explain)?;
        let (mut rows, mut collector) = (statement.query([]).map_err(explain)?, Collector::new(layout));
        let mut text = String::new();
        while let Some(row) = rows.next().map_err(explain)? {
            for place in 0..layout.columns.len() {
                let kind = layout.shape.fields.get_index(place).map(|(_, field)| field.field_type);
                match (row.get_ref(place).map_err(explain)?, kind) {
                    (ValueRef::Null, _) => collector.null(place),
                    (ValueRef::Text(bytes), _) => collector.text(place, bytes),
                    (ValueRef::Integer(number), Some(FieldType::Int)) => {
                        collector.typed(place, Typed::Long(number))
                    }
                    (ValueRef::Real(number), Some(FieldType::Float)) => {
                        collector.typed(place, Typed::Float(number))
                    }
                    (value, _) => {
                        text.clear();
                        // Writing to a string cannot fail.
                        let _ = spell(value, kind, &mut text);
                        collector.text(place, text.as_bytes());
                    }
                }
            }
            collector.end_row(None, sink)?;
        }
        collector.flush(sink)
    }
}

fn spell(value: ValueRef<'_>, kind: Option<FieldType>, text: &mut String) -> std::fmt::Result {
    match value {
        ValueRef::Integer(number) => write!(text, "{number}"),
        // A decimal is stored as a float, whose binary noise is no part of it.
        ValueRef::Real(number) if kind.is_some_and(FieldType::is_number) && number.abs() < EXACT_FLOATS => {
            write!(text, "{}", format!("{number:.14e}").parse().unwrap_or(number))
        }
        ValueRef::Real(number) => write!(text, "{number}"),
        ValueRef::Blob(bytes) => {
            write!(text, "\\x").and_then(|()| bytes.iter().try_for_each(|byte| write!(text, "{byte:02x}")))
        }
        ValueRef::Null | ValueRef::Text(_) => Ok(()),
    }
}

fn comparison(layout: &Layout<'_>, field: usize) -> Option<Comparison> {
    let (found, def) = (layout.columns[field].as_ref()?, &layout.shape.fields[field]);
    let (column, declared) = (quote(&found.name), found.declared.to_lowercase());
    let is =
        |words: &[&str]| layout.plain(field).is_some() && words.iter().any(|word| declared.contains(word));
    let exact = |ordered: String, constant| {
        let (column, equal) = (column.clone(), column.clone());
        Some(Comparison { column, equal, ordered, constant, is_coarse: false, doubtful: None })
    };
    match def.field_type {
        FieldType::Int if is(&["int"]) => exact(column.clone(), |value| Some(value.to_owned())),
        FieldType::Text if is(&["char", "clob", "text"]) => {
            exact(format!("{column} COLLATE BINARY"), |value| Some(literal(value)))
        }
        // Times are text in many spellings, of which SQLite knows some, to the millisecond.
        FieldType::Date | FieldType::Timestamp if def.format.is_none() => {
            let day = format!("julianday({column})");
            let doubtful = format!(
                "{column} IS NOT NULL AND ({day} IS NULL OR {column} NOT LIKE '____-%' OR {column} LIKE '0000-%')"
            );
            let constant: fn(&str) -> _ =
                |value| Some(format!("julianday({})", literal(value))).filter(|_| value < "9999");
            Some(Comparison {
                column,
                equal: day.clone(),
                ordered: day,
                constant,
                is_coarse: true,
                doubtful: Some(doubtful),
            })
        }
        _ => None,
    }
}

impl Reader for Table<'_> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn read(&self, layout: &Layout<'_>, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        let columns = layout
            .columns
            .iter()
            .map(|column| column.as_ref().map_or("NULL".to_owned(), |column| quote(&column.name)));
        let columns: Vec<_> = columns.collect();
        let filter = pushdown::clause(layout, &select.conditions, |field| comparison(layout, field));
        let order = select.order.map(|field| match comparison(layout, field) {
            Some(Comparison { ordered, .. }) => format!(" ORDER BY {ordered}, {}", columns[field]),
            None => format!(" ORDER BY {}", columns[field]),
        });
        let (order, limit) = (order.unwrap_or_default(), select.limit_clause());
        let sql = format!("SELECT {} FROM {}{filter}{order}{limit}", columns.join(", "), self.from);

        let (interrupt, cancel) = (self.session.database.get_interrupt_handle(), self.cancel);
        thread::scope(|scope| {
            let (_reading, ended) = channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(CANCEL_POLL) == Err(RecvTimeoutError::Timeout) {
                    if cancel.load(Ordering::Relaxed) {
                        interrupt.interrupt();
                    }
                }
            });
            self.scan(&sql, layout, sink)
        })
    }

    fn clock(&self, _: &Layout<'_>, _: usize) -> Result<Clock> {
        let now = Utc::now().timestamp_micros();
        Ok(Clock { now, floor: now })
    }

    /// SQLite has one writer at a time, so rows are committed in the order of their stamps.
    fn writers(&self) -> Result<Option<Writers>> {
        Ok(None)
    }

    fn have_ended(&self, _: &Writers) -> Result<bool> {
        Ok(true)
    }
}
