//! Reconciles one range of keys.

use std::ops::Range;

use datafusion::arrow::{
    array::{Array, ArrayRef, RecordBatch},
    buffer::BooleanBuffer,
    compute::concat,
};
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Input, Job, Role, Scope, Step,
    gather::{Slice, filter},
    outcome::{Arrival, Outcome, Spot, Verdicts},
    ranges::KeyRange,
};
use crate::{
    error::Result,
    fold::{self, ColumnOrder, Fold, Groups, Rules, Stage},
    mode::RecordMode,
    storage::{positions_where, shed},
    table::schema,
};

const NONE: u32 = u32::MAX;

/// The rows whose values are needed, fetched and put end to end.
struct Fetched {
    rows: RecordBatch,
    spots: Vec<Spot>,
    group_of_row: Vec<u32>,
    first_row: Vec<u32>,
    /// Where each slice's rows end.
    ends: Vec<usize>,
}

/// The rows of one slice whose values are needed, with all columns.
pub struct Piece {
    slice: u32,
    pub input: usize,
    pub rows: RecordBatch,
    positions: Vec<u32>,
    /// The key of each row, by number.
    pub groups: Vec<u32>,
}

impl Piece {
    pub fn retain(&mut self, mask: &BooleanBuffer) -> Result<()> {
        self.rows = shed(&filter(&self.rows, mask)?)?;
        (self.positions, self.groups) =
            (positions_where(&self.positions, mask), positions_where(&self.groups, mask));
        Ok(())
    }
}

impl Job<'_> {
    pub(super) fn reconcile_range(&self, range: &KeyRange) -> Result<Outcome> {
        let slices = self.gather(range)?;
        if slices.is_empty() {
            return Ok(Outcome::default());
        }
        let key = |column: usize| {
            concat(
                &slices.iter().map(|slice| slice.rows.column(column).as_ref()).collect::<Vec<&dyn Array>>(),
            )
        };
        let keys: Vec<ArrayRef> = (0..self.form.keys).map(key).try_collect()?;
        let hashes = slices.iter().flat_map(|slice| &slice.hashes).copied().collect_vec();
        let leading = slices.iter().filter(|slice| self.inputs[slice.input].role != Role::Active);
        let groups = Groups::new(&keys, &hashes, leading.map(|slice| slice.positions.len()).sum())?;

        let mut pieces = self.fetch_all(&slices, &groups)?;
        let key_count = groups.len();
        drop((keys, hashes, groups));
        self.drop_unchanged(&mut pieces, key_count)?;
        let fetched = self.join(pieces, slices.len(), key_count)?;
        let steps = self.fold_steps(&slices, &fetched.ends);
        let fold = Fold::run(
            &self.form,
            &fetched.rows,
            (&fetched.group_of_row, &fetched.first_row),
            &steps,
            Stage::Final,
        )?;
        let mut verdicts = Verdicts::new(slices.len());
        self.compare(&slices, &fetched, &fold, &mut verdicts)?;
        self.carry_out(&slices, verdicts, &fetched.rows, &fold)
    }

    /// Fetches the rows that are folded or compared: not withdrawn ones, and of an input that does not
    /// lead only those that have a leading key.
    fn fetch_all(&self, slices: &[Slice], groups: &Groups) -> Result<Vec<Piece>> {
        let mut rest = &groups.of_row[..];
        let by_slice =
            slices.iter().map(|slice| (slice, rest.split_off(..slice.positions.len()).unwrap_or_default()));
        let by_slice = by_slice.collect_vec();
        let mut led = vec![false; groups.len()];
        for (_, groups) in by_slice.iter().filter(|(slice, _)| self.inputs[slice.input].leads) {
            groups.iter().for_each(|&group| led[group as usize] = true);
        }
        let fetch = |(index, &(slice, groups)): (usize, &(&Slice, &[u32]))| {
            let needed = match &self.inputs[slice.input] {
                Input { role: Role::Withdrawn, .. } => return None,
                Input { leads: true, .. } => BooleanBuffer::new_set(groups.len()),
                _ => BooleanBuffer::collect_bool(groups.len(), |row| led[groups[row] as usize]),
            };
            let (positions, groups) =
                (positions_where(&slice.positions, &needed), positions_where(groups, &needed));
            let piece = |rows| Piece { slice: index as u32, input: slice.input, rows, positions, groups };
            (needed.count_set_bits() > 0).then(|| self.fetch(slice, &needed).map(piece))
        };
        by_slice.par_iter().enumerate().filter_map(fetch).collect()
    }

    fn join(&self, mut pieces: Vec<Piece>, slices: usize, keys: usize) -> Result<Fetched> {
        // Column by column, so that each is let go before the next is copied.
        let none = RecordBatch::new_empty(schema(&self.form.columns));
        let mut columns = vec![Vec::new(); none.num_columns()];
        for rows in pieces.iter_mut().map(|piece| std::mem::replace(&mut piece.rows, none.clone())) {
            columns.iter_mut().zip(rows.columns()).for_each(|(column, values)| column.push(values.clone()));
        }
        let join = |parts: Vec<ArrayRef>| concat(&parts.iter().map(AsRef::as_ref).collect_vec());
        let rows = match pieces.is_empty() {
            true => none,
            false => RecordBatch::try_new(
                none.schema(),
                columns.into_par_iter().map(join).collect::<Result<_, _>>()?,
            )?,
        };
        let length = rows.num_rows();
        let (spots, group_of_row) = (Vec::with_capacity(length), Vec::with_capacity(length));
        let mut fetched = Fetched { rows, spots, group_of_row, first_row: Vec::new(), ends: vec![0; slices] };
        let mut renumbered = vec![NONE; keys];
        for Piece { slice, positions, groups, .. } in pieces {
            for (group, position) in groups.into_iter().zip(positions) {
                let group = &mut renumbered[group as usize];
                if *group == NONE {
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

    /// The steps, over the fetched rows.
    fn fold_steps(&self, slices: &[Slice], ends: &[usize]) -> Vec<fold::Step<'_>> {
        static RESTORING: Rules = Rules::RESTORING;
        let starts = [0].into_iter().chain(ends.iter().copied());
        let spans = slices.iter().map(|slice| &self.inputs[slice.input]).zip(starts.zip(ends));
        let mut steps = Vec::new();
        for (role, spans) in &spans.chunk_by(|(input, _)| input.role) {
            let spans = spans.collect_vec();
            let (first, (start, _)) = spans[0];
            let (rows, filled) = (start..*spans[spans.len() - 1].1.1, &*first.segment.layout);
            match role {
                Role::Active if matches!(self.scope, Scope::Append) => {
                    steps.push((None, fold::Step::Rows { rows, rules: &RESTORING, filled }));
                }
                Role::Step(step) => {
                    steps.extend(
                        self.rules_of(first)
                            .map(|rules| (Some(step), fold::Step::Rows { rows, rules, filled })),
                    );
                }
                Role::Active | Role::Withdrawn => {}
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            if let Step::Delete(selection) = step {
                steps.push((Some(index), fold::Step::Delete(selection)));
            }
        }
        steps.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, step)| step).collect()
    }

    /// Holds each key's folded row against its active one.
    fn compare(
        &self,
        slices: &[Slice],
        fetched: &Fetched,
        fold: &Fold<'_>,
        verdicts: &mut Verdicts,
    ) -> Result<()> {
        let active_slices =
            slices.iter().take_while(|slice| self.inputs[slice.input].role == Role::Active).count();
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
                    verdicts.depart(first, fetched.spots[first as usize], Some(RecordMode::Reverse))
                }
                (false, true) => verdicts.arrivals.push(arrival(group, Some(RecordMode::New))),
                (false, false) => {}
            }
        }

        let same = self.same_in(self.form.values(), fetched, fold, both.clone())?;
        let wholly_same = self.same_in(self.form.owner()..self.form.mode(), fetched, fold, same.clone())?;
        let (mut same, mut wholly_same) = (same.into_iter().peekable(), wholly_same.into_iter().peekable());
        for group in both {
            let (old, logged) = (fetched.first_row[group as usize], same.next_if_eq(&group).is_none());
            if wholly_same.next_if_eq(&group).is_none() {
                verdicts.depart(old, fetched.spots[old as usize], logged.then_some(RecordMode::Before));
                verdicts.arrivals.push(arrival(group, logged.then_some(RecordMode::After)));
            }
        }
        Ok(())
    }

    /// Those of `groups` whose folded row equals their active one in some columns.
    fn same_in(
        &self,
        columns: Range<usize>,
        fetched: &Fetched,
        fold: &Fold<'_>,
        mut groups: Vec<u32>,
    ) -> Result<Vec<u32>> {
        for column in self.form.likeliest_to_differ(columns) {
            let mut pairs = groups.iter().map(|&group| fetched.first_row[group as usize]).zip(0..).collect();
            ColumnOrder::new(fetched.rows.column(column), &fold.column(column, &groups)?)?
                .retain_equal(&mut pairs);
            groups = pairs.into_iter().map(|(_, index)| groups[index as usize]).collect();
        }
        Ok(groups)
    }
}
