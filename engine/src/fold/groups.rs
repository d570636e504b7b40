//! Tells which rows have the same key.

use std::cmp::Ordering;

use datafusion::{
    arrow::{
        array::{ArrayRef, DynComparator, make_comparator},
        compute::SortOptions,
    },
    common::hash_utils::{RandomState, create_hashes},
};
use hashbrown::{HashTable, hash_table::Entry};
use itertools::Itertools;

use crate::error::Result;

/// A hash of each row. It is never stored: it may differ between builds.
pub fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(columns, &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}

/// Compares the rows of two lists of columns. NULL equals NULL, and comes first.
pub struct RowOrder(Vec<DynComparator>);

impl RowOrder {
    pub fn new(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Self> {
        let compare =
            |(left, right): (&ArrayRef, &ArrayRef)| make_comparator(left, right, SortOptions::default());
        Ok(Self(left.iter().zip(right).map(compare).try_collect()?))
    }

    pub fn compare(&self, left: usize, right: usize) -> Ordering {
        self.0
            .iter()
            .map(|compare| compare(left, right))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

/// Numbers the distinct keys of some rows, in the order in which they first come.
pub struct Groups {
    /// The group of each row.
    pub of_row: Vec<u32>,
    /// The first row of each group.
    pub first_row: Vec<u32>,
    keys: Vec<ArrayRef>,
    hashes: Vec<u64>,
    table: HashTable<u32>,
}

impl Groups {
    /// `expected` is a guess at the number of groups.
    pub fn new(keys: &[ArrayRef], hashes: Vec<u64>, expected: usize) -> Result<Self> {
        let order = RowOrder::new(keys, keys)?;
        // The table holds first rows.
        let mut table = HashTable::<u32>::with_capacity(expected);
        let (mut of_row, mut first_row) =
            (Vec::<u32>::with_capacity(hashes.len()), Vec::with_capacity(expected));
        for (row, &hash) in hashes.iter().enumerate() {
            let same =
                |&other: &u32| hashes[other as usize] == hash && order.compare(other as usize, row).is_eq();
            of_row.push(match table.entry(hash, same, |&other| hashes[other as usize]) {
                Entry::Occupied(first) => of_row[*first.get() as usize],
                Entry::Vacant(free) => {
                    free.insert(row as u32);
                    first_row.push(row as u32);
                    first_row.len() as u32 - 1
                }
            });
        }
        Ok(Self { of_row, first_row, keys: keys.to_vec(), hashes, table })
    }

    pub fn of(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        Self::new(keys, hashes(keys, rows)?, 0)
    }

    pub fn len(&self) -> usize {
        self.first_row.len()
    }

    /// For each of some other rows, the first row here that has its key.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<Option<u32>>> {
        let order = RowOrder::new(&self.keys, keys)?;
        let find = |(row, hash): (usize, u64)| {
            let same =
                |&own: &u32| self.hashes[own as usize] == hash && order.compare(own as usize, row).is_eq();
            self.table.find(hash, same).copied()
        };
        Ok(hashes(keys, rows)?.into_iter().enumerate().map(find).collect())
    }
}
