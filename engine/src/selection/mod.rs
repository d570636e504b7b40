//! Selections: filters with their values resolved, which can be compared with each other.

mod resolve;
mod set;

use std::{collections::BTreeMap, fmt};

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch},
    buffer::BooleanBuffer,
};
use itertools::Itertools;
pub use resolve::Resolver;
use serde::{Deserialize, Serialize};
pub use set::{Condition, ValueSet};

use crate::{
    error::{Error, Result},
    table::{Column, ColumnId, Table},
};

/// The values that each of some columns must have. With no column it selects every row.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection(BTreeMap<ColumnId, ValueSet>);

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_nothing(&self) -> bool {
        self.0.values().any(ValueSet::is_empty)
    }

    pub fn conditions(&self) -> impl Iterator<Item = (&ColumnId, &ValueSet)> {
        self.0.iter()
    }

    pub fn and(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).map(|(id, set)| (id.clone(), set.clone())).collect()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.and(other).is_nothing()
    }

    pub fn covers(&self, other: &Self) -> bool {
        let covered = |(id, own): (&ColumnId, &ValueSet)| {
            other.0.get(id).unwrap_or(&ValueSet::all()).without(own).is_empty()
        };
        other.is_nothing() || self.0.iter().all(covered)
    }

    /// The fields of `table` that it has conditions on.
    pub fn columns(&self, table: &Table) -> Result<Vec<Column>> {
        let column = |id: &ColumnId| {
            table.fields.iter().find(|field| field.id == *id).cloned().ok_or_else(|| {
                Error::refused(
                    format!("an earlier filter on `{}` uses the field `{id}`, which is gone", table.name),
                    format!("define `{id}` again"),
                )
            })
        };
        self.0.keys().map(column).collect()
    }

    /// Which rows it selects. `rows` holds `columns`, among them all that it has conditions on.
    /// A row marked in `partial` passes the conditions on fields where it has no value.
    pub fn mask(
        &self,
        columns: &[Column],
        rows: &RecordBatch,
        partial: Option<&BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let passes = |set: &ValueSet, column: &Column, values: &ArrayRef| -> Result<BooleanBuffer> {
            let inside = set.mask(values, column.field_type())?;
            Ok(match (partial, values.nulls()) {
                (Some(partial), Some(nulls)) => &inside | &(partial & &!nulls.inner()),
                _ => inside,
            })
        };
        let mut mask = BooleanBuffer::new_set(rows.num_rows());
        for (column, values) in columns.iter().zip(rows.columns()) {
            if let Some(set) = self.0.get(&column.id) {
                mask = &mask & &passes(set, column, values)?;
            }
        }
        Ok(mask)
    }
}

/// Several conditions on one column must all hold.
impl FromIterator<(ColumnId, ValueSet)> for Selection {
    fn from_iter<I: IntoIterator<Item = (ColumnId, ValueSet)>>(conditions: I) -> Self {
        let mut sets = BTreeMap::<ColumnId, ValueSet>::new();
        for (id, set) in conditions {
            sets.entry(id).and_modify(|earlier| *earlier = earlier.and(&set)).or_insert(set);
        }
        Self(sets)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|(id, set)| format!("{id}: {set}")).join("; "))
    }
}
