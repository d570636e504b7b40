//! What a database says of a table or a query.

use std::fmt;

use engine::FieldType;
use serde::{Deserialize, Serialize};

use super::names::TableName;

/// For a decimal column that does not say how many digits it has.
pub(super) const UNSIZED_DECIMAL: FieldType = FieldType::Decimal { precision: 38, scale: 9 };

/// Rows in a database.
#[derive(Debug, Clone)]
pub enum Relation {
    Table(TableName),
    Query(String),
}

impl Relation {
    /// What stands after `FROM`.
    pub fn sql(&self) -> String {
        match self {
            Self::Table(name) => name.quoted(),
            // The line break ends a comment on the query's last line.
            Self::Query(sql) => format!("({}\n) AS source", sql.trim_end().trim_end_matches(';')),
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(name) => write!(f, "the table `{name}`"),
            Self::Query(_) => f.write_str("the query"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    pub columns: Vec<Column>,
    /// The columns of the primary key, in its order. Empty if there is none.
    pub key: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// The database's name for its type, such as `character varying(10)`.
    pub declared: String,
    /// The field that holds its values. What has no type of its own here is text.
    pub field_type: FieldType,
}

impl Column {
    /// Whether it is one of PostgreSQL's types of text.
    pub fn is_string(&self) -> bool {
        self.is_padded() || matches!(self.base_type(), "text" | "varchar" | "character varying")
    }

    /// Whether its values are filled up with spaces.
    pub fn is_padded(&self) -> bool {
        matches!(self.base_type(), "character" | "bpchar")
    }

    fn base_type(&self) -> &str {
        self.declared.trim_end_matches(|letter: char| letter.is_ascii_digit() || "()".contains(letter))
    }
}

impl Schema {
    /// The column of exactly that name, or else the first in another letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let loosely = |column: &&Column| column.name.trim().to_lowercase() == name.trim().to_lowercase();
        self.columns.iter().find(|column| column.name == name).or_else(|| self.columns.iter().find(loosely))
    }
}
