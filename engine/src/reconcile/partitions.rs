//! Cuts a job into partitions of its keys, each of which a cluster reconciles as a job of its own.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    Action, Input, Job, Role, Scope,
    outcome::Outcome,
    ranges::{Bounds, KeyRange, cut, cut_at_files, sample_keys},
};
use crate::{
    error::Result,
    fold::Form,
    parallel,
    spread::{Spread, Trade, Unit},
    storage::{Segment, Writer},
    table::Table,
};

/// Where keys come in no order, each partition reads the files of all. So there are few, and each has at
/// least so many files' worth of rows.
const MOST_UNORDERED: u64 = 16;
const UNORDERED_FILES: u64 = 16;
/// The segments that are sampled for each of those.
const SAMPLED: u64 = 2;

#[derive(Serialize, Deserialize)]
pub struct KeyPartition {
    table: Table,
    steps: Vec<Action>,
    scope: Scope,
    keys: KeyRange,
    /// Those that may have one of the keys: each with its role, and whether it leads.
    inputs: Vec<(Segment, Role, bool)>,
}

/// The outcomes count through the inputs that were `used`, and then those that were `made`.
#[derive(Serialize, Deserialize)]
pub struct Settled {
    used: Vec<usize>,
    made: Vec<(Segment, Role)>,
    outcomes: Vec<Outcome>,
}

impl Unit for KeyPartition {
    const TRADE: Trade = Trade::Reconcile;
    type Result = Settled;

    fn perform(self, writer: &Writer<'_>) -> Result<Settled> {
        let form = Form::of(&self.table);
        // Only the leaders' keys are reconciled, so the other inputs need no narrowing.
        let inputs = parallel::map(&self.inputs, true, |(segment, role, leads)| {
            writer.proceed()?;
            let mut input = Input::new(segment, *role, *leads, &form);
            if *leads {
                input.segment = self.keys.rows_of(&input, form.key())?;
                input.beyond = segment.len() - input.segment.len();
            }
            Ok(input)
        })?;
        let (used, inputs): (Vec<_>, Vec<_>) =
            inputs.into_iter().enumerate().filter(|(_, input)| !input.segment.is_empty()).unzip();
        let mut job = Job::new(form, &self.steps, &self.scope, inputs, writer);
        let outcomes = job.outcomes()?;
        let made = job.inputs.drain(used.len()..).map(|input| (input.segment, input.role)).collect();
        Ok(Settled { used, made, outcomes })
    }
}

impl Job<'_> {
    /// As [`Self::outcomes`], on a cluster.
    pub(super) fn outcomes_of(&mut self, spread: &Spread<'_>) -> Result<Vec<Outcome>> {
        let hull = Bounds::around(self.leaders().map(|input| input.bounds.as_ref()));
        let near =
            self.inputs.iter().positions(|input| Bounds::overlap(hull.as_ref(), input.bounds.as_ref()));
        let near = near.collect_vec();
        let (mut members, mut units) = (Vec::new(), Vec::new());
        for keys in self.partitions(&near.iter().map(|&index| &self.inputs[index]).collect_vec())? {
            let met = near.iter().copied().filter(|&index| keys.meets(&self.inputs[index])).collect_vec();
            let inputs = met.iter().map(|&index| &self.inputs[index]);
            if inputs.clone().any(|input| input.leads) {
                units.push(KeyPartition {
                    table: self.form.table.clone(),
                    steps: self.steps.to_vec(),
                    scope: self.scope.clone(),
                    keys,
                    inputs: inputs.map(|input| (input.segment.clone(), input.role, input.leads)).collect(),
                });
                members.push(met);
            }
        }

        let mut all = Vec::new();
        for (settled, met) in
            spread.perform(&units, self.leading_rows(), self.writer)?.into_iter().zip(members)
        {
            let places = settled.used.iter().map(|&used| met[used]);
            let places = places.chain((self.inputs.len()..).take(settled.made.len())).collect_vec();
            let made =
                settled.made.iter().map(|(segment, role)| Input::new(segment, *role, true, &self.form));
            self.inputs.extend(made.collect_vec());
            all.extend(settled.outcomes.into_iter().map(|outcome| outcome.renumbered(&places)));
        }
        Ok(all)
    }

    /// Ranges that share out the rows of `inputs` evenly.
    fn partitions(&self, inputs: &[&Input]) -> Result<Vec<KeyRange>> {
        let (grain, lengths) = (self.writer.grain(), || inputs.iter().map(|input| input.segment.len()));
        let rows: u64 = lengths().sum();
        // Each partition may have to read all of a small delta, which must not cost what the store does.
        let most = self.leading_rows().div_ceil(grain.fraction(8) as u64);
        let count = rows.div_ceil(Spread::unit_rows(rows, grain)).min(most);
        if count < 2 {
            return Ok(cut(Vec::new(), rows));
        }

        let (size, largest) = (rows.div_ceil(count), lengths().max().unwrap_or(0));
        let ranges = cut_at_files(inputs, size);
        if ranges.iter().all(|range| range.load(inputs) <= (size * 3 / 2 + 4 * largest).min(rows * 3 / 4)) {
            return Ok(ranges);
        }

        let count = (rows / (UNORDERED_FILES * grain.file_rows as u64)).clamp(2, MOST_UNORDERED).min(count);
        // Each stretch of the inputs is stood for by its largest segment.
        let stretches = parallel::batches(rows / (count * SAMPLED), lengths()).collect_vec();
        let sample = parallel::map(&stretches, true, |(stretch, rows)| {
            let largest = inputs[stretch.clone()].iter().max_by_key(|input| input.segment.len());
            let keys = largest.map(|input| sample_keys(&input.segment, self.form.key(), grain));
            let keys = keys.transpose()?.unwrap_or_default();
            let weight = rows.div_ceil(keys.len().max(1) as u64);
            Ok(keys.into_iter().map(|key| (key, weight)).collect_vec())
        })?;
        let sample = sample.concat();
        let weight: u64 = sample.iter().map(|(_, weight)| weight).sum();
        Ok(cut(sample, weight.div_ceil(count)))
    }
}
