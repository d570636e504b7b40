//! Adds up a datamart's rows before they are written.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, new_null_array},
    compute::concat_batches,
};
use itertools::Itertools;

use super::{pass::Passed, program::Program};
use crate::{
    error::Result,
    fold::{self, Fold, Form, Groups, Stage, Subtotals},
    mode::RecordMode,
    storage::{Heat, Layout, Segment, Slot, Writer},
    table::{Column, Hidden, batch, schema},
};

pub struct Sums<'a> {
    program: &'a Program,
    form: &'a Form<'a>,
    writer: &'a Writer<'a>,
    /// Exact sums are added up as the rows come. Anything else waits to be folded.
    subtotals: Option<Subtotals<'a>>,
    waiting: Vec<RecordBatch>,
    written: Vec<Segment>,
}

impl<'a> Sums<'a> {
    pub fn new(program: &'a Program, form: &'a Form<'a>, writer: &'a Writer<'a>) -> Result<Self> {
        let filled = || form.values().filter(|&column| program.output_of(&form.columns[column]).is_some());
        let subtotals =
            Subtotals::can_sum(form, &program.rules, filled()).then(|| Subtotals::new(form, filled()));
        let (waiting, written) = Default::default();
        Ok(Self { program, form, writer, subtotals: subtotals.transpose()?, waiting, written })
    }

    /// Whether the result is the same however the rows are shared out.
    pub fn are_exact(&self) -> bool {
        self.subtotals.is_some()
    }

    /// `opening` tells that the rows are an inventory's opening stock.
    pub fn add(&mut self, Passed { frame, outputs, .. }: Passed, opening: bool) -> Result<()> {
        let (program, modes) = (self.program, frame.get(self.program.mode())?);
        let column = |column: &Column| -> ArrayRef {
            let constant = |value| Arc::new(Int64Array::from_value(value, frame.rows));
            match (Hidden::of(&column.id), program.output_of(column)) {
                (Some(Hidden::Mode), _) => Arc::clone(&modes),
                (Some(Hidden::Opening), _) => {
                    constant((opening && program.target.inventory.is_some()).into())
                }
                (Some(hidden), _) => constant(hidden.default().unwrap_or_default()),
                (None, Some(output)) => Arc::clone(&outputs[output]),
                (None, None) => new_null_array(&column.field_type().arrow(), frame.rows),
            }
        };
        let columns = &self.form.columns;
        self.add_rows(batch(&schema(columns), columns.iter().map(column).collect(), frame.rows)?)
    }

    fn add_rows(&mut self, rows: RecordBatch) -> Result<()> {
        let Some(subtotals) = &mut self.subtotals else {
            self.waiting.push(rows);
            return Ok(());
        };
        subtotals.add(&rows)?;
        if subtotals.bytes() > self.writer.grain().scaled(2 * self.writer.memory.unit()) {
            let sums = self.drain()?;
            self.write(&sums)?;
        }
        Ok(())
    }

    /// Folds the rows that wait. Their sums are written if they are enough for a file of their own.
    pub fn condense(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            match self.drain()? {
                sums if sums.num_rows() > self.writer.grain().fraction(16) => self.write(&sums)?,
                sums => self.waiting.push(sums),
            }
        }
        Ok(())
    }

    /// Adds the sums of the rows that follow.
    pub fn absorb(&mut self, mut later: Self) -> Result<()> {
        self.written.append(&mut later.written);
        self.add_rows(later.drain()?)
    }

    pub fn finish(mut self) -> Result<Vec<Segment>> {
        let sums = self.drain()?;
        self.write(&sums)?;
        Ok(self.written)
    }

    /// One additive row for each group.
    fn drain(&mut self) -> Result<RecordBatch> {
        if let Some(subtotals) = &mut self.subtotals {
            return subtotals.drain(false);
        }
        let (program, form) = (self.program, self.form);
        let rows = concat_batches(&schema(&form.columns), &std::mem::take(&mut self.waiting))?;
        let groups = Groups::of(&rows.columns()[..form.keys], rows.num_rows())?;
        let filled: Layout =
            program.outputs.iter().map(|output| (output.column.id.clone(), Slot::Stored(0))).collect();
        let steps = [fold::Step::Rows { rows: 0..rows.num_rows(), rules: &program.rules, filled: &filled }];
        let fold = Fold::run(form, &rows, (&groups.of_row, &groups.first_row), &steps, Stage::Partial)?;
        let sums = fold.result(&fold.live_groups())?;
        let modes: ArrayRef = Arc::new(Int64Array::from_value(RecordMode::Additive as i64, sums.num_rows()));
        batch(rows.schema_ref(), [sums.columns(), &[modes]].concat(), sums.num_rows())
    }

    fn write(&mut self, sums: &RecordBatch) -> Result<()> {
        let is_filled = |column: &Column| match Hidden::of(&column.id) {
            Some(hidden) => hidden != Hidden::Owner,
            None => self.program.output_of(column).is_some(),
        };
        let filled = self.form.columns.iter().positions(is_filled).collect_vec();
        let columns = filled.iter().map(|&index| self.form.columns[index].clone()).collect_vec();
        self.written.extend(self.writer.write_files(&columns, &sums.project(&filled)?, Heat::Hot)?);
        Ok(())
    }
}
