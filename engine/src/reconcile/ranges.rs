//! Cuts the keys into ranges that each fit in memory.

use datafusion::arrow::{array::ArrayRef, buffer::BooleanBuffer};
use itertools::Itertools;

use super::{Input, Job};
use crate::{error::Result, fold::RowOrder, parallel, storage::Segment, table::Column, value::Value};

/// A range holds about this many cells of the inputs that lead, or the rows of one file.
const RANGE_CELLS: usize = 8 << 20;
/// This many keys of a full file are looked at to find ranges for keys in no order.
const SAMPLES: usize = 512;

pub type Key = Vec<Value>;

/// No key of a segment lies outside these.
pub struct Bounds {
    pub lowest: Key,
    pub highest: Key,
}

impl Bounds {
    pub fn of(segment: &Segment, key: &[Column]) -> Option<Self> {
        let (lowest, highest) = key.iter().map(|column| segment.bounds(column)).collect::<Option<_>>()?;
        Some(Self { lowest, highest })
    }
}

pub struct KeyRange {
    pub index: usize,
    /// Inclusive.
    pub from: Option<Key>,
    /// Exclusive.
    pub to: Option<Key>,
}

impl KeyRange {
    pub fn meets(&self, input: &Input) -> bool {
        input.bounds.as_ref().is_none_or(|bounds| {
            self.from.as_ref().is_none_or(|from| bounds.highest >= *from)
                && self.to.as_ref().is_none_or(|to| bounds.lowest < *to)
        })
    }

    /// Which of an input's `keys` are in the range; `None` if its bounds tell that all are.
    pub fn mask(&self, input: &Input, key: &[Column], keys: &[ArrayRef]) -> Result<Option<BooleanBuffer>> {
        let bounds = input.bounds.as_ref();
        let from = self.from.as_ref().filter(|from| bounds.is_none_or(|bounds| bounds.lowest < **from));
        let to = self.to.as_ref().filter(|to| bounds.is_none_or(|bounds| bounds.highest >= **to));
        let order =
            |end: Option<&Key>| end.map(|end| RowOrder::new(keys, &key_columns(&[end], key)?)).transpose();
        let (from, to) = (order(from)?, order(to)?);
        let inside = |row| {
            from.as_ref().is_none_or(|from| from.compare(row, 0).is_ge())
                && to.as_ref().is_none_or(|to| to.compare(row, 0).is_lt())
        };
        Ok((from.is_some() || to.is_some()).then(|| BooleanBuffer::collect_bool(keys[0].len(), inside)))
    }
}

pub fn key_columns(keys: &[&Key], key: &[Column]) -> Result<Vec<ArrayRef>> {
    let column = |(index, column): (usize, &Column)| {
        Value::column(keys.iter().map(|key| &key[index]), column.field_type())
    };
    key.iter().enumerate().map(column).collect()
}

pub fn key_at(keys: &[ArrayRef], row: usize) -> Result<Key> {
    keys.iter().map(|column| Value::at(column, row)).collect()
}

impl Job<'_> {
    pub(super) fn ranges(&self) -> Result<Vec<KeyRange>> {
        let size = self.writer.grain().file_rows.min(RANGE_CELLS / self.form.columns.len()) as u64;
        let leaders = self.inputs.iter().filter(|input| input.leads).collect_vec();
        let load = |range: &KeyRange| -> u64 {
            leaders.iter().filter(|input| range.meets(input)).map(|input| input.segment.len()).sum()
        };
        let whole = cut(Vec::new(), size);
        if whole.iter().all(|range| load(range) <= 2 * size) {
            return Ok(whole);
        }

        // Files that are roughly in key order give the ranges themselves.
        let starts = leaders
            .iter()
            .filter_map(|input| Some((input.bounds.as_ref()?.lowest.clone(), input.segment.len())));
        let ranges = cut(starts.collect(), size);
        let largest = leaders.iter().map(|input| input.segment.len()).max().unwrap_or(0);
        if ranges.iter().all(|range| load(range) <= 6 * largest.min(2 * size).max(size)) {
            return Ok(ranges);
        }

        let sample = |input: &&Input| {
            let keys = input
                .segment
                .with_rows(input.segment.rows.iter().step_by(self.writer.grain().fraction(SAMPLES)).collect())
                .read_all(self.form.key())?;
            let weight = input.segment.len() / keys.num_rows().max(1) as u64;
            (0..keys.num_rows())
                .map(|row| Ok((key_at(keys.columns(), row)?, weight)))
                .collect::<Result<Vec<_>>>()
        };
        Ok(cut(parallel::map(&leaders, true, sample)?.concat(), size))
    }
}

/// Starts a new range at a key once those before it weigh `size`.
fn cut(mut weighted: Vec<(Key, u64)>, size: u64) -> Vec<KeyRange> {
    weighted.sort();
    let (mut starts, mut weight) = (vec![None], 0);
    for (key, rows) in weighted {
        if weight >= size && starts.last().and_then(Option::as_ref) != Some(&key) {
            starts.push(Some(key));
            weight = 0;
        }
        weight += rows;
    }
    let ends = starts.iter().skip(1).cloned().chain([None]);
    starts
        .iter()
        .cloned()
        .zip(ends)
        .enumerate()
        .map(|(index, (from, to))| KeyRange { index, from, to })
        .collect()
}
