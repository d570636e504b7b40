//! Folds parts, compares the result with the active rows, and tells what to add and what to kill.
//!
//! Rows with new keys are settled first. The rest is cut into ranges of keys.
//! Each range goes from files to files on its own.

mod gather;
mod keys;
mod newcomers;
mod outcome;
mod ranges;
mod scatter;
mod shortcuts;
mod skim;
mod unchanged;
mod unit;

use itertools::Itertools;
use keys::SharedKeys;
pub use ranges::{Bounds, sample_keys};
use roaring::RoaringBitmap;
use scatter::Scattered;

use crate::{
    error::Result,
    fold::{Form, Rules},
    mode::RecordMode,
    parallel,
    progress::Progress,
    report::Changes,
    selection::Selection,
    storage::{Heat, Segment, Segments, Writer, count},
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

/// What the steps are folded onto, and for which keys.
pub enum Scope {
    /// Onto the active rows, for the keys of the steps.
    Append,
    /// From nothing, for the keys of the new steps and of these withdrawn rows.
    Keys(Vec<Segment>),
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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    /// Its rows, if they were sorted out by range beforehand.
    scattered: Option<Scattered>,
    keys: SharedKeys,
}

impl Input {
    fn new(segment: &Segment, role: Role, leads: bool, form: &Form<'_>) -> Self {
        let (bounds, keys) = (Bounds::of(segment, form.key()), SharedKeys::default());
        Self { segment: segment.clone(), role, leads, bounds, scattered: None, keys }
    }
}

struct Job<'a> {
    form: Form<'a>,
    steps: &'a [Step<'a>],
    last_delete: Option<usize>,
    scope: &'a Scope,
    inputs: Vec<Input>,
    writer: &'a Writer<'a>,
}

pub fn reconcile(
    table: &Table,
    active: &[Segment],
    steps: &[Step<'_>],
    scope: &Scope,
    writer: &Writer<'_>,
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

    let last_delete = steps.iter().rposition(|step| matches!(step, Step::Delete(_)));
    let mut job = Job { form, steps, last_delete, scope, inputs, writer };
    let newcomers = job.settle_newcomers()?;
    job.add_up_steps()?;
    let ranges = job.ranges()?;
    job.scatter(&ranges)?;
    for input in &mut job.inputs {
        input.keys.expect(ranges.iter().filter(|range| range.meets(input)).count());
    }
    (writer.progress)(Progress::Stage(ranges.len() as u64));
    let rows: u64 = job.inputs.iter().filter(|input| input.leads).map(|input| input.segment.len()).sum();
    let count_one = |_: &_| (writer.progress)(Progress::Done { units: 1, rows: rows / ranges.len() as u64 });
    let outcomes = parallel::map_on(writer.memory.lanes(), &ranges, |range| {
        job.reconcile_range(range).inspect(count_one)
    })?;
    let reconciled =
        outcome::combine(&job.inputs, [newcomers].into_iter().chain(outcomes.into_iter().flatten()));
    debug_assert_eq!(
        count(&reconciled.active) + reconciled.changes().removed,
        count(active) + reconciled.changes().new
    );
    Ok(reconciled)
}
