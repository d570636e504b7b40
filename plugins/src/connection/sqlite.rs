//! SQLite files: opening them, their types, and their errors in plain words.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use engine::{Error, FieldType, Problem, Result};
use rusqlite::{ErrorCode, OpenFlags, OptionalExtension, config::DbConfig};

use super::{
    names::{TableName, quote},
    schema::{Column, Relation, Schema, UNSIZED_DECIMAL},
};

/// How long another program may hold the file's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct File {
    label: String,
    path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Creates a file that is missing.
    Write,
}

pub struct Session<'a> {
    pub file: &'a File,
    pub database: rusqlite::Connection,
}

impl File {
    pub(super) fn new(label: &str, path: &str, root: &Path) -> Result<Self, Problem> {
        if path.is_empty() {
            return Err(Problem::new("the URL names no file").help("write sqlite://PATH"));
        }
        Ok(Self { label: label.to_owned(), path: root.join(path) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self, access: Access) -> Result<Session<'_>> {
        let flags = match access {
            Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        let open = || {
            let database =
                rusqlite::Connection::open_with_flags(&self.path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            database.busy_timeout(BUSY_TIMEOUT)?;
            // Otherwise the quoted name of a column that is gone would be read as a text.
            database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            Ok(database)
        };
        Ok(Session { file: self, database: open().map_err(|cause| self.explain(cause))? })
    }

    /// The error with its cause and the way out.
    pub fn explain(&self, cause: rusqlite::Error) -> Error {
        let help = match cause.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted) => return Error::Cancelled,
            Some(ErrorCode::CannotOpen | ErrorCode::NotADatabase) => {
                "check the connection's `url`: sqlite://PATH starts at the project, sqlite:///PATH at the root"
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another program holds its lock; run again when that is done"
            }
            _ => "nothing was changed; correct the definition or the database, and run again",
        };
        let cause = match cause {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            other => other.to_string(),
        };
        Error::refused(format!("{} ({}): {cause}", self.label, self.path.display()), help)
    }
}

impl Session<'_> {
    pub(super) fn tables(&self) -> Result<Vec<(TableName, Schema)>> {
        let names = || {
            let sql = r"SELECT name FROM pragma_table_list
                        WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
                        ORDER BY name";
            self.database.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
        };
        let described = |name| {
            let name = TableName { schema: None, name };
            Ok((name.clone(), self.describe(&Relation::Table(name))?))
        };
        names().map_err(|cause| self.file.explain(cause))?.into_iter().map(described).collect()
    }

    pub fn describe(&self, relation: &Relation) -> Result<Schema> {
        let from = relation.sql();
        let describe = || {
            let select = format!("SELECT * FROM {from}");
            self.database.prepare(&select)?;
            let name = match relation {
                Relation::Table(table) => &table.name,
                Relation::Query(_) => {
                    self.database.execute("DROP VIEW IF EXISTS temp.deltachain_query", [])?;
                    self.database.execute(&format!("CREATE TEMP VIEW deltachain_query AS {select}"), [])?;
                    "deltachain_query"
                }
            };
            let mut info = self
                .database
                .prepare("SELECT name, type, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1")?;
            let (mut columns, mut key) = (Vec::new(), Vec::new());
            for row in info.query_map([name], |row| <(String, String, i64)>::try_from(row))? {
                let (name, declared, place) = row?;
                let field_type = match field_type(&declared) {
                    Some(known) => known,
                    None => self.type_of_values(&from, &name)?,
                };
                key.extend((place > 0).then(|| (place, name.clone())));
                columns.push(Column { name, declared, field_type });
            }
            key.sort();
            Ok(Schema { columns, key: key.into_iter().map(|(_, name)| name).collect() })
        };
        describe().map_err(|cause| self.file.explain(cause))
    }

    /// A computed column has no declared type, so its first value decides.
    fn type_of_values(&self, from: &str, column: &str) -> rusqlite::Result<FieldType> {
        let sql = format!("SELECT typeof({0}) FROM {from} WHERE {0} IS NOT NULL LIMIT 1", quote(column));
        let class: Option<String> = self.database.query_row(&sql, [], |row| row.get(0)).optional()?;
        Ok(class.as_deref().and_then(field_type).unwrap_or(FieldType::Text))
    }
}

/// SQLite takes any words as a type, so this goes by those that people use.
fn field_type(declared: &str) -> Option<FieldType> {
    let declared = declared.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    Some(match declared.as_str() {
        "" | "any" => return None,
        _ if has(&["bool"]) => FieldType::Bool,
        _ if has(&["datetime", "timestamp"]) => FieldType::Timestamp,
        "date" => FieldType::Date,
        "time" => FieldType::Time,
        _ if has(&["int"]) && !has(&["point", "interval"]) => FieldType::Int,
        _ if has(&["real", "floa", "doub"]) => FieldType::Float,
        _ if has(&["num", "dec"]) => {
            let digits = declared.find('(').map_or("", |at| &declared[at..]);
            format!("decimal{digits}").parse().unwrap_or(UNSIZED_DECIMAL)
        }
        _ => FieldType::Text,
    })
}

/// The declared type for a field, which is read back as that field.
pub fn column_type(field_type: FieldType) -> String {
    match field_type {
        FieldType::Int => "INTEGER".to_owned(),
        FieldType::Float => "REAL".to_owned(),
        FieldType::Bool => "BOOLEAN".to_owned(),
        other => other.to_string().to_uppercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_and_queries_are_described() {
        let folder = tempfile::tempdir().unwrap();
        let file = File::new("it", "a.db", folder.path()).unwrap();
        let create =
            "CREATE TABLE t (b VARCHAR(3), a BIGINT, n NUMERIC(15, 2), at DATETIME, PRIMARY KEY (a, b));
                      INSERT INTO t VALUES ('x', 1, 2.5, NULL)";
        file.open(Access::Write).unwrap().database.execute_batch(create).unwrap();
        let session = file.open(Access::Read).unwrap();
        let types = |schema: &Schema| {
            schema.columns.iter().map(|column| column.field_type.to_string()).collect::<Vec<_>>().join(" ")
        };
        let [(name, table)] = &session.tables().unwrap()[..] else { panic!("there is one table") };
        assert_eq!((name.to_string(), table.key.join(",")), ("t".into(), "a,b".into()));
        assert_eq!(types(table), "text int decimal(15,2) timestamp");
        let query = Relation::Query("SELECT n, a + 1 AS next FROM t -- all".into());
        assert_eq!(types(&session.describe(&query).unwrap()), "decimal(15,2) int");
    }
}
