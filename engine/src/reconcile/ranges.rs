//! Cuts the keys into ranges that each fit in memory.

use std::ops::Range;

use datafusion::arrow::{array::ArrayRef, buffer::BooleanBuffer};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Input, Job};
use crate::{
    error::Result,
    fold::RowOrder,
    parallel,
    storage::{Grain, Segment, positions},
    table::Column,
    value::Value,
};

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

    /// `None` stands for no bounds at all, here and in [`Self::overlap`].
    pub fn around<'a>(all: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let all: Vec<&Self> = all.collect::<Option<_>>()?;
        let lowest = all.iter().map(|bounds| &bounds.lowest).min()?.clone();
        Some(Self { lowest, highest: all.iter().map(|bounds| &bounds.highest).max()?.clone() })
    }

    pub fn overlap(one: Option<&Self>, other: Option<&Self>) -> bool {
        one.zip(other).is_none_or(|(one, other)| one.lowest <= other.highest && other.lowest <= one.highest)
    }
}

#[derive(Serialize, Deserialize)]
pub struct KeyRange {
    pub index: usize,
    /// Inclusive.
    pub from: Option<Key>,
    /// Exclusive.
    pub to: Option<Key>,
}

impl KeyRange {
    pub fn meets(&self, input: &Input) -> bool {
        !input.segment.is_empty()
            && input.bounds.as_ref().is_none_or(|bounds| {
                self.from.as_ref().is_none_or(|from| bounds.highest >= *from)
                    && self.to.as_ref().is_none_or(|to| bounds.lowest < *to)
            })
    }

    /// The rows of those of `inputs` that it meets.
    pub fn load(&self, inputs: &[&Input]) -> u64 {
        inputs.iter().filter(|input| self.meets(input)).map(|input| input.segment.len()).sum()
    }

    /// The ends of the range that cut into an input's bounds.
    fn cuts(&self, input: &Input) -> (Option<&Key>, Option<&Key>) {
        let bounds = input.bounds.as_ref();
        let from = self.from.as_ref().filter(|from| bounds.is_none_or(|bounds| bounds.lowest < **from));
        let to = self.to.as_ref().filter(|to| bounds.is_none_or(|bounds| bounds.highest >= **to));
        (from, to)
    }

    /// An input's rows that are in the range. Its keys are read only if its bounds do not tell.
    pub fn rows_of(&self, input: &Input, key: &[Column]) -> Result<Segment> {
        if self.cuts(input) == (None, None) {
            return Ok(input.segment.clone());
        }
        let inside = self.ends(input, key, input.segment.read_all(key)?.columns())?.mask();
        Ok(inside.map_or_else(|| input.segment.clone(), |inside| input.segment.filter(&inside)))
    }

    /// Those ends, to compare the input's `keys` with.
    pub fn ends(&self, input: &Input, key: &[Column], keys: &[ArrayRef]) -> Result<Ends> {
        let (from, to) = self.cuts(input);
        let order =
            |end: Option<&Key>| end.map(|end| RowOrder::new(keys, &key_columns(&[end], key)?)).transpose();
        Ok(Ends { from: order(from)?, to: order(to)?, rows: keys[0].len() })
    }
}

pub struct Ends {
    from: Option<RowOrder>,
    to: Option<RowOrder>,
    rows: usize,
}

impl Ends {
    fn is_below(&self, row: usize) -> bool {
        self.from.as_ref().is_some_and(|from| from.compare(row, 0).is_lt())
    }

    fn is_above(&self, row: usize) -> bool {
        self.to.as_ref().is_some_and(|to| to.compare(row, 0).is_ge())
    }

    /// Which rows are in the range; `None` if all are.
    pub fn mask(&self) -> Option<BooleanBuffer> {
        let inside = |row| !self.is_below(row) && !self.is_above(row);
        (self.from.is_some() || self.to.is_some()).then(|| BooleanBuffer::collect_bool(self.rows, inside))
    }

    /// The same, for keys that ascend.
    pub fn span(&self) -> Range<usize> {
        first_not(self.rows, |row| self.is_below(row))..first_not(self.rows, |row| !self.is_above(row))
    }
}

/// The first of `0..length` for which `holds` no longer does.
pub fn first_not(length: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, length);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if holds(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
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

/// Some keys from all over a segment.
pub fn sample_keys(segment: &Segment, key: &[Column], grain: Grain) -> Result<Vec<Key>> {
    let rows = positions(&segment.rows).into_iter().step_by(grain.fraction(SAMPLES)).collect();
    let keys = segment.with_rows(rows).read_all(key)?;
    (0..keys.num_rows()).map(|row| key_at(keys.columns(), row)).collect()
}

impl Job<'_> {
    pub(super) fn ranges(&self) -> Result<Vec<KeyRange>> {
        let leaders = self.leaders().collect_vec();
        // A range holds the rows of one file, or fewer if they are wide. As many again may be active.
        let row_bytes = leaders.iter().map(|input| input.segment.row_bytes()).max().unwrap_or(0);
        let row_bytes = row_bytes.max(self.form.columns.len() * size_of::<u128>());
        let size = self.writer.grain().file_rows.min(self.writer.memory.unit() / 2 / row_bytes).max(1) as u64;
        let whole = cut(Vec::new(), size);
        if whole.iter().all(|range| range.load(&leaders) <= 2 * size) {
            return Ok(whole);
        }

        // Files that are roughly in key order give the ranges themselves.
        let ranges = cut_at_files(&leaders, size);
        let largest = leaders.iter().map(|input| input.segment.len()).max().unwrap_or(0);
        if ranges.iter().all(|range| range.load(&leaders) <= 6 * largest.min(2 * size).max(size)) {
            return Ok(ranges);
        }

        let sample = |input: &&Input| {
            let keys = sample_keys(&input.segment, self.form.key(), self.writer.grain())?;
            let weight = input.segment.len() / keys.len().max(1) as u64;
            Ok(keys.into_iter().map(|key| (key, weight)).collect_vec())
        };
        Ok(cut(parallel::map(&leaders, true, sample)?.concat(), size))
    }
}

/// Ranges of about `size` rows that start where an input's keys do.
pub fn cut_at_files(inputs: &[&Input], size: u64) -> Vec<KeyRange> {
    let start = |input: &&Input| Some((input.bounds.as_ref()?.lowest.clone(), input.segment.len()));
    cut(inputs.iter().filter_map(start).collect(), size)
}

/// Starts a new range at a key once those before it weigh `size`.
pub fn cut(mut weighted: Vec<(Key, u64)>, size: u64) -> Vec<KeyRange> {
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
