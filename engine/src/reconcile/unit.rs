//! Reconciles one range of keys.

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array},
    buffer::BooleanBuffer,
    compute::{concat, concat_batches, kernels::cmp::distinct},
    datatypes::Int64Type,
};
use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::{
    Job, Role, Scope, Step,
    gather::Slice,
    outcome::{Arrival, Outcome, Spot, Verdicts},
    ranges::KeyRange,
};
use crate::{
    error::Result,
    fold::{self, Fold, Groups, Rules, Stage, Style, take_rows},
    mode::RecordMode,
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

/// Cuts a list with an item for each row of `slices` into one list for each slice.
fn by_slice<'a>(slices: &'a [Slice], mut items: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
    slices.iter().filter_map(move |slice| items.split_off(..slice.positions.len()))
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
        let groups = Groups::new(&keys, hashes, leading.map(|slice| slice.positions.len()).sum())?;

        let mut verdicts = Verdicts::new(slices.len());
        let needed = self.set_newcomers_aside(&slices, &groups, &mut verdicts);
        let fetched = self.fetch_all(&slices, &groups, &needed)?;
        drop((keys, groups));
        let steps = self.fold_steps(&slices, &fetched.ends);
        let fold = Fold::run(
            &self.form,
            &fetched.rows,
            (&fetched.group_of_row, &fetched.first_row),
            &steps,
            Stage::Final,
        )?;
        self.compare(&slices, &fetched, &fold, &mut verdicts)?;
        self.carry_out(&slices, verdicts, &fetched.rows, &fold)
    }

    /// A row that is alone with its key and only overwrites is its own result, so its values need
    /// not be read. Gives the other rows of each slice.
    fn set_newcomers_aside(
        &self,
        slices: &[Slice],
        groups: &Groups,
        verdicts: &mut Verdicts,
    ) -> Vec<BooleanBuffer> {
        let mut shared = vec![false; groups.len()];
        for (row, &group) in groups.of_row.iter().enumerate() {
            shared[group as usize] |= groups.first_row[group as usize] as usize != row;
        }
        let mut led = vec![false; groups.len()];
        for (slice, own_groups) in slices.iter().zip(by_slice(slices, &groups.of_row)) {
            if self.inputs[slice.input].leads {
                own_groups.iter().for_each(|&group| led[group as usize] = true);
            }
        }
        let last_delete = self.steps.iter().rposition(|step| matches!(step, Step::Delete(_)));
        let mut needed = Vec::new();
        for (index, (slice, own_groups)) in slices.iter().zip(by_slice(slices, &groups.of_row)).enumerate() {
            let (input, rows) = (&self.inputs[slice.input], slice.positions.len());
            if !input.leads || input.role == Role::Withdrawn {
                let folded = input.role != Role::Withdrawn;
                needed.push(BooleanBuffer::collect_bool(rows, |row| folded && led[own_groups[row] as usize]));
                continue;
            }
            let modes = slice.rows.column(slice.rows.num_columns() - 1).as_primitive::<Int64Type>().values();
            let style = match input.role {
                Role::Step(step) if Some(step) > last_delete => self.rules_of(step).map(|rules| rules.style),
                _ => None,
            };
            let inserts = |row: usize| match style {
                Some(Style::Restoring) => true,
                Some(Style::Overwriting | Style::Following) => {
                    matches!(RecordMode::from_code(modes[row]), RecordMode::After | RecordMode::New)
                }
                Some(Style::Summing) | None => false,
            };
            let alone =
                BooleanBuffer::collect_bool(rows, |row| !shared[own_groups[row] as usize] && inserts(row));
            if self.stays_in_place(slice, alone.count_set_bits()) {
                verdicts.newcomers[index] = alone.set_indices().map(|row| slice.positions[row]).collect();
                needed.push(!&alone);
            } else {
                needed.push(BooleanBuffer::new_set(rows));
            }
        }
        needed
    }

    fn rules_of(&self, step: usize) -> Option<&Rules> {
        match &self.steps[step] {
            Step::Rows { rules, .. } => Some(rules),
            Step::Delete(_) => None,
        }
    }

    fn fetch_all(&self, slices: &[Slice], groups: &Groups, needed: &[BooleanBuffer]) -> Result<Fetched> {
        let wanted = slices.par_iter().zip(needed).filter(|(_, needed)| needed.count_set_bits() > 0);
        let pieces = wanted.map(|(slice, needed)| self.fetch(slice, needed)).collect::<Result<Vec<_>>>()?;
        let rows = concat_batches(&schema(&self.form.columns), &pieces)?;
        drop(pieces);

        let length = rows.num_rows();
        let (spots, group_of_row) = (Vec::with_capacity(length), Vec::with_capacity(length));
        let mut fetched = Fetched { rows, spots, group_of_row, first_row: Vec::new(), ends: Vec::new() };
        let mut renumbered = vec![NONE; groups.len()];
        for (index, (slice, needed, own_groups)) in
            izip!(slices, needed, by_slice(slices, &groups.of_row)).enumerate()
        {
            for row in needed.set_indices() {
                let group = &mut renumbered[own_groups[row] as usize];
                if *group == NONE {
                    *group = fetched.first_row.len() as u32;
                    fetched.first_row.push(fetched.spots.len() as u32);
                }
                fetched.group_of_row.push(*group);
                fetched.spots.push(Spot { slice: index as u32, position: slice.positions[row] });
            }
            fetched.ends.push(fetched.spots.len());
        }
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
                        self.rules_of(step)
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

        let old_rows =
            UInt32Array::from_iter_values(both.iter().map(|&group| fetched.first_row[group as usize]));
        let differs = |columns: std::ops::Range<usize>| {
            let column = |column| {
                let old = take_rows(fetched.rows.column(column), &old_rows)?;
                Ok(distinct(&old, &fold.column(column, &both)?)?.values().clone())
            };
            let none = || BooleanBuffer::new_unset(both.len());
            columns.into_par_iter().map(column).try_reduce(none, |a, b| Ok::<_, crate::Error>(&a | &b))
        };
        let visibly = differs(self.form.values())?;
        for index in (&visibly | &differs(self.form.owner()..self.form.mode())?).set_indices() {
            let (old, logged) = (old_rows.value(index), visibly.value(index));
            verdicts.depart(old, fetched.spots[old as usize], logged.then_some(RecordMode::Before));
            verdicts.arrivals.push(arrival(both[index], logged.then_some(RecordMode::After)));
        }
        Ok(())
    }
}
