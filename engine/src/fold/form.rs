//! The columns that a fold works on.

use std::ops::Range;

use crate::table::{Column, Hidden, Table};

/// The key columns, the other fields, then owner, count and mode.
pub struct Form<'a> {
    pub table: &'a Table,
    pub columns: Vec<Column>,
    pub keys: usize,
}

impl<'a> Form<'a> {
    pub fn of(table: &'a Table) -> Self {
        let mut columns = table.key_columns();
        let keys = columns.len();
        let others = table.fields.iter().enumerate().filter(|(index, _)| !table.key.contains(index));
        columns.extend(others.map(|(_, field)| field.clone()));
        columns.extend([Hidden::Owner, Hidden::Count, Hidden::Mode].map(Hidden::column));
        Self { table, columns, keys }
    }

    pub fn key(&self) -> &[Column] {
        &self.columns[..self.keys]
    }

    /// The fields outside the key.
    pub fn values(&self) -> Range<usize> {
        self.keys..self.owner()
    }

    pub fn owner(&self) -> usize {
        self.columns.len() - 3
    }

    pub fn count(&self) -> usize {
        self.columns.len() - 2
    }

    pub fn mode(&self) -> usize {
        self.columns.len() - 1
    }

    /// The columns of a folded row: all but the mode.
    pub fn stored(&self) -> &[Column] {
        &self.columns[..self.mode()]
    }
}
