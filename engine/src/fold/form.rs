//! The columns that a fold works on.

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use crate::{
    error::Error,
    field::FieldType,
    table::{Column, Hidden, Table},
    value::Value,
};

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

    /// With only some of its fields outside the key.
    pub fn with_values(&self, values: &[usize]) -> Self {
        let columns = (0..self.keys).chain(values.iter().copied()).chain(self.owner()..self.columns.len());
        Self { columns: columns.map(|column| self.columns[column].clone()).collect(), ..*self }
    }

    pub fn key(&self) -> &[Column] {
        &self.columns[..self.keys]
    }

    /// The key columns, then the mode.
    pub fn head(&self) -> Vec<Column> {
        [self.key(), &self.columns[self.mode()..]].concat()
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

    /// Some columns in the order in which to compare them: a change mostly shows in a time or an amount.
    pub fn likeliest_to_differ(&self, columns: Range<usize>) -> impl Iterator<Item = usize> {
        columns.sorted_by_key(|&column| match self.columns[column].field_type() {
            FieldType::Timestamp => 0,
            FieldType::Decimal { .. } | FieldType::Float => 1,
            FieldType::Text => 3,
            _ => 2,
        })
    }

    /// The key of a row, for messages. `rows` starts with the key columns.
    pub(super) fn describe(&self, rows: &[ArrayRef], row: usize) -> String {
        let cell = |(column, values): (&Column, &ArrayRef)| {
            let value = Value::at(values, row).ok()?;
            Hidden::of(&column.id).is_none().then(|| format!("{} = {value}", column.spelling))
        };
        self.key().iter().zip(rows).filter_map(cell).join(", ")
    }

    pub(super) fn overflow(&self, column: usize, rows: &[ArrayRef], row: usize) -> Error {
        let column = &self.columns[column];
        Error::refused(
            format!(
                "overflow: the sum of `{}` in `{}` does not fit {} ({})",
                column.spelling,
                self.table.name,
                column.field_type(),
                self.describe(rows, row)
            ),
            match column.field_type() {
                FieldType::Float => "keep NaN and infinity out with a `check` or a `where`".to_owned(),
                _ => format!("give `{}` a wider type, up to decimal(38,…)", column.spelling),
            },
        )
    }
}
