//! Finds the rows of a looked-up store.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::{
    array::{Array, ArrayRef, UInt32Array},
    buffer::BooleanBuffer,
    compute::{cast, concat_batches},
};
use itertools::Itertools;

use super::{
    feed::Feed,
    program::{Lookup, Program},
};
use crate::{
    error::Result,
    fold::{Groups, Sieve, hashes, take_rows},
    parallel,
    sql::Frame,
    storage::{Segment, Segments, Sought, count},
    table::{Column, schema},
};

/// One version of a looked-up store, or those of its rows that some keys may find.
pub struct Index {
    pub segments: Segments,
    /// The key columns, then the fields that the DTP uses.
    columns: Vec<Column>,
    /// The places of those fields in a frame.
    places: Vec<usize>,
    held: OnceLock<Held>,
}

/// The looked-up rows that some feeds need. A version that none of them goes with is empty.
pub struct Lookups {
    pub earlier: Vec<Arc<Index>>,
    pub later: Vec<Arc<Index>>,
}

impl Lookups {
    pub fn of(&self, feed: &Feed) -> Vec<Arc<Index>> {
        if feed.earlier { &self.earlier } else { &self.later }.clone()
    }
}

/// What some rows look for.
#[derive(Default)]
pub struct Wanted {
    hashes: Vec<u64>,
    /// Whether each segment's bounds hold one of the keys.
    segments: Vec<bool>,
}

pub struct Differences {
    /// As values of the source fields that are matched with the keys as they are.
    pub sought: Sought,
    pub sieve: Sieve,
}

/// The rows, in memory.
pub struct Held {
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
        Self { segments, columns, places, held: OnceLock::new() }
    }

    pub fn rows(&self) -> u64 {
        count(&self.segments)
    }

    /// Reads its rows, unless it has done so.
    pub fn hold(&self) -> Result<&Held> {
        if let Some(held) = self.held.get() {
            return Ok(held);
        }
        let pieces = parallel::map(&self.segments, true, |segment| segment.read_all(&self.columns))?;
        let rows = concat_batches(&schema(&self.columns), &pieces)?;
        drop(pieces);
        let (keys, values) = rows.columns().split_at(self.key().len());
        let held = Held { groups: Groups::of(keys, rows.num_rows())?, values: values.to_vec() };
        Ok(self.held.get_or_init(|| held))
    }

    fn key(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.places.len()]
    }

    /// Adds the keys that the rows of a frame look for to `wanted`.
    pub fn seek(&self, lookup: &Lookup, frame: &Frame, wanted: &mut Wanted) -> Result<()> {
        let (keys, _) = self.keys(lookup, frame)?;
        wanted.hashes.extend(hashes(&keys, frame.rows)?.into_iter().dedup());
        wanted.segments.resize(self.segments.len(), false);
        if wanted.segments.contains(&false) {
            let sought = Sought::new(self.columns.iter().cloned().zip(keys))?;
            for (is_wanted, segment) in wanted.segments.iter_mut().zip(self.segments.iter()) {
                *is_wanted = *is_wanted || sought.may_be_in(segment)?;
            }
        }
        Ok(())
    }

    /// With only the rows that may have one of the `wanted` keys.
    pub fn narrowed(&self, wanted: &[Wanted]) -> Result<Self> {
        let sieve = Sieve::of(wanted.iter().map(|wanted| &wanted.hashes[..]));
        let is_wanted = |index: usize| wanted.iter().any(|wanted| wanted.segments.get(index) == Some(&true));
        let reached = (0..self.segments.len()).filter(|&index| is_wanted(index)).collect_vec();
        let segments = parallel::map(&reached, true, |&index| {
            let keys = self.segments[index].read_all(self.key())?;
            Ok(self.segments[index].filter(&sieve.passes(&hashes(keys.columns(), keys.num_rows())?)))
        })?;
        let (columns, places) = (self.columns.clone(), self.places.clone());
        Ok(Self { segments: Arc::new(segments), columns, places, held: OnceLock::new() })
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
        let held = self.hold()?;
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
        let key = self.key();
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
