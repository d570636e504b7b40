//! A PostgreSQL table, written in one transaction together with the shipment's label.

mod binary;
mod rows;

use std::sync::atomic::AtomicBool;

use engine::{
    FieldType, Result,
    destination::{Cargo, Destination, Holding, Label, Shipment},
};
use itertools::Itertools;
use rows::Rows;

use super::table::{self, LABELS, Need, keeps_digits, key_index};
use crate::connection::{
    Column, Schema, TableName,
    postgres::{Purpose, Server, Session, column_type},
    quote,
};

pub struct Mirror<'a> {
    session: Session<'a>,
    /// With its schema.
    table: TableName,
}

impl<'a> Mirror<'a> {
    pub fn connect(server: &'a Server, table: &TableName, cancel: &'a AtomicBool) -> Result<Self> {
        let session = server.connect(Purpose::Writing, cancel)?;
        let table = match session.find(table)? {
            Some((_, found)) => found,
            None => {
                let current: Option<String> = session.query_one("SELECT current_schema()::text", &[])?.get(0);
                TableName { schema: table.schema.clone().or(current), name: table.name.clone() }
            }
        };
        Ok(Self { session, table })
    }

    fn beside(&self, name: &str) -> TableName {
        TableName { schema: self.table.schema.clone(), name: name.to_owned() }
    }

    /// Starts a transaction, once no other has this lock. That may be one whose client has been killed.
    fn begin(&self, lock: &str) -> Result<()> {
        self.session.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL timezone = 'UTC'")?;
        let sql = "SELECT pg_advisory_xact_lock(hashtext('deltachain'), hashtext(lower($1)))";
        self.session.query(sql, &[&lock]).map(drop)
    }

    /// Apart from the shipment, so that destinations which start together do not wait for each other.
    fn make_labels(&self) -> Result<()> {
        let (session, labels) = (&self.session, self.beside(LABELS));
        self.begin(LABELS)?;
        if session.find(&labels)?.is_none() {
            if let Some(schema) = &labels.schema
                && session.query("SELECT FROM pg_namespace WHERE nspname::text = $1", &[schema])?.is_empty()
            {
                session.execute(&format!("CREATE SCHEMA {}", quote(schema)))?;
            }
            session.execute(&format!(
                "CREATE TABLE {} (table_name text PRIMARY KEY, request bigint NOT NULL, token text NOT NULL,
                                  written timestamptz NOT NULL)",
                labels.quoted()
            ))?;
        }
        session.execute("COMMIT")
    }

    fn schema(&self) -> Result<Schema> {
        self.session.columns(self.session.require(&self.table)?.0)
    }

    /// Makes the table or, for a whole shipment, empties it and gives it what new fields need.
    fn make_room(&self, shipment: &Shipment<'_>) -> Result<()> {
        let (session, table) = (&self.session, self.table.quoted());
        let declared = |index: usize| {
            let field = &shipment.fields[index];
            format!("{} {}", quote(&field.column), column_type(field.def.field_type))
        };
        if session.find(&self.table)?.is_none() {
            let columns = (0..shipment.fields.len()).map(declared).join(", ");
            return session.execute(&format!("CREATE TABLE {table} ({columns})"));
        }
        let schema = self.schema()?;
        let needs = table::needs(&self.table, &schema, shipment, holds)?;
        if shipment.cargo == Cargo::Whole {
            // Unlike TRUNCATE, it leaves readers the old rows until the commit.
            session.execute(&format!("DELETE FROM {table}"))?;
        }
        if shipment.reshaped {
            session.execute(&format!(
                "DROP INDEX IF EXISTS {}",
                self.beside(&key_index(&self.table)).quoted()
            ))?;
        }
        for (index, need) in needs {
            let change = match need {
                Need::NewColumn => format!("ADD {}", declared(index)),
                Need::NewType(column) => {
                    let new = column_type(shipment.fields[index].def.field_type);
                    format!("ALTER {} TYPE {new} USING NULL", quote(&column.name))
                }
            };
            session.execute(&format!("ALTER TABLE {table} {change}"))?;
        }
        Ok(())
    }

    /// It is unique, but no primary key, which could not hold NULL.
    fn index_key(&self, key: &[&str]) -> Result<()> {
        let sql =
            "SELECT FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indpred IS NULL
                   AND indexprs IS NULL AND $2::text[] @> ARRAY(SELECT attname::text FROM pg_attribute
                       WHERE attrelid = $1 AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))";
        let oid = self.session.require(&self.table)?.0;
        if key.is_empty() || !self.session.query(sql, &[&oid, &key])?.is_empty() {
            return Ok(());
        }
        let (index, key) = (quote(&key_index(&self.table)), key.iter().copied().map(quote).join(", "));
        self.session.execute(&format!("CREATE UNIQUE INDEX {index} ON {} ({key})", self.table.quoted()))
    }
}

/// Whether the column keeps each value of a field as it is, or else refuses it.
fn holds(column: &Column, field_type: FieldType) -> bool {
    let cuts_seconds = column.declared.starts_with("time") && column.declared.contains('(');
    match column.declared.as_str() {
        "numeric" => field_type.is_number() && field_type != FieldType::Float,
        "real" => false,
        declared if cuts_seconds && !declared.contains("(6)") => false,
        _ => keeps_digits(column.field_type, field_type),
    }
}

impl Destination for Mirror<'_> {
    fn open(&mut self, _: Option<&Label>) -> Result<Holding> {
        self.make_labels()?;
        self.begin(&self.table.to_string())?;
        if self.session.find(&self.table)?.is_none() {
            return Ok(Holding::default());
        }
        let sql = format!(
            "SELECT (SELECT token FROM {} WHERE table_name = $1), EXISTS (SELECT FROM {})",
            self.beside(LABELS).quoted(),
            self.table.quoted()
        );
        let row = self.session.query_one(&sql, &[&self.table.name])?;
        Ok(Holding { token: row.get(0), has_rows: row.get(1) })
    }

    fn prepare(&mut self, shipment: &Shipment<'_>) -> Result<Option<String>> {
        self.make_room(shipment)?;
        let schema = self.schema()?;
        let rows = Rows::new(&self.session, &self.table, &schema, shipment);
        match shipment.cargo {
            Cargo::Whole => rows.insert()?,
            Cargo::Changes => rows.merge()?,
            Cargo::Nothing => {}
        }
        if shipment.cargo != Cargo::Changes {
            let columns = table::columns(&schema, shipment);
            self.index_key(&shipment.key.iter().map(|&key| columns[key].name.as_str()).collect_vec())?;
            self.session.execute(&format!("ANALYZE {}", self.table.quoted()))?;
        }
        let sql = format!(
            "INSERT INTO {} VALUES ($1, $2, $3, now()) ON CONFLICT (table_name)
             DO UPDATE SET request = $2, token = $3, written = now()",
            self.beside(LABELS).quoted()
        );
        self.session.query(&sql, &[&self.table.name, &shipment.label.request.0, &shipment.label.token])?;
        // What would fail the commit had better fail now.
        self.session.execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        Ok(None)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.session.execute("COMMIT")
    }

    fn equals(&mut self, whole: &Shipment<'_>) -> Result<bool> {
        let schema = self.schema()?;
        table::needs(&self.table, &schema, whole, holds)?;
        Rows::new(&self.session, &self.table, &schema, whole).are_there()
    }
}
