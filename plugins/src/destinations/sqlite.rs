//! An SQLite table, written in one transaction together with the shipment's label.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use engine::{
    Error, FieldType, RecordMode, Result,
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{Float64Type, Int64Type},
        util::display::{ArrayFormatter, FormatOptions},
    },
    destination::{Cargo, Destination, Holding, Label, Shipment},
};
use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{OptionalExtension, params_from_iter, types::Value};

use super::table::{self, LABELS, Need, keeps_digits, key_index};
use crate::connection::{
    Column, Relation, Schema, TableName, quote,
    sqlite::{Access, File, Session, column_type},
};

/// So many digits come back from a `REAL` as they went in.
const REAL_DIGITS: usize = 15;
const CANCEL_POLL: Duration = Duration::from_millis(50);

/// A file has one writer at a time, and SQLite gives up waiting for it before a large export ends.
static TURN: Mutex<()> = Mutex::new(());

pub struct Mirror<'a> {
    session: Session<'a>,
    table: &'a TableName,
    _turn: MutexGuard<'static, ()>,
}

impl<'a> Mirror<'a> {
    pub fn connect(file: &'a File, table: &'a TableName, cancel: &AtomicBool) -> Result<Self> {
        let tries = std::iter::repeat_with(|| TURN.try_lock_for(CANCEL_POLL));
        let turn = tries.take_while(|_| !cancel.load(Ordering::Relaxed)).flatten().next();
        let _turn = turn.ok_or(Error::Cancelled)?;
        if let Some(folder) = file.path().parent() {
            fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
        }
        Ok(Self { session: file.open(Access::Write)?, table, _turn })
    }

    fn checked<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| self.session.file.explain(cause))
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.checked(self.session.database.execute_batch(sql))
    }

    fn holds_true(&self, condition: &str, parameters: impl rusqlite::Params) -> Result<bool> {
        self.checked(
            self.session.database.query_row(&format!("SELECT {condition}"), parameters, |row| row.get(0)),
        )
    }

    fn exists(&self) -> Result<bool> {
        self.holds_true("EXISTS (SELECT 1 FROM pragma_table_info(?))", [&self.table.name])
    }

    fn schema(&self) -> Result<Schema> {
        self.session.describe(&Relation::Table(self.table.clone()))
    }

    /// Makes the table or, for a whole shipment, empties it and gives it what new fields need.
    fn make_room(&self, shipment: &Shipment<'_>) -> Result<()> {
        let (table, fields) = (self.table.quoted(), &shipment.fields);
        let declared = |index: usize| {
            format!("{} {}", quote(&fields[index].column), declared(fields[index].def.field_type))
        };
        if !self.exists()? {
            return self
                .execute(&format!("CREATE TABLE {table} ({})", (0..fields.len()).map(declared).join(", ")));
        }
        let schema = self.schema()?;
        let needs = table::needs(self.table, &schema, shipment, holds)?;
        if shipment.cargo == Cargo::Whole {
            self.execute(&format!("DELETE FROM {table}"))?;
        }
        if shipment.reshaped {
            self.execute(&format!("DROP INDEX IF EXISTS {}", key_index(self.table)))?;
        }
        needs.into_iter().try_for_each(|(index, need)| {
            let add = format!("ALTER TABLE {table} ADD {}", declared(index));
            self.execute(&match need {
                Need::NewColumn => add,
                Need::NewType(old) => format!(
                    "ALTER TABLE {table} RENAME {} TO deltachain_old; {add}; ALTER TABLE {table} DROP deltachain_old",
                    quote(&old.name)
                ),
            })
        })
    }

    fn write(&self, table: &str, columns: &[&Column], shipment: &Shipment<'_>) -> Result<()> {
        // Every statement is given all values, and names the last so that it takes them all.
        let (count, name) = (columns.len(), |index: usize| quote(&columns[index].name));
        let same = shipment.key.iter().map(|&key| format!("{} IS ?{} AND ", name(key), key + 1)).join("");
        let set = (0..count).map(|index| format!("{} = ?{}", name(index), index + 1)).join(", ");
        let (names, marks) = ((0..count).map(name).join(", "), vec!["?"; count].join(", "));
        // `OR ABORT` overrules a table that would settle a conflict by dropping a row.
        let prepare = |sql: String| self.checked(self.session.database.prepare(&sql));
        let mut insert = prepare(format!("INSERT OR ABORT INTO {table} ({names}) VALUES ({marks})"))?;
        let mut update = prepare(format!("UPDATE OR ABORT {table} SET {set} WHERE {same} 1"))?;
        let mut delete = prepare(format!("DELETE FROM {table} WHERE {same} ?{count} IS ?{count}"))?;
        let key = self.schema()?.key;
        let row_id = columns.iter().position(|column| {
            key == [column.name.clone()] && column.declared.eq_ignore_ascii_case("integer")
        });

        for images in shipment.upserts_and_removals() {
            let images = images?;
            if let Some(column) = row_id.filter(|&column| images.columns[column].null_count() > 0) {
                return Err(Error::refused(
                    format!(
                        "a row has no `{}`, for which SQLite would make up a number",
                        columns[column].name
                    ),
                    "leave such rows out with a `where`, or drop the table; it is then made and filled anew",
                ));
            }
            let cells = itertools::izip!(&images.columns, &shipment.fields, columns)
                .map(|(values, field, column)| cells(values, field.def.field_type, column));
            let cells: Vec<Vec<Value>> = cells.try_collect()?;
            for (row, &mode) in images.modes.values().iter().enumerate() {
                let values = || params_from_iter(cells.iter().map(|column| &column[row]));
                self.checked(match RecordMode::from_code(mode) {
                    _ if shipment.cargo == Cargo::Whole => insert.execute(values()),
                    RecordMode::Reverse => delete.execute(values()),
                    _ => update
                        .execute(values())
                        .and_then(|rows| if rows == 0 { insert.execute(values()) } else { Ok(rows) }),
                })?;
            }
        }
        Ok(())
    }
}

/// `BLOB` in its name keeps SQLite from turning a long decimal into a `REAL`.
fn declared(field_type: FieldType) -> String {
    match field_type {
        FieldType::Decimal { precision, scale } if usize::from(precision) > REAL_DIGITS => {
            format!("DECIMAL BLOB({precision},{scale})")
        }
        other => column_type(other),
    }
}

fn has_word(column: &Column, words: &[&str]) -> bool {
    words.iter().any(|word| column.declared.to_uppercase().contains(word))
}

fn is_text(column: &Column) -> bool {
    has_word(column, &["CHAR", "CLOB", "TEXT"])
}

fn keeps_values(column: &Column) -> bool {
    column.declared.is_empty() || has_word(column, &["BLOB"])
}

fn holds(column: &Column, field_type: FieldType) -> bool {
    match field_type {
        _ if keeps_values(column) => true,
        FieldType::Text => is_text(column),
        FieldType::Float => column.field_type.is_number(),
        FieldType::Decimal { .. } => is_text(column) || column.field_type.is_number(),
        FieldType::Bool if column.field_type == FieldType::Int => true,
        _ => is_text(column) || keeps_digits(column.field_type, field_type),
    }
}

fn cells(values: &ArrayRef, field_type: FieldType, column: &Column) -> Result<Vec<Value>> {
    let options = FormatOptions::new().with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"));
    let formatter = ArrayFormatter::try_new(values, &options)?;
    let cell = |row| {
        Ok(match field_type {
            _ if values.is_null(row) => Value::Null,
            FieldType::Int => values.as_primitive::<Int64Type>().value(row).into(),
            FieldType::Bool => values.as_boolean().value(row).into(),
            // SQLite would make a NULL of NaN.
            FieldType::Float if !values.as_primitive::<Float64Type>().value(row).is_nan() => {
                values.as_primitive::<Float64Type>().value(row).into()
            }
            FieldType::Decimal { .. } if !is_text(column) => {
                decimal(formatter.value(row).try_to_string()?, column)?
            }
            _ => formatter.value(row).try_to_string()?.into(),
        })
    };
    (0..values.len()).map(cell).collect()
}

/// A number where that is exact, and else its text.
fn decimal(text: String, column: &Column) -> Result<Value> {
    let digits = text.trim_matches(['-', '0', '.']).replace('.', "").len();
    match text.parse() {
        Ok(number) if digits <= REAL_DIGITS => Ok(Value::Real(number)),
        _ if keeps_values(column) => Ok(text.into()),
        _ => Err(Error::refused(
            format!(
                "the column `{}` is {}, in which SQLite would round {text}",
                column.name, column.declared
            ),
            "make it a TEXT column, or drop the table; it is then made and filled anew",
        )),
    }
}

impl Destination for Mirror<'_> {
    fn open(&mut self, _: Option<&Label>) -> Result<Holding> {
        self.execute(&format!(
            "PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE;
             CREATE TABLE IF NOT EXISTS {LABELS} (table_name TEXT PRIMARY KEY COLLATE NOCASE,
                 request INTEGER NOT NULL, token TEXT NOT NULL, written TIMESTAMP NOT NULL)"
        ))?;
        if !self.exists()? {
            return Ok(Holding::default());
        }
        let sql = format!("SELECT token FROM {LABELS} WHERE table_name = ?");
        let token = self.session.database.query_row(&sql, [&self.table.name], |row| row.get(0)).optional();
        let has_rows = self.holds_true(&format!("EXISTS (SELECT 1 FROM {})", self.table.quoted()), [])?;
        Ok(Holding { token: self.checked(token)?, has_rows })
    }

    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>> {
        self.make_room(shipment)?;
        let (table, schema) = (self.table.quoted(), self.schema()?);
        let columns = table::columns(&schema, shipment);
        self.write(&table, &columns, shipment)?;
        let key = shipment.key.iter().map(|&key| &columns[key].name).collect_vec();
        let is_primary = !schema.key.is_empty() && schema.key.iter().all(|name| key.contains(&name));
        if !key.is_empty() && !is_primary {
            let (index, key) = (key_index(self.table), key.iter().map(|name| quote(name)).join(", "));
            self.execute(&format!(
                "CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {} ({key})",
                quote(&self.table.name)
            ))?;
        }
        let (label, sql) =
            (&shipment.label, format!("REPLACE INTO {LABELS} VALUES (?, ?, ?, datetime('now'))"));
        self.checked(self.session.database.execute(&sql, (&self.table.name, label.request.0, &label.token)))?;
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.execute("COMMIT")
    }

    fn equals(&mut self, whole: &Shipment<'_>) -> Result<bool> {
        let (table, schema) = (self.table.quoted(), self.schema()?);
        table::needs(self.table, &schema, whole, holds)?;
        let columns = table::columns(&schema, whole);
        let theirs =
            format!("SELECT {} FROM {table}", columns.iter().map(|column| quote(&column.name)).join(", "));
        self.execute(&format!("CREATE TEMP TABLE deltachain_sent AS {theirs} LIMIT 0"))?;
        self.write("deltachain_sent", &columns, whole)?;
        let same = format!(
            "(SELECT count(*) FROM {table}) = (SELECT count(*) FROM deltachain_sent)
             AND NOT EXISTS (SELECT * FROM deltachain_sent EXCEPT {theirs})"
        );
        self.holds_true(&same, [])
    }
}
