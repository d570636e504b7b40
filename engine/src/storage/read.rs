//! The one scan: every reader gets a segment's rows from here.

use std::{ops::Range, sync::Arc};

use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_null_array},
    compute::concat_batches,
};
use itertools::Itertools;

use super::{
    decode::Decoder,
    segment::{Segment, Slot},
};
use crate::{
    error::Result,
    field::FieldType,
    fit::widen,
    table::{Column, batch, schema},
};

/// Rows in a batch: few enough to stay in the processor's cache.
pub const BATCH_ROWS: usize = 8192;
/// A smaller batch costs more than its rows.
const FEWEST_ROWS: usize = 256;

impl Segment {
    /// Its rows in file order, with `columns` in their present types.
    pub fn read(
        &self,
        columns: &[Column],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let slots = columns.iter().map(|column| (self.slot(&column.id), column.field_type())).collect_vec();
        let stored = |(slot, _): &(Slot, _)| if let Slot::Stored(index) = *slot { Some(index) } else { None };
        let wanted = slots.iter().filter_map(stored).sorted().dedup().collect_vec();
        let mut decoder = Decoder::new(self, wanted, batch_rows)?;
        let (schema, total) = (schema(columns), self.len() as usize);

        Ok((0..total).step_by(batch_rows).map(move |start| {
            let rows = batch_rows.min(total - start);
            let decoded = decoder.next(rows)?;
            let column = |&(slot, field_type): &(Slot, FieldType)| -> Result<ArrayRef> {
                Ok(match slot {
                    Slot::Constant { is: None } => new_null_array(&field_type.arrow(), rows),
                    Slot::Constant { is: Some(value) } => Arc::new(Int64Array::from_value(value, rows)),
                    Slot::Stored(index) => {
                        widen(&decoded[decoded.partition_point(|(other, _)| *other < index)].1, field_type)?
                    }
                })
            };
            batch(&schema, slots.iter().map(column).try_collect()?, rows)
        }))
    }

    /// Its rows as one batch.
    pub fn read_all(&self, columns: &[Column]) -> Result<RecordBatch> {
        let (rows, span) = (self.len() as usize, self.span().len());
        // A batch of a few rows among many holds on to all that was decoded for it.
        let is_sparse = rows * 2 < span;
        let batch_rows =
            if is_sparse { (4 * BATCH_ROWS * rows / span).max(FEWEST_ROWS) } else { rows.max(1) };
        let batches = self.read(columns, batch_rows)?;
        let batches: Vec<_> =
            batches.map(|rows| if is_sparse { shed(&rows?) } else { rows }).try_collect()?;
        Ok(concat_batches(&schema(columns), &batches)?)
    }

    /// The rows of the file from its first to its last.
    pub(super) fn span(&self) -> Range<u32> {
        self.rows.min().zip(self.rows.max()).map_or(0..0, |(first, last)| first..last + 1)
    }
}

/// Copies the text of a few rows out of the pages that they came from, so that those can be freed.
pub fn shed(rows: &RecordBatch) -> Result<RecordBatch> {
    let own = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(text) => Arc::new(text.gc()),
        None => Arc::clone(column),
    };
    batch(rows.schema_ref(), rows.columns().iter().map(own).collect(), rows.num_rows())
}
