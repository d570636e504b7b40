//! Lets a row that is alone with its key become active where it lies, with only its key read. This is
//! all that a first load needs, in whatever order its keys come.

use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::{array::AsArray, buffer::BooleanBuffer, datatypes::Int64Type};
use hashbrown::{HashTable, hash_table::Entry};
use itertools::Itertools;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::{
    Input, Job, Scope,
    keys::{ascend, modes},
    outcome::Outcome,
    ranges::{Bounds, key_at},
};
use crate::{
    error::Result,
    fold::{Groups, hashes},
    parallel,
    storage::{BATCH_ROWS, Segment, Slot, bitmap, positions},
    table::Hidden,
};

/// So many hashes are told apart at a time, in the processor's cache.
const BUCKET_ROWS: usize = 32 * 1024;
/// A hash and a position.
const ROW_BYTES: usize = 12;

/// Some rows of a segment, sorted out by bits of their keys' hashes.
struct Buckets {
    hashes: Vec<u64>,
    positions: Vec<u32>,
    starts: Vec<usize>,
}

impl Job<'_> {
    /// Takes the newcomers out of the inputs.
    pub(super) fn settle_newcomers(&mut self) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let may_stay = |input: &Input| {
            let segment = &input.segment;
            input.is_dense(segment.len(), self.writer.grain())
                && !self.writer.would_cut(self.form.table, segment, segment.len() as usize)
        };
        let (new, mut others): (Vec<usize>, Vec<usize>) = (0..self.inputs.len()).partition(|&index| {
            let input = &self.inputs[index];
            input.leads && self.may_be_own_result(input) && may_stay(input)
        });
        let hull = Bounds::around(new.iter().map(|&index| self.inputs[index].bounds.as_ref()));
        others.retain(|&index| Bounds::overlap(hull.as_ref(), self.inputs[index].bounds.as_ref()));
        let rows =
            |inputs: &[usize]| inputs.iter().map(|&index| self.inputs[index].segment.len()).sum::<u64>();
        // With more other rows than this, few keys may be new, and looking for them would be in vain.
        if matches!(self.scope, Scope::Rewrite(_)) || rows(&others) * 2 >= rows(&new) {
            return Ok(outcome);
        }

        let segments = new.iter().chain(&others).map(|&index| &self.inputs[index].segment).collect_vec();
        let shared = match self.ascend_apart(&segments)? {
            true => vec![RoaringBitmap::new(); segments.len()],
            false if self.mostly_repeat(&segments)? => return Ok(outcome),
            false => self.with_shared_hashes(&segments)?,
        };
        let new = new.into_iter().zip(shared).collect_vec();
        let alone = parallel::map(&new, true, |(index, shared)| {
            let input = &self.inputs[*index];
            Ok(input.segment.with_rows(self.own_results(input)? - shared))
        })?;
        for ((index, _), alone) in new.into_iter().zip(alone) {
            if self.inputs[index].is_dense(alone.len(), self.writer.grain()) {
                self.inputs[index].segment.rows -= &alone.rows;
                outcome.add_newcomers(index, alone.rows);
            }
        }
        Ok(outcome)
    }

    /// The rows of an input that, folded onto nothing, give themselves.
    fn own_results(&self, input: &Input) -> Result<RoaringBitmap> {
        let segment = &input.segment;
        if let (Some(mode), Slot::Constant { is: Some(1) }) =
            (segment.mode(), segment.slot(&Hidden::Count.id()))
        {
            return Ok(if self.is_own_result(input, mode, 1) {
                segment.rows.clone()
            } else {
                RoaringBitmap::new()
            });
        }
        let rows = segment.read_all(&self.form.columns[self.form.count()..])?;
        let (counts, mode) = (rows.column(0).as_primitive::<Int64Type>().values(), modes(&rows));
        let own = BooleanBuffer::collect_bool(counts.len(), |row| {
            self.is_own_result(input, mode(row), counts[row])
        });
        Ok(segment.filter(&own).rows)
    }

    /// Whether the keys rise within each segment, and no two segments overlap.
    fn ascend_apart(&self, segments: &[&Segment]) -> Result<bool> {
        let in_order = AtomicBool::new(true);
        let ends = |segment: &&Segment| {
            self.writer.proceed()?;
            let mut ends = Vec::new();
            let batches = in_order.load(Ordering::Relaxed).then(|| segment.read(self.form.key(), BATCH_ROWS));
            for keys in batches.transpose()?.into_iter().flatten() {
                let keys = keys?;
                if !ascend(keys.columns())? {
                    in_order.store(false, Ordering::Relaxed);
                    break;
                }
                ends.push((key_at(keys.columns(), 0)?, key_at(keys.columns(), keys.num_rows() - 1)?));
            }
            Ok(ends)
        };
        let ends = parallel::map(segments, true, ends)?.into_iter().flatten().sorted();
        Ok(in_order.into_inner() && ends.tuple_windows().all(|((_, last), (first, _))| last < first))
    }

    /// Whether there are many rows, and one file shows that most of them share their keys.
    fn mostly_repeat(&self, segments: &[&Segment]) -> Result<bool> {
        let [first, _, _, ..] = segments else { return Ok(false) };
        let keys = first.read_all(self.form.key())?;
        Ok(Groups::of(keys.columns(), keys.num_rows())?.len() * 4 < keys.num_rows() * 3)
    }

    /// For each segment, the rows whose key has the same hash as that of another row. The hashes are
    /// held in memory, a share of them in each round.
    fn with_shared_hashes(&self, segments: &[&Segment]) -> Result<Vec<RoaringBitmap>> {
        let rows: usize = segments.iter().map(|segment| segment.len() as usize).sum();
        let rounds =
            (rows * ROW_BYTES).div_ceil(self.writer.grain().scaled(self.writer.memory.bytes() / 2)).max(1);
        let buckets = rows.div_ceil(rounds * BUCKET_ROWS.min(self.writer.grain().file_rows)).max(1);
        let mut shared = vec![Vec::new(); segments.len()];
        for round in 0..rounds {
            let bucket_of = |hash: u64| {
                let bucket = (((hash >> 24) as u32 as usize) * (rounds * buckets)) >> 32;
                bucket.wrapping_sub(round * buckets).min(buckets)
            };
            let sorted = parallel::map(segments, true, |segment| self.sort_out(segment, buckets, bucket_of))?;
            let found: Vec<_> =
                (0..buckets).into_par_iter().map(|bucket| repeated(&sorted, bucket)).collect();
            found
                .into_iter()
                .flatten()
                .for_each(|(segment, position)| shared[segment as usize].push(position));
        }
        Ok(shared.into_iter().map(bitmap).collect())
    }

    /// `bucket_of` gives `buckets` for a hash that is to be left out.
    fn sort_out(
        &self,
        segment: &Segment,
        buckets: usize,
        bucket_of: impl Fn(u64) -> usize,
    ) -> Result<Buckets> {
        self.writer.proceed()?;
        let mut all = Vec::with_capacity(segment.len() as usize);
        for keys in segment.read(self.form.key(), BATCH_ROWS)? {
            let keys = keys?;
            all.extend(hashes(keys.columns(), keys.num_rows())?);
        }
        let mut starts = vec![0; buckets + 2];
        all.iter().for_each(|&hash| starts[bucket_of(hash) + 1] += 1);
        (0..buckets).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
        let mut sorted =
            Buckets { hashes: vec![0; starts[buckets]], positions: vec![0; starts[buckets]], starts };
        let mut next = sorted.starts[..buckets].to_vec();
        for (hash, position) in all.into_iter().zip(positions(&segment.rows)) {
            if let Some(next) = next.get_mut(bucket_of(hash)) {
                (sorted.hashes[*next], sorted.positions[*next]) = (hash, position);
                *next += 1;
            }
        }
        Ok(sorted)
    }
}

/// The segment and position of each row in a bucket whose hash comes more than once.
fn repeated(segments: &[Buckets], bucket: usize) -> Vec<(u32, u32)> {
    let span = |rows: &Buckets| rows.starts[bucket]..rows.starts[bucket + 1];
    let mut seen = HashTable::with_capacity(segments.iter().map(|rows| span(rows).len()).sum());
    let mut repeated = Vec::new();
    for (segment, rows) in (0..).zip(segments) {
        for (&hash, &position) in rows.hashes[span(rows)].iter().zip(&rows.positions[span(rows)]) {
            match seen.entry(
                hash,
                |(other, _): &(u64, Option<(u32, u32)>)| *other == hash,
                |(other, _)| *other,
            ) {
                Entry::Occupied(mut first) => {
                    repeated.extend(first.get_mut().1.take().into_iter().chain([(segment, position)]))
                }
                Entry::Vacant(free) => drop(free.insert((hash, Some((segment, position))))),
            }
        }
    }
    repeated
}
