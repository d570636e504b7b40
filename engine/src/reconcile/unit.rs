//! Reconciles one range of keys.

use std::ops::Range;

use datafusion::arrow::{
    array::{ArrayRef, RecordBatch},
    buffer::BooleanBuffer,
    compute::concat,
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Action, Job, Role, Scope,
    gather::{Batches, Slice},
    outcome::{Arrival, Homes, Outcome, Spot, Verdicts},
    ranges::KeyRange,
};
use crate::{
    error::Result,
    fold::{self, ColumnOrder, Fold, Form, Groups, Rules, Stage},
    mode::RecordMode,
    storage::positions_where,
    table::schema,
};

const NONE: u32 = u32::MAX;

/// The rows whose values are needed, fetched and put end to end.
pub struct Fetched {
    rows: RecordBatch,
    pub spots: Vec<Spot>,
    group_of_row: Vec<u32>,
    pub first_row: Vec<u32>,
    /// The unit's number for the key of each group.
    pub keys: Vec<u32>,
    /// Where each slice's rows end.
    ends: Vec<usize>,
}

/// The rows of one slice whose values are needed, with all columns.
pub struct Piece {
    slice: u32,
    pub input: usize,
    pub batches: Batches,
    pub positions: Vec<u32>,
    /// The key of each row, by number.
    pub groups: Vec<u32>,
}

/// The rows of a range, with their keys numbered.
pub struct Unit<'a> {
    pub job: &'a Job<'a>,
    pub slices: Vec<Slice>,
    /// The key of each row of the slices.
    key_of_row: Vec<u32>,
    /// For each key, whether it is yet to be reconciled.
    pub open: Vec<bool>,
}

impl Job<'_> {
    pub(super) fn reconcile_range(&self, range: &KeyRange) -> Result<[Outcome; 2]> {
        let slices = self.gather(range)?;
        if slices.is_empty() {
            return Ok(Default::default());
        }
        let mut unit = Unit::new(self, slices)?;
        let skimmed = unit.skim()?;
        let pieces = unit.fetch_changed()?;
        let fetched = unit.join(&self.form, pieces)?;
        let fold = unit.fold(&self.form, &fetched)?;
        let verdicts = unit.compare(&self.form, &fetched, &fold)?;
        Ok([skimmed, self.carry_out(&unit.slices, verdicts, Homes::Best(&fetched.rows, &fold))?])
    }
}

impl<'a> Unit<'a> {
    fn new(job: &'a Job<'a>, slices: Vec<Slice>) -> Result<Self> {
        let key =
            |column| concat(&slices.iter().map(|slice| slice.rows.column(column).as_ref()).collect_vec());
        let keys: Vec<ArrayRef> = (0..job.form.keys).map(key).try_collect()?;
        let hashes = slices.iter().map(|slice| &slice.hashes[..]).collect_vec().concat();
        let new = slices.iter().filter(|slice| job.inputs[slice.input].role != Role::Active);
        let groups =
            Groups::new(&keys, &hashes, new.map(|slice| slice.positions.len()).sum::<usize>() * 9 / 8)?;

        let mut open = vec![false; groups.len()];
        for (_, keys) in by_slice(&slices, &groups.of_row).filter(|(slice, _)| job.inputs[slice.input].leads)
        {
            keys.iter().for_each(|&key| open[key as usize] = true);
        }
        Ok(Self { job, slices, key_of_row: groups.of_row, open })
    }

    /// The rows that have an open key, but for withdrawn ones.
    pub fn fetch(&self, form: &Form<'_>, streams: bool) -> Result<Vec<Piece>> {
        let fetch = |(index, (slice, keys)): (usize, (&Slice, &[u32]))| {
            let needed = BooleanBuffer::collect_bool(keys.len(), |row| self.open[keys[row] as usize]);
            let (positions, groups) =
                (positions_where(&slice.positions, &needed), positions_where(keys, &needed));
            let is_needed = !positions.is_empty() && self.job.inputs[slice.input].role != Role::Withdrawn;
            let piece =
                |batches| Piece { slice: index as u32, input: slice.input, batches, positions, groups };
            is_needed.then(|| self.job.fetch(slice, &needed, form, streams).map(piece))
        };
        by_slice(&self.slices, &self.key_of_row)
            .collect_vec()
            .into_par_iter()
            .enumerate()
            .filter_map(fetch)
            .collect()
    }

    pub fn join(&self, form: &Form<'_>, mut pieces: Vec<Piece>) -> Result<Fetched> {
        let slices = self.slices.len();
        // Column by column, so that each is let go before the next is copied.
        let none = RecordBatch::new_empty(schema(&form.columns));
        let mut columns = vec![Vec::new(); none.num_columns()];
        for rows in pieces.iter_mut().flat_map(|piece| &mut piece.batches) {
            let rows = rows?;
            columns.iter_mut().zip(rows.columns()).for_each(|(column, values)| column.push(values.clone()));
        }
        let join = |parts: Vec<ArrayRef>| concat(&parts.iter().map(AsRef::as_ref).collect_vec());
        let rows = match columns[0].is_empty() {
            true => none,
            false => RecordBatch::try_new(
                none.schema(),
                columns.into_par_iter().map(join).collect::<Result<_, _>>()?,
            )?,
        };
        let length = rows.num_rows();
        let (spots, group_of_row) = (Vec::with_capacity(length), Vec::with_capacity(length));
        let mut fetched = Fetched {
            rows,
            spots,
            group_of_row,
            first_row: Vec::new(),
            keys: Vec::new(),
            ends: vec![0; slices],
        };
        let mut renumbered = vec![NONE; self.open.len()];
        for Piece { slice, positions, groups, .. } in pieces {
            for (key, position) in groups.into_iter().zip(positions) {
                let group = &mut renumbered[key as usize];
                if *group == NONE {
                    fetched.keys.push(key);
                    *group = fetched.first_row.len() as u32;
                    fetched.first_row.push(fetched.spots.len() as u32);
                }
                fetched.group_of_row.push(*group);
                fetched.spots.push(Spot { slice, position });
            }
            fetched.ends[slice as usize] = fetched.spots.len();
        }
        (1..slices).for_each(|slice| fetched.ends[slice] = fetched.ends[slice].max(fetched.ends[slice - 1]));
        Ok(fetched)
    }

    pub fn fold<'f>(&self, form: &'f Form<'f>, fetched: &'f Fetched) -> Result<Fold<'f>> {
        let groups = (&fetched.group_of_row[..], &fetched.first_row[..]);
        Fold::run(form, &fetched.rows, groups, &self.steps(&fetched.ends), Stage::Final)
    }

    /// The steps, over the fetched rows.
    fn steps(&self, ends: &[usize]) -> Vec<fold::Step<'_>> {
        static RESTORING: Rules = Rules::RESTORING;
        let starts = [0].into_iter().chain(ends.iter().copied());
        let spans = self.slices.iter().map(|slice| &self.job.inputs[slice.input]).zip(starts.zip(ends));
        let mut steps = Vec::new();
        for (role, spans) in &spans.chunk_by(|(input, _)| input.role) {
            let spans = spans.collect_vec();
            let (first, (start, _)) = spans[0];
            let (rows, filled) = (start..*spans[spans.len() - 1].1.1, &*first.segment.layout);
            match role {
                Role::Active if matches!(self.job.scope, Scope::Append) => {
                    steps.push((None, fold::Step::Rows { rows, rules: &RESTORING, filled }));
                }
                Role::Step(step) => {
                    steps.extend(
                        self.job
                            .rules_of(first)
                            .map(|rules| (Some(step), fold::Step::Rows { rows, rules, filled })),
                    );
                }
                Role::Active | Role::Withdrawn => {}
            }
        }
        for (index, step) in self.job.steps.iter().enumerate() {
            if let Action::Delete(selection) = step {
                steps.push((Some(index), fold::Step::Delete(selection)));
            }
        }
        steps.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, step)| step).collect()
    }

    /// Holds each key's folded row against its active one.
    pub fn compare(&self, form: &Form<'_>, fetched: &Fetched, fold: &Fold<'_>) -> Result<Verdicts> {
        let (slices, mut verdicts) = (&self.slices, Verdicts::new(self.slices.len()));
        let active_slices =
            slices.iter().take_while(|slice| self.job.inputs[slice.input].role == Role::Active).count();
        let active_rows = active_slices.checked_sub(1).map_or(0, |last| fetched.ends[last]) as u32;
        let arrival = |group: u32, image| Arrival {
            group,
            image,
            spot: fold.verbatim(group as usize).map(|row| fetched.spots[row]),
        };
        // Active rows come first and have a key each, so they are the first rows of their groups.
        let mut both = Vec::new();
        for (group, &first) in (0..).zip(&fetched.first_row) {
            match (first < active_rows, fold.has_row(group as usize)) {
                (true, true) => both.push(group),
                (true, false) => {
                    verdicts.depart(group, first, fetched.spots[first as usize], Some(RecordMode::Reverse))
                }
                (false, true) => verdicts.arrivals.push(arrival(group, Some(RecordMode::New))),
                (false, false) => {}
            }
        }

        let same = same_in(form, form.values(), fetched, fold, both.clone())?;
        let wholly_same = same_in(form, form.owner()..form.mode(), fetched, fold, same.clone())?;
        let (mut same, mut wholly_same) = (same.into_iter().peekable(), wholly_same.into_iter().peekable());
        for group in both {
            let (old, logged) = (fetched.first_row[group as usize], same.next_if_eq(&group).is_none());
            if wholly_same.next_if_eq(&group).is_none() {
                verdicts.depart(
                    group,
                    old,
                    fetched.spots[old as usize],
                    logged.then_some(RecordMode::Before),
                );
                verdicts.arrivals.push(arrival(group, logged.then_some(RecordMode::After)));
            }
        }
        Ok(verdicts)
    }
}

/// Each slice with its share of `items`, which has one for each of their rows.
fn by_slice<'a>(slices: &'a [Slice], mut items: &'a [u32]) -> impl Iterator<Item = (&'a Slice, &'a [u32])> {
    slices.iter().map(move |slice| (slice, items.split_off(..slice.positions.len()).unwrap_or_default()))
}

/// Those of `groups` whose folded row equals their active one in some columns.
fn same_in(
    form: &Form<'_>,
    columns: Range<usize>,
    fetched: &Fetched,
    fold: &Fold<'_>,
    mut groups: Vec<u32>,
) -> Result<Vec<u32>> {
    for column in form.likeliest_to_differ(columns) {
        let mut pairs = groups.iter().map(|&group| fetched.first_row[group as usize]).zip(0..).collect();
        ColumnOrder::new(fetched.rows.column(column), &fold.column(column, &groups)?)?
            .retain_equal(&mut pairs);
        groups = pairs.into_iter().map(|(_, index)| groups[index as usize]).collect();
    }
    Ok(groups)
}
