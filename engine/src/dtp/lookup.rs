//! Finds the rows of a looked-up store.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, UInt32Array},
    buffer::BooleanBuffer,
    compute::{cast, concat_batches},
};
use itertools::Itertools;
use parking_lot::Mutex;

use super::program::{Lookup, Program};
use crate::{
    error::Result,
    fold::{Groups, Sieve, hashes, take_rows},
    parallel,
    sql::Frame,
    storage::{Segment, Segments, Sought},
    table::{Column, schema},
};

/// After this many frames that needed more of a store, all of it is read.
const MOST_READS: usize = 3;

/// One version of a looked-up store. Its segments are read when a key first falls in their range, so
/// a small delta does not pay for a large store.
pub struct Index {
    segments: Segments,
    /// The key columns, then the fields that the DTP uses.
    columns: Vec<Column>,
    /// The places of those fields in a frame.
    places: Vec<usize>,
    held: Mutex<Option<Arc<Held>>>,
}

pub struct Differences {
    /// As values of the source fields that are matched with the keys as they are.
    pub sought: Sought,
    pub sieve: Sieve,
}

/// Some of the segments, in memory.
struct Held {
    has: Vec<bool>,
    reads: usize,
    groups: Groups,
    values: Vec<ArrayRef>,
}

impl Index {
    pub fn new(program: &Program, lookup: &Lookup, segments: Segments) -> Self {
        let own = lookup.offset..lookup.offset + lookup.table.fields.len();
        let used = program.expressions().flat_map(|expression| &expression.inputs);
        let places = used.filter(|input| own.contains(input)).copied().sorted().dedup().collect_vec();
        let mut columns = lookup.table.key_columns();
        columns.extend(places.iter().map(|&place| program.columns[place].clone()));
        Self { segments, columns, places, held: Mutex::default() }
    }

    /// Reads all of it now, on all cores, if `rows` lookups would need most of it anyway.
    pub fn prepare_for(&self, rows: u64) -> Result<()> {
        if rows >= crate::storage::count(&self.segments) && self.held.lock().is_none() {
            *self.held.lock() = Some(self.read(vec![true; self.segments.len()], 0, true)?);
        }
        Ok(())
    }

    fn read(&self, has: Vec<bool>, reads: usize, side_by_side: bool) -> Result<Arc<Held>> {
        let wanted = self.segments.iter().zip(&has).filter(|(_, wanted)| **wanted).collect_vec();
        let pieces = parallel::map(&wanted, side_by_side, |(segment, _)| segment.read_all(&self.columns))?;
        let rows = concat_batches(&schema(&self.columns), &pieces)?;
        let (keys, values) = rows.columns().split_at(self.columns.len() - self.places.len());
        Ok(Arc::new(Held { has, reads, groups: Groups::of(keys, rows.num_rows())?, values: values.to_vec() }))
    }

    /// Every segment that may have one of `keys`.
    fn holding(&self, keys: &[ArrayRef]) -> Result<Arc<Held>> {
        let mut held = self.held.lock();
        if let Some(whole) = held.as_ref().filter(|held| !held.has.contains(&false)) {
            return Ok(Arc::clone(whole));
        }
        let sought = Sought::new(self.columns.iter().cloned().zip(keys.iter().cloned()))?;
        let mut has: Vec<bool> =
            self.segments.iter().map(|segment| sought.may_be_in(segment)).try_collect()?;
        let reads = held.as_ref().map_or(0, |held| held.reads);
        if let Some(held) = held.as_ref() {
            has.iter_mut().zip(&held.has).for_each(|(needed, had)| *needed |= had);
            if has == held.has {
                return Ok(Arc::clone(held));
            }
        }
        if reads >= MOST_READS {
            has.fill(true);
        }
        // On this thread alone: one that helped out could wait for the lock that this one holds.
        Ok(Arc::clone(held.insert(self.read(has, reads + 1, false)?)))
    }

    /// The key that each row looks for, and the rows whose values are too large to be one.
    fn keys(&self, lookup: &Lookup, frame: &Frame) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
        let mut keys = Vec::new();
        let mut too_large = Vec::new();
        for (on, column) in lookup.on.iter().zip(&self.columns) {
            let given = on.evaluate(frame)?;
            let key = cast(&given, &column.field_type().arrow())?;
            if key.null_count() > given.logical_null_count() {
                too_large.extend((0..frame.rows).filter(|&row| key.is_null(row) && given.is_valid(row)));
            }
            keys.push(key);
        }
        Ok((keys, too_large))
    }

    /// Which rows may look for one of the keys in `sieve`.
    pub fn may_seek(&self, lookup: &Lookup, frame: &Frame, sieve: &Sieve) -> Result<BooleanBuffer> {
        Ok(sieve.passes(&hashes(&self.keys(lookup, frame)?.0, frame.rows)?))
    }

    /// Adds the fields of each row's match to the frame; NULL where there is none.
    pub fn join(&self, lookup: &Lookup, frame: &mut Frame) -> Result<()> {
        let (keys, too_large) = self.keys(lookup, frame)?;
        let held = self.holding(&keys)?;
        let mut matches = held.groups.find(&keys, frame.rows)?;
        too_large.into_iter().for_each(|row| matches[row] = None);
        let matches = UInt32Array::from(matches);
        for (&place, values) in self.places.iter().zip(&held.values) {
            frame.columns[place] = Some(take_rows(values, &matches)?);
        }
        Ok(())
    }

    /// The keys of the rows that only one of two versions has. `None` if there is no such row.
    pub fn differences(
        &self,
        other: &Self,
        program: &Program,
        lookup: &Lookup,
    ) -> Result<Option<Differences>> {
        let only_in = |own: &Self, other: &Self| {
            let rest = |segment: &Segment| {
                let shared = other.segments.iter().filter(|theirs| {
                    (&theirs.file.name, &theirs.layout) == (&segment.file.name, &segment.layout)
                });
                segment.with_rows(shared.fold(segment.rows.clone(), |rows, theirs| rows - &theirs.rows))
            };
            own.segments.iter().map(rest).filter(|segment| !segment.is_empty()).collect_vec()
        };
        let differing = [only_in(self, other), only_in(other, self)].concat();
        if differing.is_empty() {
            return Ok(None);
        }
        let key = &self.columns[..lookup.on.len()];
        let keys =
            concat_batches(&schema(key), &parallel::map(&differing, true, |segment| segment.read_all(key))?)?;
        let matched = lookup.on.iter().zip(keys.columns()).filter_map(|(on, values)| {
            let field = program.source.fields.get(on.copied()?)?;
            (field.field_type().arrow() == *values.data_type()).then(|| (field.clone(), Arc::clone(values)))
        });
        let sieve = Sieve::of([&hashes(keys.columns(), keys.num_rows())?[..]].into_iter());
        Ok(Some(Differences { sought: Sought::new(matched)?, sieve }))
    }
}
