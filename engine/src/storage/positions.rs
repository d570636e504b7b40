//! Rows of a file, as a bitmap and as a list. Both ways go run by run, which is many times quicker
//! than row by row where most rows are live.

use std::ops::Range;

use datafusion::arrow::buffer::BooleanBuffer;
use roaring::RoaringBitmap;

pub(super) fn runs(rows: &RoaringBitmap) -> impl Iterator<Item = Range<u32>> {
    let mut rows = rows.iter();
    std::iter::from_fn(move || rows.next_range()).map(|run| *run.start()..*run.end() + 1)
}

pub fn positions(rows: &RoaringBitmap) -> Vec<u32> {
    let mut positions = Vec::with_capacity(rows.len() as usize);
    runs(rows).for_each(|run| positions.extend(run));
    positions
}

/// `positions` may come in any order.
pub fn bitmap(mut positions: Vec<u32>) -> RoaringBitmap {
    positions.sort_unstable();
    let mut rows = RoaringBitmap::new();
    for run in positions.chunk_by(|position, next| position + 1 == *next) {
        match *run {
            [first, .., last] => drop(rows.insert_range(first..=last)),
            _ => drop(rows.try_push(run[0])),
        }
    }
    rows
}

/// The `positions` whose bit in `mask` is set.
pub fn positions_where(positions: &[u32], mask: &BooleanBuffer) -> Vec<u32> {
    let mut taken = Vec::with_capacity(mask.count_set_bits());
    mask.set_slices().for_each(|(start, end)| taken.extend_from_slice(&positions[start..end]));
    taken
}
