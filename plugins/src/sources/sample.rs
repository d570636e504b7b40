//! A small sample of a delivery's rows, by which a later one is seen to repeat them.
//!
//! The sample is the rows with the least hashes. It is a fair one whatever the order of the rows,
//! and it compares values, so a file that was saved again in another spelling still matches.

use engine::{
    arrow::{
        array::{Array, AsArray},
        datatypes::DataType,
    },
    source::SourceRows,
};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::shape::Shape;

const SAMPLE_ROWS: usize = u64::BITS as usize;

/// Distinct hashes, rising. They are stored, so the way they are made must not change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample(Vec<u32>);

/// Which rows of a sample have been seen again, one bit for each.
pub type Repeats = u64;

impl Sample {
    pub fn add(&mut self, hashes: &[u32]) {
        for &hash in hashes {
            if self.0.get(SAMPLE_ROWS - 1).is_none_or(|greatest| hash < *greatest)
                && let Err(place) = self.0.binary_search(&hash)
            {
                self.0.insert(place, hash);
                self.0.truncate(SAMPLE_ROWS);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add(&other.0);
    }

    pub fn repeats(&self, hashes: &[u32]) -> Repeats {
        let near = hashes.iter().filter(|hash| Some(*hash) <= self.0.last());
        near.filter_map(|hash| self.0.binary_search(hash).ok()).fold(0, |seen, place| seen | 1 << place)
    }

    /// Whether its delivery could have every row of the one that `part` was taken from.
    pub fn may_include(&self, part: &Self) -> bool {
        let is_in_reach = |hash: &&u32| self.0.get(SAMPLE_ROWS - 1).is_none_or(|greatest| *hash <= greatest);
        part.0.iter().take_while(is_in_reach).all(|hash| self.0.binary_search(hash).is_ok())
    }

    pub fn is_mostly(&self, repeats: Repeats) -> bool {
        repeats.count_ones() as usize * 2 > self.0.len()
    }
}

/// A hash for each row. NULLs add nothing, so a field that is added later leaves it as it was.
pub fn hashes(shape: &Shape, rows: &SourceRows, count: usize) -> Vec<u32> {
    let sums = wide_hashes(shape, 0..shape.fields.len(), rows, count);
    sums.into_iter().map(|sum| (sum ^ sum >> 32) as u32).collect()
}

/// The same with 64 bits, of the fields at these places.
pub fn wide_hashes(
    shape: &Shape,
    fields: impl Iterator<Item = usize>,
    rows: &SourceRows,
    count: usize,
) -> Vec<u64> {
    let mut sums: Vec<u64> = match &rows.modes {
        Some(modes) => modes.values().iter().map(|mode| u64::from(*mode)).collect(),
        None => vec![0; count],
    };
    for (name, column) in
        fields.filter_map(|field| Some((shape.fields.get_index(field)?.0, &rows.columns[field])))
    {
        let salt = XxHash3_128::oneshot(name.to_lowercase().as_bytes()) as u64 | 1;
        let mut add = |row: usize, bytes: &[u8]| {
            sums[row] = sums[row].wrapping_add((XxHash3_128::oneshot(bytes) as u64).wrapping_mul(salt));
        };
        let data = column.to_data();
        let present = (0..count).filter(|row| data.is_valid(*row));
        match (column.data_type().primitive_width(), column.data_type()) {
            (Some(width), _) => {
                let bytes = &data.buffers()[0][data.offset() * width..];
                present.for_each(|row| add(row, &bytes[row * width..][..width]));
            }
            (None, DataType::Boolean) => {
                present.for_each(|row| add(row, &[column.as_boolean().value(row).into()]))
            }
            (None, _) => {
                let texts = column.as_string_view();
                present.for_each(|row| add(row, texts.value(row).as_bytes()));
            }
        }
    }
    sums
}
