//! Takes rows through a DTP's stages: filter, lookups, `where`, checks, transformation.

use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, new_null_array},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    feed::Feed,
    lookup::{Index, Lookups},
    program::{Output, Program},
};
use crate::{
    definition::StoreType,
    error::{Error, Result},
    fit::{fit, widen},
    fold::Style,
    mode::RecordMode,
    selection::Selection,
    source::{Fault, UNAVAILABLE},
    sql::{Expression, Frame},
    storage::{Segment, positions, positions_where},
    table::{Column, batch, schema},
    unavailable::unavailable,
};

/// How much of the work is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Only which rows pass, for a DTP that just copies.
    Verdicts,
    /// The target's key for every selected row, good or bad.
    Keys,
    Rows,
}

pub struct Pass<'a> {
    pub program: &'a Program,
    pub selection: &'a Selection,
    /// Rows in any of these have reached the target another way.
    pub except: &'a [Selection],
    pub indexes: Vec<Arc<Index>>,
    pub goal: Goal,
}

/// Rows that came through.
pub struct Passed {
    /// In the file.
    pub positions: Vec<u32>,
    pub frame: Frame,
    /// The program's outputs, as far as the goal wants them.
    pub outputs: Vec<ArrayRef>,
}

impl Passed {
    fn retain(&mut self, mask: &BooleanBuffer) -> Result<()> {
        if mask.count_set_bits() < self.frame.rows {
            self.positions = positions_where(&self.positions, mask);
            self.frame = self.frame.filter(mask)?;
        }
        Ok(())
    }

    /// Takes out the rows that have a reason to be bad.
    fn reject(&mut self, reasons: Vec<(usize, String)>, bad: &mut Vec<BadRow>) -> Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let mut good = vec![true; self.frame.rows];
        for (row, reason) in reasons {
            good[row] = false;
            bad.push(BadRow { position: self.positions[row], reason });
        }
        self.retain(&good.into())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BadRow {
    pub position: u32,
    pub reason: String,
}

impl<'a> Pass<'a> {
    /// `feed` is one of those that `lookups` are for.
    pub fn of(
        program: &'a Program,
        selection: &'a Selection,
        feed: &'a Feed,
        lookups: &Lookups,
        goal: Goal,
    ) -> Self {
        Self { program, selection, except: &feed.except, indexes: lookups.of(feed), goal }
    }

    pub fn outputs(&self) -> &[Output] {
        match self.goal {
            Goal::Verdicts => &[],
            Goal::Keys => self.program.key_outputs(),
            Goal::Rows => &self.program.outputs,
        }
    }

    /// Reads the source columns that the pass needs, and those in `also`, as frames with their positions.
    pub fn frames(
        &self,
        segment: &Segment,
        also: &[usize],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<(Frame, Vec<u32>)>>> {
        let program = self.program;
        let expressions = program.conditions().chain(self.outputs().iter().map(|output| &output.value));
        let filtered =
            self.except.iter().chain([self.selection]).map(|selection| selection.columns(&program.source));
        let filtered: Vec<Column> = filtered.flatten_ok().try_collect()?;
        let wanted = (expressions.flat_map(|expression| &expression.inputs).chain(also).copied())
            .chain(program.source.fields.iter().positions(|field| filtered.contains(field)))
            .chain([program.mode()])
            .chain(segment.has_faults().then(|| program.fault()))
            .filter(|&index| index <= program.fault())
            .sorted()
            .dedup()
            .collect_vec();
        let columns = wanted.iter().map(|&index| program.columns[index].clone()).collect_vec();
        let (positions, mut done) = (positions(&segment.rows), 0);
        let width = program.columns.len();
        Ok(segment.read(&columns, batch_rows)?.map_ok(move |rows| {
            let mut frame = Frame { columns: vec![None; width], rows: rows.num_rows() };
            wanted
                .iter()
                .zip(rows.columns())
                .for_each(|(&index, values)| frame.columns[index] = Some(Arc::clone(values)));
            done += rows.num_rows();
            (frame, positions[done - rows.num_rows()..done].to_vec())
        }))
    }

    /// Adds the bad rows to `bad`, and gives up once that holds `limit`. A computation fails for a
    /// whole frame, so the frame is halved until the rows at fault stand alone.
    pub fn run(
        &self,
        frame: Frame,
        positions: Vec<u32>,
        bad: &mut Vec<BadRow>,
        limit: usize,
    ) -> Result<Vec<Passed>> {
        let (mut pending, mut passed) = (vec![(frame, positions)], Vec::new());
        while let Some((frame, positions)) = pending.pop().filter(|_| bad.len() < limit) {
            let start = || Passed { positions: positions.clone(), frame: frame.clone(), outputs: Vec::new() };
            let attempt = self.attempt(start(), false).or_else(|error| match frame.rows {
                1 if self.needs_only_key(&frame)?.value(0) => self.attempt(start(), true),
                _ => Err(error),
            });
            match attempt {
                Ok((good, rejected)) => {
                    passed.push(good);
                    bad.extend(rejected);
                }
                Err(error @ (Error::Computation(_) | Error::Invalid(_))) if frame.rows == 1 => {
                    bad.push(BadRow { position: positions[0], reason: error.to_string() });
                }
                Err(Error::Computation(_) | Error::Invalid(_)) if frame.rows > 1 => {
                    let (front, back) = positions.split_at(frame.rows / 2);
                    pending.push((frame.slice(front.len(), back.len())?, back.to_vec()));
                    pending.push((frame.slice(0, front.len())?, front.to_vec()));
                }
                Err(other) => return Err(other),
            }
        }
        Ok(passed)
    }

    fn attempt(&self, mut rows: Passed, only_key: bool) -> Result<(Passed, Vec<BadRow>)> {
        let (program, mut bad) = (self.program, Vec::new());
        let judges = self.goal != Goal::Keys;

        rows.retain(&self.selected(&rows.frame)?)?;
        if judges {
            let unreadable =
                self.unreadable(&rows.frame)?.into_iter().map(|(row, fault)| (row, fault.reason));
            rows.reject(unreadable.collect(), &mut bad)?;
        }
        for (lookup, index) in program.lookups.iter().zip(&self.indexes) {
            index
                .join(lookup, &mut rows.frame)
                .map_err(during(&format!("the lookup in `{}`", lookup.table.name)))?;
        }
        if let Some(condition) = &program.condition {
            let (holds, known) = truth(condition, &rows.frame).map_err(during("`where`"))?;
            rows.retain(&(&holds | &(&!&known & &self.partial(&rows.frame)?)))?;
        }
        if judges && program.target.is(StoreType::Datamart) {
            let deletions = self.with_mode(&rows.frame, |mode| mode == RecordMode::Delete)?;
            let reason = "a D row names a key, and a datamart cannot tell what to subtract for it";
            rows.reject(deletions.set_indices().map(|row| (row, reason.to_owned())).collect(), &mut bad)?;
        }
        for (text, check) in program.checks.iter().filter(|_| judges && !only_key) {
            let (holds, known) = truth(check, &rows.frame).map_err(during(&format!("the check `{text}`")))?;
            let failed = &(&known & &!&holds) & &!&self.needs_only_key(&rows.frame)?;
            rows.reject(
                failed.set_indices().map(|row| (row, format!("the check `{text}` fails"))).collect(),
                &mut bad,
            )?;
        }
        let inventory = program.target.inventory.as_ref().filter(|_| judges);
        let time = inventory.map(|inventory| &program.target.fields[inventory.time]);
        for (index, Output { column, value }) in self.outputs().iter().enumerate() {
            let (field_type, frame) = (column.field_type(), &rows.frame);
            let values = match program.copied(&self.outputs()[index]) {
                _ if only_key && index >= program.target.key.len() => {
                    Ok(new_null_array(&field_type.arrow(), frame.rows))
                }
                Some(field) if field.field_type().widens_to(field_type) => {
                    widen(&value.evaluate(frame)?, field_type)
                }
                _ => known_inputs(value, frame).and_then(|()| fit(&value.evaluate(frame)?, field_type)),
            };
            let values = values.and_then(|values| match values.null_count() > 0 && Some(column) == time {
                true => {
                    Err(Error::Computation("it is empty, so the row would be in no day's stock".to_owned()))
                }
                false => Ok(values),
            });
            rows.outputs.push(values.map_err(during(&format!("`{}`", column.spelling)))?);
        }
        Ok((rows, bad))
    }

    pub fn selected(&self, frame: &Frame) -> Result<BooleanBuffer> {
        if self.selection.is_everything() && self.except.is_empty() {
            return Ok(BooleanBuffer::new_set(frame.rows));
        }
        let read = self.program.source.fields.iter().zip(&frame.columns);
        let (columns, values): (Vec<_>, _) =
            read.filter_map(|(field, values)| Some((field.clone(), values.clone()?))).unzip();
        let rows = batch(&schema(&columns), values, frame.rows)?;
        let mut mask = self.selection.mask(&columns, &rows, Some(&self.partial(frame)?))?;
        for selection in self.except {
            mask = &mask & &!&selection.mask(&columns, &rows, None)?;
        }
        Ok(mask)
    }

    fn with_mode(&self, frame: &Frame, wanted: impl Fn(RecordMode) -> bool) -> Result<BooleanBuffer> {
        let modes = frame.get(self.program.mode())?;
        let modes = modes.as_primitive::<Int64Type>().values();
        Ok(BooleanBuffer::collect_bool(frame.rows, |row| wanted(RecordMode::from_code(modes[row]))))
    }

    /// The rows that only remove a key, so that their other values do not matter.
    fn needs_only_key(&self, frame: &Frame) -> Result<BooleanBuffer> {
        let overwrites = self.program.rules.style != Style::Summing && !self.program.target.delivers();
        self.with_mode(frame, |mode| mode == RecordMode::Delete || overwrites && mode.retracts())
    }

    /// The rows that may lack values, and so pass conditions on them.
    fn partial(&self, frame: &Frame) -> Result<BooleanBuffer> {
        let deletions = self.with_mode(frame, |mode| mode == RecordMode::Delete)?;
        let mut partial = deletions.iter().collect_vec();
        self.unreadable(frame)?.into_iter().for_each(|(row, _)| partial[row] = true);
        Ok(partial.into())
    }

    fn unreadable(&self, frame: &Frame) -> Result<Vec<(usize, Fault)>> {
        let faults = frame.columns[self.program.fault()]
            .iter()
            .flat_map(|faults| faults.as_string_view().iter().enumerate());
        let faults = faults
            .filter_map(|(row, json)| Some(serde_json::from_str::<Fault>(json?).map(|fault| (row, fault))));
        Ok(faults.filter_ok(|(_, fault)| fault.is_unreadable()).try_collect()?)
    }
}

/// Where a condition is true, and where it is not NULL.
fn truth(condition: &Expression, frame: &Frame) -> Result<(BooleanBuffer, BooleanBuffer)> {
    known_inputs(condition, frame)?;
    let result = condition.evaluate(frame)?;
    let known =
        result.nulls().map_or_else(|| BooleanBuffer::new_set(frame.rows), |nulls| nulls.inner().clone());
    Ok((result.as_boolean().values() & &known, known))
}

/// A value that the source left out can be kept, but nothing can be computed from it.
fn known_inputs(expression: &Expression, frame: &Frame) -> Result<()> {
    let mut inputs = expression.inputs.iter().filter_map(|&index| frame.columns[index].as_ref());
    if inputs.any(|values| unavailable(values).is_some()) {
        return Err(Error::Computation(format!(
            "it reads `{UNAVAILABLE}`, which stands for an unchanged value; compute it in \
             a DTP that reads the store"
        )));
    }
    Ok(())
}

fn during(stage: &str) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Computation(_) | Error::Invalid(_) => Error::Computation(format!("{stage}: {error}")),
        other => other,
    }
}
