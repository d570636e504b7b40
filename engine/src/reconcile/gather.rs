//! Finds the rows of a range that take part, by their keys alone.

use datafusion::arrow::{
    array::{ArrayRef, BooleanArray, RecordBatch},
    buffer::BooleanBuffer,
    compute::{concat_batches, filter_record_batch},
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Input, Job,
    ranges::{KeyRange, key_columns},
};
use crate::{
    error::Result,
    fold::{RowOrder, hashes},
    storage::{BATCH_ROWS, shed},
    table::{batch, schema},
};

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
}

/// A Bloom filter over the hashes of the leading keys. It lets about one other key in a thousand
/// through, which is told apart once the rows are grouped.
struct Sieve(Vec<u64>);

impl Sieve {
    fn of(slices: &[Slice]) -> Self {
        let keys: usize = slices.iter().map(|slice| slice.hashes.len()).sum();
        let mut sieve = Self(vec![0; keys.div_ceil(2).next_power_of_two()]);
        for &hash in slices.iter().flat_map(|slice| &slice.hashes) {
            let (word, bits) = sieve.place(hash);
            sieve.0[word] |= bits;
        }
        sieve
    }

    /// Four bits of one word, so that a probe touches memory once.
    fn place(&self, hash: u64) -> (usize, u64) {
        let bits = [40, 46, 52, 58].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        (hash as usize & (self.0.len() - 1), bits)
    }

    fn passes(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}

pub fn filter(rows: &RecordBatch, mask: &BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::new(mask.clone(), None))?)
}

impl Job<'_> {
    /// In the order of the inputs.
    pub(super) fn gather(&self, range: &KeyRange) -> Result<Vec<Slice>> {
        let (leaders, others): (Vec<_>, Vec<_>) = self
            .inputs
            .iter()
            .positions(|input| range.meets(input))
            .partition(|&index| self.inputs[index].leads);
        let mut slices: Vec<Slice> =
            leaders.par_iter().map(|&index| self.slice(index, range, None)).collect::<Result<_>>()?;

        let others = self.within_reach(others, &slices)?;
        if !others.is_empty() {
            let wanted = Sieve::of(&slices);
            let probe = |&index: &usize| self.slice(index, range, Some(&wanted));
            slices.extend(others.par_iter().map(probe).collect::<Result<Vec<_>>>()?);
        }
        slices.retain(|slice| !slice.positions.is_empty());
        slices.sort_by_key(|slice| slice.input);
        Ok(slices)
    }

    /// Those of `others` whose bounds hold one of the leading keys.
    fn within_reach(&self, mut others: Vec<usize>, leaders: &[Slice]) -> Result<Vec<usize>> {
        let holds = |input: &Input, slice: &Slice| -> Result<bool> {
            let Some(bounds) = &input.bounds else { return Ok(true) };
            let own = self.inputs[slice.input].bounds.as_ref();
            if own.is_some_and(|own| own.highest < bounds.lowest || own.lowest > bounds.highest) {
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

    fn slice(&self, index: usize, range: &KeyRange, wanted: Option<&Sieve>) -> Result<Slice> {
        self.writer.proceed()?;
        let input = &self.inputs[index];
        let head = [self.form.key(), &self.form.columns[self.form.mode()..]].concat();
        let mut slice = Slice {
            input: index,
            positions: Vec::new(),
            rows: RecordBatch::new_empty(schema(&head)),
            hashes: Vec::new(),
            in_range: 0,
        };
        let mut pieces = Vec::new();
        let mut add = |rows: RecordBatch, positions: &[u32], inside: Option<BooleanBuffer>| -> Result<()> {
            let hashes = hashes(&rows.columns()[..self.form.keys], rows.num_rows())?;
            slice.in_range += inside.as_ref().map_or(rows.num_rows(), BooleanBuffer::count_set_bits);
            let found = wanted
                .map(|wanted| BooleanBuffer::collect_bool(hashes.len(), |row| wanted.passes(hashes[row])));
            match inside.into_iter().chain(found).reduce(|a, b| &a & &b) {
                Some(taken) => {
                    slice.positions.extend(taken.set_indices().map(|row| positions[row]));
                    slice.hashes.extend(taken.set_indices().map(|row| hashes[row]));
                    pieces.push(shed(&filter(&rows, &taken)?)?);
                }
                None => {
                    slice.positions.extend(positions);
                    slice.hashes.extend(hashes);
                    pieces.push(rows);
                }
            }
            Ok(())
        };

        if let Some(scattered) = &input.scattered {
            if let Some((rows, positions)) = scattered.read(range)? {
                add(rows, &positions, None)?;
            }
        } else {
            let mut positions = input.segment.rows.iter();
            for rows in input.segment.read(&head, BATCH_ROWS)? {
                let rows = rows?;
                let inside = range.mask(input, self.form.key(), &rows.columns()[..self.form.keys])?;
                let own = positions.by_ref().take(rows.num_rows()).collect_vec();
                add(rows, &own, inside)?;
            }
        }
        if let Some(first) = pieces.first() {
            slice.rows = concat_batches(first.schema_ref(), &pieces)?;
        }
        Ok(slice)
    }

    /// All columns of the rows of a slice that `needed` marks.
    pub(super) fn fetch(&self, slice: &Slice, needed: &BooleanBuffer) -> Result<RecordBatch> {
        self.writer.proceed()?;
        let (input, held) = (&self.inputs[slice.input], filter(&slice.rows, needed)?);
        if input.scattered.is_some() {
            return Ok(held);
        }
        let positions = needed.set_indices().map(|row| slice.positions[row]).collect();
        let fetched = input
            .segment
            .with_rows(positions)
            .read_all(&self.form.columns[self.form.keys..self.form.mode()])?;
        let (keys, mode) = held.columns().split_at(self.form.keys);
        let columns: Vec<ArrayRef> = [keys, fetched.columns(), mode].concat();
        batch(&schema(&self.form.columns), columns, held.num_rows())
    }
}
