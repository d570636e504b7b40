//! Tables and queries as PostgreSQL's catalog describes them, and its types as fields.

use engine::{FieldType, Result};
use tokio_postgres::types::{Kind, Type};

use super::session::Session;
use crate::connection::{
    names::TableName,
    schema::{Column, Relation, Schema, UNSIZED_DECIMAL},
};

/// The columns of a relation. A domain stands for the type at its bottom.
const COLUMNS: &str = "
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS modifier FROM pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type AND typtype = 'd'
    )
    SELECT attname::text, format_type(type, modifier), type,
           (SELECT array_position(indkey::int2[], attnum) FROM pg_index WHERE indrelid = $1 AND indisprimary
            AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
    FROM typed JOIN pg_type ON oid = type AND typtype <> 'd' ORDER BY attnum";

impl Session<'_> {
    pub(crate) fn tables(&self) -> Result<Vec<(TableName, Schema)>> {
        let sql =
            "SELECT c.oid, CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relkind IN ('r', 'p') AND NOT relispartition AND has_table_privilege(c.oid, 'SELECT')
                     AND nspname !~ '^pg_' AND nspname <> 'information_schema'
                   ORDER BY 2 NULLS FIRST, 3";
        let described = |row: tokio_postgres::Row| {
            Ok((TableName { schema: row.get(1), name: row.get(2) }, self.columns(row.get(0))?))
        };
        self.query(sql, &[])?.into_iter().map(described).collect()
    }

    /// The table or view of exactly that name, or else in another letter case: its oid and its full name.
    pub fn find(&self, table: &TableName) -> Result<Option<(u32, TableName)>> {
        let sql = "SELECT c.oid, nspname::text, relname::text
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(relname) = lower($2)
                     AND coalesce(lower(nspname) = lower($1), pg_table_is_visible(c.oid))
                   ORDER BY relname <> $2, nspname <> $1, c.oid LIMIT 1";
        let found = self.query(sql, &[&table.schema, &table.name])?.pop();
        Ok(found.map(|row| (row.get(0), TableName { schema: row.get(1), name: row.get(2) })))
    }

    /// As [`find`](Self::find), for a table that must be there.
    pub fn require(&self, table: &TableName) -> Result<(u32, TableName)> {
        let help = "check `table`; one outside the user's search path needs its schema, as in sales.orders";
        self.find(table)?.ok_or_else(|| self.server.refusal(format!("there is no table `{table}`"), help))
    }

    /// A query is described in a transaction of its own, so none may be open.
    pub fn describe(&self, relation: &Relation) -> Result<Schema> {
        let Relation::Table(table) = relation else { return self.describe_query(relation) };
        self.columns(self.require(table)?.0)
    }

    /// Only a view tells the digits of a query's decimals. Where the user may not make a temporary
    /// one, as on a standby, they count as unsized.
    fn describe_query(&self, query: &Relation) -> Result<Schema> {
        let select = format!("SELECT * FROM {}", query.sql());
        let statement = self.wait(self.client.prepare(&select))?;
        self.execute("BEGIN")?;
        let view = self.query(&format!("CREATE TEMPORARY VIEW deltachain_query AS {select}"), &[]);
        let oid = view.and_then(|_| self.query_one("SELECT 'pg_temp.deltachain_query'::regclass::oid", &[]));
        let described = oid.and_then(|oid| self.columns(oid.get(0)));
        self.execute("ROLLBACK")?;
        let plain = |column: &tokio_postgres::Column| {
            let mut base = column.type_();
            while let Kind::Domain(inner) = base.kind() {
                base = inner;
            }
            let declared = match *base {
                Type::TIMESTAMPTZ => "timestamp with time zone",
                Type::BPCHAR => "character",
                Type::FLOAT4 => "real",
                _ => base.name(),
            };
            let field_type = field_type(base.oid(), declared);
            Column { name: column.name().to_owned(), declared: declared.to_owned(), field_type }
        };
        Ok(described.unwrap_or_else(|_| Schema {
            columns: statement.columns().iter().map(plain).collect(),
            key: Vec::new(),
        }))
    }

    pub fn columns(&self, relation: u32) -> Result<Schema> {
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        for row in self.query(COLUMNS, &[&relation])? {
            let (name, declared): (String, String) = (row.get(0), row.get(1));
            key.extend(row.get::<_, Option<i32>>(3).map(|place| (place, name.clone())));
            columns.push(Column { name, field_type: field_type(row.get(2), &declared), declared });
        }
        key.sort();
        Ok(Schema { columns, key: key.into_iter().map(|(_, name)| name).collect() })
    }
}

fn field_type(oid: u32, declared: &str) -> FieldType {
    match Type::from_oid(oid) {
        Some(Type::INT2 | Type::INT4 | Type::INT8) => FieldType::Int,
        Some(Type::FLOAT4 | Type::FLOAT8) => FieldType::Float,
        Some(Type::BOOL) => FieldType::Bool,
        Some(Type::DATE) => FieldType::Date,
        Some(Type::TIME) => FieldType::Time,
        Some(Type::TIMESTAMP | Type::TIMESTAMPTZ) => FieldType::Timestamp,
        Some(Type::NUMERIC) if declared == "numeric" => UNSIZED_DECIMAL,
        // As text, one with more than 38 digits keeps them all.
        Some(Type::NUMERIC) => declared.replace("numeric", "decimal").parse().unwrap_or(FieldType::Text),
        _ => FieldType::Text,
    }
}

/// The type of a column that holds every value of a field.
pub fn column_type(field_type: FieldType) -> String {
    match field_type {
        FieldType::Int => "bigint".to_owned(),
        FieldType::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        FieldType::Float => "double precision".to_owned(),
        FieldType::Bool => "boolean".to_owned(),
        FieldType::Text | FieldType::Date | FieldType::Time | FieldType::Timestamp => field_type.to_string(),
    }
}
