//! Runs large units of work side by side, with no more of them in memory than there is room for.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
};

use itertools::Itertools;
use rayon::prelude::*;

use crate::error::Result;

/// The results in the order of `units`, or the error of the first one that failed.
pub fn map<U: Sync, T: Send>(
    units: &[U],
    side_by_side: bool,
    work: impl Fn(&U) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    map_on(if side_by_side { rayon::current_num_threads() } else { 1 }, units, work)
}

/// As [`map`], with at most `lanes` units at a time.
///
/// Unlike a parallel iterator, a thread that waits inside one unit never starts another.
pub fn map_on<U: Sync, T: Send>(
    lanes: usize,
    units: &[U],
    work: impl Fn(&U) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if units.len() < 2 || lanes < 2 {
        return units.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let worker = |_| {
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < units.len());
        let run = |index: usize| {
            (index, work(&units[index]).inspect_err(|_| next.store(units.len(), Ordering::Relaxed)))
        };
        std::iter::from_fn(take).map(run).collect_vec()
    };
    let done: Vec<_> = (0..lanes).into_par_iter().flat_map_iter(worker).collect();
    done.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, result)| result).collect()
}

/// Takes neighbouring units together as long as they have at most `most` rows. Gives the places of
/// each batch's units, and its rows.
pub fn batches(most: u64, rows: impl Iterator<Item = u64>) -> impl Iterator<Item = (Range<usize>, u64)> {
    let units = rows.enumerate().map(|(index, rows)| (index..index + 1, rows));
    units.coalesce(move |(a, rows), (b, more)| match rows + more <= most {
        true => Ok((a.start..b.end, rows + more)),
        false => Err(((a, rows), (b, more))),
    })
}
