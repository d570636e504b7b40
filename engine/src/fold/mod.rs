//! The activation table: applies rows, in order, to the keys that they have. It works in memory.

mod cells;
mod form;
mod groups;
mod order;
mod rules;
mod sieve;
mod subtotals;

use std::{collections::HashMap, ops::Range, sync::Arc};

pub use cells::take_rows;
use cells::{Meeting, Picks, Sums};
use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array},
    datatypes::Int64Type,
};
pub use form::Form;
pub use groups::{Groups, hashes};
use itertools::Itertools;
pub use order::{ColumnOrder, RowOrder};
use rayon::prelude::*;
pub use rules::{Rules, Style, owner};
pub use sieve::Sieve;
pub use subtotals::Subtotals;

use crate::{
    definition::{StoreType, UpdateRule},
    error::{Error, Result},
    mode::RecordMode,
    selection::Selection,
    storage::Layout,
    table::{batch, schema},
    unavailable::unavailable,
};

pub enum Step<'a> {
    /// Applies some of the rows. They fill the columns that `filled` has.
    Rows { rows: Range<usize>, rules: &'a Rules, filled: &'a Layout },
    /// Removes the keys whose rows, as folded so far, it selects.
    Delete(&'a Selection),
}

/// When a summed row that no longer stands for any row goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The rows are only some of those that the keys will get, so only one of zeros can go.
    Partial,
    Final,
}

#[derive(Clone, Copy)]
enum Cell {
    Picked(usize),
    Summed(usize),
}

pub struct Fold<'a> {
    form: &'a Form<'a>,
    rows: &'a RecordBatch,
    /// Its hidden columns.
    owners: &'a [i64],
    weights: &'a [i64],
    modes: &'a [i64],
    group_of_row: &'a [u32],
    first_row: &'a [u32],
    stage: Stage,
    /// How many rows each key stands for; `None` while it has no row.
    counts: Vec<Option<i64>>,
    /// One for each column from the first after the key to the owner.
    cells: Vec<Cell>,
    /// Each with the first column that uses it.
    picks: Vec<(usize, Picks)>,
    sums: Vec<(usize, Sums)>,
}

impl<'a> Fold<'a> {
    /// `rows` has the columns of `form`.
    pub fn run(
        form: &'a Form<'a>,
        rows: &'a RecordBatch,
        (group_of_row, first_row): (&'a [u32], &'a [u32]),
        steps: &[Step<'_>],
        stage: Stage,
    ) -> Result<Self> {
        let counts = vec![None; first_row.len()];
        let (cells, picks, sums) = Default::default();
        let integers = |column| &rows.column(column).as_primitive::<Int64Type>().values()[..];
        let [owners, weights, modes] = [form.owner(), form.count(), form.mode()].map(integers);
        let mut fold = Self {
            form,
            rows,
            owners,
            weights,
            modes,
            group_of_row,
            first_row,
            stage,
            counts,
            cells,
            picks,
            sums,
        };
        fold.make_cells(steps)?;
        for step in steps {
            match step {
                Step::Rows { rows, rules, filled } => fold.apply(rows.clone(), rules, filled)?,
                Step::Delete(selection) => fold.delete(selection)?,
            }
        }
        Ok(fold)
    }

    fn rule(&self, column: usize, rules: &Rules, filled: &Layout) -> Option<UpdateRule> {
        let id = &self.form.columns[column].id;
        (rules.style == Style::Restoring || filled.contains_key(id)).then(|| rules.rule(id))
    }

    fn make_cells(&mut self, steps: &[Step<'_>]) -> Result<()> {
        let groups = self.first_row.len();
        let mut shared = HashMap::new();
        for column in self.form.keys..=self.form.owner() {
            let rule = |step: &Step<'_>| match step {
                Step::Rows { rules, filled, .. } => self.rule(column, rules, filled),
                Step::Delete(_) => None,
            };
            let rules = steps.iter().map(rule).collect_vec();
            let values = self.rows.column(column);
            let summed = rules.contains(&Some(UpdateRule::Sum)).then(|| Sums::new(values, groups)).flatten();
            let cell = if let Some(sums) = summed {
                self.sums.push((column, sums));
                Cell::Summed(self.sums.len() - 1)
            } else {
                let compared =
                    rules.iter().any(|rule| matches!(rule, Some(UpdateRule::Min | UpdateRule::Max)));
                let unavailable = unavailable(values);
                let own = (compared || unavailable.is_some()).then_some(column);
                let index = *shared.entry((rules, own)).or_insert(self.picks.len());
                if index == self.picks.len() {
                    self.picks.push((column, Picks::new(groups, compared.then_some(values), unavailable)?));
                }
                Cell::Picked(index)
            };
            self.cells.push(cell);
        }
        Ok(())
    }

    fn apply(&mut self, rows: Range<usize>, rules: &Rules, filled: &Layout) -> Result<()> {
        let rule = |(index, column): (usize, usize)| Some((index, self.rule(column, rules, filled)?));
        let picked = self.picks.iter().map(|(column, _)| *column).enumerate().filter_map(rule).collect_vec();
        let summed = self.sums.iter().map(|(column, _)| *column).enumerate().filter_map(rule).collect_vec();
        let (modes, weights) = (self.modes, self.weights);
        let leavers = self.leavers(rows.clone(), rules.style);

        for row in rows {
            let group = self.group_of_row[row] as usize;
            let mode = RecordMode::from_code(modes[row]);
            let count = self.counts[group];
            let mut at = Meeting { row, group, first: count.is_none(), retracts: false, negated: false };
            let leaves = leavers.get(group).copied().flatten().map(|last| last as usize);
            self.counts[group] = Some(match (rules.style, mode) {
                (Style::Restoring, _) => weights[row],
                (Style::Following, _) if leaves.is_some_and(|last| last != row) => continue,
                (Style::Overwriting | Style::Following, RecordMode::Before) if leaves.is_none() => continue,
                (Style::Overwriting | Style::Following, RecordMode::Before | RecordMode::Reverse)
                | (_, RecordMode::Delete) => {
                    if !self.sibling_holds(at) {
                        self.remove(group);
                    }
                    continue;
                }
                _ if self.form.table.unique && count.is_some() && !mode.retracts() => {
                    return Err(self.not_unique(group));
                }
                (Style::Overwriting | Style::Following, _) => count.unwrap_or(1),
                (Style::Summing, _) => {
                    at.negated = mode.retracts();
                    let weight = if at.negated { -weights[row] } else { weights[row] };
                    at.retracts = weight < 0;
                    count.unwrap_or(0) + weight
                }
            });
            for &(index, rule) in &picked {
                self.picks[index].1.apply(rule, at);
            }
            for &(index, rule) in &summed {
                if !self.sums[index].1.apply(rule, at) {
                    return Err(self.overflow(self.sums[index].0, group));
                }
            }
            // The row outlives an X that its after image follows, with the fields that others have filled.
            let awaits_image = mode == RecordMode::Before && leaves.is_none();
            if rules.style == Style::Summing
                && self.counts[group] == Some(0)
                && !awaits_image
                && self.is_spent(at, mode, &summed)
            {
                self.remove(group);
            }
        }
        Ok(())
    }

    /// For each key, its last row among `rows` if that takes it back. Empty if no row does.
    fn leavers(&self, rows: Range<usize>, style: Style) -> Vec<Option<u32>> {
        let retracts = |row: usize| RecordMode::from_code(self.modes[row]).retracts();
        if matches!(style, Style::Overwriting | Style::Restoring) || !rows.clone().any(retracts) {
            return Vec::new();
        }
        let mut last = vec![None; self.first_row.len()];
        for row in rows {
            last[self.group_of_row[row] as usize] = retracts(row).then_some(row as u32);
        }
        last
    }

    /// Whether the key has moved to a sibling of the row's DTP, which has written it already.
    fn sibling_holds(&self, at: Meeting) -> bool {
        self.owner_row(at.group).is_some_and(|row| rules::are_siblings(self.owners[row], self.owners[at.row]))
    }

    /// Whether a key that stands for no row goes. It stays while it has a balance, as it does where a
    /// change came before the row that it changes, unless an R says that its last row is gone.
    fn is_spent(&self, at: Meeting, mode: RecordMode, summed: &[(usize, UpdateRule)]) -> bool {
        let last = self.stage == Stage::Final && at.retracts;
        let mut sums =
            summed.iter().filter(|(_, rule)| *rule == UpdateRule::Sum).map(|(index, _)| &self.sums[*index].1);
        last && mode == RecordMode::Reverse && !self.form.table.is(StoreType::Datamart)
            || sums.all(|sums| sums.is_zero(at.group, last))
    }

    fn remove(&mut self, group: usize) {
        self.counts[group] = None;
        self.picks.iter_mut().for_each(|(_, picks)| picks.clear(group));
        self.sums.iter_mut().for_each(|(_, sums)| sums.clear(group));
    }

    fn delete(&mut self, selection: &Selection) -> Result<()> {
        let groups = self.live_groups();
        let columns = selection.columns(self.form.table)?;
        let positions = self.form.columns.iter().positions(|column| columns.contains(column)).collect_vec();
        let columns = positions.iter().map(|&position| self.form.columns[position].clone()).collect_vec();
        let values = positions.iter().map(|&position| self.column(position, &groups)).try_collect()?;
        let selected = selection.mask(&columns, &batch(&schema(&columns), values, groups.len())?, None)?;
        selected.set_indices().for_each(|index| self.remove(groups[index] as usize));
        Ok(())
    }

    pub fn has_row(&self, group: usize) -> bool {
        self.counts[group].is_some()
    }

    pub fn live_groups(&self) -> Vec<u32> {
        self.counts.iter().positions(Option::is_some).map(|group| group as u32).collect()
    }

    /// The one input row that a key's result is, in all its columns, if there is such a row.
    pub fn verbatim(&self, group: usize) -> Option<usize> {
        // A column with no pick was filled by no row since the key's last removal, so it is NULL in all.
        let fields = self.picks.iter().filter(|(column, _)| *column < self.form.owner());
        let row = fields.filter_map(|(_, picks)| picks.row(group)).all_equal_value().ok()?;
        let is_same = self.counts[group] == Some(self.weights[row]) && self.owner(group) == self.owners[row];
        (self.sums.is_empty() && is_same).then_some(row)
    }

    /// The DTP that wrote a key's row last, or 0.
    fn owner(&self, group: usize) -> i64 {
        self.owner_row(group).map_or(0, |row| self.owners[row])
    }

    fn owner_row(&self, group: usize) -> Option<usize> {
        match self.cells.last() {
            Some(Cell::Picked(index)) => self.picks[*index].1.row(group),
            _ => None,
        }
    }

    /// One of the form's stored columns, for keys that have a row.
    pub fn column(&self, column: usize, groups: &[u32]) -> Result<ArrayRef> {
        let values = self.rows.column(column);
        if column < self.form.keys {
            return take_rows(
                values,
                &UInt32Array::from_iter_values(groups.iter().map(|&group| self.first_row[group as usize])),
            );
        }
        Ok(match self.cells.get(column - self.form.keys) {
            None => Arc::new(Int64Array::from_iter_values(
                groups.iter().map(|&group| self.counts[group as usize].unwrap_or(0)),
            )),
            Some(_) if column == self.form.owner() => {
                Arc::new(Int64Array::from_iter_values(groups.iter().map(|&group| self.owner(group as usize))))
            }
            Some(Cell::Picked(index)) => take_rows(values, &self.picks[*index].1.indices(groups))?,
            Some(Cell::Summed(index)) => {
                (self.sums[*index].1.column(groups, self.form.columns[column].field_type()))
                    .map_err(|group| self.overflow(column, group as usize))?
            }
        })
    }

    /// The form's stored columns, for keys that have a row.
    pub fn result(&self, groups: &[u32]) -> Result<RecordBatch> {
        let stored = self.form.stored();
        batch(
            &schema(stored),
            (0..stored.len())
                .into_par_iter()
                .map(|column| self.column(column, groups))
                .collect::<Result<_>>()?,
            groups.len(),
        )
    }

    fn overflow(&self, column: usize, group: usize) -> Error {
        self.form.overflow(column, self.rows.columns(), self.first_row[group] as usize)
    }

    fn not_unique(&self, group: usize) -> Error {
        let key = self.form.describe(self.rows.columns(), self.first_row[group] as usize);
        Error::refused(
            format!("`{}` is unique, and already has the key {key}", self.form.table.name),
            format!(
                "`deltachain requests {}` lists what waits; correct the file with `replace-request`, or take \
                 it out with `delete-request`",
                self.form.table.name
            ),
        )
    }
}
