//! Decides which rows go to the error stack along with the bad ones.

use std::collections::{BTreeMap, HashMap, HashSet, btree_map::Entry};

use datafusion::arrow::{
    array::{ArrayRef, AsArray},
    datatypes::Int64Type,
    row::{RowConverter, SortField},
};
use itertools::Itertools;

use super::{
    pass::Goal,
    route::{Feed, Job, Route},
};
use crate::{error::Result, fold::Style, mode::RecordMode, storage::BATCH_ROWS, table::Hidden};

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
        let semantic = &self.program.semantic_key;
        for ((j, f), job, feed) in feeds(jobs) {
            let pass = self.pass(job, feed, Goal::Keys)?;
            for frame in pass.frames(&feed.segment, semantic, BATCH_ROWS)? {
                let (frame, positions) = frame?;
                for passed in pass.run(frame, positions, &mut Vec::new(), usize::MAX)? {
                    let chosen: Vec<ArrayRef> =
                        semantic.iter().map(|&field| passed.frame.get(field)).try_collect()?;
                    let rows = passed.positions.iter().map(|&position| (j, f, position)).collect();
                    visit(
                        rows,
                        &passed.outputs,
                        if semantic.is_empty() { &passed.outputs } else { &chosen },
                    )?;
                }
            }
        }
        Ok(())
    }

    pub fn semantic_keys(&self, jobs: &[Job]) -> Result<HashSet<Key>> {
        let mut all = HashSet::new();
        self.visit_keys(jobs, |rows, _, semantic| keys(semantic, rows.len()).map(|keys| all.extend(keys)))?;
        Ok(all)
    }

    /// Adds to `held` the rows that must wait with them, or behind the keys that wait already.
    pub fn hold_companions(&self, jobs: &[Job], held: &mut Reasons, waiting: &HashSet<Key>) -> Result<()> {
        self.hold_partners(jobs, held)?;
        // An image that waits with its partner may have another key, behind which more rows wait.
        while self.keeps_order() {
            self.hold_followers(jobs, held, waiting.clone())?;
            let known = held.len();
            self.hold_partners(jobs, held)?;
            if held.len() == known {
                break;
            }
        }
        Ok(())
    }

    fn hold_followers(&self, jobs: &[Job], held: &mut Reasons, mut waiting: HashSet<Key>) -> Result<()> {
        self.visit_keys(jobs, |rows, _, semantic| {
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
        if !self.dtp.flow.retractions || held.is_empty() {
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
