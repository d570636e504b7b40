//! What the activation table gives for the plainest rows, where that can be told without folding.

use datafusion::arrow::array::RecordBatch;
use itertools::Itertools;

use super::{Action, Input, Job, Role, Scope};
use crate::{
    definition::UpdateRule,
    error::Result,
    field::FieldType,
    fold::{Rules, Style, Subtotals},
    mode::RecordMode,
    parallel,
    storage::{BATCH_ROWS, Heat, Segment},
    table::{Column, Hidden},
    value::Value,
};

impl Job<'_> {
    pub(super) fn rules_of(&self, input: &Input) -> Option<&Rules> {
        match input.role {
            Role::Step(step) => match &self.steps[step] {
                Action::Fold(rules) => Some(rules),
                Action::Delete(_) => None,
            },
            Role::Active | Role::Withdrawn => None,
        }
    }

    /// Whether nothing in the rules and statistics of an input keeps its rows from being their own results.
    pub(super) fn may_be_own_result(&self, input: &Input) -> bool {
        let (Role::Step(step), Some(rules)) = (input.role, self.rules_of(input)) else { return false };
        // A sum makes 0 of NULL, and refuses NaN.
        let stays = |column: &Column| {
            rules.rule(&column.id) != UpdateRule::Sum
                || column.field_type() != FieldType::Float
                    && input.segment.bounds(column).is_some_and(|(lowest, _)| lowest != Value::Null)
        };
        Some(step) > self.last_delete && self.form.columns[self.form.values()].iter().all(stays)
    }

    /// Whether such a row, folded onto nothing, gives itself. `count` is the rows that it stands for.
    pub(super) fn is_own_result(&self, input: &Input, mode: RecordMode, count: i64) -> bool {
        match (self.rules_of(input).map(|rules| rules.style), mode) {
            (Some(Style::Restoring), _) => true,
            (Some(Style::Summing), RecordMode::After | RecordMode::New | RecordMode::Additive) => count != 0,
            (Some(_), RecordMode::After | RecordMode::New) => count == 1,
            _ => false,
        }
    }

    /// Whether such a row changes nothing if its key's only other row is an active one that equals it.
    pub(super) fn may_repeat_active(&self, input: &Input) -> bool {
        let adds = self.rules_of(input).is_none_or(|rules| rules.style == Style::Summing);
        let meets_it = matches!(self.scope, Scope::Append);
        self.may_be_own_result(input) && !(meets_it && (adds || self.form.table.unique))
    }

    /// Where all steps only add up, puts subtotals in the place of a step's many rows. A few keys with
    /// millions of rows each then take no more memory than their results.
    pub(super) fn add_up_steps(&mut self) -> Result<()> {
        let adds = |input: &Input| {
            let highest_mode = input.segment.bounds(&Hidden::Mode.column()).map(|(_, highest)| highest);
            self.rules_of(input)
                .is_some_and(|rules| Subtotals::can_sum(&self.form, rules, self.form.values()))
                && highest_mode.is_some_and(|mode| mode <= Value::Number(RecordMode::Additive as i128, 0))
        };
        let is_step = |input: &&Input| matches!(input.role, Role::Step(_));
        if self.last_delete.is_some() || !self.inputs.iter().filter(is_step).all(adds) {
            return Ok(());
        }
        let by_step = (0..self.inputs.len()).chunk_by(|&index| self.inputs[index].role);
        let steps = by_step.into_iter().map(|(_, inputs)| inputs.collect_vec()).collect_vec();
        for step in steps {
            let (first, file_rows) = (&self.inputs[step[0]], self.writer.grain().file_rows);
            let segments = step.iter().map(|&index| &self.inputs[index].segment).collect_vec();
            let rows: u64 = segments.iter().map(|segment| segment.len()).sum();
            if !(is_step(&first) && first.leads && rows > 8 * file_rows as u64) {
                continue;
            }
            let lanes = segments.chunks(segments.len().div_ceil(self.writer.memory.lanes())).collect_vec();
            let subtotals = parallel::map(&lanes, true, |segments| self.add_up(segments))?.concat();
            let role = first.role;
            step.iter().for_each(|&index| self.inputs[index].segment.rows.clear());
            let subtotals = subtotals.iter().map(|segment| Input::new(segment, role, true, &self.form));
            self.inputs.extend(subtotals.collect_vec());
        }
        Ok(())
    }

    fn add_up(&self, segments: &[&Segment]) -> Result<Vec<Segment>> {
        let (form, mut written) = (&self.form, Vec::new());
        let mut subtotals = Subtotals::new(form, form.values())?;
        let filled = (0..form.columns.len()).filter(|&column| column != form.owner()).collect_vec();
        let columns = filled.iter().map(|&column| form.columns[column].clone()).collect_vec();
        let write = |rows: RecordBatch| self.writer.write_files(&columns, &rows.project(&filled)?, Heat::Hot);
        for segment in segments {
            self.writer.proceed()?;
            segment.read(&form.columns, BATCH_ROWS)?.try_for_each(|rows| subtotals.add(&rows?))?;
            if subtotals.bytes() > self.writer.grain().scaled(self.writer.memory.unit()) {
                written.extend(write(subtotals.drain(true)?)?);
            }
        }
        written.extend(write(subtotals.drain(true)?)?);
        Ok(written)
    }
}
