//! What a new project is to load, with the names that it gives.

use engine::FieldType;
use serde::Serialize;

use super::names::Names;

#[derive(Default)]
pub struct Plan {
    /// The URL of the database, if the tables are in one.
    pub connection: Option<Connection>,
    pub tables: Vec<Table>,
    /// What was passed over, and why.
    pub warnings: Vec<String>,
    names: Names,
}

pub struct Connection {
    pub url: String,
    pub has_password: bool,
}

/// A source, with the store that it fills and the DTP between them.
#[derive(Serialize)]
pub struct Table {
    pub source: String,
    pub store: String,
    pub dtp: String,
    /// The source's keys before its fields, with their values as YAML.
    #[serde(skip)]
    pub settings: Vec<(&'static str, String)>,
    pub fields: Vec<Field>,
    pub key: Vec<String>,
    /// Known where the key was checked against them.
    pub rows: Option<u64>,
    /// It gets changes, and not its whole content each time.
    #[serde(skip)]
    pub has_events: bool,
}

#[derive(Serialize)]
pub struct Field {
    pub name: String,
    /// The source's name for it.
    pub column: String,
    #[serde(rename = "type")]
    pub field_type: FieldType,
    pub remark: Option<String>,
}

impl Plan {
    /// The source's name ends in `suffix`, and `key` has indices into `columns`.
    pub fn add(
        &mut self,
        (name, suffix): (&str, &str),
        settings: Vec<(&'static str, String)>,
        columns: impl Iterator<Item = (String, FieldType, Option<String>)>,
        key: &[usize],
        rows: Option<u64>,
    ) -> &mut Table {
        let mut field_names = Names::default();
        let field = |(column, field_type, remark): (String, _, _)| Field {
            name: field_names.claim(&column, "column"),
            column,
            field_type,
            remark,
        };
        let fields: Vec<_> = columns.map(field).collect();
        let key = key.iter().map(|&index| fields[index].name.clone()).collect();
        let store = self.names.claim(name, "table");
        let (source, dtp) = (self.names.claim(&format!("{store}_{suffix}"), ""), format!("{store}_in"));
        self.tables.push_mut(Table { source, store, dtp, settings, fields, key, rows, has_events: false })
    }
}
