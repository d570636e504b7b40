//! Decides which rows go to the error stack along with the bad ones.

use std::collections::{BTreeMap, HashMap, HashSet, btree_map::Entry};

use datafusion::arrow::{
    array::{ArrayRef, AsArray},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
    row::{RowConverter, SortField},
};
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::{
    feed::Feed,
    lookup::Lookups,
    pass::{Goal, Pass},
    route::{Job, Route},
};
use crate::{
    error::Result,
    fold::{Sieve, Style, hashes},
    mode::RecordMode,
    parallel,
    storage::{BATCH_ROWS, bitmap},
    table::Hidden,
};

const BEHIND: &str = "it waits behind an earlier row with the same key";
const TOGETHER: &str = "it waits with the other image of its change";

/// A row among some jobs: job, feed and position. They sort in the order of delivery.
pub type RowRef = (usize, usize, u32);
/// Rows, each with the reason why it does not load.
pub type Reasons = BTreeMap<RowRef, String>;
/// Values as bytes that are equal if the values are.
pub type Key = Vec<u8>;

fn keys(columns: &[ArrayRef], rows: usize) -> Result<Vec<Key>> {
    if columns.is_empty() {
        return Ok(vec![Key::new(); rows]);
    }
    let converter =
        RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
    Ok(converter.convert_columns(columns)?.iter().map(|row| row.data().to_vec()).collect())
}

fn feeds(jobs: &[Job]) -> impl Iterator<Item = ((usize, usize), &Job, &Feed)> {
    jobs.iter()
        .enumerate()
        .flat_map(|(j, job)| job.feeds.iter().enumerate().map(move |(f, feed)| ((j, f), job, feed)))
}

/// The jobs, with other rows for each of their feeds in turn.
fn narrowed(jobs: &[Job], rows: impl Iterator<Item = RoaringBitmap>) -> Vec<Job> {
    let mut jobs = jobs.to_vec();
    jobs.iter_mut()
        .flat_map(|job| &mut job.feeds)
        .zip(rows)
        .for_each(|(feed, rows)| feed.segment.rows = rows);
    jobs
}

impl Route<'_> {
    /// Visits every row in order, with its mode and the values of some source fields.
    fn visit(
        &self,
        jobs: &[Job],
        fields: &[usize],
        mut visit: impl FnMut(RowRef, RecordMode, Key),
    ) -> Result<()> {
        let columns = fields
            .iter()
            .map(|&field| self.program.columns[field].clone())
            .chain([Hidden::Mode.column()])
            .collect_vec();
        for ((j, f), _, feed) in feeds(jobs) {
            let mut positions = feed.segment.rows.iter();
            for rows in feed.segment.read(&columns, BATCH_ROWS)? {
                let rows = rows?;
                let modes = rows.column(fields.len()).as_primitive::<Int64Type>().values();
                let keys = keys(&rows.columns()[..fields.len()], rows.num_rows())?;
                for (key, &mode, position) in itertools::izip!(keys, modes, positions.by_ref()) {
                    visit((j, f, position), RecordMode::from_code(mode), key);
                }
            }
        }
        Ok(())
    }

    /// Bad rows that a later image takes back as they are, with those images. Neither need load:
    /// the source has mended the row by itself.
    pub fn mended(&self, jobs: &[Job], bad: &Reasons) -> Result<HashSet<RowRef>> {
        let (mut open, mut mended) = (HashMap::<Key, Vec<RowRef>>::new(), HashSet::new());
        self.visit(jobs, &(0..self.program.mode()).collect_vec(), |row, mode, values| {
            if mode.retracts() {
                mended.extend(
                    open.get_mut(&values).and_then(Vec::pop).into_iter().flat_map(|added| [added, row]),
                );
            } else if bad.contains_key(&row) {
                open.entry(values).or_default().push(row);
            }
        })?;
        Ok(mended)
    }

    /// Whether rows wait behind a held row with their key.
    pub fn keeps_order(&self) -> bool {
        self.program.rules.style != Style::Summing
            && (!self.dtp.appends() || !self.program.semantic_key.is_empty())
    }

    /// Visits the selected rows whose key can be computed, in order, with their target's key columns
    /// and their semantic key's.
    pub fn visit_keys(
        &self,
        jobs: &[Job],
        mut visit: impl FnMut(Vec<RowRef>, &[ArrayRef], &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        let lookups = self.lookups_of_all(jobs)?;
        feeds(jobs).try_for_each(|((j, f), job, feed)| {
            self.visit_feed(
                &self.pass(job, feed, &lookups[j], Goal::Keys),
                feed,
                |positions, key, semantic| {
                    visit(positions.iter().map(|&position| (j, f, position)).collect(), key, semantic)
                },
            )
        })
    }

    fn lookups_of_all(&self, jobs: &[Job]) -> Result<Vec<Lookups>> {
        jobs.iter().map(|job| self.lookups(job, &job.feeds)).collect()
    }

    fn visit_feed(
        &self,
        pass: &Pass<'_>,
        feed: &Feed,
        mut visit: impl FnMut(&[u32], &[ArrayRef], &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        let semantic = &self.program.semantic_key;
        for frame in pass.frames(&feed.segment, semantic, BATCH_ROWS)? {
            let (frame, positions) = frame?;
            for passed in pass.run(frame, positions, &mut Vec::new(), usize::MAX)? {
                let chosen: Vec<ArrayRef> =
                    semantic.iter().map(|&field| passed.frame.get(field)).try_collect()?;
                visit(
                    &passed.positions,
                    &passed.outputs,
                    if semantic.is_empty() { &passed.outputs } else { &chosen },
                )?;
            }
        }
        Ok(())
    }

    /// Adds to `held` the rows that must wait with them, or behind the rows that wait on `stacks`.
    pub fn hold_companions(&self, jobs: &[Job], held: &mut Reasons, stacks: &[Job]) -> Result<()> {
        self.hold_partners(jobs, held)?;
        // An image that waits with its partner may have another key, behind which more rows wait.
        while self.keeps_order() {
            self.hold_followers(jobs, held, stacks)?;
            let known = held.len();
            self.hold_partners(jobs, held)?;
            if held.len() == known {
                break;
            }
        }
        Ok(())
    }

    /// Of each feed, the hashes of the semantic keys that `keep` picks, and the positions of their rows.
    fn hash_keys(
        &self,
        jobs: &[Job],
        keep: impl Fn(&[u64]) -> BooleanBuffer + Sync,
    ) -> Result<Vec<(Vec<u64>, Vec<u32>)>> {
        let lookups = self.lookups_of_all(jobs)?;
        parallel::map(&feeds(jobs).collect_vec(), true, |&((j, _), job, feed)| {
            let (mut kept, mut positions) = (Vec::new(), Vec::new());
            self.visit_feed(&self.pass(job, feed, &lookups[j], Goal::Keys), feed, |rows, _, semantic| {
                let hashes = hashes(semantic, rows.len())?;
                for row in keep(&hashes).set_indices() {
                    kept.push(hashes[row]);
                    positions.push(rows[row]);
                }
                Ok(())
            })?;
            Ok((kept, positions))
        })
    }

    fn hold_followers(&self, jobs: &[Job], held: &mut Reasons, stacks: &[Job]) -> Result<()> {
        // Only rows that may share a key with a held one need a close look, and they are few.
        let held_of =
            |(j, f)| bitmap(held.range((j, f, 0)..=(j, f, u32::MAX)).map(|(row, _)| row.2).collect());
        let bad = narrowed(jobs, feeds(jobs).map(|(feed, ..)| held_of(feed)));
        let all = |hashes: &[u64]| BooleanBuffer::new_set(hashes.len());
        let hashes = [self.hash_keys(&bad, all)?, self.hash_keys(stacks, all)?].concat();
        let sieve = Sieve::of(hashes.iter().map(|(hashes, _)| &hashes[..]));
        let near = self.hash_keys(jobs, |hashes| sieve.passes(hashes))?;
        let jobs = narrowed(jobs, near.into_iter().map(|(_, positions)| bitmap(positions)));

        let mut waiting = HashSet::new();
        self.visit_keys(stacks, |rows, _, semantic| {
            keys(semantic, rows.len()).map(|keys| waiting.extend(keys))
        })?;
        self.visit_keys(&jobs, |rows, _, semantic| {
            for (key, row) in keys(semantic, rows.len())?.into_iter().zip(rows) {
                match held.entry(row) {
                    Entry::Occupied(_) => drop(waiting.insert(key)),
                    Entry::Vacant(free) if waiting.contains(&key) => drop(free.insert(BEHIND.to_owned())),
                    Entry::Vacant(_) => {}
                }
            }
            Ok(())
        })
    }

    /// An X and its after image share their source's key or, in a source without one, follow each other.
    fn hold_partners(&self, jobs: &[Job], held: &mut Reasons) -> Result<()> {
        let has_before_images =
            |feed: &Feed| feed.segment.mode().is_none_or(|mode| mode == RecordMode::Before);
        if !self.dtp.flow.retractions
            || held.is_empty()
            || !feeds(jobs).any(|(.., feed)| has_before_images(feed))
        {
            return Ok(());
        }
        let key = if self.program.source.logs() { self.program.source.key.clone() } else { Vec::new() };
        let by_key = self.program.source.logs();
        let (mut before_images, mut previous) = (HashMap::<Key, RowRef>::new(), None);
        self.visit(jobs, &key, |row, mode, key| {
            let before = match mode {
                RecordMode::After if by_key => before_images.remove(&key),
                RecordMode::After => previous,
                _ => None,
            };
            previous = (mode == RecordMode::Before).then_some(row);
            if by_key && mode == RecordMode::Before {
                before_images.insert(key, row);
            }
            if let Some(before) = before.filter(|before| held.contains_key(before) || held.contains_key(&row))
            {
                for image in [before, row] {
                    held.entry(image).or_insert_with(|| TOGETHER.to_owned());
                }
            }
        })
    }
}
