//! Finds the rows of a looked-up store.

use datafusion::arrow::{
    array::{Array, ArrayRef, UInt32Array},
    compute::{cast, concat_batches},
};
use itertools::Itertools;

use super::program::{Lookup, Program};
use crate::{
    error::Result,
    fold::{Groups, take_rows},
    parallel,
    sql::Frame,
    storage::Segment,
    table::schema,
};

/// One version of a looked-up store in memory, with the fields that the DTP uses.
pub struct Index {
    groups: Groups,
    /// Each with its place in a frame.
    values: Vec<(usize, ArrayRef)>,
}

impl Index {
    pub fn read(program: &Program, lookup: &Lookup, active: &[Segment]) -> Result<Self> {
        let own = lookup.offset..lookup.offset + lookup.table.fields.len();
        let used = program
            .expressions()
            .flat_map(|expression| &expression.inputs)
            .filter(|input| own.contains(input));
        let used = used.copied().sorted().dedup().collect_vec();
        let mut columns = lookup.table.key_columns();
        let keys = columns.len();
        columns.extend(used.iter().map(|&input| program.columns[input].clone()));

        let pieces = parallel::map(active, true, |segment| segment.read_all(&columns))?;
        let rows = concat_batches(&schema(&columns), &pieces)?;
        let (keys, values) = rows.columns().split_at(keys);
        Ok(Self {
            groups: Groups::of(keys, rows.num_rows())?,
            values: used.into_iter().zip(values.to_vec()).collect(),
        })
    }

    /// Adds the fields of each row's match to the frame; NULL where there is none.
    pub fn join(&self, lookup: &Lookup, frame: &mut Frame) -> Result<()> {
        let mut keys = Vec::new();
        let mut too_large = Vec::new();
        for (on, column) in lookup.on.iter().zip(lookup.table.key_columns()) {
            let given = on.evaluate(frame)?;
            let key = cast(&given, &column.field_type().arrow())?;
            if key.null_count() > given.logical_null_count() {
                too_large.extend((0..frame.rows).filter(|&row| key.is_null(row) && given.is_valid(row)));
            }
            keys.push(key);
        }
        let mut matches = self.groups.find(&keys, frame.rows)?;
        too_large.into_iter().for_each(|row| matches[row] = None);
        let matches = UInt32Array::from(matches);
        for (place, values) in &self.values {
            frame.columns[*place] = Some(take_rows(values, &matches)?);
        }
        Ok(())
    }
}
