//! Gives the partitions of a store files of their own.

use std::ops::Range;

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch},
    compute::partition,
};
use itertools::Itertools;

use super::{packing::Heat, segment::Segment, writer::Writer};
use crate::{
    error::Result,
    parallel,
    table::{Column, Table},
};

/// The partition of each row, if the table has partitions and the rows have their field.
fn partitions(table: &Table, columns: &[Column], rows: &RecordBatch) -> Result<Option<ArrayRef>> {
    let of = |partition: crate::partition::Partition| {
        let column = columns.iter().position(|column| *column == table.fields[partition.field])?;
        Some(partition.of(rows.column(column)))
    };
    table.partition.and_then(of).transpose()
}

impl Writer<'_> {
    /// A partition with fewer rows than this shares a file with its neighbours.
    fn partition_rows(&self) -> usize {
        self.grain().fraction(128)
    }

    /// Whether `rows` rows of a segment would be better off cut into the table's partitions.
    pub fn would_cut(&self, table: &Table, segment: &Segment, rows: usize) -> bool {
        table.partition.is_some() && rows >= 2 * self.partition_rows() && segment.partition(table).is_none()
    }

    /// Writes rows in their order, and starts a new file where the partition changes or one is full.
    pub fn write_cut(
        &self,
        table: &Table,
        columns: &[Column],
        rows: &RecordBatch,
        heat: Heat,
    ) -> Result<Vec<Segment>> {
        let runs = match partitions(table, columns, rows)? {
            Some(values) => partition(&[values])?.ranges(),
            None => std::iter::once(0..rows.num_rows()).collect(),
        };
        let runs = runs
            .into_iter()
            .filter(|run| !run.is_empty())
            .map(|run| (run.len() < self.partition_rows(), run));
        let files = runs.coalesce(|a, b| match (a, b) {
            ((true, a), (true, b)) => Ok((true, a.start..b.end)),
            apart => Err(apart),
        });
        let write = |(_, run): (bool, Range<usize>)| {
            self.write_files(columns, &rows.slice(run.start, run.len()), heat)
        };
        files.map(write).flatten_ok().collect()
    }

    /// Writes rows in their order, to as many files as they fill.
    pub fn write_files(&self, columns: &[Column], rows: &RecordBatch, heat: Heat) -> Result<Vec<Segment>> {
        let total = rows.num_rows();
        let length = total.div_ceil((total / self.grain().file_rows).max(1)).max(1);
        let write =
            |&start: &usize| self.write(columns, &[rows.slice(start, length.min(total - start))], heat);
        let starts = (0..total).step_by(length).collect_vec();
        Ok(parallel::map_on(self.memory.lanes(), &starts, write)?.into_iter().flatten().collect())
    }
}
