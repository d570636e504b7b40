//! A destination as users write it, and its checks.

use std::collections::HashSet;

use engine::{
    FieldType, Model, Problem, Template, Variables, convert,
    definition::{FieldDef, Names, Outlet, OutletDef},
};
use indexmap::IndexMap;
use serde::Deserialize;

use super::naming::{self, MODE_COLUMN};
use crate::{
    connection::{Connection, Connections, TableName},
    files::check_address,
    sources::{DecimalMark, Encoding, Format, Separator},
};

/// PostgreSQL cuts longer names short.
const LONGEST_NAME: usize = 63;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DestinationDef {
    description: Option<String>,
    renamed_from: Option<String>,
    like: Option<String>,
    fields: IndexMap<String, FieldDef>,
    key: Option<Names>,
    key_figures: Option<Names>,

    pub(super) file: Option<Template>,
    pub(super) format: Option<Format>,
    pub(super) separator: Option<Separator>,
    pub(super) decimal: Option<DecimalMark>,
    pub(super) encoding: Option<Encoding>,
    pub(super) header: Option<bool>,
    /// Whether text that a spreadsheet would run gets an apostrophe.
    pub(super) escape_formulas: Option<bool>,

    pub(super) connection: Option<String>,
    pub(super) table: Option<TableName>,

    /// A folder.
    pub(super) delta_lake: Option<String>,
}

impl DestinationDef {
    pub(crate) fn outlet(&self) -> OutletDef {
        OutletDef {
            outlet: if self.file.is_some() { Outlet::Files } else { Outlet::Table },
            like: self.like.clone(),
            fields: self.fields.clone(),
            key: self.key.clone(),
            key_figures: self.key_figures.clone(),
            renamed_from: self.renamed_from.clone(),
        }
    }

    /// Every fault in where and how the destinations are written. The engine checks their fields and keys.
    pub(crate) fn check_all(
        all: &IndexMap<String, Self>,
        model: &Model,
        connections: &Connections,
        variables: &dyn Variables,
    ) -> Vec<Problem> {
        let (mut problems, mut places) = (Vec::new(), IndexMap::new());
        for (name, def) in all {
            let connection = def.connection.as_ref().map(|name| connections.get(name));
            let mut own = def.check_place(name, variables);
            own.extend(
                connection.clone().and_then(Result::err).map(|problem| problem.under(&["connection"])),
            );
            own.extend(def.check_options());
            own.extend(def.check_columns(name, model, connection.and_then(Result::ok)));
            if let Some(first) = def.place().and_then(|place| places.insert(place, name)) {
                let problem = Problem::new(format!("`{first}` and `{name}` write to the same place"));
                own.push(problem.help("keep one of them; several DTPs can lead into it"));
            }
            problems.extend(own.into_iter().map(|problem| problem.under(&["destinations", name])));
        }
        problems
    }

    fn place(&self) -> Option<String> {
        let table = self.connection.as_ref().zip(self.table.as_ref());
        let table = table.map(|(connection, table)| format!("{connection}\n{table}").to_lowercase());
        table.or(self.file.as_ref().map(|file| file.0.clone())).or(self.delta_lake.clone())
    }

    pub(super) fn file_format(&self) -> Option<Format> {
        self.file.as_ref().map(|file| self.format.unwrap_or_else(|| Format::of(&file.0)))
    }

    fn check_place(&self, name: &str, variables: &dyn Variables) -> Vec<Problem> {
        let problem = match (&self.file, &self.connection, &self.table, &self.delta_lake) {
            (Some(file), None, None, None) => naming::path(file, variables)
                .and_then(|_| check_address(file, variables))
                .err()
                .map(|problem| problem.under(&["file"])),
            (None, Some(_), Some(table), None) if table.name.contains("${") => {
                let problem = Problem::new("a table is kept equal to a store, so its name cannot move");
                Some(problem.help("`table` takes only ${env.NAME}").under(&["table"]))
            }
            (None, Some(_), Some(_), None) => None,
            (None, None, None, Some(folder)) => {
                check_lake(folder).map(|problem| problem.under(&["delta_lake"]))
            }
            _ => Some(
                Problem::new(format!("the destination `{name}` must name one place for its rows"))
                    .help("give it `file`, `connection` with `table`, or `delta_lake`"),
            ),
        };
        problem.into_iter().collect()
    }

    fn check_options(&self) -> Vec<Problem> {
        let format = self.file_format();
        if matches!(format, Some(Format::Xlsx | Format::Debezium)) {
            let problem = Problem::new("a destination writes CSV, JSON Lines or Parquet");
            return vec![
                problem.help("spreadsheets open CSV; see `separator` and `decimal`").under(&["file"]),
            ];
        }
        let (is_csv, is_text) =
            (format == Some(Format::Csv), matches!(format, Some(Format::Csv | Format::Jsonl)));
        let idle = [
            ("format", self.format.is_some() && format.is_none()),
            ("key_figures", self.key_figures.is_some() && format.is_none()),
            ("separator", self.separator.is_some() && !is_csv),
            ("decimal", self.decimal.is_some() && !is_csv),
            ("header", self.header.is_some() && !is_csv),
            ("escape_formulas", self.escape_formulas.is_some() && !is_csv),
            ("encoding", self.encoding.is_some() && !is_text),
        ];
        let kind = format.map_or("table".to_owned(), |format| format!("{format:?} file").to_lowercase());
        let meaningless =
            |key| Problem::new(format!("`{key}` has no meaning in a {kind}")).help("leave it out");
        let idle = idle.into_iter().filter(|(_, idle)| *idle).map(|(key, _)| meaningless(key).under(&[key]));
        let formats = self.fields.iter().filter_map(|(name, field)| {
            let problem = match field.format.as_deref()? {
                _ if !is_text => meaningless("format"),
                format if field.field_type == FieldType::Bool || format.starts_with("epoch_") => {
                    Problem::new("in a destination, `format` is a strftime pattern")
                        .help("compute other spellings under the DTP's `transform`")
                }
                format => Problem::new(convert::check_format(format, field.field_type).err()?),
            };
            Some(problem.under(&["fields", name, "format"]))
        });
        idle.chain(formats).collect()
    }

    fn check_columns(&self, name: &str, model: &Model, connection: Option<&Connection>) -> Vec<Problem> {
        let Ok(table) = model.target(name) else { return Vec::new() };
        let has_modes = self.file.is_some() && model.dtps_into(name).any(engine::Dtp::is_delta);
        let mut taken: HashSet<String> = has_modes.then(|| MODE_COLUMN.to_owned()).into_iter().collect();
        let columns = table.fields.iter().map(|field| field.def.column.as_ref().unwrap_or(&field.spelling));
        let fault = |column: &String| {
            let why = match connection {
                _ if !taken.insert(column.to_lowercase()) => "would be there twice",
                Some(Connection::Postgres(_)) if column.len() > LONGEST_NAME => "is too long for PostgreSQL",
                _ => return None,
            };
            let problem = Problem::new(format!("the column `{column}` of `{name}` {why}"));
            Some(problem.help("list the `fields`, and give that one another `column`"))
        };
        columns.filter_map(fault).collect()
    }
}

fn check_lake(folder: &str) -> Option<Problem> {
    if !cfg!(feature = "delta-lake") {
        let problem = Problem::new("this deltachain was built without Delta Lake");
        return Some(
            problem.help("install it with `cargo install --locked --path daemon --features delta-lake`"),
        );
    }
    (folder.trim().is_empty()
        || folder.contains("://")
        || folder.to_lowercase().starts_with("s3:")
        || folder.contains("${"))
    .then(|| {
        Problem::new("`delta_lake` is a folder of this machine, and takes no variable but ${env.NAME}")
            .help("write a path such as lake/orders")
    })
}
