//! Tells by its statistics whether a segment may have one of some rows.

use datafusion::arrow::{
    array::{ArrayRef, make_comparator},
    compute::{SortOptions, sort},
};

use super::segment::Segment;
use crate::{error::Result, table::Column, value::Value};

/// The values that some rows have in some columns, each column sorted by itself.
pub struct Sought {
    columns: Vec<(Column, ArrayRef)>,
    /// `0..rows`, to search in.
    rows: Vec<usize>,
}

impl Sought {
    pub fn new(columns: impl Iterator<Item = (Column, ArrayRef)>) -> Result<Self> {
        let columns: Vec<_> =
            columns.map(|(column, values)| Ok((column, sort(&values, None)?))).collect::<Result<_>>()?;
        Ok(Self { rows: (0..columns.first().map_or(0, |(_, values)| values.len())).collect(), columns })
    }

    pub fn may_be_in(&self, segment: &Segment) -> Result<bool> {
        for (column, sorted) in &self.columns {
            let Some((lowest, highest)) = segment.bounds(column) else { continue };
            let ends = Value::column([&lowest, &highest], column.field_type())?;
            let compare = make_comparator(sorted, &ends, SortOptions::default())?;
            let first = self.rows.partition_point(|&row| compare(row, 0).is_lt());
            if first == self.rows.len() || compare(first, 1).is_gt() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
