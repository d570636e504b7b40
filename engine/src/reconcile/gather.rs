//! Finds the rows of a range that take part, by their keys alone.

use datafusion::arrow::{
    array::{BooleanArray, RecordBatch, UInt32Array},
    buffer::BooleanBuffer,
    compute::{concat_batches, filter_record_batch, take_record_batch},
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Input, Job,
    ranges::{Bounds, KeyRange, key_columns},
};
use crate::{
    error::Result,
    fold::{Form, RowOrder, Sieve, hashes},
    storage::{BATCH_ROWS, bitmap, positions_where, shed},
    table::{batch, schema},
};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The rows of one input that take part in a range.
pub struct Slice {
    pub input: usize,
    pub positions: Vec<u32>,
    /// The key columns first and the mode last. Between them are the other columns only if the input
    /// was scattered.
    pub rows: RecordBatch,
    pub hashes: Vec<u64>,
    /// How many rows the input has in the range, whether they take part or not.
    pub in_range: usize,
    /// Whether it leads, and its keys are known to ascend.
    ascends: bool,
}

pub fn filter(rows: &RecordBatch, mask: &BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(mask.clone(), None))?)
}

impl Job<'_> {
    /// In the order in which they are folded.
    pub(super) fn gather(&self, range: &KeyRange) -> Result<Vec<Slice>> {
        let (leaders, others): (Vec<_>, Vec<_>) = self
            .inputs
            .iter()
            .positions(|input| range.meets(input))
            .partition(|&index| self.inputs[index].leads);
        let mut slices: Vec<Slice> =
            leaders.par_iter().map(|&index| self.lead(index, range)).collect::<Result<_>>()?;

        let others = self.within_reach(others, &slices)?;
        if !others.is_empty() {
            let wanted = Sieve::of(slices.iter().map(|slice| &slice.hashes[..]));
            let probe = |&index: &usize| self.probe(index, range, &wanted);
            slices.extend(others.par_iter().map(probe).collect::<Result<Vec<_>>>()?);
        }
        slices.retain(|slice| !slice.positions.is_empty());
        slices.sort_by_key(|slice| (self.inputs[slice.input].role, slice.input));
        Ok(slices)
    }

    /// Those of `others` whose bounds hold one of the leading keys.
    fn within_reach(&self, mut others: Vec<usize>, leaders: &[Slice]) -> Result<Vec<usize>> {
        let holds = |input: &Input, slice: &Slice| -> Result<bool> {
            let Some(bounds) = &input.bounds else { return Ok(true) };
            if !Bounds::overlap(self.inputs[slice.input].bounds.as_ref(), Some(bounds)) {
                return Ok(false);
            }
            let order = RowOrder::new(
                slice.rows.columns(),
                &key_columns(&[&bounds.lowest, &bounds.highest], self.form.key())?,
            )?;
            Ok((0..slice.positions.len())
                .any(|row| order.compare(row, 0).is_ge() && order.compare(row, 1).is_le()))
        };
        let reached = |&index: &usize| {
            leaders
                .iter()
                .map(|slice| holds(&self.inputs[index], slice))
                .process_results(|mut held| held.contains(&true))
        };
        let mut reached = others.par_iter().map(reached).collect::<Result<Vec<bool>>>()?.into_iter();
        others.retain(|_| reached.next() == Some(true));
        Ok(others)
    }

    /// All rows of a leading input that are in the range.
    fn lead(&self, index: usize, range: &KeyRange) -> Result<Slice> {
        self.writer.proceed()?;
        let input = &self.inputs[index];
        let mut ascends = false;
        let (rows, positions) = if let Some(scattered) = &input.scattered {
            scattered.read(range, &self.form)?
        } else {
            let keys = input.keys.take(&input.segment, &self.form)?;
            ascends = keys.ascend;
            let ends = range.ends(input, self.form.key(), keys.columns())?;
            match keys.ascend.then(|| ends.span()).ok_or_else(|| ends.mask()) {
                Ok(span) => (keys.rows.slice(span.start, span.len()), keys.positions[span].to_vec()),
                Err(Some(inside)) => {
                    (filter(&keys.rows, &inside)?, positions_where(&keys.positions, &inside))
                }
                Err(None) => (keys.rows.clone(), keys.positions.clone()),
            }
        };
        let hashes = self.hashes(&rows)?;
        Ok(Slice { input: index, in_range: positions.len(), positions, rows, hashes, ascends })
    }

    /// The rows of another input that may have one of the `wanted` keys.
    fn probe(&self, index: usize, range: &KeyRange, wanted: &Sieve) -> Result<Slice> {
        self.writer.proceed()?;
        let input = &self.inputs[index];
        if let Some(scattered) = &input.scattered {
            let (rows, positions) = scattered.read(range, &self.form)?;
            let found = wanted.passes(&self.hashes(&rows)?);
            let (rows, in_range) = (shed(&filter(&rows, &found)?)?, positions.len());
            let (positions, hashes) = (positions_where(&positions, &found), self.hashes(&rows)?);
            return Ok(Slice { input: index, positions, rows, hashes, in_range, ascends: false });
        }
        // Passing over dead rows costs more than reading them, so they are left out of what is found.
        let (head, segment) = (self.form.head(), &input.segment);
        let (mut pieces, mut positions, mut in_range) = (Vec::new(), Vec::new(), 0);
        for (start, rows) in (0..).step_by(BATCH_ROWS).zip(segment.whole().read(&head, BATCH_ROWS)?) {
            let rows = rows?;
            let inside = range.ends(input, self.form.key(), rows.columns())?.mask();
            in_range += inside.map_or(rows.num_rows(), |inside| inside.count_set_bits());
            let found = wanted.passes(&self.hashes(&rows)?);
            let live = found.set_indices_u32().filter(|row| segment.rows.contains(start + row));
            let live = UInt32Array::from_iter_values(live);
            if !live.is_empty() {
                positions.extend(live.values().iter().map(|row| start + row));
                pieces.push(shed(&take_record_batch(&rows, &live)?)?);
            }
        }
        let rows = concat_batches(&schema(&head), &pieces)?;
        let in_range = in_range.min(segment.len() as usize);
        Ok(Slice { input: index, positions, hashes: self.hashes(&rows)?, rows, in_range, ascends: false })
    }

    fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        hashes(&rows.columns()[..self.form.keys], rows.num_rows())
    }

    /// The columns of `form` for the rows of a slice that `needed` marks. With `streams`, many rows
    /// in key order come in batches, each read when it is asked for; else they are one batch.
    pub(super) fn fetch(
        &self,
        slice: &Slice,
        needed: &BooleanBuffer,
        form: &Form<'_>,
        streams: bool,
    ) -> Result<Batches> {
        self.writer.proceed()?;
        let (input, held) = (&self.inputs[slice.input], filter(&slice.rows, needed)?);
        if input.scattered.is_some() {
            return Ok(Box::new([Ok(held)].into_iter()));
        }
        let segment = input.segment.with_rows(bitmap(positions_where(&slice.positions, needed)));
        let (values, batch_rows) = (&form.columns[form.keys..form.mode()], self.writer.grain().fraction(32));
        let (keys, schema, mut done) = (form.keys, schema(&form.columns), 0);
        let complete = move |values: Result<RecordBatch>| {
            let values = values?;
            let own = held.slice(done, values.num_rows());
            done += values.num_rows();
            let (keys, mode) = own.columns().split_at(keys);
            batch(&schema, [keys, values.columns(), mode].concat(), values.num_rows())
        };
        Ok(match streams && slice.ascends && input.segment.is_most_of_file() {
            true => Box::new(segment.read(values, batch_rows)?.map(complete)),
            false => Box::new([segment.read_all(values)].into_iter().map(complete)),
        })
    }
}
