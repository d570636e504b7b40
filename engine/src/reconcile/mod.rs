//! Folds parts, compares the result with the active rows, and tells what to add and what to kill.
//!
//! Rows with new keys are settled first. The rest is cut into ranges of keys.
//! Each range goes from files to files on its own. A cluster does all that for each partition of the keys.

mod gather;
mod keys;
mod newcomers;
mod outcome;
mod partitions;
mod ranges;
mod scatter;
mod shortcuts;
mod skim;
mod unchanged;
mod unit;

use itertools::Itertools;
use keys::SharedKeys;
use outcome::Outcome;
pub use partitions::KeyPartition;
pub use ranges::{Bounds, sample_keys};
use roaring::RoaringBitmap;
use scatter::Scattered;
use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    fold::{Form, Rules},
    mode::RecordMode,
    parallel,
    progress::Progress,
    report::Changes,
    selection::Selection,
    spread::Hands,
    storage::{Grain, Heat, Segment, Segments, Writer, count},
    table::Table,
};

pub enum Step<'a> {
    /// `new` tells that the rows are not in the active data yet.
    Rows {
        segments: Segments,
        rules: &'a Rules,
        new: bool,
    },
    Delete(&'a Selection),
}

/// What a step does with its rows, which are among the inputs.
#[derive(Clone, Serialize, Deserialize)]
enum Action {
    Fold(Rules),
    Delete(Selection),
}

/// What the steps are folded onto, and for which keys.
#[derive(Clone, Serialize, Deserialize)]
pub enum Scope {
    /// Onto the active rows, for the keys of the steps.
    Append,
    /// From nothing, for the keys of the new steps and of these withdrawn rows.
    Keys(#[serde(skip)] Segments),
    /// From nothing, for all keys.
    All,
    /// As `All`, and every row is written anew, sorted by key.
    Rewrite(Heat),
}

pub struct Reconciled {
    pub active: Vec<Segment>,
    /// The change log entry: X, R, after images, N.
    pub images: Vec<Segment>,
}

impl Reconciled {
    pub fn changes(&self) -> Changes {
        let rows =
            |mode| self.images.iter().filter(|image| image.mode() == Some(mode)).map(Segment::len).sum();
        Changes {
            new: rows(RecordMode::New),
            changed: rows(RecordMode::After),
            removed: rows(RecordMode::Reverse),
        }
    }

    /// The removal of some rows of each active segment. It reads nothing.
    pub fn removing(active: &[Segment], rows: Vec<RoaringBitmap>) -> Self {
        let split = |(segment, rows): (&Segment, RoaringBitmap)| {
            (segment.with_rows(&segment.rows - &rows), segment.with_rows(rows).with_mode(RecordMode::Reverse))
        };
        let (active, images) = active.iter().zip(rows).map(split).unzip();
        Self { active, images }
    }
}

/// The order of the modes in a change log entry: a key may leave before another moves into its place.
pub const IMAGE_ORDER: [RecordMode; 4] =
    [RecordMode::Before, RecordMode::Reverse, RecordMode::After, RecordMode::New];

/// Ordered as the rows are folded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Role {
    Active,
    /// The index of its step.
    Step(usize),
    Withdrawn,
}

/// A segment that takes part.
struct Input {
    segment: Segment,
    role: Role,
    /// Whether all its keys are reconciled. Of other inputs, only rows with those keys are read.
    leads: bool,
    bounds: Option<Bounds>,
    /// How many more rows it has in other partitions of the keys.
    beyond: u64,
    /// Its rows, if they were sorted out by range beforehand.
    scattered: Option<Scattered>,
    keys: SharedKeys,
}

impl Input {
    fn new(segment: &Segment, role: Role, leads: bool, form: &Form<'_>) -> Self {
        let (bounds, keys) = (Bounds::of(segment, form.key()), SharedKeys::default());
        Self { segment: segment.clone(), role, leads, bounds, beyond: 0, scattered: None, keys }
    }

    /// Whether so many of its rows, with those in other partitions, are most of its file.
    fn is_most_of_file(&self, rows: u64) -> bool {
        self.segment.file.is_mostly(rows + self.beyond)
    }

    /// Whether reading those is not much more work than they are worth.
    fn is_dense(&self, rows: u64, grain: Grain) -> bool {
        grain.is_small(&self.segment) || self.is_most_of_file(rows)
    }
}

struct Job<'a> {
    form: Form<'a>,
    steps: &'a [Action],
    last_delete: Option<usize>,
    scope: &'a Scope,
    inputs: Vec<Input>,
    writer: &'a Writer<'a>,
}

impl<'a> Job<'a> {
    fn new(
        form: Form<'a>,
        steps: &'a [Action],
        scope: &'a Scope,
        inputs: Vec<Input>,
        writer: &'a Writer<'a>,
    ) -> Self {
        let last_delete = steps.iter().rposition(|step| matches!(step, Action::Delete(_)));
        Self { form, steps, last_delete, scope, inputs, writer }
    }

    fn leaders(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.leads && !input.segment.is_empty())
    }

    fn leading_rows(&self) -> u64 {
        self.leaders().map(|input| input.segment.len()).sum()
    }

    /// It may add inputs at the end.
    fn outcomes(&mut self) -> Result<Vec<Outcome>> {
        let newcomers = self.settle_newcomers()?;
        self.add_up_steps()?;
        let ranges = self.ranges()?;
        self.scatter(&ranges)?;
        for input in &mut self.inputs {
            input.keys.expect(ranges.iter().filter(|range| range.meets(input)).count());
        }
        let (progress, rows) = (self.writer.progress, self.leading_rows() / ranges.len() as u64);
        progress(Progress::Stage(ranges.len() as u64));
        let outcomes = parallel::map_on(self.writer.memory.lanes(), &ranges, |range| {
            self.reconcile_range(range).inspect(|_| progress(Progress::Done { units: 1, rows }))
        })?;
        Ok([newcomers].into_iter().chain(outcomes.into_iter().flatten()).collect())
    }
}

pub fn reconcile(
    table: &Table,
    active: &[Segment],
    steps: &[Step<'_>],
    scope: &Scope,
    (writer, spread): Hands<'_>,
) -> Result<Reconciled> {
    let form = Form::of(table);
    let all = matches!(scope, Scope::All | Scope::Rewrite(_));
    let input = |segment: &Segment, role, leads| Input::new(segment, role, leads || all, &form);
    let mut inputs = active.iter().map(|segment| input(segment, Role::Active, false)).collect_vec();
    for (index, step) in steps.iter().enumerate() {
        if let Step::Rows { segments, new, .. } = step {
            inputs.extend(segments.iter().map(|segment| input(segment, Role::Step(index), *new)));
        }
    }
    if all && inputs.len() == active.len() {
        return Ok(Reconciled::removing(active, active.iter().map(|segment| segment.rows.clone()).collect()));
    }
    if let Scope::Keys(withdrawn) = scope {
        inputs.extend(withdrawn.iter().map(|segment| input(segment, Role::Withdrawn, true)));
    }

    let action = |step: &Step<'_>| match *step {
        Step::Rows { rules, .. } => Action::Fold(rules.clone()),
        Step::Delete(selection) => Action::Delete(selection.clone()),
    };
    let actions = steps.iter().map(action).collect_vec();
    let mut job = Job::new(form, &actions, scope, inputs, writer);
    let outcomes = match spread.filter(|spread| spread.is_worth(job.leading_rows())) {
        Some(spread) => job.outcomes_of(spread)?,
        None => job.outcomes()?,
    };
    let reconciled = outcome::combine(&job.inputs, outcomes.into_iter());
    debug_assert_eq!(
        count(&reconciled.active) + reconciled.changes().removed,
        count(active) + reconciled.changes().new
    );
    Ok(reconciled)
}
