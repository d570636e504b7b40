//! Tells which rows have the same key.

use datafusion::{
    arrow::array::ArrayRef,
    common::hash_utils::{RandomState, create_hashes},
};
use hashbrown::{HashTable, hash_table::Entry};
use itertools::Itertools;

use super::order::RowOrder;
use crate::error::Result;

/// A hash of each row. It is never stored: it may differ between builds.
pub fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}

/// Numbers the distinct keys of some rows, in the order in which they first come.
pub struct Groups {
    /// The group of each row.
    pub of_row: Vec<u32>,
    /// The first row of each group.
    pub first_row: Vec<u32>,
    keys: Vec<ArrayRef>,
    table: HashTable<u32>,
}

impl Groups {
    /// `expected` is a guess at the number of groups.
    pub fn new(keys: &[ArrayRef], hashes: &[u64], expected: usize) -> Result<Self> {
        let order = RowOrder::new(keys, keys)?;
        // The table holds first rows.
        let mut table = HashTable::<u32>::with_capacity(expected);
        let (mut of_row, mut first_row) =
            (Vec::<u32>::with_capacity(hashes.len()), Vec::with_capacity(expected));
        // Where rows come a second time in the same order, each is found without the table.
        let mut next = 0;
        for (row, &hash) in hashes.iter().enumerate() {
            if next < row && hashes[next] == hash && order.equal(next, row) {
                of_row.push(of_row[next]);
                next += 1;
                continue;
            }
            let same = |&other: &u32| order.equal(other as usize, row);
            of_row.push(match table.entry(hash, same, |&other| hashes[other as usize]) {
                Entry::Occupied(first) => {
                    next = *first.get() as usize + 1;
                    of_row[next - 1]
                }
                Entry::Vacant(free) => {
                    free.insert(row as u32);
                    first_row.push(row as u32);
                    first_row.len() as u32 - 1
                }
            });
        }
        Ok(Self { of_row, first_row, keys: keys.to_vec(), table })
    }

    pub fn of(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        Self::new(keys, &hashes(keys, rows)?, rows.min(1 << 18))
    }

    pub fn len(&self) -> usize {
        self.first_row.len()
    }

    /// For each of some other rows, the first row here that has its key.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<Option<u32>>> {
        let order = RowOrder::new(&self.keys, keys)?;
        let hashes = hashes(keys, rows)?;
        // The likeliest match is found first and checked afterwards, so that the cache misses overlap.
        let mut found: Vec<_> = hashes.iter().map(|&hash| self.table.find(hash, |_| true).copied()).collect();
        let is_wrong =
            |(row, own): (usize, &Option<u32>)| own.is_some_and(|own| !order.equal(own as usize, row));
        for row in found.iter().enumerate().positions(is_wrong).collect_vec() {
            found[row] = self.table.find(hashes[row], |&own| order.equal(own as usize, row)).copied();
        }
        Ok(found)
    }
}
