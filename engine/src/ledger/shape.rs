//! The shape that an object's data was stored in, and which edits of its definition that allows.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    field::FieldType,
    table::{Column, ColumnId, Kind, Table},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub kind: Kind,
    /// Also those whose field has been removed: their data stays.
    pub columns: Vec<StoredField>,
    pub key: BTreeSet<ColumnId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredField {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub field_type: FieldType,
}

impl Shape {
    /// The shape of `table`, whose ids [`Self::identify`] has set.
    pub fn of(table: &Table, earlier: Option<&Self>) -> Self {
        let stored = |field: &Column| StoredField {
            id: field.id.clone(),
            name: field.name.clone(),
            field_type: field.field_type(),
        };
        let earlier = earlier.into_iter().flat_map(|shape| shape.columns.iter().cloned());
        Self {
            kind: table.kind,
            columns: table
                .fields
                .iter()
                .map(stored)
                .chain(earlier)
                .unique_by(|field| field.id.clone())
                .collect(),
            key: table.key_columns().into_iter().map(|column| column.id).collect(),
        }
    }

    /// Gives each field of `table` the id that its data is stored under.
    pub fn identify(&self, table: &mut Table) {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name.to_lowercase());
        for field in &mut table.fields {
            if let Some(column) = named(&field.name).or_else(|| named(field.def.renamed_from.as_ref()?)) {
                field.id = column.id.clone();
            }
            // A new field may have the name that a renamed one had first.
            else if self.columns.iter().any(|column| column.id == field.id) {
                field.id = ColumnId(format!("{}#{}", field.name, self.columns.len()).into());
            }
        }
    }

    /// The edit, if any, under which the stored data cannot simply be read on.
    pub fn breach(&self, table: &Table) -> Option<String> {
        let new = Self::of(table, None);
        if new.kind != self.kind {
            return Some("its type has changed".to_owned());
        }
        if new.key != self.key {
            return Some("its key has changed".to_owned());
        }
        table.fields.iter().find_map(|field| {
            let old = self.columns.iter().find(|column| column.id == field.id)?.field_type;
            (!old.widens_to(field.field_type()))
                .then(|| format!("`{}` has changed from {old} to {}", field.spelling, field.field_type()))
        })
    }

    /// The table as its data is stored, for reading it while a breach stands.
    pub fn table(&self, name: &str) -> Table {
        let column = |field: &StoredField| Column {
            id: field.id.clone(),
            ..Column::new(&field.name, field.field_type.into())
        };
        let mut table = Table::new(name, self.kind, self.columns.iter().map(column).collect());
        table.key = table.fields.iter().positions(|field| self.key.contains(&field.id)).collect();
        table
    }
}
